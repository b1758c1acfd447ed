#include "common/import/topology_writer.h"

#include <algorithm>
#include <array>
#include <set>

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include "common/fabric/planes.h"
#include "common/fabric/provisional.h"

namespace fabricscope {
namespace {

// What any YAML reader, old or new, takes as a string.
bool is_plain_word(std::string_view text) {
  constexpr std::array kSpecial = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  const auto is_plain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/');
  };
  return !text.empty() && std::all_of(text.begin(), text.end(), is_plain) &&
         std::isalpha(static_cast<unsigned char>(text[0])) != 0 &&
         (text.size() > 5 || std::none_of(kSpecial.begin(), kSpecial.end(), [&](const char* it) {
            return boost::iequals(text, it);
          }));
}

// A file lets only the ports of one switch share an address, and an anycast gateway is on many.
std::set<IpAddress> addresses_of_several_devices(const Topology& topology) {
  std::set<IpAddress> addresses;
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    const Port& port = topology.port(PortId{id});
    if (!port.address || !topology.shares_address(PortId{id})) continue;
    const PortId first = topology.find_address(*port.address).value_or(PortId{id});
    if (topology.owner(first) != port.device) addresses.insert(*port.address);
  }
  return addresses;
}

// JSON is YAML's flow style with every string in quotes.
class TopologyText {
 public:
  TopologyText(const Topology& topology, bool json)
      : topology_(topology), json_(json), contested_(addresses_of_several_devices(topology)) {}

  std::string write() && {
    text_ = json_ ? "{\n \"version\": 1," : "version: 1";
    if (const auto block = topology_.segment_block()) {
      text_ += json_ ? fmt::format("\n \"srv6_block\": \"{}/32\",", block->text())
                     : fmt::format("\nsrv6_block: \"{}/32\"", block->text());
    }
    add_list("devices", topology_.devices().size(),
             [&](uint32_t at) { add_device(topology_.devices()[at]); });
    text_ += json_ ? "," : "";
    add_list("links", topology_.link_count() / 2, [&](uint32_t at) { add_cable(PortId{2 * at}); });
    text_ += json_ ? "\n}\n" : "\n";
    return std::move(text_);
  }

 private:
  template <class AddEntry>
  void add_list(const char* key, size_t entries, AddEntry add_entry) {
    text_ += json_ ? fmt::format("\n \"{}\": [", key)
                   : fmt::format("\n{}:{}", key, entries == 0 ? " []" : "");
    for (uint32_t at = 0; at < entries; ++at) {
      text_ += !json_ ? "\n  - {" : at == 0 ? "\n  {" : ",\n  {";
      add_entry(at);
      text_ += '}';
    }
    text_ += json_ ? "\n ]" : "";
  }

  void add_key(std::string_view key) {
    if (text_.back() != '{') text_ += ", ";
    text_.append(json_ ? "\"" : "").append(key).append(json_ ? "\": " : ": ");
  }

  // Names hold no control characters. YAML takes the two Unicode separators for line breaks.
  void add_text(std::string_view key, std::string_view value) {
    if (value.empty()) return;
    add_key(key);
    if (!json_ && is_plain_word(value)) {
      text_ += value;
      return;
    }
    text_ += '"';
    for (size_t at = 0; at < value.size(); ++at) {
      if (const std::string_view next = value.substr(at, 3); next == "\u2028" || next == "\u2029") {
        text_ += next == "\u2028" ? "\\u2028" : "\\u2029";
        at += 2;
        continue;
      }
      if (value[at] == '"' || value[at] == '\\') text_ += '\\';
      text_ += value[at];
    }
    text_ += '"';
  }

  void add_device(const Device& device) {
    add_text("name", device.name);
    add_text("role", device.is_host ? "host" : "switch");
    add_text("rack", device.location.rack);
    add_text("position", device.location.position);
    if (device.segment != 0) add_text("segment", segment_text(device.segment));
  }

  void add_cable(PortId first) {
    for (const PortId id : {first, far_end(first)}) {
      const Port& port = topology_.port(id);
      add_key(id == first ? "a" : "b");
      text_ += '{';
      add_text("device", topology_.device(port.device).name);
      // A made-up name in a plan would be at odds with the real one, once that is seen.
      if (topology_.has_name(id) && !has_made_up_name(topology_, id)) {
        add_text("port", port.name);
      } else {
        add_key("port");
        text_ += "null";
      }
      if (port.address && !port.loose && !contested_.contains(*port.address))
        add_text("address", port.address->text());
      if (port.segment != 0) add_text("segment", segment_text(port.segment));
      text_ += '}';
    }
    if (const auto speed = topology_.speed_gbps(first)) {
      add_key("speed_gbps");
      fmt::format_to(std::back_inserter(text_), "{}", *speed);
    }
    add_text("label", topology_.label(first));
    if (!topology_.is_circuit(first)) return;
    add_key("circuit");
    text_ += "true";
  }

  const Topology& topology_;
  bool json_;
  std::set<IpAddress> contested_;
  std::string text_;
};

}  // namespace

std::string topology_as_yaml(const Topology& topology) {
  return TopologyText(topology, false).write();
}
std::string topology_as_json(const Topology& topology) {
  return TopologyText(topology, true).write();
}

}  // namespace fabricscope
