#include "agent/service.h"

int main(int argc, char** argv) {
  using namespace fabricscope;
  agent::Config config;
  const Program program = agent::describe_program(config);
  if (const auto status = configure(program, argc, argv, config.daemon)) return *status;
  if (config.daemon.data_dir.empty()) {
    config.daemon.data_dir = default_data_dir("agent-" + http::percent_encode(config.name));
  }
  return run_daemon(program, config.daemon,
                    [&](asio::io_context& io) { return agent::make_service(io, config); });
}
