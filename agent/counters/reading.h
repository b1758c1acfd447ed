#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/time.h"
#include "common/counters/vocabulary.h"

namespace fabricscope::agent {

// How the hardware keeps a count.
struct Register {
  uint64_t ceiling = 0;  // at which it sticks; 0 if it does not
  bool wraps = false;    // at 2^32, unless it is seen to go beyond
  uint32_t scale = 1;    // of the metric's units in one of its own
  // Tells apart the registers that may stand for one metric, whose values cannot be compared.
  uint32_t origin = 0;

  bool operator==(const Register&) const = default;
};

struct RawCount {
  MetricKey key;
  uint64_t value;
  Register kept_in;
};

struct Level {
  MetricKey key;
  double value;
};

// One port at one moment. What could not be read is not here.
struct PortReading {
  std::string port;  // as the topology would name it
  // For a NIC, the kernel's names: its RDMA device and port number, or its interface and 1.
  std::string device;
  uint8_t number = 1;

  std::vector<RawCount> counts;
  std::vector<Level> levels;
  wire::PortFacts facts;
  // A driver's counters that the vocabulary has no word for.
  std::vector<std::pair<std::string, uint64_t>> others;
  // Changes when the counts are cleared.
  uint64_t cleared = 0;
  // When the link last changed state, on the device's clock.
  std::optional<double> changed_at_s;
  // How much older the counts are than the reading.
  Duration age{};

  // The first value given for a key stands, so sources are read best first.
  void add_count(MetricKey key, uint64_t value, const Register& kept_in = {});
  void add_level(MetricKey key, double value);
  const RawCount* count(MetricKey key) const;
  std::optional<double> level(MetricKey key) const;
};

// A switch or a NIC at one moment.
struct Reading {
  std::vector<PortReading> ports;
  // Of the devices that it surveyed this time, which need not be every time.
  std::vector<wire::Survey> surveys;
  // Since the device started, or since the connection was made that would not survive a restart.
  std::optional<Duration> uptime;
  // What went wrong with part of it, if anything.
  std::string problem;
  uint32_t errors = 0;  // files or values that could not be read
};

// No light reads as this, since it has no logarithm.
inline constexpr double kDarkDbm = -40;
double to_dbm(double milliwatts);

}  // namespace fabricscope::agent
