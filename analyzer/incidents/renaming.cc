#include "analyzer/incidents/renaming.h"

#include <algorithm>

#include "analyzer/localize/component.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

bool is_name_letter(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// `rest` comes straight after a name.
bool continues_a_name(std::string_view rest) {
  if (rest.empty()) return false;
  const bool joins = std::string_view("-_./:<").find(rest[0]) != std::string_view::npos;
  return is_name_letter(rest[0]) || (joins && rest.size() > 1 && rest[1] != ' ');
}

bool lacks_own_name(const Topology& topology, PortId port) {
  return has_made_up_name(topology, port) || !topology.has_name(port);
}

std::optional<IpAddress> own_address(const Topology& topology, PortId port) {
  return topology.shares_address(port) ? std::nullopt : topology.port(port).address;
}

// What the things of one topology are in the next.
class Counterparts {
 public:
  Counterparts(const Topology& before, const Topology& after) : before_(before), after_(after) {}

  // Leaves a name that has no counterpart as it is.
  void rename(std::string_view type, std::string& name) const {
    const auto old = Component::find(before_, type, name);
    if (!old) return;
    if (old->is_device()) {
      if (const auto now = device(DeviceId{old->id})) name = after_.device(*now).name;
    } else if (const auto now = port(PortId{old->id})) {
      name = Component{old->kind, number(*now)}.name(after_);
    }
  }

 private:
  std::optional<DeviceId> device(DeviceId id) const {
    const Device& old = before_.device(id);
    if (const auto same = after_.find_device(old.name)) return same;
    for (const PortId port : old.ports) {
      const auto& address = before_.port(port).address;
      const auto same = address ? after_.find_address(*address) : std::nullopt;
      if (same && (lacks_own_name(before_, port) || lacks_own_name(after_, *same)))
        return after_.owner(*same);
      const auto nic = old.is_stand_in() ? anchor(far_end(port)) : std::nullopt;
      if (nic && is_on_stand_in(after_, far_end(*nic))) return after_.owner(far_end(*nic));
    }
    return std::nullopt;
  }

  // By what no renaming changes.
  std::optional<PortId> anchor(PortId old) const {
    if (before_.is_nic(old)) return after_.find_port(before_.port_name(old));
    const auto address = own_address(before_, old);
    const auto found = address ? after_.find_address(*address) : std::nullopt;
    return found && !after_.shares_address(*found) ? found : std::nullopt;
  }

  std::optional<PortId> only_cable_like(PortId old) const {
    const auto from = device(before_.owner(old));
    const auto to = device(before_.owner(far_end(old)));
    if (!from || !to) return std::nullopt;
    std::optional<PortId> only;
    for (const PortId port : after_.device(*from).ports) {
      if (after_.owner(far_end(port)) == *to && std::exchange(only, port)) return std::nullopt;
    }
    return only;
  }

  bool may_be_one(PortId old, PortId now) const {
    if (is_on_stand_in(before_, old) || is_on_stand_in(after_, now)) return true;
    if (!lacks_own_name(before_, old) && !lacks_own_name(after_, now))
      return before_.port_name(old) == after_.port_name(now);
    const auto was = own_address(before_, old);
    const auto is = own_address(after_, now);
    return was && is ? was == is : device(before_.owner(old)) == after_.owner(now);
  }

  std::optional<PortId> port(PortId old) const {
    auto now = anchor(old);
    if (const auto far = now ? std::nullopt : anchor(far_end(old))) now = far_end(*far);
    if (!now) now = only_cable_like(old);
    return now && may_be_one(old, *now) && may_be_one(far_end(old), far_end(*now)) ? now
                                                                                   : std::nullopt;
  }

  const Topology& before_;
  const Topology& after_;
};

}  // namespace

void replace_name(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); !from.empty() && at != std::string::npos;) {
    const bool whole = (at == 0 || text[at - 1] == ' ' || text[at - 1] == '(') &&
                       !continues_a_name(std::string_view(text).substr(at + from.size()));
    if (whole) text.replace(at, from.size(), to);
    at = text.find(from, at + (whole ? to.size() : 1));
  }
}

void follow_renames(const Topology& before, const Topology& after, stored::Tracked& tracked) {
  const Counterparts counterparts(before, after);
  for (auto* names :
       {tracked.mutable_subjects(), tracked.mutable_covers(), tracked.mutable_companions()}) {
    for (std::string& name : *names)
      counterparts.rename(name.find(':') == std::string::npos ? "switch" : "link", name);
  }
  api::Incident& incident = *tracked.mutable_incident();
  const api::Suspect was = incident.suspects(0);
  for (api::Suspect& it : *incident.mutable_suspects()) {
    counterparts.rename(it.type(), *it.mutable_name());
    if (it.has_link()) counterparts.rename("link", *it.mutable_link());
  }
  const api::Suspect& is = incident.suspects(0);
  if (was.name() == is.name()) return;

  std::vector<std::pair<std::string, std::string>> changes{{was.name(), is.name()}};
  const auto old = Component::find(before, was.type(), was.name());
  const auto now = Component::find(after, is.type(), is.name());
  if (old && now && !old->is_device()) {
    // Both ends of a cable's name may have changed places as well.
    for (const PortId end : {PortId{old->id}, far_end(PortId{old->id})}) {
      std::string link = before.link_name(link_from(end));
      counterparts.rename("link", link);
      changes.emplace_back(before.port_name(end), link.substr(0, link.find("->")));
    }
  }
  for (const auto& [from, to] : changes) {
    replace_name(*incident.mutable_summary(), from, to);
    replace_name(*incident.mutable_advice(), from, to);
  }
}

}  // namespace fabricscope::analyzer
