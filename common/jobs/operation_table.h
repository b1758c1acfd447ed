#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace fabricscope::jobs {

enum class OperationType : uint8_t {
  kForward,
  kBackward,
  kOptimizer,
  kGarbageCollection,
  kForwardSend,
  kForwardReceive,
  kBackwardSend,
  kBackwardReceive,
  kParameterGather,
  kGradientScatter,
  kGradientReduce,
  kEmbeddingReduce,
  kLayerNormReduce,
  kGradientClip,
};
constexpr size_t kOperationTypes = 14;

// As the table spells it.
std::string_view name_of(OperationType type);

// One rank is recorded for each stage of each replica; it stands for its tensor-parallel group.
struct TimedOperation {
  OperationType type = OperationType::kForward;
  uint32_t step = 0;
  uint32_t replica = 0;
  uint32_t stage = 0;
  uint32_t rank = 0;
  uint32_t sequence = 0;  // among those of its type, rank and step
  uint32_t chunk = 0;     // of the model, where a stage holds several
  uint32_t microbatch = 0;
  double start_s = 0;  // on this rank's clock
  double duration_s = 0;
};

// The per-operation CSV of ByteDance's straggler study.
struct OperationTable {
  std::vector<TimedOperation> operations;
  size_t unread_rows = 0;  // damaged, or of an unknown type
};

// Looks at the first few lines only.
bool is_operation_table(std::string_view text);
Result<OperationTable> read_operation_table(std::string_view text);

}  // namespace fabricscope::jobs
