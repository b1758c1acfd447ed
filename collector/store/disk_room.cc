#include "collector/store/disk_room.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <limits>

#include "common/base/files.h"

namespace fabricscope::collector {

namespace {

constexpr uint64_t kReserveBytes = 2 * DiskRoom::kLeastFreeBytes;

uint64_t size_or_zero(const std::filesystem::path& path) {
  std::error_code unreadable;
  const uint64_t size = std::filesystem::file_size(path, unreadable);
  return unreadable ? 0 : size;
}

}  // namespace

DiskRoom::DiskRoom(const std::filesystem::path& database)
    : database_(std::filesystem::absolute(database)),
      reserve_(database_.string() + ".reserve"),
      has_reserve_(size_or_zero(reserve_) == kReserveBytes) {}

void DiskRoom::measure() {
  struct statvfs disk {};
  // Some file systems do not tell. Writes will.
  if (::statvfs(database_.c_str(), &disk) != 0 || disk.f_blocks == 0) {
    all_bytes_ = std::numeric_limits<int64_t>::max();
    return;
  }
  uint64_t free = uint64_t{disk.f_bavail} * disk.f_frsize;
  if (has_reserve_ && free < kLeastFreeBytes / 4) {
    give_up_reserve();
    free += kReserveBytes;
  } else if (!has_reserve_ && free >= 2 * kReserveBytes) {
    const Descriptor file(::open(reserve_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    has_reserve_ = file && ::posix_fallocate(file.get(), 0, kReserveBytes) == 0;
    if (has_reserve_) free -= kReserveBytes;
  }
  all_bytes_ = size_or_zero(database_) + free;
}

void DiskRoom::give_up_reserve() {
  ::unlink(reserve_.c_str());
  has_reserve_ = false;
}

}  // namespace fabricscope::collector
