#include "analyzer/recovery/breaker.h"

#include <set>

#include <spdlog/spdlog.h>

#include "analyzer/recovery/action.h"
#include "analyzer/recovery/targets.h"
#include "common/base/text.h"

namespace fabricscope::recovery {
namespace {

constexpr Duration kAtOnce = 5min;
constexpr Duration kCalmFor = 10min;
// In a small fabric one switch alone is a large share.
constexpr size_t kFewestOfAMass = 3;

// What makes the faults for which `counts` holds a mass event, if they are one.
template <class Counts>
std::optional<std::string> mass_of(const Situation& situation, const Limits& limits,
                                   Counts counts) {
  const Topology& topology = situation.topology();
  std::set<std::string_view> places;
  std::set<LinkId> cables;
  for (const OpenFault& it : situation.faults) {
    if (!it.suspect || !it.silenced_by.empty() || it.incident().base_severity() == "info" ||
        !counts(it))
      continue;
    places.insert(it.tracked->subjects(0));
    for (const PortId port : it.suspect->ports(topology)) cables.insert(cable_at(port));
  }
  if (places.empty()) return std::nullopt;
  const double share = 2.0 * static_cast<double>(cables.size()) / topology.link_count();
  if (places.size() < limits.breaker_faults &&
      (places.size() < kFewestOfAMass || share < limits.breaker_share))
    return std::nullopt;
  return fmt::format("{} began within {}, on {} of the cables", count_of(places.size(), "fault"),
                     format_duration(kAtOnce), format_percent(share));
}

}  // namespace

void follow_mass_events(const Situation& situation, const Limits& limits,
                        stored::Controls& controls) {
  const Time now = situation.evidence.now();
  const Time newer_than = std::max(now - kAtOnce, from_micros(controls.reset_evidence_us()));
  const auto mass = mass_of(situation, limits, [&](const OpenFault& it) {
    return it.detected_at() > newer_than && it.is_fresh(now);
  });
  if (mass && !controls.has_breaker()) {
    api::RecoveryStatus::Stop& stop = *controls.mutable_breaker();
    *stop.mutable_since() = to_timestamp(situation.now);
    stop.set_by(kByPolicy);
    stop.set_reason(*mass);
    controls.set_tripped_evidence_us(to_micros(now));
    controls.clear_calm_since_evidence_us();
    touch(controls);
    spdlog::warn("recovery's breaker has tripped: {}", *mass);
  }
  if (!controls.has_breaker()) return;

  const Time tripped = from_micros(controls.tripped_evidence_us());
  const bool goes_on =
      mass || mass_of(situation, limits, [&](const OpenFault& it) {
        return std::chrono::abs(it.detected_at() - tripped) <= kAtOnce && it.is_fresh(now);
      });
  if (goes_on == (controls.calm_since_evidence_us() != 0)) {
    controls.set_calm_since_evidence_us(goes_on ? 0 : to_micros(now));
    touch(controls);
  }
  if (goes_on || now - from_micros(controls.calm_since_evidence_us()) < kCalmFor) return;
  controls.clear_breaker();
  touch(controls);
  spdlog::info("recovery's breaker has closed, after {} of calm", format_duration(kCalmFor));
}

void reset_breaker(const Situation& situation, stored::Controls& controls) {
  controls.clear_breaker();
  controls.set_reset_evidence_us(to_micros(situation.evidence.now()));
  touch(controls);
}

}  // namespace fabricscope::recovery
