#pragma once

#include <string>

#include "analyzer/localize/component.h"

namespace fabricscope::analyzer {

// Which packets a fault takes.
struct LossShape {
  enum Kind : uint8_t {
    kAny,
    kLarge,      // those above `value` bytes
    kOverMtu,    // all of the largest size, which is `value` bytes, and no others
    kClass,      // those of traffic class `value`
    kSomeFlows,  // those of `value` flows, out of `flows`
  };

  Kind kind = kAny;
  uint32_t value = 0;
  uint32_t flows = 0;
  double ratio = 0;  // among those packets; unused for kAny
};

struct LossVerdict {
  Component likeliest;
  LossShape shape;
  double ratio = 0;
  bool black_hole = false;
  bool clear = false;  // nowhere else is likely
};

// What spares the jobs until the link is mended, in a sentence.
std::string relief_for(const Topology& topology, LinkId link);

// "5.0% loss", "Total loss of packets above 1,024 bytes"
std::string loss_headline(const LossVerdict& verdict);
// What to do next, in a few lines.
std::string loss_advice(const Topology& topology, const LossVerdict& verdict);

}  // namespace fabricscope::analyzer
