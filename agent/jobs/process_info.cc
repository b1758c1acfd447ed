#include "agent/jobs/process_info.h"

#include <unistd.h>

#include <algorithm>

#include "agent/nics/sysfs.h"
#include "common/base/text.h"
#include "common/jobs/log_text.h"

namespace fabricscope::agent {
namespace {

constexpr uint64_t kKernelThreadFlag = 0x0020'0000;
constexpr size_t kPodUidSize = 36;

// As proc(5) numbers them. The second is a name, which may hold spaces and brackets.
std::string_view stat_field(std::string_view stat, int number) {
  const size_t name_end = stat.rfind(')');
  if (name_end == std::string_view::npos) return {};
  stat.remove_prefix(name_end);
  for (int at = 2; at < number; ++at) stat = jobs::log_text::after(stat, " ");
  return jobs::log_text::until(stat);
}

// "podUID" under the cgroupfs driver; "kubepods-burstable-podUID.slice" with underscores under
// systemd's.
std::string pod_in_control_group(std::string_view name) {
  if (name.ends_with(".slice")) name = name.substr(0, name.rfind('.'));
  if (name.size() < kPodUidSize + 3) return "";
  if (!name.substr(0, name.size() - kPodUidSize).ends_with("pod")) return "";
  std::string uid(name.substr(name.size() - kPodUidSize));
  std::replace(uid.begin(), uid.end(), '_', '-');
  return uid.find_first_not_of("0123456789abcdef-") == std::string::npos ? uid : "";
}

// No more than some centuries, so that what is worked out from it cannot overflow.
Duration since_boot(double seconds) {
  return seconds > 0 ? from_seconds(std::min(seconds, 1e10)) : Duration();
}

}  // namespace

std::optional<ProcessInfo> ProcessFiles::look_at(uint32_t pid) const {
  if (pid <= 1) return std::nullopt;
  const std::string stat = read_attribute(root_ / std::to_string(pid) / "stat");
  const std::string_view state = stat_field(stat, 3);
  const auto flags = parse_number<uint64_t>(stat_field(stat, 9));
  const auto ticks = parse_number<uint64_t>(stat_field(stat, 22));
  if (!flags || !ticks || (*flags & kKernelThreadFlag) != 0 || state == "Z" || state == "X") {
    return std::nullopt;
  }
  const auto ticks_a_second = static_cast<double>(::sysconf(_SC_CLK_TCK));
  return ProcessInfo{state == "T" || state == "t",
                     since_boot(static_cast<double>(*ticks) / ticks_a_second)};
}

Duration ProcessFiles::age_of(const ProcessInfo& process) const {
  const std::string uptime = read_attribute(root_ / "uptime");
  const auto seconds = parse_number<double>(jobs::log_text::until(uptime));
  return std::max(Duration(), since_boot(seconds.value_or(0)) - process.started);
}

std::string ProcessFiles::job_of(uint32_t pid) const {
  return job_in_control_groups(read_attribute(root_ / std::to_string(pid) / "cgroup"));
}

// NSpid lists its pid in each namespace, from procfs's own to the innermost.
std::optional<uint32_t> ProcessFiles::pid_in_container(const std::string& pid) const {
  const std::string status = read_attribute(root_ / pid / "status");
  const std::string_view pids =
      jobs::log_text::until(jobs::log_text::after(status, "\nNSpid:\t"), "\n");
  const size_t last = pids.rfind('\t');
  if (last == std::string_view::npos) return std::nullopt;
  return parse_number<uint32_t>(pids.substr(last + 1));
}

bool ProcessFiles::is_unmistakable(Time now, uint32_t pid) {
  const std::string name = std::to_string(pid);
  // An agent in a container of its own sees no other's processes.
  if (pid_in_container(name) || link_target(root_ / "self") == name) return false;
  if (now >= scanned_at_ + 1s) {
    scanned_at_ = now;
    pids_in_containers_.clear();
    for (const std::string& other : list_names(root_)) {
      if (!parse_number<uint32_t>(other)) continue;
      if (const auto inner = pid_in_container(other)) pids_in_containers_.insert(*inner);
    }
  }
  return !pids_in_containers_.contains(pid);
}

std::string job_in_control_groups(std::string_view text) {
  // Slurm may itself run in pods, and then its job is the closer of the two.
  std::string pod;
  for (text = jobs::log_text::after(text, "/"); !text.empty();
       text = jobs::log_text::after(text, "/")) {
    const std::string_view name = jobs::log_text::until(text, "/\n:");
    if (name.starts_with("job_") && parse_number<uint32_t>(name.substr(4))) {
      return std::string(name.substr(4));
    }
    if (pod.empty()) pod = pod_in_control_group(name);
  }
  return pod;
}

}  // namespace fabricscope::agent
