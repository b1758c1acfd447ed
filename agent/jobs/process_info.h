#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "common/base/time.h"

namespace fabricscope::agent {

struct ProcessInfo {
  bool stopped = false;  // by a signal or a debugger
  Duration started{};    // after the boot. It tells a process from a later one with its pid
};

// What procfs, mounted at `root`, says of processes.
class ProcessFiles {
 public:
  explicit ProcessFiles(std::filesystem::path root) : root_(std::move(root)) {}

  // Nothing if it has exited. Nor for init or a kernel thread: a job that gives such a pid is in a
  // namespace of its own.
  std::optional<ProcessInfo> look_at(uint32_t pid) const;
  Duration age_of(const ProcessInfo& process) const;
  std::string job_of(uint32_t pid) const;
  // Whether a process that calls itself `pid` can be none but the one that has that pid here. It
  // reads every process's status, at most once a second.
  bool is_unmistakable(Time now, uint32_t pid);

 private:
  std::optional<uint32_t> pid_in_container(const std::string& pid) const;

  std::filesystem::path root_;
  std::set<uint32_t> pids_in_containers_;
  Time scanned_at_;
};

// Slurm's job number or the UID of a Kubernetes pod, from the text of /proc/PID/cgroup; or empty.
std::string job_in_control_groups(std::string_view text);

}  // namespace fabricscope::agent
