#pragma once

#include <algorithm>
#include <vector>

namespace fabricscope::jobs {

// Always one of the values, the lower where it falls between two. 0 if there are none.
inline double quantile_of(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  const auto at =
      values.begin() + static_cast<long>(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

inline double median_of(std::vector<double> values) { return quantile_of(std::move(values), 0.5); }

inline double mean_of(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += value;
  return values.empty() ? 0 : sum / static_cast<double>(values.size());
}

// The standard deviation, were they normal, unmoved by a few outliers.
inline double spread_of(std::vector<double> values) {
  const double middle = median_of(values);
  for (double& value : values) value = value > middle ? value - middle : middle - value;
  return 1.4826 * median_of(std::move(values));
}

// The median of the others, for the one of `sorted` that has this value.
inline double median_without(const std::vector<double>& sorted, double value) {
  if (sorted.size() < 2) return value;
  const size_t at = (sorted.size() - 2) / 2;
  return value <= sorted[at] ? sorted[at + 1] : sorted[at];
}

}  // namespace fabricscope::jobs
