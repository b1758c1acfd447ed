#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"

namespace fabricscope::acceptance {

enum class Criterion : uint8_t { kCabling, kSpeed, kErrors, kFlaps, kLoad, kLoss };

inline constexpr std::array kCriteria = {Criterion::kCabling, Criterion::kSpeed, Criterion::kErrors,
                                         Criterion::kFlaps,   Criterion::kLoad,  Criterion::kLoss};

enum class Need : uint8_t {
  kRequired,  // it must pass
  kOptional,  // it must not fail
  kIgnored,
};

const char* name_of(Criterion criterion);
const char* name_of(Need need);

// What a cable has to show. docs/acceptance.md gives the reasons for the defaults.
struct Rules {
  // A quiet port is reported once a minute, so a shorter run asks nothing of counts by default.
  static constexpr Duration kShortBelow = 1min;
  static constexpr Duration kLongest = 30 * 24h;

  // The defaults for a run of that length.
  explicit Rules(Duration run_length);

  // By name, or "all". With none to require, the defaults stand but for those ignored.
  Result<> choose(const std::vector<std::string>& required,
                  const std::vector<std::string>& ignored);

  Need need(Criterion criterion) const { return needs[static_cast<size_t>(criterion)]; }
  bool is_short() const { return length < kShortBelow; }
  // Whether the run goes on past its end, until the readings of its last moments are in.
  bool waits_for_readings() const;
  // In words, for the result.
  std::string limit(Criterion criterion) const;

  Duration length;
  bool uplinks = true;
  std::array<Need, kCriteria.size()> needs{};
  std::optional<double> speed_gbps;  // for cables that the topology gives none
  double most_errors = 0;
  double most_pre_fec_ber;
  double most_flaps = 0;
  double least_load = 0.25;
  double loss_ruled_out;
  double least_confidence = 0.9;
  Duration longest_gap{};
};

}  // namespace fabricscope::acceptance
