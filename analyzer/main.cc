#include "analyzer/restore.h"
#include "analyzer/service.h"
#include "common/backup/command.h"

int main(int argc, char** argv) {
  using namespace fabricscope;
  analyzer::Config config;
  const auto job_history = [&config](const YamlValue& value) {
    config.job_history = std::chrono::days(value.integer(1, 3650));
  };
  const auto retention = [&config](const YamlValue& value) {
    config.retention = archive::read_retention(value);
  };
  const auto recovery = [&config](const YamlValue& value) {
    config.recovery = recovery::read_policy(value, config.daemon.config_file.parent_path());
  };
  const auto alertmanager = [&config](const YamlValue& value) {
    config.alertmanager =
        analyzer::read_alert_settings(value, config.daemon.config_file.parent_path());
  };
  Program program{
      .name = "fabricscope-analyzer",
      .description = "Reads the collector's evidence, finds the faults and keeps the incidents.",
      .default_port = 7411,
      .part = Program::Part::kAnalyzer,
      .settings = {yaml_setting("job_history_days", job_history),
                   yaml_setting("retention", retention), yaml_setting("recovery", recovery),
                   yaml_setting("alertmanager", alertmanager)}};
  backup::Command backup;
  backup.add_flags(program);
  if (const auto status = configure(program, argc, argv, config.daemon)) return *status;
  if (config.daemon.data_dir.empty()) config.daemon.data_dir = default_data_dir("analyzer");
  if (const auto status = backup.run(program, config.daemon, analyzer::keeping_of_data(),
                                     analyzer::kAdviceAfterRestore))
    return *status;
  return run_daemon(program, config.daemon,
                    [&](asio::io_context& io, const Credentials& credentials) {
                      return analyzer::make_service(io, config, credentials);
                    });
}
