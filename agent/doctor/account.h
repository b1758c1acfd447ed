#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace fabricscope::agent::doctor {

// Who the agent runs as and under what limit, which the doctor's own user need not share.
struct Account {
  // That of the process which holds the data directory's lock. With none, that of the directory's
  // owner, of `usual_user` if there is such a user, or of this process; the limit is then this
  // process's.
  static Account find(const std::filesystem::path& data_dir, const std::string& usual_user);

  // Whether this process can see files as the agent does.
  bool can_be_tried() const;
  // 0, or the errno of access(2) for the agent. Unless `can_be_tried`, it is for this process.
  int access(const std::filesystem::path& path, int mode) const;
  bool locks_more_than_doctor() const;

  std::optional<pid_t> pid;  // of the running agent
  std::string user;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  bool reads_any_file = false;             // CAP_DAC_READ_SEARCH
  bool locks_any_amount = false;           // CAP_IPC_LOCK, or no limit
  std::optional<uint64_t> lockable_bytes;  // nothing if there is no limit, or it cannot be read
};

// What RDMA drivers have charged to this process's limit on locked memory.
uint64_t own_pinned_bytes();

}  // namespace fabricscope::agent::doctor
