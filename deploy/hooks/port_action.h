#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/switches/switch_config.h"
#include "deploy/hooks/hook.h"

// Taking cables out of service and putting them back, whatever the protocol.
namespace fabricscope::hooks {

// The end of a cable at which it is disabled.
struct SwitchPort {
  std::string entry;     // the name of the config's entry that reaches it
  std::string identity;  // of the switch, by which it is found again
  std::string device;
  std::string port;

  std::string name() const { return device + ':' + port; }
  bool is(const SwitchPort& other) const {
    return identity == other.identity && port == other.port;
  }
};

struct PortState {
  bool enabled = false;
  // Whether it bears this action's mark; nothing if ports cannot be marked.
  std::optional<bool> marked;
};

class PortDriver {
 public:
  using End = api::Target::End;

  virtual ~PortDriver() = default;

  // Nothing if the config does not know the switch. Fails if the port is not safe to take for the
  // one that leads to `far`.
  virtual Step<std::optional<SwitchPort>> locate(const End& near, const End& far) = 0;
  // Whether all of `ports` can be disabled and enabled again, with `held` disabled by other
  // actions.
  virtual Step<> check_together(const std::vector<SwitchPort>& /*ports*/,
                                const std::vector<SwitchPort>& /*held*/) {
    return {};
  }
  virtual Step<PortState> read(const SwitchPort& port) = 0;
  // Both follow a `read` of the port. The second also removes the mark.
  virtual Step<> disable(const SwitchPort& port) = 0;
  virtual Step<> restore(const SwitchPort& port) = 0;
};

Flag switches_flag();
// Those of one protocol, from the file that the flag names.
Step<std::vector<agent::SwitchConfig>> configured_switches(const Call& call,
                                                           std::string_view protocol);

// Each port is claimed in the state directory before it is disabled. After a failure that is not
// unsure, none of them is disabled.
Outcome disable_cables(const Call& call, PortDriver& driver);
// Enables the ports that the action has claimed, where they are still as it left them.
Outcome enable_cables(const Call& call, PortDriver& driver);

template <class Driver, Outcome (*kAction)(const Call&, PortDriver&)>
Outcome with_driver(const Call& call) {
  auto switches = configured_switches(call, Driver::kProtocol);
  FABRICSCOPE_STEP(switches);
  Driver driver(call, std::move(*switches));
  return kAction(call, driver);
}

}  // namespace fabricscope::hooks
