#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>

namespace fabricscope::collector {

// The room that a database has on its disk. SQLite must write in order to delete, so a file that
// has taken the last byte could never make room. Some is therefore left free, and more is held in a
// file, for when another program takes the rest.
class DiskRoom {
 public:
  // Twice a write-ahead log of the usual size.
  static constexpr uint64_t kLeastFreeBytes = 8 << 20;

  explicit DiskRoom(const std::filesystem::path& database);

  // Also gives up the reserve, or takes it again.
  void measure();
  void give_up_reserve();

  // The size that the database should keep within, and that which it may not grow beyond.
  uint64_t easy_size() const { return size_leaving(2 * kLeastFreeBytes); }
  uint64_t largest_size() const { return size_leaving(kLeastFreeBytes); }

 private:
  uint64_t size_leaving(uint64_t free) const { return all_bytes_ - std::min(all_bytes_, free); }

  std::filesystem::path database_;
  std::filesystem::path reserve_;
  bool has_reserve_ = false;
  uint64_t all_bytes_ = 0;  // the database's, and those that are free
};

}  // namespace fabricscope::collector
