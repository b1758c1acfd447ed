#pragma once

#include <array>
#include <optional>
#include <string>

#include "collector/store/store.h"

namespace fabricscope::collector {

// Decides which partitions a store drops: by age, by size, and to make room on a full disk.
class Retention {
 public:
  // Six hours of 131,072 NICs at 8 bytes for each flow and report are 36 GB.
  static constexpr uint64_t kDefaultBytes = 50'000'000'000;

  enum class Cause : uint8_t { kAge, kSize, kDisk };
  static constexpr std::array kCauseNames = {"age", "size", "disk_full"};

  Retention(Store& store, Duration age, uint64_t most_bytes)
      : store_(store), age_(age), most_bytes_(most_bytes) {}

  // Call after each commit. What cannot be dropped now is tried again later.
  void enforce(Time now);
  // Call when a partition is complete.
  void on_partition();
  // Whether the newest partition is too large a share of the limit to go on with.
  bool wants_partition() const;

  // While less is kept than the age asks for, or more than the size allows.
  std::optional<std::string> warning(Time now) const;
  uint64_t most_bytes() const { return most_bytes_; }
  const std::array<uint64_t, kCauseNames.size()>& dropped() const { return dropped_; }

 private:
  std::optional<Cause> reason_to_drop() const;

  Store& store_;
  Duration age_;
  uint64_t most_bytes_;
  uint64_t restated_bytes_ = 0;
  size_t too_old_ = 0;  // partitions
  std::optional<Cause> cut_short_by_;
  std::array<uint64_t, kCauseNames.size()> dropped_{};  // partitions, by cause
};

}  // namespace fabricscope::collector
