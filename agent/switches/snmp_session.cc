#include "agent/switches/snmp_session.h"

#include "agent/switches/module.h"

namespace fabricscope::agent {

Result<std::unique_ptr<SnmpSession>> SnmpSession::open(const SwitchConfig& config,
                                                       const std::stop_token& stop) {
  const auto entry = load_module("snmp.so", "fabricscope_open_snmp");
  if (!entry) {
    return fail("cannot load the SNMP module: {}; install fabricscope-snmp", entry.error().message);
  }
  SnmpTarget target{config, config.address()};
  for (const auto& [file, secret] :
       {std::pair(&config.community_file, &target.community),
        std::pair(&config.auth_password_file, &target.auth_password),
        std::pair(&config.privacy_password_file, &target.privacy_password)}) {
    if (file->empty()) continue;
    auto content = read_secret(*file);
    FABRICSCOPE_TRY(content);
    *secret = std::move(*content);
  }
  Result<std::unique_ptr<SnmpSession>> session;
  reinterpret_cast<decltype(&fabricscope_open_snmp)> (*entry)(target, stop, session);
  return session;
}

}  // namespace fabricscope::agent
