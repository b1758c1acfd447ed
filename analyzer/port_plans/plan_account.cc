#include "analyzer/port_plans/plan_account.h"

#include <algorithm>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr const char* kNoPort = "no_port";

void describe_planned_load(const Topology& topology, const LoadSummary& load,
                           api::PlannedLoad& out) {
  out.set_peak_seconds(round_to_digits(load.peak_seconds, 6));
  if (load.busiest) out.set_busiest_link(topology.link_name(*load.busiest));
  out.set_most_flows(load.most_flows);
  out.set_shared_links(load.shared_links);
}

// The NICs set the pace where no link is busier.
std::string planned_gain_text(const PlanOutcome& outcome, bool is_confined) {
  const PathAssignment& wanted = outcome.wanted;
  const double before = std::max(wanted.before.peak_seconds, wanted.nic_seconds);
  const double after = std::max(outcome.reached.after.peak_seconds, wanted.nic_seconds);
  const char* than =
      wanted.before_is_estimate ? "is usual with random ports" : "with their present ports";
  if (is_lighter(after, before))
    return fmt::format("The flows should finish {} sooner than {}.",
                       format_percent(1 - after / before), than);
  if (is_lighter(before, after))
    return fmt::format("The flows will finish {} later than {}{}.",
                       format_percent(after / before - 1), than,
                       is_confined ? ", unless the incidents slow them more" : "");
  return fmt::format("The flows should finish no sooner than {}.", than);
}

void add_plan_warnings(const PlanOutcome& outcome, api::PortPlan& plan) {
  if (outcome.missed > 0) {
    plan.add_warnings(fmt::format(
        "No port was found for the best path of {}, so the plan makes do with the paths that were "
        "traced. {}",
        count_of(outcome.missed, "flow"),
        outcome.out_of_time
            ? "The time ran out; allow more seconds."
            : "Switches may answer no trace or hash alike, or a NIC may have few ports."));
  }
  if (!outcome.reached.on_avoided_links.empty()) {
    plan.add_warnings(fmt::format("No way round an open incident was found for {}.",
                                  count_of(outcome.reached.on_avoided_links.size(), "flow")));
  }
  if (outcome.rerouted > 0) {
    plan.add_warnings(fmt::format(
        "Paths changed while {} of NICs were traced. Plan again once routing is steady.",
        count_of(outcome.rerouted, "pair")));
  }
}

}  // namespace

void describe_unplanned(const Topology& topology, const JobFlow& flow, api::PlannedFlow& out) {
  out.set_src(topology.port_name(flow.from));
  out.set_dst(topology.port_name(flow.to));
  out.set_queue_pair(flow.queue_pair);
  out.set_bytes(static_cast<double>(flow.bytes));
  out.set_state(kNoPort);
  if (flow.port != 0) out.set_current_port(flow.port);
}

void describe_planned(const Topology& topology, const Path& path, std::optional<uint16_t> port,
                      api::PlannedFlow& out) {
  out.set_state(port ? "confirmed" : "any_port");
  if (port) out.set_source_port(*port);
  path.each_link([&](LinkId link) {
    if (!topology.is_nic(from_port(link)) && !topology.is_nic(to_port(link)))
      out.add_links(topology.link_name(link));
  });
}

void sum_up_plan(const Topology& topology, const PlanOutcome& outcome, api::PortPlan& plan) {
  const PathAssignment& wanted = outcome.wanted;
  describe_planned_load(topology, wanted.before, *plan.mutable_before());
  describe_planned_load(topology, outcome.reached.after, *plan.mutable_after());
  plan.set_before_is_estimate(wanted.before_is_estimate);
  if (wanted.before_is_estimate) plan.mutable_before()->clear_busiest_link();
  plan.set_bound_seconds(round_to_digits(wanted.bound_seconds, 6));
  plan.set_nic_seconds(round_to_digits(wanted.nic_seconds, 6));
  add_plan_warnings(outcome, plan);

  const std::string flows = count_of(plan.flows_size(), "flow");
  const bool is_confined = !plan.avoided_incidents().empty();
  const std::string gain = planned_gain_text(outcome, is_confined);
  const auto portless = static_cast<size_t>(
      std::count_if(plan.flows().begin(), plan.flows().end(),
                    [](const api::PlannedFlow& it) { return it.state() == kNoPort; }));
  if (portless > 0) {
    plan.set_verdict("partial");
    plan.set_summary(
        fmt::format("Not enough evidence: no trace told the whole path of {} of {}. The load after "
                    "leaves them out.",
                    format_count(portless), flows));
  } else if (is_lighter(wanted.bound_seconds, outcome.reached.after.peak_seconds)) {
    plan.set_verdict("best_found");
    plan.set_summary(
        fmt::format("This is the best plan found for {}; a better one may exist. {}", flows, gain));
  } else {
    plan.set_verdict("optimal");
    plan.set_summary(fmt::format("No plan for {}{} has a lighter busiest link than this. {}", flows,
                                 is_confined ? " that keeps off the open incidents" : "", gain));
  }
}

}  // namespace fabricscope::analyzer
