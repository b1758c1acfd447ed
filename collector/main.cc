#include "collector/cluster/cluster_service.h"
#include "collector/restore.h"
#include "collector/service.h"
#include "common/backup/command.h"
#include "common/formats/topology_file.h"

int main(int argc, char** argv) {
  using namespace fabricscope;
  collector::Config config;
  Program program = collector::describe_program(config);
  backup::Command backup;
  backup.add_flags(program);
  if (const auto status = configure(program, argc, argv, config.daemon)) return *status;
  if (config.daemon.data_dir.empty()) config.daemon.data_dir = default_data_dir("collector");
  if (backup.is_given() && !config.clickhouse.url.empty())
    return exit_with(kExitBadInput, program,
                     {"its data are in ClickHouse; use ClickHouse's tools"});
  if (const auto status = backup.run(program, config.daemon, collector::keeping_of_data(),
                                     collector::kAdviceAfterRestore))
    return *status;
  collector::TopologyWatch watch(config.topology);
  Result<Topology> topology = config.topology.empty() ? Topology() : load_topology(config.topology);
  if (!topology) return exit_with(kExitBadInput, program, topology.error());
  if (config.topology.empty()) topology->mark_discovered();
  if (config.daemon.check_config && !config.topology.empty()) {
    fmt::print("{}: the topology has {}\n", program.name, topology->summary());
  }
  return run_daemon(program, config.daemon,
                    [&](asio::io_context& io,
                        const Credentials& credentials) -> Result<std::unique_ptr<Service>> {
                      if (!config.clickhouse.url.empty())
                        return collector::make_cluster_service(io, config, credentials,
                                                               std::move(*topology));
                      return collector::make_service(io, config, credentials, std::move(*topology),
                                                     std::move(watch));
                    });
}
