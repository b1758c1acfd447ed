#pragma once

#include <cstdint>
#include <filesystem>

namespace fabricscope::collector {

// The room that a database has on its disk. SQLite must write in order to delete, so a file that
// has taken the last byte could never make room. Some is therefore left free, and as much again is
// held in a file, for when another program takes the rest.
class DiskRoom {
 public:
  // Twice a write-ahead log of the usual size.
  static constexpr uint64_t kReserveBytes = 8 << 20;
  static constexpr uint64_t kKeptFreeBytes = 2 * kReserveBytes;

  explicit DiskRoom(const std::filesystem::path& database);

  // By how much the database may grow now. Also gives up the reserve, or takes it again.
  uint64_t measure();
  void give_up_reserve();

 private:
  std::filesystem::path reserve_;
  bool has_reserve_ = false;
};

}  // namespace fabricscope::collector
