#include "analyzer/detect/miscabling.h"

#include <algorithm>

#include "analyzer/detect/miscabling_account.h"
#include "analyzer/topology/shape.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// The subject of the one incident for all that have none of their own.
constexpr const char* kOtherMiscablings = "the rest of the cabling";

// Describes the first `most` by rank, and the others together. A mistake that has an incident has
// the lowest rank, and so keeps it.
template <class Mistake, class Rank, class Describe>
std::vector<Finding> describe_foremost(const std::vector<Mistake>& mistakes, size_t most, Rank rank,
                                       Describe describe) {
  std::vector<std::pair<int, size_t>> order;
  order.reserve(mistakes.size());
  for (size_t at = 0; at < mistakes.size(); ++at) order.emplace_back(rank(mistakes[at]), at);
  std::sort(order.begin(), order.end());
  order.resize(std::min(order.size(), 2 * most));
  std::vector<Finding> findings;
  findings.reserve(order.size());
  for (const auto& it : order) findings.push_back(describe(mistakes[it.second]));
  if (findings.size() <= most) return findings;
  Finding rest = describe_the_rest(std::span(findings).subspan(most), mistakes.size() - most);
  rest.subjects = {kOtherMiscablings};
  findings.resize(most);
  findings.push_back(std::move(rest));
  return findings;
}

std::string why_no_longer_displaced(const Topology& topology, const stored::Tracked& tracked) {
  if (topology.discovered()) return "there is no longer a topology file to compare with";
  const auto is_there = [&](const std::string& cable) {
    return Component::find(topology, "link", cable).has_value();
  };
  if (std::all_of(tracked.subjects().begin(), tracked.subjects().end(), is_there))
    return "the cables are now as the topology file has them";
  const bool file_followed = is_there(tracked.incident().suspects(0).name());
  return file_followed ? "the topology file has been changed to have the cables as they are seen"
                       : "the cabling or the topology file has changed, and they no longer differ "
                         "in this way";
}

}  // namespace

void MiscablingDetector::recall(const Evidence& evidence, const Memory& memory) {
  if (is_judged(evidence)) return;
  followed_.clear();
  for (const stored::Tracked& it : memory.tracked) {
    if (it.detector() == name()) followed_.insert(it.subjects().begin(), it.subjects().end());
  }
}

std::vector<Finding> MiscablingDetector::compare_with_file(const Topology& topology) const {
  const auto is_followed = [&](const Recabling::Plug& it) {
    return !followed_.empty() && followed_.contains(planned_name(topology, *it.cable));
  };
  return describe_foremost(
      find_recablings(topology), options_.most_incidents,
      [&](const Recabling& it) {
        if (std::any_of(it.plugs.begin(), it.plugs.end(), is_followed)) return 0;
        return it.is_harmless ? 2 : 1;
      },
      [&](const Recabling& it) { return describe_recabling(topology, it); });
}

std::vector<Finding> MiscablingDetector::find_odd_ones(const Topology& topology) const {
  std::vector<api::Oddity> oddities = find_odd_cabling(topology);
  // Discovery may well know of a device before it knows a way to it.
  std::erase_if(oddities, [](const api::Oddity& it) { return it.type() == "unconnected"; });
  const auto is_followed = [&](const std::string& name) { return followed_.contains(name); };
  return describe_foremost(
      oddities, options_.most_incidents,
      [&](const api::Oddity& it) {
        return std::any_of(it.names().begin(), it.names().end(), is_followed) ? 0 : 1;
      },
      [&](const api::Oddity& it) {
        return describe_odd_cabling(topology, it, options_.odd_one_out_confidence);
      });
}

std::vector<Finding> MiscablingDetector::detect(const Evidence& evidence) {
  const Topology& topology = evidence.topology();
  if (!is_judged(evidence)) {
    if (topology.discovered() && evidence.now() - evidence.topology_since() < options_.steady_for)
      return {};
    findings_ = topology.discovered() ? find_odd_ones(topology) : compare_with_file(topology);
    judged_ = evidence.generation();
  }
  for (Finding& it : findings_) {
    it.seen = {std::min(evidence.topology_since(), evidence.now()), evidence.now()};
    it.confirm_for = options_.confirm_for;
    it.summary_is_steady = true;
  }
  return findings_;
}

std::optional<std::string> MiscablingDetector::recovered(const Evidence& evidence,
                                                         stored::Tracked& tracked) const {
  const Topology& topology = evidence.topology();
  const bool is_the_rest = tracked.subjects(0) == kOtherMiscablings;
  if (!is_the_rest && has_evidence(tracked.incident(), kPlanEvidence))
    return why_no_longer_displaced(topology, tracked);
  if (!is_judged(evidence)) return std::nullopt;
  if (is_the_rest) return "any mistakes that are left have incidents of their own";
  if (!topology.discovered()) return "there is now a topology file, which says what is meant";
  return first_suspect(topology, tracked.incident()) ? "it is no longer the odd one out"
                                                     : "its suspect is no longer in the topology";
}

}  // namespace fabricscope::analyzer
