#include <fmt/format.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

constexpr int kOdditiesShown = 20;

std::string oversubscription_of(const api::Tier& tier) {
  if (!tier.has_least_oversubscription()) return "-";
  std::string text = fmt::format("{:g}:1", tier.least_oversubscription());
  if (tier.most_oversubscription() != tier.least_oversubscription())
    text += fmt::format(" to {:g}:1", tier.most_oversubscription());
  return tier.by_speed() ? text : text + ", counting cables";
}

}  // namespace

std::string render_shape(const api::TopologyShape& shape) {
  std::string text = fmt::format(
      "{} with {}, {} and {}.\n", count_of(shape.hosts(), "host"), count_of(shape.nics(), "NIC"),
      count_of(shape.switches(), "switch"), count_of(shape.cables(), "cable"));
  if (!shape.tiers().empty()) {
    text += fmt::format("{}, {} and {}.\n\n", count_of(shape.tiers_size(), "tier"),
                        count_of(shape.planes(), "plane"),
                        shape.rails() == 0 ? "no rails" : count_of(shape.rails(), "rail"));
    Table tiers({"TIER", ">SWITCHES", ">CABLES DOWN", ">UP", ">ACROSS", "OVERSUBSCRIPTION"});
    for (const api::Tier& it : shape.tiers()) {
      tiers.add({std::to_string(it.tier()), format_count(it.switches()),
                 format_count(it.cables_down()), format_count(it.cables_up()),
                 format_count(it.cables_across()), oversubscription_of(it)});
    }
    text += tiers.text();
  }
  if (!shape.oddities().empty()) text += "\nOdd ones out\n";
  for (int at = 0; at < std::min(shape.oddities_size(), kOdditiesShown); ++at)
    text += wrap(shape.oddities(at).text(), "  - ");
  if (shape.oddities_size() > kOdditiesShown)
    text += fmt::format("  and {} more; --json lists them\n",
                        format_count(shape.oddities_size() - kOdditiesShown));
  if (shape.ports_unnamed() + shape.switch_ports_without_address() > 0) text += "\nNot known\n";
  if (shape.ports_unnamed() > 0) {
    text += wrap(fmt::format("The names of {}. An agent finds a NIC by its name or its address.",
                             count_of(shape.ports_unnamed(), "port")),
                 "  - ");
  }
  if (shape.switch_ports_without_address() > 0) {
    text +=
        wrap(fmt::format("The addresses of {}. Traces need them to name a link between switches.",
                         count_of(shape.switch_ports_without_address(), "switch port")),
             "  - ");
  }
  return text;
}

std::string render_diff(const api::TopologyDiff& diff) {
  if (diff.changes().empty()) return "The two do not differ in anything that both know.\n";
  Table table({"", ""});
  for (const api::TopologyChange& it : diff.changes()) table.add({it.type(), it.text()});
  return table.text();
}

std::string render_history(const api::TopologyVersions& versions) {
  Table table({"VERSION", "SINCE", ">DEVICES", ">CABLES"});
  for (const api::TopologyVersions::Version& it : versions.versions()) {
    table.add({it.version(), format_time(from_timestamp(it.since())), format_count(it.devices()),
               format_count(it.cables())});
  }
  return table.text();
}

}  // namespace fabricscope::cli
