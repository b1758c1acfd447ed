#include "agent/surveys/snmp_surveyor.h"

#include <algorithm>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {
namespace mib {

using Oid = std::vector<uint32_t>;

// So that a reply fits an Ethernet frame, with a number, a name or a sentence in each row.
constexpr size_t kShortRows = 32;
constexpr size_t kNameRows = 20;
constexpr size_t kLongRows = 5;
constexpr Duration kIdentitiesLast = 5min;

Oid if_descr() { return {1, 3, 6, 1, 2, 1, 2, 2, 1, 2}; }
Oid if_phys_address() { return {1, 3, 6, 1, 2, 1, 2, 2, 1, 6}; }
Oid if_alias() { return {1, 3, 6, 1, 2, 1, 31, 1, 1, 1, 18}; }
Oid ip_ad_ent_if_index() { return {1, 3, 6, 1, 2, 1, 4, 20, 1, 2}; }
Oid ip_address_if_index() { return {1, 3, 6, 1, 2, 1, 4, 34, 1, 3}; }
Oid ip_address_type() { return {1, 3, 6, 1, 2, 1, 4, 34, 1, 4}; }
constexpr uint64_t kBroadcast = 3;

enum class Local : uint32_t { kIdSubtype = 2, kId, kDescription };
enum class Remote : uint32_t {
  kIdSubtype = 6,
  kId,
  kPortDescription,
  kSystemName,
  kSystemDescription,
  kCapabilities = 12
};
Oid column_of(Local it) { return {1, 0, 8802, 1, 1, 2, 1, 3, 7, 1, static_cast<uint32_t>(it)}; }
Oid column_of(Remote it) { return {1, 0, 8802, 1, 1, 2, 1, 4, 1, 1, static_cast<uint32_t>(it)}; }

// Some agents count the terminator of a C string.
std::string text_of(std::string_view octets) {
  return std::string(trim(octets.substr(0, octets.find('\0'))));
}

std::optional<IpAddress> address_of(std::span<const uint32_t> numbers) {
  if (std::ranges::any_of(numbers, [](uint32_t it) { return it > UINT8_MAX; })) return std::nullopt;
  return IpAddress::from_bytes(std::string(numbers.begin(), numbers.end()));
}

// A row of ipAddressTable is a type, a length that some agents leave out, and the address. The
// types are IPv4 and IPv6, and then the same with a zone after the address.
std::optional<IpAddress> address_in_row(std::span<const uint32_t> row) {
  if (row[0] < 1 || row[0] > 4) return std::nullopt;
  const size_t length = row[0] % 2 == 1 ? 4 : 16;
  const size_t with_zone = length + (row[0] > 2 ? 4 : 0);
  if (row.size() != 1 + with_zone && row.size() != 2 + with_zone) return std::nullopt;
  return address_of(row.last(with_zone).first(length));
}

// Interfaces by a text that only one of them has.
class InterfaceIndex {
 public:
  void add(const std::string& text, uint32_t interface) {
    if (text.empty()) return;
    std::optional<uint32_t>& known = by_text_.try_emplace(text, interface).first->second;
    if (known != interface) known.reset();
  }

  std::optional<uint32_t> find(const std::string& text) const {
    const auto found = by_text_.find(text);
    return found == by_text_.end() ? std::nullopt : found->second;
  }

 private:
  std::map<std::string, std::optional<uint32_t>> by_text_;
};

// Finds the interface that a row of LLDP's local port table stands for.
struct LocalPortFinder {
  const SnmpSurveyor::Names& names;
  InterfaceIndex by_name;
  InterfaceIndex by_key;
  InterfaceIndex by_alias;

  std::optional<uint32_t> find(const LldpNeighbor& port) const {
    const bool is_mac = port.port_id_type == "mac";
    const std::string id = is_mac ? mac_text(port.port_id) : text_of(port.port_id);
    // Junos gives the ifIndex as an id of its own choosing.
    auto number = port.port_id_type == "local" ? parse_number<uint32_t>(id) : std::nullopt;
    if (number && !names.contains(*number)) number.reset();
    for (const auto found :
         {by_name.find(id), by_alias.find(id), by_key.find(port_key(id)),
          by_name.find(port.port_description), number, by_alias.find(port.port_description)}) {
      if (found) return found;
    }
    return std::nullopt;
  }
};

void set_remote(LldpNeighbor& neighbour, Remote column, const Field& field) {
  const std::string octets = field.text();
  if (column == Remote::kId) neighbour.port_id = octets;
  if (column == Remote::kPortDescription) neighbour.port_description = text_of(octets);
  if (column == Remote::kSystemName) neighbour.chassis.name = text_of(octets);
  if (column == Remote::kSystemDescription) neighbour.chassis.description = text_of(octets);
  if (column == Remote::kCapabilities && !octets.empty())
    set_capabilities(neighbour, static_cast<uint8_t>(octets[0]));
  if (column == Remote::kIdSubtype)
    set_port_id(neighbour, field.whole().value_or(0), std::string(neighbour.port_id));
}

}  // namespace mib
}  // namespace

bool SnmpSurveyor::read_column(const std::vector<uint32_t>& oid, Column& column) {
  return walk_(oid, mib::kNameRows, [&](auto row, const Field& it) { column[row[0]] = it.text(); });
}

bool SnmpSurveyor::read_identities(SurveySchedule::Moment now, const Names& names) {
  Column ids;
  if (!read_column(column_of(mib::Local::kId), ids)) return false;
  Column subtypes;
  Column port_descriptions;
  Column macs;
  Column descriptions;
  Column aliases;
  if (!ids.empty() &&
      !(read_column(column_of(mib::Local::kIdSubtype), subtypes) &&
        read_column(column_of(mib::Local::kDescription), port_descriptions) &&
        read_column(mib::if_phys_address(), macs) && read_column(mib::if_descr(), descriptions) &&
        read_column(mib::if_alias(), aliases))) {
    return false;
  }
  identities_ = {now, names};
  mib::LocalPortFinder finder{names};
  for (const auto& [interface, name] : names) {
    finder.by_name.add(name, interface);
    finder.by_key.add(port_key(name), interface);
    for (const std::string& it : {mac_text(macs[interface]), mib::text_of(descriptions[interface]),
                                  mib::text_of(aliases[interface])}) {
      finder.by_alias.add(it, interface);
      identities_.aliases[interface].insert(it);
    }
  }
  for (const auto& [number, id] : ids) {
    LldpNeighbor own{.port_description = mib::text_of(port_descriptions[number])};
    set_port_id(own, parse_number<uint64_t>(subtypes[number]).value_or(0), id);
    const auto interface = finder.find(own);
    identities_.local_ports[number] = interface;
    if (interface && own.port_id_type != "ip") {
      identities_.aliases[*interface].insert(own.port_id_type == "mac" ? mac_text(id)
                                                                       : mib::text_of(id));
    }
  }
  return true;
}

// Every row has an id and its subtype, so a row that came or went during the walks lacks the first
// or the last column.
bool SnmpSurveyor::read_heard(Heard& heard) {
  using mib::Remote;
  std::set<Heard::key_type> first;
  std::set<Heard::key_type> last;
  for (const Remote column :
       {Remote::kId, Remote::kSystemName, Remote::kPortDescription, Remote::kSystemDescription,
        Remote::kCapabilities, Remote::kIdSubtype}) {
    const auto take = [&](std::span<const uint32_t> row, const Field& field) {
      if (row.size() < 2) return;
      // Before these comes a time, under several of which some agents list one row.
      const Heard::key_type key(row[row.size() - 2], row.back());
      if (column == Remote::kId) first.insert(key);
      if (column == Remote::kIdSubtype) last.insert(key);
      mib::set_remote(heard[key], column, field);
    };
    const size_t rows = column == Remote::kSystemDescription ? mib::kLongRows : mib::kNameRows;
    if (!walk_(column_of(column), rows, take)) return false;
    if (first.empty()) return true;
  }
  return first == last && first.size() == heard.size();
}

bool SnmpSurveyor::add_neighbours(SurveySchedule::Moment now, const Names& names,
                                  Findings& findings) {
  Heard heard;
  if (!read_heard(heard)) return neighbours_.failed(now);
  const bool stale = heard.empty() || names != identities_.names ||
                     now - identities_.read_at >= mib::kIdentitiesLast ||
                     std::ranges::any_of(heard, [&](const auto& it) {
                       return !identities_.local_ports.contains(it.first.first);
                     });
  if (stale && !read_identities(now, names)) return neighbours_.failed(now);
  if (identities_.local_ports.empty()) return neighbours_.missing(now);
  neighbours_.succeeded(!heard.empty());
  for (auto& [key, neighbour] : heard) {
    if (const auto interface = identities_.local_ports[key.first])
      findings[names.at(*interface)].heard.push_back(std::move(neighbour));
  }
  for (const auto& [interface, aliases] : identities_.aliases)
    findings[names.at(interface)].aliases = aliases;
  return true;
}

bool SnmpSurveyor::add_addresses(SurveySchedule::Moment now, const Names& names,
                                 Findings& findings) {
  std::map<IpAddress, uint64_t> interfaces;
  const auto take = [&](auto row, const Field& it) {
    if (const auto address = mib::address_in_row(row))
      interfaces[*address] = it.whole().value_or(0);
  };
  const auto drop_broadcast = [&](auto row, const Field& it) {
    const auto address = mib::address_in_row(row);
    if (address && it.whole() == mib::kBroadcast) interfaces.erase(*address);
  };
  const auto take_old = [&](auto row, const Field& it) {
    if (const auto address = mib::address_of(row)) interfaces[*address] = it.whole().value_or(0);
  };
  if (!walk_(mib::ip_address_if_index(), mib::kShortRows, take) ||
      (!interfaces.empty() && !walk_(mib::ip_address_type(), mib::kShortRows, drop_broadcast)))
    return addresses_.failed(now);
  // Some agents keep IPv4 in the older table alone.
  if (std::ranges::none_of(interfaces, [](const auto& it) { return it.first.is_v4(); }) &&
      !walk_(mib::ip_ad_ent_if_index(), mib::kShortRows, take_old))
    return addresses_.failed(now);
  if (interfaces.empty()) return addresses_.missing(now);
  addresses_.succeeded(true);
  for (const auto& [address, interface] : interfaces) {
    const auto name = names.find(static_cast<uint32_t>(interface));
    if (name != names.end()) findings[name->second].addresses.insert(address);
  }
  return true;
}

std::optional<Findings> SnmpSurveyor::survey(SurveySchedule::Moment now, const Names& names) {
  Findings findings;
  const bool has_neighbours = add_neighbours(now, names, findings);
  if (!add_addresses(now, names, findings) || !has_neighbours) return std::nullopt;
  return findings;
}

}  // namespace fabricscope::agent
