#pragma once

#include <filesystem>
#include <string>

#include "agent/delivery/spool.h"
#include "agent/jobs/job_options.h"
#include "agent/nics/selection.h"
#include "agent/switches/switch_config.h"
#include "common/daemon/settings.h"

namespace fabricscope::agent {

struct DoctorFlags {
  bool chosen = false;
  bool json = false;
  bool check = false;
};

struct Config {
  DaemonSettings daemon;
  std::string name;
  std::string system_name;  // the host name, by which jobs know it
  std::filesystem::path sysfs_root = "/sys";
  std::filesystem::path nccl_conf = "/etc/nccl.conf";
  SelectionOptions selection;
  std::vector<std::string> labels;  // widest first
  std::filesystem::path labels_file;
  bool once = false;
  DoctorFlags doctor;
  Duration counter_interval = 10s;
  bool reads_nic_counters = true;
  bool asks_lldpd = true;
  std::vector<SwitchConfig> switches;  // that it may be asked to poll
  JobOptions jobs;
  SpoolLimits spool;

  std::vector<std::string> switch_names() const;
  // Where state is kept if `data_dir` is not set.
  std::filesystem::path usual_data_dir() const;
};

// The agent's flags and keys, which write into `config`.
Program describe_program(Config& config);

}  // namespace fabricscope::agent
