#pragma once

#include <algorithm>
#include <cmath>

// Probabilities of loss counts, as natural logarithms unless they say otherwise.
namespace fabricscope::analyzer {

inline double log_add(double a, double b) {
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

inline double log_factorial(double n) {
  int sign = 0;
  return ::lgamma_r(n + 1, &sign);
}

inline double log_poisson(double count, double mean) {
  return count > 0 ? count * std::log(mean) - mean - log_factorial(count) : -mean;
}

// A Poisson count whose rate is itself in doubt by about its own size.
inline double log_geometric(double count, double mean) {
  return (count > 0 ? count * std::log(mean) : 0) - (count + 1) * std::log1p(mean);
}

// The plain probability of a count of 1 or more, when a clump may be of any size.
inline double clump_probability(double count) { return count < 1 ? 0 : 1 / (count * (count + 1)); }

// How much likelier `count` is at its own rate than at `mean`; 0 if it is no higher.
inline double excess_nats(double count, double mean) {
  return count > mean ? count * std::log(count / mean) - (count - mean) : 0;
}

}  // namespace fabricscope::analyzer
