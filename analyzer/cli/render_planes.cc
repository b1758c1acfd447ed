#include "analyzer/cli/render_planes.h"

#include <cmath>

#include <fmt/format.h>

#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

// Only the whole is 100%.
std::string capacity_text(double share) {
  return fmt::format("{:g}%", std::floor(share * 1e4 + 1e-6) / 100);
}

std::string cables_text(const api::CableCount& count) {
  std::string text =
      fmt::format("{} good", format_count(count.all() - count.denied() - count.unprobed()));
  if (count.denied() > 0) text += fmt::format(", {} denied", format_count(count.denied()));
  if (count.unprobed() > 0) text += fmt::format(", {} unprobed", format_count(count.unprobed()));
  return text;
}

std::string nics_text(const api::Planes& view) {
  if (view.nics().empty()) return "";
  Table table({"HOST", ">NIC", ">CAPACITY", "PORTS"});
  std::vector<std::string> problems;
  for (const api::NicHealth& nic : view.nics()) {
    std::vector<std::string> ports;
    for (const api::NicHealth::Port& it : nic.ports()) {
      if (it.state() != "good")
        ports.push_back(fmt::format("{} {} (plane {})", it.name(), it.state(), it.plane()));
      if (it.has_problem())
        problems.push_back(fmt::format("{}:{}: {}", nic.host(), it.name(), it.problem()));
    }
    table.add({nic.host(), std::to_string(nic.nic()), capacity_text(nic.capacity_left()),
               ports.empty() ? fmt::format("all {} good", nic.ports_size()) : list_of(ports, 3)});
  }
  std::string text = "\n" + table.text();
  if (view.nics_left_out() > 0)
    text += fmt::format("And {} more.\n", format_count(view.nics_left_out()));
  return text + titled_list("Missing loop probes", problems);
}

std::string patterns_text(const api::Denylist::Entry& entry) {
  std::vector<std::string> patterns;
  for (const api::Denylist::Pattern& it : entry.patterns())
    patterns.push_back(fmt::format("{}", fmt::join(it.segments(), ":")));
  return list_of(patterns, 4);
}

}  // namespace

std::string render_planes(const api::Planes& view) {
  Table table({">PLANE", "STATE", ">CAPACITY", "NIC LINKS", "UPLINKS", "WORST LEAF"});
  for (const api::PlaneHealth& it : view.planes()) {
    table.add({std::to_string(it.plane()), it.state(),
               it.state() == "unknown" ? "-" : capacity_text(it.capacity_left()),
               cables_text(it.nic_links()), cables_text(it.uplinks()),
               it.has_worst_leaf() ? fmt::format("{}, with {}", it.worst_leaf(),
                                                 capacity_text(it.worst_leaf_capacity_left()))
                                   : ""});
  }
  return table.text() + nics_text(view);
}

std::string render_denylist(const api::Denylist& list, Time now) {
  std::string text;
  if (!list.paths().empty()) {
    Table paths({"SRC", "DST", ">PLANE", "SPINE", "ADDRESS", "STATE"});
    for (const api::Denylist::Path& it : list.paths())
      paths.add(
          {it.src(), it.dst(), std::to_string(it.plane()), it.spine(), it.address(), it.state()});
    text = paths.text() + "\n";
  }
  Table table({">PLANE", "DENIED", "CAUSE", "FOR", ">CLEAN PROBES", "PATHS WITH"});
  for (const api::Denylist::Entry& it : list.entries()) {
    table.add({std::to_string(it.plane()), it.name(), it.cause(),
               format_duration(std::max(Duration(), now - from_timestamp(it.since()))),
               fmt::format("{} of {}", it.clean_probes(), it.clean_probes_needed()),
               patterns_text(it)});
  }
  text += list.entries().empty() ? "No path is denied. `fabricscope planes` says what is probed.\n"
                                 : table.text();
  return text;
}

}  // namespace fabricscope::cli
