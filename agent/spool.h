#pragma once

#include <deque>
#include <filesystem>
#include <string>

#include "common/base/result.h"
#include "proto/agent.pb.h"

namespace fabricscope::agent {

struct SpoolLimits {
  // About two days of routine reports from eight NICs.
  size_t bytes = 64 << 20;
  size_t reports = 20'000;
  // While the disk cannot be written, reports wait in memory.
  size_t bytes_in_memory = 4 << 20;
  size_t batch_bytes = 1 << 20;
};

// Reports that the collector has not yet committed, oldest first, one file each. They survive a
// restart. When it is full the oldest go, and are counted.
class Spool {
 public:
  static Result<Spool> open(const std::filesystem::path& directory, SpoolLimits limits = {});

  void push(const wire::Report& report);
  // The oldest reports that fit one request. Files that cannot be read are dropped.
  wire::ReportBatch next_batch();
  // Forgets `report` and all before it.
  void acknowledge(const wire::Report& report);
  // The same, for reports that the collector will never take.
  void discard(const wire::Report& report);

  size_t size() const { return entries_.size(); }
  uint64_t dropped() const { return dropped_; }

 private:
  struct Entry {
    std::string name;
    size_t bytes = 0;
    std::string unwritten;
  };

  Spool(std::filesystem::path directory, SpoolLimits limits)
      : directory_(std::move(directory)), limits_(limits) {}
  void remove(size_t position);

  std::filesystem::path directory_;
  SpoolLimits limits_;
  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  size_t bytes_in_memory_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace fabricscope::agent
