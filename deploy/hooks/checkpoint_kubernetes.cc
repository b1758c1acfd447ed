#include <algorithm>
#include <array>
#include <random>
#include <span>

#include "common/base/text.h"
#include "common/formats/pod_jobs.h"
#include "deploy/hooks/checkpoint.h"
#include "deploy/hooks/names.h"
#include "deploy/hooks/tool.h"

namespace fabricscope::hooks {
namespace {

constexpr const char* kCheckpointAnnotation = "fabricscope/checkpoint";
// Keeps a command line short.
constexpr size_t kPodsPerCommand = 100;

constexpr size_t kLongestJobName = 200;

// In the order of `pod_paths`.
enum PodField { kPodName, kPodDeletedAt, kPodAskedFor, kPodOwnerKind, kPodOwner, kPodLabels };

Step<std::vector<std::string>> pod_paths(const Call& call) {
  std::vector<std::string> paths = {".metadata.name", ".metadata.deletionTimestamp",
                                    fmt::format(".metadata.annotations.{}", kCheckpointAnnotation),
                                    kOwnerKindPath, kOwnerNamePath};
  std::vector<std::string> labels = split_at(call.flags.at("labels"), ",");
  std::erase(labels, "");
  labels.insert(labels.end(), kUsualJobLabels.begin(), kUsualJobLabels.end());
  for (const std::string& label : labels) {
    const std::vector<std::string> parts = split_at(label, "/");
    if (!std::all_of(parts.begin(), parts.end(), is_plain_name))
      return bad_input("'{}' in --labels is not the key of a label", label);
    paths.push_back(label_path(label));
  }
  return paths;
}

std::string job_of_pod(std::span<const std::string> fields) {
  return printable(
      job_name_of_pod(fields.subspan(kPodLabels), fields[kPodOwnerKind], fields[kPodOwner])
          .substr(0, kLongestJobName));
}

// For each running pod of the job, the value of its annotation.
Step<std::map<std::string, std::string>> pods_of_job(const Call& call, const std::string& space,
                                                     const std::string& job) {
  const auto paths = pod_paths(call);
  FABRICSCOPE_STEP(paths);
  // Users write some of the fields, and cannot guess this.
  std::random_device random;
  const std::string separator = fmt::format("<{:08x}{:08x}>", random(), random());
  std::string row;
  for (const std::string& path : *paths) row += fmt::format("{{{}}}{}", path, separator);
  const auto output =
      run_tool(call, "kubectl",
               {"get", "pods", "--namespace=" + space, "--field-selector=status.phase=Running",
                "--output=jsonpath={range .items[*]}" + row + "{end}"});
  FABRICSCOPE_STEP(output);
  const std::vector<std::string> fields = split_at(*output, separator);
  if (fields.size() % paths->size() != 1 || !trim(fields.back()).empty())
    return hindered("kubectl did not print a list of pods; check --kubectl");
  std::map<std::string, std::string> pods;
  for (size_t at = 0; at + 1 < fields.size(); at += paths->size()) {
    const auto pod = std::span(fields).subspan(at, paths->size());
    if (job_of_pod(pod) == job && pod[kPodDeletedAt].empty() && is_plain_name(pod[kPodName]))
      pods[pod[kPodName]] = pod[kPodAskedFor];
  }
  return pods;
}

}  // namespace

Step<JobAnswer> annotate_kubernetes_job(const Call& call, const std::string& id) {
  const size_t slash = id.find('/');
  const std::string space = id.substr(0, slash);
  if (slash == std::string::npos || slash + 1 == id.size() || !is_plain_name(space))
    return refused("it is not the NAMESPACE/NAME of a Kubernetes job");
  const auto pods = pods_of_job(call, space, id.substr(slash + 1));
  FABRICSCOPE_STEP(pods);
  if (pods->empty()) return JobAnswer::kNotRunning;
  // A pod acts when the value changes, so writing it twice asks once.
  const std::string value = mark_for(call.request.idempotency_key());
  std::vector<std::string> names;
  for (const auto& [name, asked_for] : *pods) {
    if (asked_for != value) names.push_back(name);
  }
  for (size_t first = 0; first < names.size(); first += kPodsPerCommand) {
    const auto batch =
        std::span(names).subspan(first, std::min(kPodsPerCommand, names.size() - first));
    std::vector<std::string> words = {"annotate", "--namespace=" + space, "--overwrite", "pods"};
    words.insert(words.end(), batch.begin(), batch.end());
    words.push_back(fmt::format("{}={}", kCheckpointAnnotation, value));
    const auto sent = run_tool(call, "kubectl", words);
    if (sent) continue;
    if (sent.error().kind == Setback::Kind::kUnsure) return tl::unexpected(sent.error());
    // kubectl goes on to the next pod after one that it may not change.
    const auto now = pods_of_job(call, space, id.substr(slash + 1));
    if (!now || std::any_of(now->begin(), now->end(), [&](auto& it) { return it.second == value; }))
      return JobAnswer::kPerhapsAsked;
    return tl::unexpected(sent.error());
  }
  return JobAnswer::kAsked;
}

}  // namespace fabricscope::hooks
