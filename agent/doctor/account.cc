#include "agent/doctor/account.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <sstream>

#include "agent/nics/sysfs.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::agent::doctor {
namespace {

namespace fs = std::filesystem;

constexpr int kMostGroups = 1024;

// The rest of the line of `file` that begins with `label`.
std::istringstream line_of(const fs::path& file, std::string_view label) {
  std::istringstream lines(read_attribute(file));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(label)) return std::istringstream(line.substr(label.size()));
  }
  return {};
}

fs::path folder_of(pid_t pid) { return fs::path("/proc") / std::to_string(pid); }

std::optional<uid_t> owner_of(const fs::path& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? std::optional(status.st_uid) : std::nullopt;
}

// Only root and its own user may see a process's descriptors. Others go by its name and its user.
bool is_agent_of(pid_t pid, const fs::path& data_dir) {
  const fs::path process = folder_of(pid);
  if (read_attribute(process / "cmdline").find("fabricscope-agent") == std::string::npos)
    return false;
  const std::vector<std::string> descriptors = list_names(process / "fd");
  if (descriptors.empty()) {
    uid_t uid = 0;
    return line_of(process / "status", "Uid:") >> uid && uid == owner_of(data_dir);
  }
  return std::ranges::any_of(descriptors, [&](const std::string& it) {
    std::error_code error;
    return fs::equivalent(process / "fd" / it, data_dir / "fabricscope-agent.lock", error);
  });
}

// Trying the lock would turn away an agent that starts at that moment. The kernel's list names the
// holders, though by device numbers that differ from stat's on overlayfs and btrfs.
std::optional<pid_t> find_running_agent(const fs::path& data_dir) {
  std::istringstream lines(read_file("/proc/locks").value_or(""));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);  // "1: FLOCK ADVISORY WRITE 4711 fe:01:1234 0 EOF"
    std::string kind;
    std::string other;
    pid_t pid = 0;
    if (words >> other >> kind >> other >> other >> pid && kind == "FLOCK" &&
        is_agent_of(pid, data_dir))
      return pid;
  }
  return std::nullopt;
}

Account account_of_process(const fs::path& process) {
  Account account;
  line_of(process / "status", "Uid:") >> account.uid;
  line_of(process / "status", "Gid:") >> account.gid;
  std::istringstream groups = line_of(process / "status", "Groups:");
  for (gid_t group = 0; groups >> group;) account.groups.push_back(group);
  uint64_t capabilities = 0;
  line_of(process / "status", "CapEff:") >> std::hex >> capabilities;
  account.reads_any_file = (capabilities >> CAP_DAC_READ_SEARCH & 1) != 0;

  std::string limit;
  line_of(process / "limits", "Max locked memory") >> limit;
  account.lockable_bytes = parse_number<uint64_t>(limit);
  // The capability counts only in the first user namespace, which maps every id.
  const bool is_outermost = read_attribute(process / "uid_map").ends_with(" 4294967295");
  account.locks_any_amount =
      limit == "unlimited" || (is_outermost && (capabilities >> CAP_IPC_LOCK & 1) != 0);
  return account;
}

void take_groups_of(const passwd& user, Account& account) {
  account.gid = user.pw_gid;
  int count = kMostGroups;
  account.groups.resize(count);
  ::getgrouplist(user.pw_name, user.pw_gid, account.groups.data(), &count);
  account.groups.resize(std::min(count, kMostGroups));
}

}  // namespace

Account Account::find(const fs::path& data_dir, const std::string& usual_user) {
  const std::optional<pid_t> pid = find_running_agent(data_dir);
  Account account = account_of_process(pid ? folder_of(*pid) : "/proc/self");
  account.pid = pid;

  passwd entry{};
  passwd* user = nullptr;
  std::array<char, 16384> strings{};
  if (!pid) {
    ::getpwnam_r(usual_user.c_str(), &entry, strings.data(), strings.size(), &user);
    account.uid = owner_of(data_dir).value_or(user != nullptr ? user->pw_uid : account.uid);
  }
  ::getpwuid_r(account.uid, &entry, strings.data(), strings.size(), &user);
  account.user = user != nullptr ? user->pw_name : std::to_string(account.uid);
  if (!pid && account.uid != ::geteuid()) {
    // This process's privileges say nothing of another user's.
    account.reads_any_file = false;
    account.locks_any_amount &= !account.lockable_bytes;
    account.gid = account.uid;
    account.groups.clear();
    if (user != nullptr) take_groups_of(*user, account);
  }
  return account;
}

bool Account::can_be_tried() const { return ::geteuid() == 0 || ::geteuid() == uid; }

int Account::access(const fs::path& path, int mode) const {
  const auto attempt = [&] { return ::access(path.c_str(), mode) == 0 ? 0 : errno; };
  if (::geteuid() != 0 || uid == 0 || (reads_any_file && mode == R_OK)) return attempt();
  // The kernel is asked, since mode bits leave out access control lists and the folders above.
  const pid_t child = ::fork();
  if (child == 0) {
    const bool changed =
        ::setgroups(groups.size(), groups.data()) == 0 && ::setgid(gid) == 0 && ::setuid(uid) == 0;
    ::_exit(changed ? attempt() : errno);
  }
  int status = 0;
  if (child < 0 || ::waitpid(child, &status, 0) < 0) return errno;
  return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

bool Account::locks_more_than_doctor() const {
  const Account own = account_of_process("/proc/self");
  return !own.locks_any_amount && (locks_any_amount || lockable_bytes > own.lockable_bytes);
}

uint64_t own_pinned_bytes() {
  uint64_t kibibytes = 0;
  line_of("/proc/self/status", "VmPin:") >> kibibytes;
  return kibibytes << 10;
}

}  // namespace fabricscope::agent::doctor
