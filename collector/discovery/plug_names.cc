#include "collector/discovery/plug_names.h"

namespace fabricscope::collector {
namespace {

// A MAC address or a GUID, as surveys write them.
bool is_hardware_name(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789abcdefABCDEF:";
  return (name.size() == 17 && name[2] == ':' &&
          name.find_first_not_of(kDigits) == std::string_view::npos) ||
         (name.size() == 18 && name.starts_with("0x") &&
          name.find_first_not_of(kDigits, 2) == std::string_view::npos);
}

template <class Key>
void add_if_alone(std::map<Key, Plug>& plugs, const Key& key, const Plug& plug) {
  const auto [entry, fresh] = plugs.emplace(key, plug);
  if (entry->second.device != plug.device || entry->second.port != plug.port) entry->second = {};
}

}  // namespace

PlugNames::PlugNames(const Topology& base, const SurveyBook& surveys, const NicBook& nics)
    : base_(base) {
  for (const NicBook::Nic& nic : nics.nics()) {
    const auto host = base.find_host(host_of(nic.name));
    if (!host) continue;
    const Plug plug{host, port_of(nic.name), base.find_port(*host, port_of(nic.name))};
    add_alias(*host, plug.port, plug);
    for (const std::string& alias : nic.aliases) {
      add_alias(*host, alias, plug);
      if (is_hardware_name(alias)) add_if_alone(nics_by_hardware_, port_key(alias), plug);
    }
  }
  for (const auto& [name, entry] : surveys.entries()) {
    const auto device = base.match_device(name);
    if (!device) continue;
    for (const wire::Survey::Port& port : entry.survey().ports()) {
      const Plug plug = own(*device, port);
      // One port's description may be another's name.
      by_alias_[{*device, port_key(port.name())}] = plug;
      for (const std::string& alias : port.aliases()) {
        const auto taken = by_alias_.find({*device, port_key(alias)});
        if (taken == by_alias_.end() || port_key(taken->second.port) != port_key(alias))
          add_alias(*device, alias, plug);
      }
    }
  }
}

void PlugNames::add_alias(DeviceId device, const std::string& alias, const Plug& plug) {
  add_if_alone(by_alias_, {device, port_key(alias)}, plug);
}

Plug PlugNames::own(DeviceId device, const wire::Survey::Port& port) const {
  auto planned = base_.match_port(device, port.name());
  for (const std::string& alias : port.aliases()) {
    if (!planned) planned = base_.match_port(device, alias);
  }
  return {device, planned ? base_.port(*planned).name : port.name(), planned};
}

Plug PlugNames::neighbour(const wire::Survey::Neighbour& neighbour) const {
  for (const std::string& name : neighbour.port_names()) {
    const auto nic = nics_by_hardware_.find(port_key(name));
    if (nic != nics_by_hardware_.end() && nic->second.device) return nic->second;
  }
  Plug plug{base_.match_device(neighbour.device())};
  for (const std::string& name : neighbour.port_names()) {
    if (plug.port.empty() && !is_hardware_name(name) && !port_name_problem(name)) plug.port = name;
    if (!plug.device) continue;
    const auto known = by_alias_.find({*plug.device, port_key(name)});
    if (known != by_alias_.end() && known->second.device) return known->second;
    if (const auto planned = base_.match_port(*plug.device, name))
      return {plug.device, base_.port(*planned).name, planned};
  }
  return plug;
}

}  // namespace fabricscope::collector
