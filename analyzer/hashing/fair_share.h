#pragma once

#include <cstdint>
#include <span>
#include <vector>

// What a fair hash would give the links of a group. A switch may share equally or by speed, so
// either passes. `by_speed` are shares that add up to 1, of two links or more.
namespace fabricscope::analyzer {

struct FlowRange {
  uint32_t fewest = 0;
  uint32_t most = 0;
};

// A binomial count falls below it, or above it, with a chance of at most `tail` each.
FlowRange chance_range(uint32_t flows, double share, double tail);
std::vector<FlowRange> fair_ranges(uint32_t flows, std::span<const double> by_speed, double tail);

// That a link with this share, of less than 1, gets at least `some` of the flows.
double chance_of_at_least(uint32_t some, uint32_t flows, double share);

// How many equal flows would typically give these shares of the bytes; infinite for exact ones.
double equal_flows_for(std::span<const double> shares, std::span<const double> by_speed);

}  // namespace fabricscope::analyzer
