#include "collector/store/disk_room.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <limits>

#include "common/base/files.h"

namespace fabricscope::collector {

DiskRoom::DiskRoom(const std::filesystem::path& database)
    : reserve_(std::filesystem::absolute(database).concat(".reserve")) {
  std::error_code unreadable;
  has_reserve_ = std::filesystem::file_size(reserve_, unreadable) == kReserveBytes;
}

uint64_t DiskRoom::measure() {
  struct statvfs disk {};
  // Some file systems do not tell. Writes will.
  if (::statvfs(reserve_.parent_path().c_str(), &disk) != 0 || disk.f_blocks == 0)
    return std::numeric_limits<uint32_t>::max();
  uint64_t free = uint64_t{disk.f_bavail} * disk.f_frsize;
  if (has_reserve_ && free < kReserveBytes / 2) give_up_reserve();
  if (!has_reserve_ && free >= kKeptFreeBytes + kReserveBytes) {
    const Descriptor file(::open(reserve_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    has_reserve_ = file && ::posix_fallocate(file.get(), 0, kReserveBytes) == 0;
    if (has_reserve_) free -= kReserveBytes;
  }
  return free - std::min(free, kKeptFreeBytes);
}

void DiskRoom::give_up_reserve() {
  ::unlink(reserve_.c_str());
  has_reserve_ = false;
}

}  // namespace fabricscope::collector
