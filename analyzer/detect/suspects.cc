#include "analyzer/detect/suspects.h"

#include <algorithm>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// The links between two tiers of one pod, at the largest radix.
constexpr size_t kMostSuspects = 4096;

// What a technician cannot tell apart by name: a host's three ways of failing.
Component as_named(Component component) {
  if (component.kind > Component::Kind::kHost) component.kind = Component::Kind::kHost;
  return component;
}

}  // namespace

bool add_suspects(const Topology& topology, std::span<const Candidate> candidates,
                  const SuspectOptions& options, Finding& finding) {
  const Component first = as_named(candidates.front().component);
  std::vector<std::pair<Component, double>> suspects;
  double at_the_place = 0;
  double exactly = 0;
  for (const Candidate& candidate : candidates) {
    const Component component = as_named(candidate.component);
    const bool same_cable =
        !first.is_device() && !component.is_device() && first.id / 2 == component.id / 2;
    if (same_cable || component == first) at_the_place += candidate.confidence;
    // No probe can separate a NIC from its cable, so waiting would not help.
    if (component == first || (same_cable && first.kind == Component::Kind::kCable &&
                               component.kind == Component::Kind::kNic)) {
      exactly += candidate.confidence;
    }
    const auto known = !component.is_device()
                           ? suspects.end()
                           : std::find_if(suspects.begin(), suspects.end(),
                                          [&](const auto& it) { return it.first == component; });
    if (known == suspects.end()) {
      suspects.emplace_back(component, candidate.confidence);
    } else {
      known->second += candidate.confidence;
    }
  }
  std::stable_sort(suspects.begin() + 1, suspects.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  double listed = 0;
  double last = 1;
  for (const auto& [component, confidence] : suspects) {
    // Equals are listed together or not at all.
    if (listed >= options.listed_confidence && confidence < last * (1 - 1e-6)) break;
    if (finding.subjects.size() == kMostSuspects) break;
    finding.add_suspect(topology, component, confidence);
    listed += confidence;
    last = confidence;
  }
  finding.confirm_for =
      exactly >= options.sure_confidence ? Duration() : options.confirm_unsure_for;
  return at_the_place >= options.clear_confidence;
}

std::string where(const Finding& finding, bool clear) {
  const api::Suspect& first = finding.description.suspects(0);
  const int others = finding.description.suspects_size() - 1;
  const std::string place =
      fmt::format("{} {}", finding.covers.empty() ? "on" : "at", first.name());
  return clear || others == 0 ? place
                              : fmt::format("{} or {}", place, count_of(others, "other suspect"));
}

}  // namespace fabricscope::analyzer
