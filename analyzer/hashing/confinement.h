#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Whether the legs that made one choice are confined to some of the links of a later one.
//
// Evidence is the logarithm of an e-value: a figure whose mean is at most 1 when the two choices
// are independent, so that it reaches 1/p with a chance of at most p. Those of separate choices
// multiply.
namespace fabricscope::analyzer {

// Legs, by link of a group.
using LinkCounts = std::vector<uint32_t>;

// Confinement to more than this share of a group's links costs too little to tell of.
inline constexpr double kWidestConfinement = 0.75;
// Evidence from legs that are not confined.
inline constexpr double kNotConfined = -1e9;

uint32_t links_in_use(const LinkCounts& counts);

// That `some` of `all` the legs of a group keep off links that the others take. It is conditional
// on the totals, and so holds for any weights. `bias` is the factor by which the choice of legs may
// have raised the odds of some links.
double evidence_of_confinement(const LinkCounts& some, const LinkCounts& all, double bias);

// That `legs` keep to `used` of `live` links, if no link has over `weight_ratio` times the weight
// of another.
double evidence_of_starvation(uint32_t legs, uint32_t used, uint32_t live, double weight_ratio);

// Of parts that rest on separate choices, of which any share may be at fault.
double pooled_evidence(std::span<const double> parts);

// Whether that many legs take about as many of the links as a fair hash would give them.
bool is_spread(uint32_t legs, uint32_t used, uint32_t live);

}  // namespace fabricscope::analyzer
