#include "analyzer/cli/render_plan.h"

#include <algorithm>

#include <fmt/format.h>

#include "analyzer/cli/table.h"
#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

std::string planned_time_text(double seconds) {
  return seconds < 1 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::string planned_loads_text(const api::PortPlan& plan) {
  Table table({"", ">MOST FLOWS", ">SHARED LINKS", ">PEAK", "BUSIEST LINK"});
  const auto add = [&](const char* name, const api::PlannedLoad& load) {
    table.add({name, format_count(load.most_flows()), format_count(load.shared_links()),
               planned_time_text(load.peak_seconds()), load.busiest_link()});
  };
  add(plan.before_is_estimate() ? "Before, by chance" : "Before", plan.before());
  add("After", plan.after());
  table.add({"Lower bound", "", "", planned_time_text(plan.bound_seconds()), ""});
  table.add({"Busiest NIC", "", "", planned_time_text(plan.nic_seconds()), ""});
  return table.text();
}

std::string planned_flows_text(const api::PortPlan& plan) {
  Table table({"SRC", "DST", ">QP", ">WAS", ">PORT", "LEAVES BY"});
  for (const api::PlannedFlow& it : plan.flows()) {
    std::vector<std::string> exits;
    for (const std::string& link : it.links()) exits.push_back(link.substr(0, link.find("->")));
    const std::string port = it.state() == "any_port" ? "any" : "none";
    table.add({it.src(), it.dst(), std::to_string(it.queue_pair()),
               it.has_current_port() ? std::to_string(it.current_port()) : "-",
               it.has_source_port() ? std::to_string(it.source_port()) : port,
               fmt::format("{}", fmt::join(exits, ", "))});
  }
  return table.text();
}

}  // namespace

std::string render_port_plan(const api::PortPlan& plan) {
  const bool has_ports = std::ranges::any_of(plan.flows(), &api::PlannedFlow::has_source_port);
  std::string method =
      fmt::format("{}It took {} in {} s", has_ports ? "Each port was traced along its path. " : "",
                  count_of(plan.traces(), "trace"), plan.seconds());
  if (plan.linear_groups() > 0)
    method += fmt::format(", aimed by the linear hash of {} of links",
                          count_of(plan.linear_groups(), "group"));
  method += ".";
  if (plan.other_flows() > 0)
    method +=
        fmt::format(" The load includes {} of other jobs.", count_of(plan.other_flows(), "flow"));
  if (!plan.avoided_incidents().empty()) {
    method +=
        fmt::format(" It keeps off the suspects of {}.",
                    list_of({plan.avoided_incidents().begin(), plan.avoided_incidents().end()}));
  }
  // What matters most comes last, where a long list of flows leaves it in sight.
  std::string text = fmt::format("{}\n{}\n{}{}", planned_flows_text(plan), planned_loads_text(plan),
                                 wrap(plan.summary(), ""), wrap(method, ""));
  text += wrap(
      "Nothing has been changed. The job itself must set these ports, which stock NCCL cannot.",
      "");
  for (const std::string& warning : plan.warnings()) text += wrap(warning, "Warning: ");
  return text;
}

}  // namespace fabricscope::cli
