#include <fmt/format.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

template <class Keep>
std::string link_table(const google::protobuf::RepeatedPtrField<api::LinkCoverage>& links,
                       Keep keep) {
  const bool any_reason = std::any_of(
      links.begin(), links.end(), [](const api::LinkCoverage& it) { return !it.reason().empty(); });
  Table table({"LINK", "STATE", ">FLOWS", ">PROBES", ">LOST", any_reason ? "WHY" : ""});
  for (const api::LinkCoverage& link : links) {
    if (!keep(link)) continue;
    const auto count = [&](uint32_t value) { return link.flows() > 0 ? format_count(value) : "-"; };
    table.add({link.name(), link.state(), count(link.flows()), count(link.probes()),
               count(link.lost()), link.reason()});
  }
  return table.text();
}

// "gpu-01:eth0 > leaf-0:swp49 > spine-1:swp3 > leaf-2:swp1 > gpu-09:eth0": the ports left by.
std::string route_of(const api::Leg& leg, const std::string& destination) {
  std::vector<std::string> hops;
  for (const api::Hop& hop : leg.hops()) {
    hops.push_back(hop.links_size() == 1 ? hop.links(0).substr(0, hop.links(0).find("->"))
                                         : fmt::format("(1 of {} links)", hop.links_size()));
  }
  hops.push_back(destination);
  return fmt::format("{}", fmt::join(hops, " > "));
}

std::string flow_table(const api::Paths& paths) {
  const auto micros = [](bool known, double value) {
    return known ? fmt::format("{:.1f} us", value) : "-";
  };
  const auto port = [](const api::Leg& leg) {
    return leg.has_source_port() ? std::to_string(leg.source_port()) : "-";
  };
  Table table({">NETWORK RTT", ">HOST DELAY", "WAY", ">PORT", ">SENT", ">LOST", "PATH"});
  for (const api::FlowPath& flow : paths.flows()) {
    const api::Leg& out = flow.forward();
    const api::Leg& back = flow.reverse();
    table.add({micros(flow.has_network_rtt_us(), flow.network_rtt_us()),
               micros(flow.has_host_delay_us(), flow.host_delay_us()), "out", port(out),
               format_count(out.sent()), format_count(out.lost()), route_of(out, flow.dst())});
    table.add({"", "", "back", port(back), format_count(back.sent()), format_count(back.lost()),
               route_of(back, flow.src())});
  }
  return table.text();
}

}  // namespace

std::string render_coverage(const api::Coverage& coverage, bool list_all) {
  std::string notes;
  for (const std::string& note : coverage.notes()) notes += wrap(note, "");
  if (coverage.links() == 0) return "No links are known.\n" + notes;
  std::string text = fmt::format(
      "Probes crossed {} of {} in the last {} s.\n", format_count(coverage.links_covered()),
      count_of(coverage.links(), "directed link"), coverage.window_seconds());
  if (coverage.links_covered() > 0 && coverage.indistinguishable().empty()) {
    text += "Each of those can be told from every other.\n";
  }
  text += notes;
  if (list_all || coverage.links_covered() < coverage.links()) {
    text += "\n" + link_table(coverage.details(), [&](const api::LinkCoverage& link) {
              return list_all || link.state() != "covered";
            });
  }
  if (coverage.indistinguishable().empty()) return text;
  text += "\nThe same flows cross these links, so loss cannot be pinned on one of them:\n";
  for (const api::LinkGroup& group : coverage.indistinguishable()) {
    text += wrap(fmt::format("{}", fmt::join(group.links(), ", ")), "  - ");
  }
  return text;
}

std::string render_paths(const api::Paths& paths, Time now) {
  std::string text =
      paths.incidents().empty()
          ? "No open incident lies between them.\n"
          : fmt::format("{} between them:\n\n{}", count_of(paths.incidents_size(), "open incident"),
                        incident_table(paths.incidents(), now));
  if (paths.flows().empty()) {
    return text +
           fmt::format(
               "\nNo flow joins them now. Other flows crossed their links in the last {} s:\n\n{}",
               paths.window_seconds(), link_table(paths.links(), [](const auto&) { return true; }));
  }
  text +=
      fmt::format("\n{} in the last {} s; each hop names the port that it leaves by:\n\n{}",
                  count_of(paths.flows_size(), "flow"), paths.window_seconds(), flow_table(paths));
  const auto is_uncovered = [](const api::LinkCoverage& link) { return link.state() != "covered"; };
  if (std::any_of(paths.links().begin(), paths.links().end(), is_uncovered)) {
    text +=
        "\nLinks between them that are not covered:\n\n" + link_table(paths.links(), is_uncovered);
  }
  return text;
}

}  // namespace fabricscope::cli
