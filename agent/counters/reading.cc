#include "agent/counters/reading.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::agent {

void PortReading::add_count(MetricKey key, uint64_t value, const Register& kept_in) {
  if (count(key) == nullptr) counts.push_back({key, value, kept_in});
}

void PortReading::add_level(MetricKey key, double value) {
  // Reports carry levels as floats.
  if (std::isfinite(static_cast<float>(value)) && !level(key)) levels.push_back({key, value});
}

const RawCount* PortReading::count(MetricKey key) const {
  const auto found =
      std::find_if(counts.begin(), counts.end(), [&](const RawCount& it) { return it.key == key; });
  return found == counts.end() ? nullptr : &*found;
}

std::optional<double> PortReading::level(MetricKey key) const {
  for (const Level& it : levels) {
    if (it.key == key) return it.value;
  }
  return std::nullopt;
}

double to_dbm(double milliwatts) {
  if (milliwatts <= 0) return kDarkDbm;
  return std::max(kDarkDbm, std::round(1000 * std::log10(milliwatts)) / 100);
}

}  // namespace fabricscope::agent
