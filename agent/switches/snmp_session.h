#pragma once

#include <functional>
#include <memory>
#include <span>

#include "agent/counters/source.h"
#include "agent/switches/field.h"
#include "agent/switches/switch_config.h"

namespace fabricscope::agent {

// SNMP v2c or v3 to one switch. Sessions on different threads do not wait for each other's switch.
class SnmpSession {
 public:
  // Gets each row's index, which is what follows the column's OID.
  using Visit = std::function<void(std::span<const uint32_t> row, Field field)>;

  static Result<std::unique_ptr<SnmpSession>> open(const SwitchConfig& config,
                                                   const std::stop_token& stop);
  virtual ~SnmpSession() = default;

  // Walks a column with GETBULK, and asks for no more than `rows` of it at a time. It fails if the
  // switch does not answer. If it answers with an error or out of order, the result says so.
  virtual Result<std::string> walk(std::span<const uint32_t> column, size_t rows,
                                   const std::stop_token& stop, const Visit& visit) = 0;
};

// Debian's net-snmp brings Perl with it, so it is in a module that is loaded when it is first
// needed. The module can call nothing of the agent's, and is given this.
struct SnmpTarget {
  const SwitchConfig& config;
  std::string address;
  // What its files hold.
  std::string community;
  std::string auth_password;
  std::string privacy_password;
};

extern "C" void fabricscope_open_snmp(const SnmpTarget& target, const std::stop_token& stop,
                                      Result<std::unique_ptr<SnmpSession>>& session);

}  // namespace fabricscope::agent
