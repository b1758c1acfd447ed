#include <cstdio>
#include <cstdlib>

#include "agent/doctor/doctor.h"
#include "agent/once.h"
#include "agent/service.h"

namespace fabricscope::agent {
namespace {

int run(int argc, const char* const* argv) {
  const std::span command_line(argv, argc);
  if (doctor::is_asked_for(command_line)) return doctor::run(command_line);
  Config config;
  const Program program = describe_program(config);
  if (const auto status = configure(program, argc, argv, config.daemon)) return *status;
  if (config.doctor.chosen || config.doctor.json || config.doctor.check)
    return exit_with(kExitBadInput, program,
                     {"--json and --check go with a bare --doctor; see --help"});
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
  if (config.daemon.data_dir.empty()) config.daemon.data_dir = config.usual_data_dir();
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
