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

template <class Item>
std::string list_under(const char* heading, const google::protobuf::RepeatedPtrField<Item>& items) {
  std::string text = items.empty() ? "" : fmt::format("\n{}\n", heading);
  for (int at = 0; at < std::min(items.size(), kOdditiesShown); ++at)
    text += wrap(items[at].text(), "  - ");
  if (items.size() > kOdditiesShown)
    text += fmt::format("  and {} more; --json lists them\n",
                        format_count(items.size() - kOdditiesShown));
  return text;
}

std::string size_of(const api::TopologyShape& shape) {
  const api::TopologyMakeup& makeup = shape.makeup();
  std::string text =
      fmt::format("{} with {}", count_of(shape.hosts(), "host"), count_of(shape.nics(), "NIC"));
  if (shape.switches() > 0 || makeup.groups() == 0) {
    text += fmt::format(", {} and {}", count_of(shape.switches(), "switch"),
                        count_of(shape.cables(), "cable"));
  }
  text += ".\n";
  if (makeup.discovered() || makeup.named_switches() < shape.switches() ||
      makeup.unseen_switches()) {
    text += wrap(fmt::format("{}: {}.", makeup.discovered() ? "Discovered" : "Partly discovered",
                             makeup_text(makeup)),
                 "");
  }
  if (makeup.groups() > 0)
    text += "A group stands for whatever joins its NICs, and is no switch.\n";
  return text;
}

}  // namespace

std::string makeup_text(const api::TopologyMakeup& makeup) {
  std::vector<std::string> parts;
  if (makeup.named_switches() > 0)
    parts.push_back(count_of(makeup.named_switches(), "named switch"));
  if (makeup.traced_switches() > 0)
    parts.push_back(count_of(makeup.traced_switches(), "switch") + " known from traces");
  if (parts.empty()) {
    parts.emplace_back(makeup.groups() > 0 ? "no switch" : "no switch yet");
  } else if (makeup.unseen_switches()) {
    parts.emplace_back("some that answer no trace");
  }
  if (makeup.groups() > 0) parts.push_back(count_of(makeup.groups(), "group") + " of NICs");
  return list_of(parts);
}

std::string render_shape(const api::TopologyShape& shape) {
  std::string text = size_of(shape);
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
  text += list_under("Not as the topology file has them", shape.displaced());
  text += list_under("Odd ones out", shape.oddities());
  if (shape.ports_unnamed() + shape.switch_ports_without_address() > 0) text += "\nNot known\n";
  if (shape.ports_unnamed() > 0) {
    text += wrap(fmt::format("The names of {}. An agent finds a NIC by its name or its address.",
                             count_of(shape.ports_unnamed(), "port")),
                 "  - ");
  }
  if (shape.switch_ports_without_address() > 0) {
    text +=
        wrap(fmt::format("The addresses of {}. Traces need them to name a link between switches, "
                         "and the collector learns those that it can.",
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
