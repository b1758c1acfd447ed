#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/survey.pb.h"

namespace fabricscope::agent {

// A switch chip, a router or one adapter, as a sweep of an InfiniBand subnet found it.
struct SubnetNode {
  enum class Kind : uint8_t { kAdapter, kSwitch, kRouter };
  struct Cable {
    uint8_t port = 0;
    uint32_t far_node = 0;  // its position in the sweep
    uint8_t far_port = 0;
    uint64_t far_port_guid = 0;
  };
  // The ports by which a datagram leaves each node on the way to it. It needs no LID or table.
  using Route = std::vector<uint8_t>;

  uint64_t guid = 0;
  Kind kind = Kind::kAdapter;
  uint32_t vendor = 0;
  int lid = 0;  // of a switch
  Route route;
  std::optional<std::string> description;  // absent if it did not answer
  std::vector<Cable> cables;
  // Of a switch: those that it did not describe, or whose link is up to a node that is silent.
  std::vector<uint8_t> silent_ports;
};

// A sweep, under the names that an import of `ibnetdiscover`'s output would give.
struct SurveyedSubnet {
  struct Switch {
    uint32_t node = 0;    // its position in the sweep
    wire::Survey survey;  // with no forwarding table
  };

  // Those that have a name and a cable.
  std::vector<Switch> switches;
  // What the sweep missed.
  std::vector<std::string> gaps;
};

SurveyedSubnet survey_subnet(const std::vector<SubnetNode>& nodes);

}  // namespace fabricscope::agent
