#include "analyzer/acceptance/rules.h"

#include <algorithm>

#include "analyzer/counters/defects.h"
#include "common/base/text.h"

namespace fabricscope::acceptance {
namespace {

Result<std::vector<Criterion>> criteria_named(const std::vector<std::string>& names) {
  std::vector<Criterion> found;
  for (const std::string& name : names) {
    const size_t before = found.size();
    std::vector<std::string> known;
    for (const Criterion it : kCriteria) {
      known.emplace_back(name_of(it));
      if (name == known.back() || name == "all") found.push_back(it);
    }
    if (found.size() == before)
      return fail("there is no criterion '{}'; they are {}", name, list_of(known, known.size()));
  }
  return found;
}

}  // namespace

const char* name_of(Criterion criterion) {
  constexpr std::array kNames = {"cabling", "speed", "errors", "flaps", "load", "loss"};
  return kNames.at(static_cast<size_t>(criterion));
}

const char* name_of(Need need) {
  constexpr std::array kNames = {"required", "optional", "ignored"};
  return kNames.at(static_cast<size_t>(need));
}

// A link with only two flows has six probes a second, and ruling out a ratio takes three over it.
Rules::Rules(Duration run_length)
    : length(run_length),
      most_pre_fec_ber(analyzer::DefectOptions().high_ber),
      loss_ruled_out(is_short()       ? 0.05
                     : length < 10min ? 0.01
                                      : 0.001) {
  for (const Criterion it : {Criterion::kErrors, Criterion::kFlaps, Criterion::kLoad})
    needs.at(static_cast<size_t>(it)) = is_short() ? Need::kOptional : Need::kRequired;
}

Result<> Rules::choose(const std::vector<std::string>& required,
                       const std::vector<std::string>& ignored) {
  const auto wanted = criteria_named(required);
  FABRICSCOPE_TRY(wanted);
  const auto unwanted = criteria_named(ignored);
  FABRICSCOPE_TRY(unwanted);
  if (!required.empty()) needs.fill(Need::kOptional);
  for (const Criterion it : *wanted) needs.at(static_cast<size_t>(it)) = Need::kRequired;
  for (const Criterion it : *unwanted) {
    if (std::count(required.begin(), required.end(), name_of(it)) > 0)
      return fail("{} cannot be both required and ignored", name_of(it));
    needs.at(static_cast<size_t>(it)) = Need::kIgnored;
  }
  if (std::count(needs.begin(), needs.end(), Need::kRequired) == 0)
    return fail("no criterion is left to require, so a pass would mean nothing");
  return {};
}

bool Rules::waits_for_readings() const {
  return !is_short() || need(Criterion::kErrors) == Need::kRequired ||
         need(Criterion::kFlaps) == Need::kRequired || need(Criterion::kLoad) == Need::kRequired;
}

std::string Rules::limit(Criterion criterion) const {
  switch (criterion) {
    case Criterion::kCabling:
      return "seen where the topology file has it";
    case Criterion::kSpeed:
      return speed_gbps ? fmt::format("up, at the topology's speed or else {:g} Gb/s", *speed_gbps)
                        : "up, at the topology's speed or else its like's";
    case Criterion::kErrors:
      return fmt::format("{:g} at most; {:g} at most before FEC", most_errors, most_pre_fec_ber);
    case Criterion::kFlaps:
      return fmt::format("{:g} at most", most_flaps);
    case Criterion::kLoad:
      return fmt::format("{:g}% or more each way, on average", least_load * 100);
    case Criterion::kLoss:
      break;
  }
  return fmt::format("none located on it, and {:g}% ruled out", loss_ruled_out * 100);
}

}  // namespace fabricscope::acceptance
