#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "collector/jobs/job_roster.h"
#include "collector/jobs/marked_table.h"
#include "collector/jobs/scheduler.h"
#include "common/formats/pod_jobs.h"
#include "common/formats/time_text.h"

namespace fabricscope::collector {
namespace {

// In the order of the paths. The labels follow.
enum PodColumn { kNamespace, kPodUid, kNodeName, kCreatedAt, kDeletedAt, kOwnerKind, kOwnerName };
constexpr std::array kPodPaths = {
    ".metadata.namespace",         ".metadata.uid", ".spec.nodeName", ".metadata.creationTimestamp",
    ".metadata.deletionTimestamp", kOwnerKindPath,  kOwnerNamePath};

// Whole pods would be a hundred times the size, and hold their environments.
std::string pod_template(const std::vector<std::string>& labels, const std::string& mark) {
  std::string text = "{range .items[*]}";
  for (const char* path : kPodPaths) text += fmt::format("{{{}}}{}", path, mark);
  for (const std::string& label : labels) text += fmt::format("{{{}}}{}", label_path(label), mark);
  return text + "{end}";
}

JobListing read_pods(std::string_view output, std::string_view mark, size_t labels) {
  const auto rows = read_marked_table(output, mark, kPodPaths.size() + labels);
  FABRICSCOPE_TRY(rows);
  std::map<std::string, wire::Job> by_id;
  for (const MarkedRow& row : *rows) {
    const std::string name = tidy_name(job_name_of_pod(std::span(row).subspan(kPodPaths.size()),
                                                       row[kOwnerKind], row[kOwnerName]));
    // A deleted pod is listed for as long as its node is out of reach.
    if (name.empty() || row[kNodeName].empty() || !row[kDeletedAt].empty()) continue;
    const std::string id = fmt::format("{}/{}", tidy_name(row[kNamespace]), name);
    const auto created = parse_time(row[kCreatedAt], Time());
    if (!created)
      return fail("a pod of {} was made at '{}', which is no time", id, tidy_name(row[kCreatedAt]));
    wire::Job& job = by_id[id];
    if (job.hosts().empty() || to_micros(*created) < job.started_us())
      job.set_started_us(to_micros(*created));
    job.set_id(id);
    job.set_name(name);
    job.add_hosts(tidy_name(row[kNodeName]));
    job.add_aliases(tidy_name(row[kPodUid]));
  }
  std::vector<wire::Job> jobs;
  jobs.reserve(by_id.size());
  for (auto& [id, job] : by_id) jobs.push_back(std::move(job));
  return jobs;
}

}  // namespace

Scheduler kubernetes_scheduler(std::vector<std::string> labels, const std::string& only_namespace) {
  labels.insert(labels.end(), kUsualJobLabels.begin(), kUsualJobLabels.end());
  const std::string where =
      only_namespace.empty() ? "--all-namespaces" : "--namespace=" + only_namespace;
  const auto arguments = [labels, where](const std::string& mark) -> std::vector<std::string> {
    // That leaves Running, and Unknown for a node that cannot be reached.
    return {"get", "pods", where,
            "--field-selector=status.phase!=Pending,status.phase!=Succeeded,status.phase!=Failed",
            "--output=jsonpath=" + pod_template(labels, mark)};
  };
  const auto read = [count = labels.size()](std::string_view output, std::string_view mark) {
    return read_pods(output, mark, count);
  };
  return {
      .source = kKubernetesSource, .command = {"kubectl"}, .arguments = arguments, .read = read};
}

}  // namespace fabricscope::collector
