#pragma once

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "common/base/files.h"
#include "tests/support/scratch.h"

namespace fabricscope::testing {

// A tmpfs that only this process sees, for which it enters a mount namespace of its own.
class SmallDisk {
 public:
  explicit SmallDisk(int mebibytes) {
    const std::string size = fmt::format("size={}m", mebibytes);
    mounted_ = enter_namespace() &&
               ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
               ::mount("tmpfs", path().c_str(), "tmpfs", 0, size.c_str()) == 0;
  }
  SmallDisk(const SmallDisk&) = delete;
  SmallDisk& operator=(const SmallDisk&) = delete;
  ~SmallDisk() {
    if (mounted_) ::umount2(path().c_str(), MNT_DETACH);
  }

  bool mounted() const { return mounted_; }
  const std::filesystem::path& path() const { return scratch_.path(); }

  // As another program that takes every byte that is free.
  void fill() const {
    if (!mounted_) throw std::logic_error("the disk to fill is not the test's own");
    const Descriptor file(
        ::open((path() / "filler").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    const std::string zeros(1 << 16, 0);
    while (::write(file.get(), zeros.data(), zeros.size()) > 0) {
    }
  }
  void clear() const { std::filesystem::remove(path() / "filler"); }

 private:
  static bool enter_namespace() {
    if (::unshare(CLONE_NEWNS) == 0) return true;
    const std::string user = fmt::format("{0} {0} 1", ::geteuid());
    const std::string group = fmt::format("{0} {0} 1", ::getegid());
    const auto set = [](const char* file, const std::string& text) {
      return (std::ofstream(file) << text).flush().good();
    };
    return ::unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && set("/proc/self/setgroups", "deny") &&
           set("/proc/self/uid_map", user) && set("/proc/self/gid_map", group);
  }

  Scratch scratch_;
  bool mounted_ = false;
};

}  // namespace fabricscope::testing
