#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fabricscope::archive {

// One port over a minute, an hour or a day: the probes on the link into it, and its own counters.
struct PortRecord {
  // The values are stored. Those that most often differ from port to port come first.
  enum Field : uint8_t {
    kSent,
    kLost,
    kRoundTripSum,  // of each minute's mean, in kRoundTripUnitUs
    kWorstRoundTrip,
    kPausesReceived,
    kPausesSent,
    kSecondsCounted,
    kMinutesProbed,
    kMinutesTimed,
    kLostElsewhere,
    kErrors,
    kRxDiscards,
    kTxDiscards,
    kLinkDowns,
    kRetransmits,
    kCounted,  // a bit for each field that a counter was read for, and kSaturatedBit
    kFields,
  };
  static constexpr double kRoundTripUnitUs = 0.1;
  static constexpr uint64_t kSaturatedBit = 1;

  uint64_t& operator[](Field field) { return values[field]; }
  uint64_t operator[](Field field) const { return values[field]; }
  // For the field of a counter. Nothing adds nothing, and leaves it unknown.
  void add_count(Field field, std::optional<double> count);
  std::optional<double> count(Field field) const;
  // Of another time.
  PortRecord& operator+=(const PortRecord& other);
  bool operator==(const PortRecord&) const = default;

  std::array<uint64_t, kFields> values{};
};

// A device's ports, in the order in which it first had them.
using PortRecords = std::vector<PortRecord>;
// A port that is cabled anew counts again. Those beyond this have no history.
inline constexpr size_t kMostPorts = 16'384;

void add_records(PortRecords& sum, const PortRecords& other);

// Each port as its differences from the one before, of which a healthy device has few.
std::string pack_ports(const PortRecords& records);
// Nothing if the bytes are damaged.
std::optional<PortRecords> unpack_ports(std::string_view bytes);

}  // namespace fabricscope::archive
