#pragma once

#include <memory>
#include <string_view>

#include "common/base/result.h"
#include "common/base/time.h"

namespace fabricscope::jobs {

// One completed operation, as NCCL's Inspector plugin reports it.
struct InspectorRecord {
  std::string_view host;
  uint64_t pid = 0;
  std::string_view communicator;
  uint32_t rank = 0;  // within the communicator
  uint32_t ranks = 0;
  uint32_t hosts = 0;          // 0 if it is not given
  std::string_view operation;  // "AllReduce", "Send"
  bool point_to_point = false;
  // Of a collective, the same on every rank and counted for each type apart. Otherwise local.
  uint64_t sequence = 0;
  uint64_t bytes = 0;
  // Includes the wait for peers. Zero if only the call was timed, which says nothing of its kernel.
  Duration duration{};
  // On the host's clock: its start in verbose output, and otherwise when it was written.
  Time time;
};

// Looks at the first few lines only.
bool is_inspector_output(std::string_view text);

class InspectorLineParser {
 public:
  InspectorLineParser();
  ~InspectorLineParser();

  // The record's texts last until the next call.
  Result<InspectorRecord> parse(std::string_view line);

 private:
  struct Json;
  std::unique_ptr<Json> json_;
};

}  // namespace fabricscope::jobs
