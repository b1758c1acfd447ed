#include "analyzer/probing/follow_up.h"

#include <algorithm>

#include "analyzer/detect/hash_polarization.h"
#include "analyzer/detect/pfc_storm.h"
#include "analyzer/detect/probe_loss.h"
#include "analyzer/localize/component_set.h"
#include "analyzer/probing/burst_plan.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// In nats of the test for recovery.
constexpr double kSeemsOver = 2.5;
constexpr int kMostWidened = 16;

bool seems_over(const stored::Tracked& fault) { return fault.recovery().score() >= kSeemsOver; }

class Round {
 public:
  Round(const Evidence& evidence, const FollowUpOptions& options, Suspicion& suspicion)
      : evidence_(evidence),
        legs_(evidence.legs()),
        options_(options),
        suspicion_(suspicion),
        plan_(evidence) {
    request_.set_topology_version(evidence.topology_version());
  }

  void note_faults(std::span<const stored::Tracked> tracked) {
    for (const stored::Tracked& it : tracked) {
      for (const Component& place : places_in_storm(evidence_.topology(), it)) faults_.add(place);
      if (it.detector() != ProbeLossDetector::kName || seems_over(it)) continue;
      if (const auto suspect = first_suspect(evidence_.topology(), it.incident()))
        faults_.add(*suspect);
    }
  }

  bool is_explained(LegId leg) const {
    return faults_.greatest_share(legs_.routes(), legs_.path(leg)) > 0;
  }

  void attend_to_faults(std::span<const stored::Tracked> tracked) {
    std::vector<const stored::Tracked*> settled;
    for (const stored::Tracked& it : tracked) {
      const api::Incident& incident = it.incident();
      if (it.detector() != ProbeLossDetector::kName) continue;
      const bool in_doubt =
          incident.suspects(0).confidence() < LossAccountOptions().suspects.clear_confidence &&
          incident.suspects_size() > 2 &&
          evidence_.now() - from_timestamp(incident.detected_at()) < options_.separate_for;
      if (incident.state() != "open" || in_doubt) {
        separate(incident);
      } else {
        settled.push_back(&it);
      }
    }
    for (const stored::Tracked* it : settled) watch(*it);
  }

  // Fresh flows that may take the avoided links settle a suspicion, and show a recovery.
  void attend_to_hashing(std::span<const stored::Tracked> tracked) {
    constexpr int64_t kEagerSeconds = 180;
    constexpr int64_t kSecondsBetweenEager = 5;
    constexpr int64_t kSecondsBetweenLater = 30;
    for (const stored::Tracked& it : tracked) {
      if (it.detector() != HashPolarizationDetector::kName || it.covers().empty()) continue;
      const int64_t age = (evidence_.now() - from_micros(it.first_found_us())) / 1s;
      const bool in_doubt = it.incident().state() != "open" && age < kEagerSeconds;
      const int64_t between = in_doubt ? kSecondsBetweenEager : kSecondsBetweenLater;
      if (age % between != 0) continue;
      const std::string& name = it.covers(static_cast<int>(age / between % it.covers_size()));
      if (const auto link = Component::find(evidence_.topology(), "link", name))
        widen(LinkId{link->id});
    }
  }

  void attend_to_comebacks(std::span<const Comeback> comebacks) {
    const Topology& topology = evidence_.topology();
    const auto second = static_cast<size_t>(evidence_.now().time_since_epoch() / 1s);
    for (const Comeback& it : comebacks) {
      const auto component = Component::find(topology, it.type, it.name);
      const std::vector<PortId> ports =
          component ? component->ports(topology) : std::vector<PortId>();
      if (!component || ports.empty()) continue;
      // Each direction of each cable in turn.
      const PortId port = ports[second / 2 % ports.size()];
      if (!topology.is_nic(port) && !topology.is_nic(far_end(port)))
        widen(second % 2 == 0 ? link_from(port) : link_into(port));
      if (it.probes == 0) continue;
      spread(component->crossings(legs_), std::min(it.probes, plan_.left() / 2),
             [&](LegId leg) { return index(leg) % 2 == second % 2 ? 0 : 1; });
    }
  }

  // Checks share half of what is left, so that leads are still followed.
  void attend_to_checks(std::span<const std::vector<FlowSlot>> checked) {
    const uint32_t budget = plan_.left() / 2;
    for (const std::vector<FlowSlot>& slots : checked) {
      std::array<std::map<PortId, uint32_t>, 2> flows_at;
      for (const FlowSlot slot : slots) {
        for (const size_t end : {0, 1}) ++flows_at[end][evidence_.flows().flow(slot).senders[end]];
      }
      // With too many flows for each to get a burst, they take turns.
      const auto fair = std::max<uint32_t>(
          BurstPlan::kSmallestBurst,
          budget / static_cast<uint32_t>(checked.size() * std::max<size_t>(slots.size(), 1)));
      const size_t turns = std::min(slots.size(), budget / checked.size() / fair);
      const auto second = static_cast<size_t>(evidence_.now().time_since_epoch() / 1s);
      for (size_t turn = 0; turn < turns; ++turn) {
        const FlowSlot slot = slots[(second * turns + turn) % slots.size()];
        const ProbedFlow& flow = evidence_.flows().flow(slot);
        const uint32_t sharers = std::max(flows_at[0][flow.src()], flows_at[1][flow.dst()]);
        grant(slot, std::min(fair, std::max(BurstPlan::kSmallestBurst, per_nic() / sharers)));
      }
    }
  }

  // A probe on a lead's own flow tests all its links at once; on another flow, only one of them.
  void follow_leads() {
    struct Want {
      double promise;
      const Suspicion::Lead* lead;
      bool spread;

      bool operator<(const Want& other) const {
        return std::tuple(promise, lead->spot.key(), spread) <
               std::tuple(other.promise, other.lead->spot.key(), other.spread);
      }
    };
    std::vector<Want> wants;
    const auto second = static_cast<uint64_t>(evidence_.now().time_since_epoch() / 1s);
    for (const Suspicion::Lead& lead : suspicion_.leads()) prefetch(legs_.path(lead.witness));
    std::optional<LegId> last_witness;
    for (const Suspicion::Lead& lead : suspicion_.leads()) {
      const bool tired = lead.sightings >= options_.sightings_to_tire;
      if (tired && second % 10 != 0) continue;
      if (std::exchange(last_witness, lead.witness) != lead.witness || lead.sightings > 1)
        wants.push_back({suspicion_.promise_of(legs_, lead.witness), &lead, false});
      if (is_to_be_spread(lead)) wants.push_back({lead.promise, &lead, true});
      if (!tired && lead.sightings >= options_.sightings_to_widen &&
          lead.spot.kind == Suspicion::Spot::kLink) {
        widen(LinkId{lead.spot.id});
      }
    }
    const double for_strays =
        options_.share_for_strays * evidence_.pace() * static_cast<double>(legs_.count()) / 2;
    std::make_heap(wants.begin(), wants.end());
    for (; !wants.empty() && plan_.left() >= BurstPlan::kSmallestBurst; wants.pop_back()) {
      std::pop_heap(wants.begin(), wants.end());
      const Suspicion::Lead& lead = *wants.back().lead;
      const double room = for_strays - (plan_.whole_budget() - plan_.left());
      if (wants.back().spread) {
        spread_over(lead);
      } else if (is_to_be_spread(lead)) {
        // A hot spot on a host's cable must leave that NIC room for other flows.
        repeat(lead, per_nic() / 2);
      } else if (lead.rounds > 1 || lead.promise >= options_.least_promise) {
        repeat(lead, per_nic());
      } else if (room >= BurstPlan::kSmallestBurst) {
        repeat(lead, std::min(per_nic(), static_cast<uint32_t>(room)));
      }
    }
  }

  wire::ProbeRequest finish() {
    plan_.write_to(request_);
    return std::move(request_);
  }

 private:
  uint32_t per_nic() const { return evidence_.last_tick().burst_rate_per_nic(); }
  bool crosses(const Component& component, LegId leg) const {
    return component.share(legs_.routes(), legs_.path(leg)) > 0;
  }

  bool is_to_be_spread(const Suspicion::Lead& lead) const {
    return lead.rounds >= options_.rounds_to_spread || lead.losing > 1;
  }

  bool is_at_a_nic(Suspicion::Spot spot) const {
    const LinkId link{spot.id};
    return spot.kind == Suspicion::Spot::kLink && (evidence_.topology().is_nic(from_port(link)) ||
                                                   evidence_.topology().is_nic(to_port(link)));
  }

  uint32_t grant(FlowSlot slot, uint32_t probes) {
    const uint32_t granted = plan_.add(slot, probes);
    if (granted > 0) suspicion_.on_probed(legs_, slot, granted);
    return granted;
  }

  void spread(std::vector<Crossing> legs, uint32_t probes, const std::function<int(LegId)>& cost) {
    plan_.spread(std::move(legs), probes, cost, [&](FlowSlot slot, uint32_t granted) {
      suspicion_.on_probed(legs_, slot, granted);
    });
  }

  void widen(LinkId link) {
    if (request_.widen_size() < kMostWidened) request_.add_widen(number(link));
  }

  // No one suspect takes over its `share` of the budget.
  uint32_t to_settle(double losses, double loss_ratio, double share) const {
    const double wanted = std::clamp<double>(losses / std::max(loss_ratio, 1e-9),
                                             options_.fewest_to_settle, options_.most_to_settle);
    return static_cast<uint32_t>(std::min(wanted, share * plan_.whole_budget()));
  }

  static double surest_share(const std::vector<Crossing>& legs) {
    float share = 0;
    for (const Crossing& it : legs) share = std::max(share, it.share);
    return share;
  }

  // Each suspect is probed on the legs that cross the fewest of the others.
  void separate(const api::Incident& incident) {
    std::vector<Component> suspects;
    for (const api::Suspect& it : incident.suspects()) {
      if (suspects.size() == options_.suspects_separated) break;
      const auto found = place_of(evidence_.topology(), it);
      if (found && found->kind != Component::Kind::kNic) suspects.push_back(*found);
    }
    for (const Component& suspect : suspects) {
      std::vector<Crossing> legs = suspect.crossings(legs_);
      const uint32_t probes =
          to_settle(options_.losses_to_settle, incident.loss_ratio() * surest_share(legs), 1.0 / 3);
      spread(std::move(legs), suspects.size() > 2 ? probes / 2 : probes, [&](LegId leg) {
        return static_cast<int>(
            std::count_if(suspects.begin(), suspects.end(),
                          [&](const Component& it) { return crosses(it, leg); }));
      });
      if (incident.state() != "open" && suspects.size() > 1 && !suspect.is_device())
        widen(LinkId{suspect.id});
    }
  }

  void watch(const stored::Tracked& fault) {
    const api::Incident& incident = fault.incident();
    const auto suspect = first_suspect(evidence_.topology(), incident);
    // Routine probes are plenty for this much loss, wherever it is.
    if (!suspect || incident.loss_ratio() > 0.5) return;
    std::vector<Crossing> legs = suspect->crossings(legs_);
    double routine = 0;
    for (const Crossing& it : legs) routine += it.share * evidence_.pace();
    const double wanted =
        options_.losses_to_watch / std::max(incident.loss_ratio(), 1e-9) - routine;
    if (wanted <= 0 || legs.empty()) return;
    double probes = std::min<double>(wanted / surest_share(legs), options_.most_to_clear);
    if (wanted > options_.most_to_watch && !seems_over(fault))
      probes = std::min<double>(probes, options_.fewest_to_watch / surest_share(legs));
    spread(std::move(legs), std::min(static_cast<uint32_t>(probes), plan_.whole_budget() / 3),
           [](LegId) { return 0; });
  }

  void repeat(const Suspicion::Lead& lead, uint32_t wanted) {
    const uint32_t probed =
        std::max(suspicion_.probed(lead.spot), plan_.planned(slot_of(lead.witness)));
    if (2 * probed > wanted || grant(slot_of(lead.witness), wanted) > 0) return;
    // Its flow is dark, gone or on a busy NIC.
    spread(lead.spot.legs(legs_), wanted, [&](LegId leg) { return is_explained(leg) ? 1 : 0; });
  }

  // The other direction is probed too, to tell one lossy direction from a lossy cable.
  void spread_over(const Suspicion::Lead& lead) {
    uint32_t wanted = options_.probes_while_losing * lead.rounds;
    if (lead.rounds >= options_.rounds_to_spread) {
      const double losses =
          options_.harder_with_each * (lead.rounds + 1 - options_.rounds_to_spread);
      wanted = to_settle(std::min(losses, options_.losses_to_settle), lead.loss_ratio, 2.0 / 3);
    }
    // Asking a NIC for more than it may send and answer would put it all on one flow.
    if (is_at_a_nic(lead.spot)) wanted = std::min(wanted, 2 * per_nic());
    const uint32_t probed =
        std::max(suspicion_.probed(lead.spot), plan_.planned(slot_of(lead.witness)));
    const uint32_t on_witness = plan_.planned(slot_of(lead.witness));
    if (probed - on_witness >= wanted) return;
    const auto cost = [&](LegId leg) {
      return is_explained(leg) ? 100 : suspicion_.hot_spots(legs_, leg);
    };
    spread(lead.spot.legs(legs_), wanted - (probed - on_witness), cost);
    if (lead.spot.kind != Suspicion::Spot::kLink || lead.sightings < 2) return;
    const Suspicion::Spot back{Suspicion::Spot::kLink, number(opposite(LinkId{lead.spot.id}))};
    spread(back.legs(legs_), wanted / 3, cost);
  }

  const Evidence& evidence_;
  const LegTable& legs_;
  const FollowUpOptions& options_;
  Suspicion& suspicion_;
  BurstPlan plan_;
  ComponentSet faults_;
  wire::ProbeRequest request_;
};

}  // namespace

wire::ProbeRequest FollowUp::plan(const Evidence& evidence, double background,
                                  std::span<const stored::Tracked> tracked,
                                  std::span<const std::vector<FlowSlot>> checked,
                                  std::span<const Comeback> comebacks) {
  if (std::exchange(generation_, evidence.generation()) != evidence.generation()) {
    suspicion_ = {};
  }
  Round round(evidence, options_, suspicion_);
  round.note_faults(tracked);
  suspicion_.update(evidence, background, [&](LegId leg) { return round.is_explained(leg); });
  round.attend_to_faults(tracked);
  round.attend_to_comebacks(comebacks);
  round.attend_to_checks(checked);
  round.follow_leads();
  round.attend_to_hashing(tracked);
  return round.finish();
}

}  // namespace fabricscope::analyzer
