#include "analyzer/recovery/guards.h"

#include <algorithm>
#include <set>

#include "analyzer/detect/avoided_links.h"
#include "analyzer/live_jobs/job_book.h"
#include "analyzer/recovery/action.h"
#include "analyzer/recovery/capacity.h"
#include "analyzer/recovery/silences.h"
#include "analyzer/recovery/targets.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"
#include "common/formats/scheduler_problems.h"

namespace fabricscope::recovery {
namespace {

template <class... Args>
Refusal refusal(const char* guard, fmt::format_string<Args...> format, Args&&... args) {
  return {guard, fmt::format(format, std::forward<Args>(args)...)};
}

bool is_reckoned(const stored::Action& other, bool with_dry_runs) {
  return has_begun(other) && (with_dry_runs || !other.shown().dry_run());
}

std::set<std::string> targets_out(const Actions& actions, const std::string& type,
                                  bool with_dry_runs) {
  std::set<std::string> names;
  for (const auto& [id, it] : actions) {
    if (is_reckoned(it, with_dry_runs) && holds_target(it) && it.shown().target().type() == type)
      names.insert(it.shown().target().name());
  }
  return names;
}

// Hooks that only notify each have a rate of their own, and the others share one.
uint32_t begun_this_hour(const Actions& actions, Time now, const std::string& notifier,
                         bool with_dry_runs) {
  return static_cast<uint32_t>(std::ranges::count_if(actions, [&](const auto& it) {
    const api::Action& shown = it.second.shown();
    return is_reckoned(it.second, with_dry_runs) && now - from_micros(it.second.began_us()) < 1h &&
           notifier == (shown.effect() == effect::kNotify ? shown.hook() : "");
  }));
}

void lose_held_cables(const Topology& topology, const Actions& actions, bool with_dry_runs,
                      Capacity& capacity) {
  std::set<std::string_view> missing;
  for (const auto& [id, it] : actions) {
    if (!is_reckoned(it, with_dry_runs) || !holds_target(it) ||
        it.shown().effect() != effect::kDisable)
      continue;
    for (const api::Target::Cable& cable : it.shown().target().cables()) {
      const auto one = topology.find_device(cable.ends(0).device());
      const auto other = topology.find_device(cable.ends(1).device());
      if (const auto link = locate(topology, cable)) {
        capacity.lose(*link);
      } else if ((one || other) && missing.insert(cable.name()).second) {
        capacity.miss(one ? *one : *other, other ? *other : *one);
      }
    }
  }
}

// A link that only loses a share of its packets still carries the rest.
void lose_failed_cables(const Situation& situation, Capacity& capacity) {
  analyzer::StarvingSwitches starving;
  for (const OpenFault& it : situation.faults) {
    analyzer::add_starving_switches(situation.topology(), it.incident(), starving);
    const std::string& kind = it.incident().kind();
    if (!it.suspect || (kind != "link_down" && kind != "link_flap" && kind != "black_hole"))
      continue;
    for (const PortId port : it.suspect->ports(situation.topology()))
      capacity.lose(link_from(port));
    for (const std::string& name : it.tracked->companions()) {
      if (const auto cable = Component::find(situation.topology(), "link", name))
        capacity.lose(LinkId{cable->id});
    }
  }
  for (const auto& [link, why] : analyzer::find_links_out_of_use(situation.evidence, starving))
    capacity.lose(link);
  // No incident is raised for a NIC that an administrator has disabled.
  for (const PortId nic : situation.topology().nics()) {
    if (situation.evidence.is_attended(nic) && !situation.evidence.nic(nic).open)
      capacity.lose(link_from(nic));
  }
}

}  // namespace

std::optional<Refusal> Guards::check_halts() const {
  if (const auto& controls = journal_.controls(); controls.has_paused())
    return refusal("paused", "{} has paused recovery.", controls.paused().by());
  if (situation_.stale) return Refusal{"stale", *situation_.stale};
  return std::nullopt;
}

std::optional<Refusal> Guards::check_breaker() const {
  if (!journal_.controls().has_breaker()) return std::nullopt;
  return refusal("breaker", "The breaker has tripped: {}.", journal_.controls().breaker().reason());
}

std::optional<Refusal> Guards::check_freshness(const OpenFault& fault) const {
  if (!fault.silenced_by.empty())
    return refusal("silenced", "The incident is silenced by {}.", fault.silenced_by);
  if (fault.is_fresh(situation_.evidence.now())) return std::nullopt;
  return refusal("stale", "The fault has not been seen since {}.", format_time(fault.last_seen()));
}

std::optional<Refusal> Guards::check_work(const api::Target& target) const {
  const auto component = locate(situation_.topology(), target);
  const std::string silence = component ? cover_.at_work_on(*component) : "";
  if (silence.empty()) return std::nullopt;
  return refusal("silenced", "It is being worked on, under {}.", silence);
}

std::optional<Refusal> Guards::check_suspect(const Hook& hook, const OpenFault& fault) const {
  const Topology& topology = situation_.topology();
  const api::Incident& incident = fault.incident();
  constexpr double kRounding = 1e-6;
  const double confidence = confidence_in_target(topology, hook, fault);
  if (confidence + kRounding < hook.min_confidence) {
    return refusal("ambiguous", "Of {}, {} has a confidence of {:.4g}%, and the hook needs {:g}%.",
                   count_of(incident.suspects_size(), "suspect"), incident.suspects(0).name(),
                   100 * confidence, 100 * hook.min_confidence);
  }
  if (hook.effect != effect::kDisable || !fault.suspect) return std::nullopt;
  if (const int others = fault.tracked->companions_size(); others > 0) {
    return refusal("ambiguous", "It fails with {} of one transceiver, so one would not be enough.",
                   count_of(others, "other cable"));
  }
  const Component& suspect = *fault.suspect;
  const Planes& planes = situation_.evidence.loops().planes();
  if (std::ranges::any_of(suspect.ports(topology),
                          [&](PortId it) { return planes.can_loop(it); })) {
    return refusal("denylist",
                   "{} is in an SRv6 plane, where no route would follow. The denylist keeps "
                   "traffic off it, and loop probes must cross it to clear that.",
                   incident.suspects(0).name());
  }
  if (suspect.is_device()
          ? topology.device(DeviceId{suspect.id}).is_stand_in()
          : joins_stand_in(topology, PortId{suspect.id}) && !host_at(topology, suspect)) {
    return refusal("ambiguous", "{} stands for a part of the fabric that does not show.",
                   incident.suspects(0).name());
  }
  return std::nullopt;
}

std::optional<Refusal> Guards::check_history(const stored::Action& action) const {
  const api::Action& own = action.shown();
  for (const auto& [id, other] : journal_.actions()) {
    const api::Action& shown = other.shown();
    if (id == own.id() || !is_reckoned(other, own.dry_run()) || shown.hook() != own.hook() ||
        shown.target().name() != own.target().name())
      continue;
    if (is_open(other)) return refusal("held", "{} has already dealt with it.", id);
    const Time until = from_timestamp(shown.ended_at()) + limits_.cooldown;
    if (situation_.now < until) {
      return refusal("cooldown", "{} on the same target has just ended; it is left alone until {}.",
                     id, format_time(until));
    }
  }
  return std::nullopt;
}

std::optional<Refusal> Guards::check_jobs(std::span<const LinkId> cables) const {
  const Topology& topology = situation_.topology();
  std::set<std::string> hosts;
  for (const LinkId cable : cables) {
    for (const PortId end : {from_port(cable), to_port(cable)}) {
      if (topology.is_nic(end)) hosts.insert(topology.device(topology.owner(end)).name);
    }
  }
  if (hosts.empty()) return std::nullopt;
  for (const auto& [id, job] : situation_.evidence.jobs().jobs()) {
    const auto host =
        std::ranges::find_if(job.hosts, [&](const std::string& it) { return hosts.contains(it); });
    if (!job.has_ended() && host != job.hosts.end())
      return refusal("running_job", "Job {} runs on {}, and may be using the port.", id, *host);
  }
  for (const std::string& problem : situation_.evidence.last_tick().scheduler_problems()) {
    if (!problem.starts_with(kMaintenanceProblem)) {
      return refusal("running_job", "Whether a job runs on {} is not known: {}", *hosts.begin(),
                     problem);
    }
  }
  return std::nullopt;
}

std::optional<Refusal> Guards::check_fabric(const stored::Action& action) const {
  const api::Action& shown = action.shown();
  if (shown.effect() != effect::kDisable) return std::nullopt;
  const Topology& topology = situation_.topology();
  const auto target = locate(topology, shown.target());
  if (!target) return refusal("stale", "{} is not in the topology.", shown.target().name());
  if (shown.target().type() == "host") {
    return refusal("cut_off",
                   "Disabling {} would cut it off. A hook that only keeps jobs off a host has "
                   "`effect: drain`.",
                   shown.target().name());
  }
  std::vector<LinkId> cables;
  for (const PortId port : target->ports(topology)) cables.push_back(link_from(port));
  if (auto refused = check_jobs(cables)) return refused;

  Capacity capacity(topology);
  lose_held_cables(topology, journal_.actions(), shown.dry_run(), capacity);
  lose_failed_cables(situation_, capacity);
  // What is being worked on may go down at any moment.
  for (const LinkId cable : cables_in_maintenance(topology, journal_.silences()))
    capacity.lose(cable);
  const auto leaving = target->is_device() ? std::optional(DeviceId{target->id}) : std::nullopt;
  if (const auto problem = capacity.too_few_uplinks(cables, limits_.min_uplink_share, leaving))
    return refusal("uplinks", "Without it, {}.", *problem);
  if (const auto problem = capacity.cut_off(cables))
    return refusal("cut_off", "Without it, {}.", *problem);
  return std::nullopt;
}

uint32_t Guards::most_out(const std::string& type) const {
  const Topology& topology = situation_.topology();
  if (type == "link")
    return limits_.max_links_out.value_or(std::max(10U, topology.link_count() / 2 / 200));
  if (type == "host")
    return limits_.max_hosts_out.value_or(std::max(2U, topology.host_count() / 50));
  return limits_.max_switches_out;
}

std::optional<Refusal> Guards::check_budgets(const stored::Action& action) const {
  const api::Action& shown = action.shown();
  const bool notifies = shown.effect() == effect::kNotify;
  const std::string& type = shown.target().type();
  const std::set<std::string> out = targets_out(journal_.actions(), type, shown.dry_run());
  if (!notifies && !out.contains(shown.target().name()) && out.size() >= most_out(type)) {
    return refusal("cap", "The limit for a {} is {} out of service at once, and it is reached.",
                   type, most_out(type));
  }
  const uint32_t begun = begun_this_hour(journal_.actions(), situation_.now,
                                         notifies ? shown.hook() : "", shown.dry_run());
  if (begun < limits_.max_actions_per_hour) return std::nullopt;
  return refusal("rate", "The last hour has had {}, which is the limit.",
                 count_of(begun, "action"));
}

std::optional<Refusal> Guards::check(const Hook& hook, const OpenFault& fault,
                                     const stored::Action& action) const {
  std::optional<Refusal> refused = check_halts();
  if (!refused) refused = check_freshness(fault);
  if (!refused) refused = check_work(action.shown().target());
  if (!refused) refused = check_breaker();
  if (!refused) refused = check_suspect(hook, fault);
  if (!refused) refused = check_history(action);
  // Before the fabric's, which take time in proportion to its size.
  if (!refused) refused = check_budgets(action);
  if (!refused) refused = check_fabric(action);
  return refused;
}

std::vector<api::RecoveryStatus::Budget> Guards::budgets(bool with_dry_runs) const {
  std::vector<api::RecoveryStatus::Budget> budgets;
  const auto add = [&](const char* name, size_t used, uint32_t limit) {
    api::RecoveryStatus::Budget& budget = budgets.emplace_back();
    budget.set_name(name);
    budget.set_used(static_cast<uint32_t>(used));
    budget.set_limit(limit);
  };
  for (const auto& [name, type] :
       {std::pair("links_out", "link"), std::pair("switches_out", "switch"),
        std::pair("hosts_out", "host")})
    add(name, targets_out(journal_.actions(), type, with_dry_runs).size(), most_out(type));
  add("actions_per_hour", begun_this_hour(journal_.actions(), situation_.now, "", with_dry_runs),
      limits_.max_actions_per_hour);
  return budgets;
}

}  // namespace fabricscope::recovery
