#include "common/fabric/topology.h"

#include <algorithm>
#include <cstring>

#include <boost/algorithm/string/predicate.hpp>
#include <google/protobuf/unknown_field_set.h>

#include "common/base/text.h"
#include "proto/fabric.pb.h"

namespace fabricscope {
namespace {

constexpr size_t kLongestName = 253;  // that of a DNS name

// Host names have no letter case.
std::string short_name_of(std::string_view name) {
  std::string short_name(name.substr(0, name.find('.')));
  for (char& c : short_name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return short_name;
}

void write_port(const Port& port, wire::Topology::Port& entry) {
  entry.set_device(number(port.device));
  entry.set_name(port.name);
  if (port.address) entry.set_address(port.address->bytes());
  entry.set_loose(port.loose);
  entry.set_optical(port.optical);
  entry.set_segment(port.segment);
}

void write_devices(const Topology& topology, wire::Topology& message) {
  for (const Device& device : topology.devices()) {
    auto* entry = message.add_devices();
    entry->set_name(device.name);
    entry->set_is_host(device.is_host);
    entry->set_standing(static_cast<wire::Topology::Device::Standing>(device.standing));
    entry->set_segment(device.segment);
    if (!device.location.rack.empty()) entry->set_rack(device.location.rack);
    if (!device.location.position.empty()) entry->set_position(device.location.position);
  }
}

// `write(cable)` gets each in turn.
template <class Write>
void write_cables(const Topology& topology, Write write) {
  wire::Topology::Cable cable;
  for (uint32_t id = 0; id < topology.link_count(); id += 2) {
    const PortId a{id};
    cable.Clear();
    write_port(topology.port(a), *cable.mutable_a());
    write_port(topology.port(far_end(a)), *cable.mutable_b());
    cable.set_witness(static_cast<wire::Topology::Cable::Witness>(topology.witness(a)));
    if (const auto speed = topology.speed_gbps(a)) cable.set_speed_gbps(*speed);
    if (const auto label = topology.label(a); !label.empty()) cable.set_label(std::string(label));
    write(cable);
  }
}

void write_what_follows_cables(const Topology& topology, wire::Topology& message) {
  message.set_discovered(topology.discovered());
  if (const auto block = topology.segment_block()) message.set_segment_block(block->bytes());
  for (const DisplacedCable& cable : topology.displaced()) {
    auto* entry = message.add_displaced();
    write_port(cable.a, *entry->mutable_a());
    write_port(cable.b, *entry->mutable_b());
    entry->set_label(cable.label);
  }
}

}  // namespace

Result<Topology> Topology::from_message(const wire::Topology& message) {
  Topology topology;
  topology.discovered_ = message.discovered();
  topology.segment_block_ = IpAddress::from_bytes(message.segment_block());
  for (const auto& device : message.devices()) {
    topology.add_device(device.name(), device.is_host(), {device.rack(), device.position()},
                        static_cast<Standing>(device.standing()),
                        static_cast<Segment>(device.segment()));
  }
  const auto read = [](const wire::Topology::Port& port) {
    return Port{DeviceId{port.device()},
                port.name(),
                IpAddress::from_bytes(port.address()),
                port.loose(),
                port.optical(),
                static_cast<Segment>(port.segment())};
  };
  for (const auto* cables : {&message.cables(), &message.displaced()}) {
    for (const auto& cable : *cables) {
      if (std::max(cable.a().device(), cable.b().device()) >= topology.devices_.size())
        return fail("topology version {} has a cable to no device", message.version());
    }
  }
  for (const auto& cable : message.cables()) {
    topology.add_cable(read(cable.a()), read(cable.b()),
                       cable.has_speed_gbps() ? std::optional(cable.speed_gbps()) : std::nullopt,
                       cable.label(), static_cast<Witness>(cable.witness()));
  }
  for (const auto& cable : message.displaced())
    topology.add_displaced({read(cable.a()), read(cable.b()), cable.label()});
  return topology;
}

wire::Topology Topology::to_message() const {
  wire::Topology message;
  write_devices(*this, message);
  write_cables(*this, [&](wire::Topology::Cable& it) { message.add_cables()->Swap(&it); });
  write_what_follows_cables(*this, message);
  message.set_version(stable_hash(message.SerializeAsString()));
  return message;
}

wire::Topology Topology::to_sealed_message() const {
  wire::Topology message;
  message.set_version(version());
  write_devices(*this, message);
  auto& sealed = *wire::Topology::GetReflection()->MutableUnknownFields(&message);
  write_cables(*this, [&](const wire::Topology::Cable& it) {
    it.SerializeToString(sealed.AddLengthDelimited(wire::Topology::kCablesFieldNumber));
  });
  write_what_follows_cables(*this, message);
  return message;
}

// In parts, as the whole message takes ten times the memory of its bytes.
uint64_t Topology::version() const {
  std::string bytes;
  wire::Topology part;
  const auto add_part = [&] {
    part.AppendToString(&bytes);
    part.Clear();
  };
  write_devices(*this, part);
  write_cables(*this, [&](wire::Topology::Cable& it) {
    add_part();
    part.add_cables()->Swap(&it);
  });
  write_what_follows_cables(*this, part);
  add_part();
  return stable_hash(bytes);
}

void sort_by_name(const Topology& topology, std::vector<DeviceId>& devices) {
  std::ranges::sort(devices, [&](DeviceId a, DeviceId b) {
    return ::strverscmp(topology.device(a).name.c_str(), topology.device(b).name.c_str()) < 0;
  });
}

int count_cables(const wire::Topology& message) {
  const auto& sealed = wire::Topology::GetReflection()->GetUnknownFields(message);
  int count = message.cables_size();
  for (int at = 0; at < sealed.field_count(); ++at)
    count += sealed.field(at).number() == wire::Topology::kCablesFieldNumber ? 1 : 0;
  return count;
}

DeviceId Topology::add_device(std::string name, bool is_host, Location location, Standing standing,
                              Segment segment) {
  const DeviceId id{static_cast<uint32_t>(devices_.size())};
  by_name_.emplace(name, id);
  (is_host ? hosts_by_short_name_ : switches_by_short_name_).emplace(short_name_of(name), id);
  devices_.push_back({std::move(name), is_host, {}, std::move(location), standing, segment});
  return id;
}

LinkId Topology::add_cable(Port a, Port b, std::optional<double> speed_gbps, std::string label,
                           Witness witness) {
  const LinkId link{link_count()};
  witnesses_.push_back(witness);
  if (!label.empty()) labels_.emplace(index(link) / 2, std::move(label));
  for (Port* end : {&a, &b}) {
    const PortId id{link_count()};
    Device& device = devices_[index(end->device)];
    device.ports.push_back(id);
    if (end->name.empty()) end->name = fmt::format("?{}", device.ports.size());
    if (device.is_host) nics_.push_back(id);
    owners_.push_back(end->device);
    has_circuits_ |= end->optical;
    shares_address_.push_back(end->loose);
    if (end->address) {
      const auto [first, fresh] = by_address_.emplace(*end->address, id);
      if (!fresh) shares_address_[index(id)] = shares_address_[index(first->second)] = true;
    }
    ports_.push_back(std::move(*end));
  }
  speeds_gbps_.push_back(speed_gbps);
  return link;
}

std::string_view Topology::label(PortId id) const {
  const auto found = labels_.find(index(id) / 2);
  return found == labels_.end() ? std::string_view() : found->second;
}

bool Topology::has_name(PortId id) const {
  const std::string_view name = port(id).name;
  return !name.starts_with('?') || !parse_number<uint32_t>(name.substr(1));
}

std::optional<DeviceId> Topology::find_device(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<DeviceId> Topology::find_host(std::string_view name) const {
  if (const auto exact = find_device(name)) return device(*exact).is_host ? exact : std::nullopt;
  return match_among(hosts_by_short_name_, name);
}

std::optional<DeviceId> Topology::match_device(std::string_view name) const {
  if (const auto exact = find_device(name)) return exact;
  const auto host = match_among(hosts_by_short_name_, name);
  return host ? host : match_among(switches_by_short_name_, name);
}

std::optional<DeviceId> Topology::match_among(const ByShortName& devices,
                                              std::string_view name) const {
  const std::string short_name = short_name_of(name);
  if (devices.count(short_name) != 1) return std::nullopt;
  const DeviceId found = devices.find(short_name)->second;
  // Two different domains are two different devices.
  const std::string& known = device(found).name;
  const bool both_have_domains =
      name.size() > short_name.size() && known.size() > short_name.size();
  return both_have_domains && !boost::iequals(name, known) ? std::nullopt : std::optional(found);
}

Result<DeviceId> Topology::host_named(std::string_view name) const {
  if (const auto host = find_host(name)) return *host;
  if (find_device(name)) return fail("{} is a switch, not a host", name);
  std::vector<std::string> known;
  for (const Device& device : devices_) {
    if (device.is_host) known.push_back(device.name);
  }
  return fail("the topology has no host named '{}'{}", name, suggestion(name, known));
}

std::string Topology::host_name(std::string_view name) const {
  const auto host = find_host(name);
  return host ? device(*host).name : std::string(name);
}

Result<PortId> Topology::port_named(std::string_view name) const {
  if (const auto exact = find_port(name)) return *exact;
  const size_t colon = name.find(':');
  if (colon == std::string_view::npos) return fail("'{}' is not of the form DEVICE:PORT", name);
  const std::string_view device_name = name.substr(0, colon);
  const std::string_view own_name = name.substr(colon + 1);
  const auto found = match_device(device_name);
  std::vector<std::string> known;
  if (!found) {
    for (const Device& it : devices_) known.push_back(it.name);
    return fail("the topology has no device named '{}'{}", device_name,
                suggestion(device_name, known));
  }
  if (const auto id = match_port(*found, own_name)) return *id;
  for (const PortId id : device(*found).ports) known.push_back(port(id).name);
  return fail("the topology gives {} no port named '{}'; it has {}", device(*found).name, own_name,
              known.empty() ? "none" : list_of(known));
}

std::optional<PortId> Topology::find_port(DeviceId device, std::string_view name) const {
  for (const PortId id : devices_[index(device)].ports) {
    if (port(id).name == name) return id;
  }
  return std::nullopt;
}

// Device names hold no colon; port names may.
std::optional<PortId> Topology::find_port(std::string_view full_name) const {
  const size_t colon = full_name.find(':');
  const auto device = find_device(full_name.substr(0, colon));
  if (!device || colon == std::string_view::npos) return std::nullopt;
  return find_port(*device, full_name.substr(colon + 1));
}

std::optional<PortId> Topology::match_port(DeviceId device, std::string_view name) const {
  if (const auto exact = find_port(device, name)) return exact;
  const std::string key = port_key(name);
  std::optional<PortId> match;
  for (const PortId id : devices_[index(device)].ports) {
    // Most ports differ in their last digit, which is far cheaper to compare.
    if (key.empty() ||
        std::tolower(static_cast<unsigned char>(port(id).name.back())) != key.back() ||
        port_key(port(id).name) != key)
      continue;
    if (std::exchange(match, id)) return std::nullopt;
  }
  return match;
}

std::optional<PortId> Topology::find_address(const IpAddress& address) const {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? std::nullopt : std::optional(found->second);
}

std::string Topology::summary() const {
  return list_of({count_of(host_count(), "host"),
                  count_of(devices_.size() - host_count(), "switch"), count_of(nics_.size(), "NIC"),
                  count_of(link_count() / 2, "cable")});
}

std::string Topology::port_name(PortId id) const {
  return device(owner(id)).name + ":" + port(id).name;
}

std::string Topology::link_name(LinkId link) const {
  return port_name(from_port(link)) + "->" + port_name(to_port(link));
}

std::string Topology::cable_name(LinkId link) const {
  const LinkId as_listed{number(link) & ~1U};
  return port_name(from_port(as_listed)) + "<->" + port_name(to_port(as_listed));
}

std::string topology_version_text(uint64_t version) { return fmt::format("{:016x}", version); }

std::string port_key(std::string_view name) {
  std::string key;
  for (const char c : name) {
    if (c != ' ') key += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  const size_t digits = key.find_first_of("0123456789");
  // On a Linux switch, eth0 is the management port and Ethernet0 is another.
  if (digits == std::string::npos || digits < 2 || key == "eth0") return key;
  const std::string_view kind = std::string_view(key).substr(0, digits);
  for (const std::string_view whole :
       {"ethernet", "gigabitethernet", "tengigabitethernet", "twentyfivegige",
        "fortygigabitethernet", "hundredgigabitethernet", "hundredgige", "fourhundredgige"}) {
    if (whole.starts_with(kind))
      return std::string(whole.starts_with("hu") ? "hundredgige" : whole) + key.substr(digits);
  }
  return key;
}

std::optional<std::string> free_text_problem(std::string_view text) {
  if (text.size() > kLongestName) return fmt::format("is longer than {} bytes", kLongestName);
  if (printable(text) != text) return "holds a control character or is not UTF-8";
  return std::nullopt;
}

std::optional<std::string> port_name_problem(std::string_view name) {
  if (name.empty()) return "is empty";
  if (auto problem = free_text_problem(name)) return problem;
  if (name.find("->") != std::string_view::npos) return "holds '->', which joins a link's ends";
  return std::nullopt;
}

std::optional<std::string> device_name_problem(std::string_view name) {
  if (name.find(':') != std::string_view::npos) {
    return "holds a colon, which separates a device from its port";
  }
  return port_name_problem(name);
}

}  // namespace fabricscope
