#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "common/import/roster.h"

namespace fabricscope::import {

// Numbers the ports in a roster, so that all the spellings and aliases of one port share a number.
struct PortIndex {
  static constexpr uint32_t kUnnamed = UINT32_MAX;

  std::vector<std::array<uint32_t, 2>> of_listing;
  std::vector<std::string_view> names;  // within the surveys
};

PortIndex index_ports(const Roster& roster);

}  // namespace fabricscope::import
