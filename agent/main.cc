#include <cstdio>
#include <cstdlib>

#include "agent/once.h"
#include "agent/service.h"

namespace fabricscope::agent {
namespace {

int run(int argc, const char* const* argv) {
  Config config;
  const Program program = describe_program(config);
  if (const auto status = configure(program, argc, argv, config.daemon)) return *status;
  if (config.daemon.check_config) {
    // A running agent carries on without one switch's secret, but a check should tell.
    for (const SwitchConfig& it : config.switches) {
      if (const auto checked = check_files(it); !checked) {
        return exit_with(kExitBadInput, program, {it.name + ": " + checked.error().message});
      }
    }
  } else if (config.once) {
    return print_counters_once(config);
  }
  if (config.daemon.data_dir.empty()) {
    config.daemon.data_dir = default_data_dir("agent-" + http::percent_encode(config.name));
  }
  return run_daemon(program, config.daemon,
                    [&](asio::io_context& io, const Credentials& credentials) {
                      return make_service(io, config, credentials);
                    });
}

}  // namespace
}  // namespace fabricscope::agent

int main(int argc, char** argv) {
  const int status = fabricscope::agent::run(argc, argv);
  // A thread may still be blocked in a read, and must not wake among destroyed globals.
  std::fflush(nullptr);
  std::_Exit(status);
}
