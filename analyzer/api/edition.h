#pragma once

#include "analyzer/evidence/evidence.h"

namespace fabricscope::analyzer {

// Equal for as long as ids keep their meaning, and the topology its place in memory. Work that is
// spread over ticks begins again when it changes. Generations alone begin again with the log.
struct Edition {
  static Edition of(const Evidence& evidence) {
    return {evidence.generation(), evidence.topology_version(), &evidence.topology()};
  }
  bool operator==(const Edition&) const = default;

  uint64_t generation = 0;
  uint64_t version = 0;
  const Topology* topology = nullptr;
};

}  // namespace fabricscope::analyzer
