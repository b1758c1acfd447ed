#include <map>

#include <fmt/format.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

constexpr Duration kOldFigures = 10s;

std::string headline(const api::Status& status) {
  if (status.verdict() == "incidents")
    return count_of(status.open_incidents_size(), "open incident") + ".";
  if (status.verdict() == "maintenance") return "No fault found, but for what is in maintenance.";
  if (status.verdict() == "unexplained_loss")
    return "Probes are being lost, and no fault is located.";
  if (status.verdict() == "unknown") return "Unknown: there are no current probe results.";
  if (status.links_covered() == status.links() && status.nics_without_peer() > 0) {
    return fmt::format("No fault found, but only {} of {} have reached a peer.",
                       format_count(status.nics()),
                       count_of(status.nics() + status.nics_without_peer(), "NIC"));
  }
  if (status.links_covered() == status.links()) return "No fault found.";
  return fmt::format("No fault found, but only {} of {} are covered.",
                     format_count(status.links_covered()), count_of(status.links(), "link"));
}

// "udp", or "verbs on 15, udp on 1"
std::string transports(const api::Status& status) {
  // The agents that are listed need not be like the rest.
  if (static_cast<uint32_t>(status.agents_size()) < status.hosts_reporting()) return "";
  std::map<std::string, size_t> counts;
  for (const api::AgentStatus& agent : status.agents()) {
    for (const api::NicStatus& nic : agent.nics()) {
      if (agent.state() == "reporting" && nic.flows() > 0) ++counts[nic.transport()];
    }
  }
  if (counts.size() <= 1) return counts.empty() ? "" : " over " + counts.begin()->first;
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [transport, count] : counts)
    parts.push_back(fmt::format("{} over {}", count, transport));
  return fmt::format(" ({})", fmt::join(parts, ", "));
}

std::string figures(const api::Status& status) {
  const auto part = [](uint32_t some, uint32_t all) {
    return fmt::format("{} of {}", format_count(some), format_count(all));
  };
  Table table({"", ""});
  if (status.makeup().discovered())
    table.add({"Topology", "discovered: " + makeup_text(status.makeup())});
  table.add({"Hosts", part(status.hosts_reporting(), status.hosts()) + " reporting"});
  table.add({"NICs", part(status.nics_probing(), status.nics()) + " probing" + transports(status)});
  table.add({"Links",
             part(status.links_covered(), status.links()) + " covered, counting each direction"});
  table.add({"Flows", part(status.flows_traced(), status.flows()) + " traced both ways"});
  std::string probes =
      fmt::format("{} lost in the last {} s", part(status.probes_lost(), status.probes_sent()),
                  status.window_seconds());
  if (status.probes_excused() > 0) {
    probes += fmt::format("; {} more not held against the network",
                          format_count(status.probes_excused()));
  }
  table.add({"Probes", probes});
  if (status.has_loop_probes_returned()) {
    table.add({"Loops", count_of(status.loop_probes_returned(), "probe") +
                            " came back; `fabricscope planes` has more"});
  }
  table.add({"Counters", part(status.ports_counted(), status.links()) + " ports read"});
  return table.text();
}

std::string source_table(const api::Status& status, Time now) {
  if (status.counter_sources().empty())
    return "No agent is set up to poll a switch, and none has trouble reading a NIC.\n";
  Table table({"SOURCE", "STATE", "READER", "PROTOCOL", "LAST NEWS", "PROBLEM"});
  for (const api::CounterSource& it : status.counter_sources()) {
    const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
    table.add(
        {it.name(), it.state(), or_dash(it.reader()), or_dash(it.protocol()),
         it.has_read_at()
             ? format_duration(std::max(Duration(), now - from_timestamp(it.read_at()))) + " ago"
             : "-",
         it.problem()});
  }
  return table.text();
}

std::string nic_table(const api::Status& status) {
  Table table({"NIC", "AGENT", "ADDRESS", ">FLOWS", "TIMESTAMPS", "TRAFFIC CLASS", "TRANSPORT"});
  for (const api::AgentStatus& agent : status.agents()) {
    if (agent.nics().empty()) table.add({agent.name(), agent.state()});
    for (const api::NicStatus& nic : agent.nics()) {
      const std::string name = agent.name() + ":" + nic.port();
      if (!nic.up()) {
        table.add({name, agent.state(), "-", "-", "-", "-", "none: " + nic.problem()});
        continue;
      }
      table.add({name, agent.state(), nic.address(), std::to_string(nic.flows()),
                 nic.timestamps().empty() ? "-" : nic.timestamps(),
                 fmt::format("{} ({})", nic.traffic_class(), nic.traffic_class_source()),
                 fmt::format("{}, because {}", nic.transport(), nic.transport_reason())});
    }
  }
  return table.text();
}

}  // namespace

std::string render_status(const api::Status& status, StatusLists lists, Time now) {
  std::string text = headline(status) + "\n";
  if (!status.open_incidents().empty()) text += "\n" + incident_table(status.open_incidents(), now);
  if (!status.silenced_incidents().empty())
    text += "\n" + incident_table(status.silenced_incidents(), now);
  if (status.has_evidence_at()) {
    const Duration age = now - from_timestamp(status.evidence_at());
    text += age > kOldFigures ? fmt::format("\nAs of {} ago:\n", format_duration(age)) : "\n";
    text += figures(status);
  }
  if (lists.nics && !status.agents().empty()) text += "\n" + nic_table(status);
  if (lists.counters) text += "\n" + source_table(status, now);
  return text + titled_list("Notes", status.notes()) + titled_list("Warnings", status.warnings());
}

}  // namespace fabricscope::cli
