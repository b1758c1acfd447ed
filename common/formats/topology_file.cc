#include "common/formats/topology_file.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/config/yaml.h"
#include "common/fabric/planes.h"

namespace fabricscope {
namespace {

// Programs that write topologies say null for what they do not know.
std::optional<YamlValue> known(const YamlValue& mapping, std::string_view key) {
  auto value = mapping.find(key);
  return value && !value->is_null() ? value : std::nullopt;
}

std::string free_text(const YamlValue& mapping, std::string_view key) {
  const auto value = known(mapping, key);
  std::string text = value ? value->text() : "";
  if (const auto problem = free_text_problem(text))
    value->refuse(fmt::format("'{}' {}", key, *problem));
  return text;
}

IpAddress read_segment_block(const YamlValue& value) {
  const std::string text = value.text();
  const auto block = IpAddress::parse(text.substr(0, text.find('/')));
  if (!block || block->is_v4() || !text.ends_with("/32") ||
      std::any_of(block->octets.begin() + Topology::kSegmentBlockBytes, block->octets.end(),
                  [](uint8_t it) { return it != 0; })) {
    value.refuse(fmt::format("'{}' is not an IPv6 prefix of 32 bits, such as fcbb:bb00::/32",
                             printable(text)));
  }
  return *block;
}

class TopologyReader {
 public:
  Topology read(const YamlValue& root) {
    root.expect_keys({"version", "srv6_block", "devices", "links"});
    const YamlValue version = root.at("version");
    if (parse_number<double>(version.text()) != 1) {
      version.refuse(fmt::format("this release reads version 1, not '{}'", version.text()));
    }
    const auto block = known(root, "srv6_block");
    if (block) topology_.set_segment_block(read_segment_block(*block));
    for (const YamlValue& device : root.at("devices").items("a device")) read_device(device);
    for (const YamlValue& link : root.at("links").items("a link")) read_link(link);
    if (const auto problem = Planes(topology_).problem(); block && problem)
      block->refuse("the segments cannot steer a probe over every cable: " + *problem);
    return std::move(topology_);
  }

 private:
  struct AddressUse {
    DeviceId device;
    int line;
  };

  void read_device(const YamlValue& entry) {
    entry.expect_keys({"name", "role", "rack", "position", "segment"});
    const YamlValue value = entry.at("name");
    const std::string name = value.text();
    if (const auto problem = device_name_problem(name)) {
      value.refuse(fmt::format("the device name '{}' {}", name, *problem));
    }
    if (const auto first = topology_.find_device(name)) {
      value.refuse(fmt::format("duplicate device '{}', first listed on line {}", name,
                               device_lines_[index(*first)]));
    }
    const bool is_host = entry.at("role").one_of({"host", "switch"}) == "host";
    const Segment segment = read_segment(entry);
    if (is_host && segment != 0)
      entry.refuse(fmt::format("the host '{}' has a segment, which belongs on its ports", name));
    topology_.add_device(name, is_host, {free_text(entry, "rack"), free_text(entry, "position")},
                         Standing::kNamed, segment);
    device_lines_.push_back(value.line());
  }

  void read_link(const YamlValue& entry) {
    entry.expect_keys({"a", "b", "speed_gbps", "label", "circuit"});
    Port a = read_end(entry.at("a"));
    Port b = read_end(entry.at("b"));
    if (a.device == b.device) {
      entry.refuse(fmt::format("this link joins '{}' to itself", topology_.device(a.device).name));
    }
    if (const auto circuit = known(entry, "circuit")) a.optical = b.optical = circuit->boolean();
    if (a.optical && (topology_.device(a.device).is_host || topology_.device(b.device).is_host))
      entry.refuse("a circuit joins two switches, and this link has a host");
    std::optional<double> speed_gbps;
    if (const auto speed = known(entry, "speed_gbps")) speed_gbps = speed->number(0.001, 100'000);
    topology_.add_cable(std::move(a), std::move(b), speed_gbps, free_text(entry, "label"));
  }

  Port read_end(const YamlValue& end) {
    end.expect_keys({"device", "port", "address", "segment"});
    const DeviceId device = read_device_name(end.at("device"));
    Port port{device};
    // It takes a null to say that it is not known, so that one that was forgotten is noticed.
    if (const YamlValue name = end.at("port"); !name.is_null())
      port.name = read_port_name(name, device);
    if (const auto address = known(end, "address")) port.address = read_address(*address, device);
    port.segment = read_segment(end);
    return port;
  }

  Segment read_segment(const YamlValue& entry) const {
    const auto value = known(entry, "segment");
    if (!value) return 0;
    if (!topology_.segment_block()) value->refuse("a segment needs 'srv6_block' at the top");
    const std::string text = value->text();
    const char* end = text.data() + text.size();
    Segment segment = 0;
    const auto read =
        std::from_chars(text.data() + (text.starts_with("0x") ? 2 : 0), end, segment, 16);
    if (read.ptr != end || segment == 0) {
      value->refuse(fmt::format("the segment '{}' is not a hexadecimal number from 1 to ffff",
                                printable(text)));
    }
    return segment;
  }

  std::string read_port_name(const YamlValue& value, DeviceId device) {
    std::string name = value.text();
    if (const auto problem = port_name_problem(name))
      value.refuse(fmt::format("the port name '{}' {}", name, *problem));
    if (name.starts_with('?'))
      value.refuse(fmt::format(
          "the port name '{}' begins with '?'; write null for one that is not known", name));
    const auto [first, fresh] = port_lines_.emplace(std::pair(device, name), value.line());
    if (!fresh) {
      value.refuse(fmt::format("duplicate port {}:{}, which already has a link on line {}",
                               topology_.device(device).name, name, first->second));
    }
    return name;
  }

  DeviceId read_device_name(const YamlValue& value) const {
    const std::string name = value.text();
    if (const auto device = topology_.find_device(name)) return *device;
    std::vector<std::string> names;
    for (const Device& device : topology_.devices()) names.push_back(device.name);
    value.refuse(fmt::format("link to unknown device '{}', which 'devices' does not list{}", name,
                             suggestion(name, names)));
  }

  IpAddress read_address(const YamlValue& value, DeviceId device) {
    const std::string text = value.text();
    // People paste addresses with their prefix length.
    const size_t slash = text.find('/');
    const bool prefix_ok = slash == std::string::npos ||
                           parse_number<uint8_t>(text.substr(slash + 1)).value_or(255) <= 128;
    const auto address = IpAddress::parse(text.substr(0, slash));
    if (!address || !prefix_ok) {
      value.refuse(fmt::format("'{}' is not an IPv4 or IPv6 address", text));
    }
    // The ports of one switch share an address when it is a VLAN's or a loopback's.
    const auto [first, fresh] = addresses_.emplace(*address, AddressUse{device, value.line()});
    if (!fresh && (first->second.device != device || topology_.device(device).is_host)) {
      value.refuse(fmt::format("duplicate address {}, which {} already has on line {}",
                               address->text(), topology_.device(first->second.device).name,
                               first->second.line));
    }
    return *address;
  }

  Topology topology_;
  std::vector<int> device_lines_;
  std::map<std::pair<DeviceId, std::string>, int> port_lines_;
  std::map<IpAddress, AddressUse> addresses_;
};

}  // namespace

Result<Topology> parse_topology(const std::string& text, std::string_view name) {
  Topology topology;
  FABRICSCOPE_TRY(read_yaml(
      text, name, [&](const YamlValue& root) { topology = TopologyReader().read(root); }));
  return topology;
}

Result<Topology> load_topology(const std::filesystem::path& path) {
  return read_file(path).and_then(
      [&](const std::string& text) { return parse_topology(text, path.string()); });
}

}  // namespace fabricscope
