#pragma once

#include <array>
#include <vector>

#include "common/import/port_index.h"

namespace fabricscope::import {

// Which listings are the same cable.
struct Cabling {
  static constexpr uint32_t kOverruled = UINT32_MAX;

  struct Cable {
    std::array<uint32_t, 2> devices;
    std::array<uint32_t, 2> ports;  // as in the PortIndex
    Place place;
  };

  std::vector<Cable> cables;         // some may have no listing left
  std::vector<uint32_t> of_listing;  // a position in `cables`, or kOverruled
};

// A listing that lacks a port joins a cable between the same devices, if there is one that it fits.
Result<Cabling> match_cables(const Roster& roster, const PortIndex& ports, Ledger& ledger);

}  // namespace fabricscope::import
