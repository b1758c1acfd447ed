#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "proto/counters.pb.h"

namespace fabricscope {

using Metric = wire::Metric;

// One metric of a port: of the whole port, or of one of its priorities, lanes or queues.
class MetricKey {
 public:
  static constexpr uint32_t kMostIndex = 254;

  // A metric converts to the key of its whole.
  constexpr MetricKey(Metric::Id metric, std::optional<uint8_t> index = std::nullopt)
      : code_(static_cast<uint16_t>(metric << 8 | (index ? *index + 1 : 0))) {}
  // Nothing for a metric that this version does not know.
  static std::optional<MetricKey> from_code(uint32_t code);

  constexpr Metric::Id metric() const { return static_cast<Metric::Id>(code_ >> 8); }
  constexpr std::optional<uint8_t> index() const {
    return (code_ & 0xff) == 0 ? std::nullopt : std::optional<uint8_t>((code_ & 0xff) - 1);
  }
  constexpr uint32_t code() const { return code_; }
  auto operator<=>(const MetricKey&) const = default;

 private:
  uint16_t code_;
};

struct MetricInfo {
  // What a count cannot outrun, or how a level moves.
  enum Unit : uint8_t { kBytes, kBits, kFrames, kMicroseconds, kEvents, kExact, kDecibels, kRatio };

  Metric::Id id;
  Unit unit;
  bool is_trouble;    // a count that stands still on a quiet port, and is reported when it moves
  const char* index;  // "priority", "lane" or "queue"; null if it has none
  const char* meaning;
};

constexpr bool is_count(Metric::Id metric) { return metric < Metric::UP; }
// Requires a count.
constexpr uint64_t bit_of(Metric::Id metric) { return uint64_t{1} << metric; }

std::span<const MetricInfo> all_metrics();
const MetricInfo& info_of(Metric::Id metric);
// "rx_crc_errors"
const std::string& name_of(Metric::Id metric);
std::optional<Metric::Id> metric_named(std::string_view name);

}  // namespace fabricscope
