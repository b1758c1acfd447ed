#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/collector.h"

namespace fabricscope::collector {

// Says a collector's whole state again, a slice at a time, as that of a large fabric is millions of
// records. Each slice is true when it is taken, so slices may lie among the log's other records,
// and a reader that starts at the first knows everything after the last.
class Restatement {
 public:
  // About 50 ms of work, in flows of plans and in paths.
  static constexpr size_t kUsualSlice = 1 << 16;

  // Sealed cables and registrations take a fraction of the memory, and can be read only once they
  // have been serialized.
  enum class Form : uint8_t { kSealed, kOpen };

  explicit Restatement(Collector& collector, size_t slice = kUsualSlice, Form form = Form::kSealed)
      : collector_(&collector), slice_(slice), form_(form) {}

  // The first has the topology, agents, jobs and maintenance, and as many plans and paths as any.
  // Requires that the collector has heard nothing since a tick, and that its records are taken.
  std::vector<wire::Record> next_slice(Time now);
  bool done() const { return stage_ == Stage::kDone; }

 private:
  enum class Stage : uint8_t { kStart, kPlans, kPaths, kDone };

  void add_plans(Time now, size_t& room, std::vector<wire::Record>& records);
  void add_paths(Time now, size_t room, std::vector<wire::Record>& records);

  Collector* collector_;
  size_t slice_;
  Form form_;
  Stage stage_ = Stage::kStart;
  std::string next_agent_;
  uint32_t next_slot_ = 0;
  // Later flows came with plans of their own, so a reader has had their paths.
  uint32_t end_slot_ = 0;
};

}  // namespace fabricscope::collector
