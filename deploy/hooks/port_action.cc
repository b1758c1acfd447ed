#include "deploy/hooks/port_action.h"

#include <algorithm>

#include "common/base/text.h"
#include "deploy/hooks/state_table.h"

namespace fabricscope::hooks {
namespace {

// The ports that actions have disabled, or were about to. A port has one claim at most.
class PortClaims {
 public:
  static Step<PortClaims> load(const Call& call) {
    auto table = StateTable::load(call.folder / "ports", kPort + 1);
    FABRICSCOPE_STEP(table);
    return PortClaims(std::move(*table), call.request.action_id());
  }

  std::vector<SwitchPort> ours() const { return where(true); }
  std::vector<SwitchPort> others() const { return where(false); }

  std::optional<SwitchPort> ours_on(const std::string& cable) const {
    for (const StateTable::Row& row : table_.rows) {
      if (row[kActionId] == action_id_ && row[kCable] == cable) return port_in(row);
    }
    return std::nullopt;
  }

  // Another action's claim is void, since the port has been found enabled.
  Step<> claim(const std::string& cable, const SwitchPort& port) {
    forget(port);
    table_.rows.push_back({action_id_, cable, port.entry, port.identity, port.device, port.port});
    return table_.save();
  }

  Step<> release(const SwitchPort& port) {
    forget(port);
    return table_.save();
  }

 private:
  enum Column { kActionId, kCable, kEntry, kIdentity, kDevice, kPort };

  PortClaims(StateTable table, std::string action_id)
      : table_(std::move(table)), action_id_(std::move(action_id)) {}

  static SwitchPort port_in(const StateTable::Row& row) {
    return {row[kEntry], row[kIdentity], row[kDevice], row[kPort]};
  }

  std::vector<SwitchPort> where(bool ours) const {
    std::vector<SwitchPort> ports;
    for (const StateTable::Row& row : table_.rows) {
      if ((row[kActionId] == action_id_) == ours) ports.push_back(port_in(row));
    }
    return ports;
  }

  void forget(const SwitchPort& port) {
    std::erase_if(table_.rows, [&](const StateTable::Row& row) { return port_in(row).is(port); });
  }

  StateTable table_;
  std::string action_id_;
};

struct PlannedPort {
  std::string cable;
  SwitchPort port;
  bool enabled = false;
};

std::string cable_key(const api::Target::Cable& cable) {
  std::vector<std::string> ends;
  for (const auto& end : cable.ends()) ends.push_back(printable(end.device() + ':' + end.port()));
  std::sort(ends.begin(), ends.end());
  return ends.front() + "<->" + ends.back();
}

Step<SwitchPort> choose_end(const api::Target::Cable& cable, PortDriver& driver) {
  for (int at = 0; at < 2; ++at) {
    const api::Target::End& near = cable.ends(at);
    if (near.role() != "switch") continue;
    if (near.port().empty() || printable(near.port()) != near.port())
      return refused("'{}' is not the name of a port of {}", near.port(), near.device());
    const auto port = driver.locate(near, cable.ends(1 - at));
    FABRICSCOPE_STEP(port);
    if (*port) return **port;
  }
  return refused("no switch of {} is known; add one to the file that --config names",
                 cable_key(cable));
}

// Changes nothing.
Step<std::vector<PlannedPort>> plan_ports(const Call& call, PortDriver& driver,
                                          const PortClaims& claims) {
  std::vector<PlannedPort> plan;
  std::vector<SwitchPort> ports;
  for (const api::Target::Cable& cable : call.request.target().cables()) {
    if (cable.ends_size() != 2) return bad_input("the cable '{}' needs two ends", cable.name());
    const std::string key = cable_key(cable);
    if (std::any_of(plan.begin(), plan.end(), [&](const auto& it) { return it.cable == key; }))
      continue;
    const std::optional<SwitchPort> claimed = claims.ours_on(key);
    Step<SwitchPort> port = claimed ? Step<SwitchPort>(*claimed) : choose_end(cable, driver);
    FABRICSCOPE_STEP(port);
    const auto state = driver.read(*port);
    FABRICSCOPE_STEP(state);
    if (!state->enabled && !state->marked.value_or(claimed.has_value()))
      return refused("{} is already disabled, and not by this action", port->name());
    plan.push_back({key, *port, state->enabled});
    ports.push_back(*port);
  }
  if (plan.empty()) return refused("the target has no cables; limit this hook's components");
  FABRICSCOPE_STEP(driver.check_together(ports, claims.others()));
  return plan;
}

// A switch that takes a change need not have made it.
Step<> confirm_port(PortDriver& driver, const SwitchPort& port, bool enabled) {
  const auto state = driver.read(port);
  if (!state) return unsure("{}", state.error().message);
  if (state->enabled == enabled) return {};
  return unsure("{} is still {}, although its switch took the change", port.name(),
                enabled ? "disabled" : "enabled");
}

Outcome disable_all(const Call& call, PortDriver& driver, PortClaims& claims) {
  const auto plan = plan_ports(call, driver, claims);
  FABRICSCOPE_STEP(plan);
  std::vector<std::string> names;
  for (const PlannedPort& it : *plan) {
    names.push_back(it.port.name());
    FABRICSCOPE_STEP(claims.claim(it.cable, it.port));
    if (!it.enabled) continue;
    FABRICSCOPE_STEP(driver.disable(it.port));
    FABRICSCOPE_STEP(confirm_port(driver, it.port, false));
  }
  return "Disabled " + list_of(names);
}

struct Restored {
  std::vector<std::string> enabled;
  std::vector<std::string> found_enabled;
  std::vector<std::string> taken_over;
};

Step<> restore_one(PortDriver& driver, const SwitchPort& port, Restored& restored) {
  const auto state = driver.read(port);
  FABRICSCOPE_STEP(state);
  if (state->marked.value_or(!state->enabled)) {
    FABRICSCOPE_STEP(driver.restore(port));
    FABRICSCOPE_STEP(confirm_port(driver, port, true));
    if (!state->enabled) restored.enabled.push_back(port.name());
  } else if (!state->enabled) {
    restored.taken_over.push_back(port.name());
  }
  if (state->enabled) restored.found_enabled.push_back(port.name());
  return {};
}

// One switch's trouble does not keep the others' ports out of service.
Step<Restored> restore_all(PortDriver& driver, PortClaims& claims) {
  Restored restored;
  std::optional<Setback> worst;
  for (const SwitchPort& port : claims.ours()) {
    const auto step =
        restore_one(driver, port, restored).and_then([&] { return claims.release(port); });
    if (!step && (!worst || step.error().kind == Setback::Kind::kUnsure)) worst = step.error();
  }
  if (!worst) return restored;
  if (restored.enabled.empty()) return tl::unexpected(*worst);
  return unsure("enabled {}, but {}", list_of(restored.enabled), worst->message);
}

}  // namespace

Flag switches_flag() {
  return {"config", "FILE", "A YAML file with a list of switches, such as a poller's; required"};
}

Step<std::vector<agent::SwitchConfig>> configured_switches(const Call& call,
                                                           std::string_view protocol) {
  const std::filesystem::path file = call.flags.at("config");
  if (file.empty()) return bad_input("--config must name a file with a list of switches");
  std::vector<agent::SwitchConfig> switches;
  // Any other key is the poller's own affair.
  const auto read = read_yaml_file(file, [&](const YamlValue& root) {
    agent::Profiles profiles;
    if (const auto list = root.find("profiles")) profiles.add(*list);
    switches = agent::read_switches(root.at("switches"), profiles, file.parent_path());
  });
  if (!read) return bad_input("{}", read.error().message);
  std::erase_if(switches, [&](const auto& it) { return it.profile->protocol != protocol; });
  return switches;
}

Outcome disable_cables(const Call& call, PortDriver& driver) {
  auto claims = PortClaims::load(call);
  FABRICSCOPE_STEP(claims);
  Outcome outcome = disable_all(call, driver, *claims);
  if (outcome || outcome.error().kind == Setback::Kind::kUnsure) return outcome;
  if (const auto restored = restore_all(driver, *claims); !restored) {
    return unsure("{}; and what was disabled could not all be put back: {}",
                  outcome.error().message, restored.error().message);
  }
  // With no claim left, no earlier attempt is in doubt.
  if (outcome.error().kind == Setback::Kind::kHindered)
    outcome.error().kind = Setback::Kind::kRefused;
  return outcome;
}

Outcome enable_cables(const Call& call, PortDriver& driver) {
  auto claims = PortClaims::load(call);
  FABRICSCOPE_STEP(claims);
  const auto restored = restore_all(driver, *claims);
  FABRICSCOPE_STEP(restored);
  std::string text =
      restored->enabled.empty() ? "Enabled no port" : "Enabled " + list_of(restored->enabled);
  if (!restored->found_enabled.empty())
    text += fmt::format("; found {} already enabled", list_of(restored->found_enabled));
  if (!restored->taken_over.empty())
    text +=
        fmt::format("; left {} alone, as disabled by somebody else", list_of(restored->taken_over));
  if (restored->enabled.empty() && restored->found_enabled.empty() && restored->taken_over.empty())
    return "Nothing to undo, since this action holds no port";
  return text;
}

}  // namespace fabricscope::hooks
