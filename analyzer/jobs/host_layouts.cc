#include "analyzer/jobs/host_layouts.h"

#include <algorithm>
#include <filesystem>

#include "analyzer/rings/ring_plan.h"
#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

// Shares of what the links inside allow. Below the first something else holds a ring back, and
// above the second it is no ring, or the layout is not its host's.
constexpr double kLeastShareOfTheBound = 0.8;
constexpr double kGreatestShareOfTheBound = 1.15;
constexpr size_t kMostRingsTold = 3;
constexpr size_t kMostLayouts = 1 << 15;

}  // namespace

Result<bool> HostLayouts::add(const JobFile& file) {
  if (!rings::looks_like_a_layout(file.content)) return false;
  if (files_.size() == kMostLayouts) return fail("there are too many layouts");
  auto layout = rings::read_layout(file.content);
  FABRICSCOPE_TRY(layout);
  auto model = rings::NodeModel::make(std::move(*layout), {});
  if (!model) return fail("it lacks a NIC or some rates; give what NCCL_TOPO_DUMP_FILE writes");
  rings::LogicalNode whole = std::move(model->split(1).front());
  files_.push_back({file.path, std::move(*model), std::move(whole)});
  return true;
}

// A file is of the host in its name, or else in its folder's. A lone file with neither is of
// the rest.
HostLayouts::ByHost HostLayouts::files_of(const JobFinding& finding) const {
  std::set<std::string> hosts;
  for (const MeasuredRing& ring : finding.rings) hosts.insert(ring.hosts.begin(), ring.hosts.end());
  ByHost files;
  std::vector<const File*> unnamed;
  for (const File& file : files_) {
    const std::filesystem::path path(file.path);
    std::vector<std::string> named = hosts_in_name(path.filename().string(), hosts);
    if (named.empty()) named = hosts_in_name(path.parent_path().filename().string(), hosts);
    if (named.size() == 1) files[named.front()] = &file;
    if (named.empty()) unnamed.push_back(&file);
  }
  if (unnamed.size() != 1) return files;
  for (const std::string& host : hosts) files.emplace(host, unnamed.front());
  return files;
}

std::optional<HostLayouts::Bound> HostLayouts::bound_of(const MeasuredRing& ring,
                                                        const JobFinding& finding,
                                                        const ByHost& files) {
  Bound bound;
  for (const std::string& host : ring.hosts) {
    const auto found = files.find(host);
    if (found == files.end()) continue;
    if (bound.file == nullptr || found->second->whole.inside < bound.file->whole.inside)
      bound = {host, found->second};
  }
  if (bound.file == nullptr || ring.hosts.size() < 2 ||
      ring.gpus != ring.hosts.size() * bound.file->model.gpus())
    return std::nullopt;
  const rings::LogicalNode& node = bound.file->whole;
  if (!rings::is_bound_inside(node.inside, node.network) ||
      ring.bus_gb_per_s < kLeastShareOfTheBound * node.inside ||
      ring.bus_gb_per_s > kGreatestShareOfTheBound * node.inside)
    return std::nullopt;
  if (!ring.is_slow) return bound;
  // A layout explains being slower than others only if theirs may be better.
  const auto is_better = [&](const auto& it) {
    return rings::is_bound_inside(node.inside, it.second->whole.inside);
  };
  for (const MeasuredRing& other : finding.rings) {
    if (other.is_slow || other.gpus != ring.gpus) continue;
    for (const std::string& host : other.hosts) {
      if (const auto it = files.find(host); it != files.end() && !is_better(*it))
        return std::nullopt;
    }
  }
  return files.size() == 1 || std::ranges::any_of(files, is_better) ? std::optional(bound)
                                                                    : std::nullopt;
}

std::string HostLayouts::explain(const MeasuredRing& ring, const Bound& bound) {
  const rings::LogicalNode& node = bound.file->whole;
  return fmt::format(
      "On {} it reached {:.0f} GB/s of bus bandwidth. By {}, the {} of {} allow a ring {:.0f}, and "
      "its NICs {:.0f}: it is bound inside that host, and not by the fabric.",
      list_of(ring.hosts, 3), ring.bus_gb_per_s, bound.file->path, node.narrowest, bound.host,
      node.inside, node.network);
}

std::string HostLayouts::advice_on_a_split(const Bound& bound) {
  const std::vector<rings::RingHost> hosts(2, {bound.host, &bound.file->model});
  const api::RingPlan plan = rings::plan_rings(hosts);
  if (plan.planned().logical_nodes() == 1) return "";
  return fmt::format(
      " Split into {} logical nodes, such hosts would allow {:.0f}% more; see "
      "`fabricscope plan rings`.",
      plan.planned().logical_nodes(), 100 * plan.gain());
}

void HostLayouts::weigh(JobFinding& finding) const {
  const ByHost files = files_of(finding);
  const bool has_slow = std::ranges::any_of(finding.rings, &MeasuredRing::is_slow);
  std::map<std::string, Bound> bounds;  // by host
  size_t explained = 0;
  bool explains_all = has_slow;
  for (const MeasuredRing& ring : finding.rings) {
    if (ring.is_slow != has_slow) continue;
    const auto bound = bound_of(ring, finding, files);
    explains_all &= bound.has_value();
    if (!bound) continue;
    bounds.emplace(bound->host, *bound);
    if (explained++ < (has_slow ? kMostRingsTold : 1))
      finding.evidence.push_back(explain(ring, *bound));
  }
  if (bounds.empty()) return;
  if (!has_slow) finding.advice += advice_on_a_split(bounds.begin()->second);
  if (!explains_all || finding.verdict != Verdict::kSlowNetwork) return;
  finding.verdict = Verdict::kStraggler;
  finding.culprits.clear();
  std::vector<std::string> hosts;
  for (const auto& [host, bound] : bounds) {
    const rings::LogicalNode& node = bound.file->whole;
    hosts.push_back(host);
    finding.culprits.push_back(
        {{},
         host,
         fmt::format("has {} that allow a ring {:.0f} GB/s", node.narrowest, node.inside)});
  }
  finding.summary = fmt::format(
      "The slow transfers are as fast as the links inside {} allow, so the fabric is not to blame.",
      list_of(hosts));
  finding.advice = fmt::format(
      "Leave the fabric alone. Compare `nvidia-smi nvlink --status` and the PCIe links on {} with "
      "another host's. If it was built so, give it jobs with its like.",
      hosts.front());
}

}  // namespace fabricscope::jobs
