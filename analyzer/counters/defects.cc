#include "analyzer/counters/defects.h"

#include "common/base/majority.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

using Part = Defect::Part;

// InfiniBand's rates are stated with and without their encoding.
constexpr double kSameSpeed = 0.9;

}  // namespace

std::optional<double> DefectFinder::usual_speed(PortId port) {
  const Topology& topology = evidence_.topology();
  if (topology.is_nic(port)) port = far_end(port);
  // A group may hold hosts of several kinds, and NICs of several networks.
  if (joins_stand_in(topology, port)) return std::nullopt;
  const bool to_hosts = topology.is_nic(far_end(port));
  const auto [entry, fresh] = usual_speeds_.try_emplace({topology.owner(port), to_hosts});
  if (!fresh) return entry->second;
  Votes votes;
  for (const PortId other : topology.device(topology.owner(port)).ports) {
    const auto speed = LinkCounters(evidence_, link_from(other)).speed_gbps();
    if (speed && topology.is_nic(far_end(other)) == to_hosts) ++votes[*speed];
  }
  return entry->second = usual_of(votes, options_.least_agreement);
}

std::optional<double> DefectFinder::usual_pcie(const std::string& model, Metric::Id metric) {
  const auto [entry, fresh] = usual_pcies_.try_emplace({model, metric});
  if (!fresh) return entry->second;
  Votes votes;
  for (const PortId nic : evidence_.topology().nics()) {
    const PortHistory* other = evidence_.ports().find(nic);
    const auto value =
        other != nullptr && other->facts().model() == model ? other->level(metric) : std::nullopt;
    if (value) ++votes[*value];
  }
  return entry->second = usual_of(votes, options_.least_agreement);
}

void DefectFinder::check_link(PortId port, const stored::PortBest& best,
                              std::vector<Defect>& defects) {
  const PortHistory& history = *evidence_.ports().find(port);
  if (!history.facts().members_down().empty()) {
    defects.push_back(
        {Part::kBond, Metric::UP, port,
         fmt::format("is a bond, and has lost {}", printable(history.facts().members_down()))});
    return;
  }
  if (const auto lanes = history.level(Metric::WIDTH_LANES);
      lanes > 0 && *lanes < best.width_lanes()) {
    defects.push_back(
        {Part::kLink, Metric::WIDTH_LANES, port,
         fmt::format("runs on {:g} of the {:g} lanes that it had", *lanes, best.width_lanes())});
    return;
  }
  const auto speed = history.level(Metric::SPEED_GBPS);
  if (!(speed > 0)) return;
  const auto falls_short = [&](std::optional<double> expected, const char* says) {
    if (!expected || *speed >= kSameSpeed * *expected) return false;
    defects.push_back({Part::kLink, Metric::SPEED_GBPS, port,
                       fmt::format("runs at {:g} Gb/s, and {} {:g}", *speed, says, *expected)});
    return true;
  };
  if (const auto planned = evidence_.topology().speed_gbps(port)) {
    falls_short(planned, "the topology says");
  } else if (!falls_short(best.speed_gbps(), "it used to run at")) {
    falls_short(usual_speed(port), "the links beside it run at");
  }
}

void DefectFinder::check_signal(PortId port, const stored::PortBest& best,
                                std::vector<Defect>& defects) const {
  const PortHistory& history = *evidence_.ports().find(port);
  if (const auto lane = history.weakest_lane()) {
    const auto low = history.level(Metric::RX_POWER_LOW_DBM);
    const bool fell =
        best.has_light_dbm() && best.light_dbm() - lane->second >= options_.light_fall_db;
    if (fell || lane->second < low) {
      defects.push_back(
          {Part::kSignal, Metric::RX_POWER_DBM, port,
           fmt::format("receives {:.1f} dBm on lane {}, {} {:.1f}", lane->second, lane->first,
                       fell ? "down from" : "and warns below", fell ? best.light_dbm() : *low)});
    }
  }
  const double ber = history.pre_fec_ber().value_or(0);
  const bool rose = best.has_pre_fec_ber() &&
                    ber >= std::max(options_.notable_ber, options_.ber_growth * best.pre_fec_ber());
  if (rose || ber >= options_.high_ber) {
    defects.push_back(
        {Part::kSignal, Metric::PRE_FEC_BER, port,
         fmt::format("has a bit error ratio of {:.1e} before FEC{}", ber,
                     rose ? fmt::format(", up from {:.1e}", best.pre_fec_ber()) : "")});
  }
  const Interval last_minute{history.read_at() - 1min, history.read_at()};
  if (const double recoveries = history.total(Metric::LINK_RECOVERIES, last_minute);
      recoveries >= options_.recoveries_per_minute &&
      !LinkCounters(evidence_, link_into(port)).was_interrupted(last_minute)) {
    defects.push_back(
        {Part::kSignal, Metric::LINK_RECOVERIES, port,
         fmt::format("retrained its link {} times in a minute", format_amount(recoveries))});
  }
}

void DefectFinder::check_pcie(PortId port, std::vector<Defect>& defects) {
  const PortHistory& history = *evidence_.ports().find(port);
  for (const auto& [metric, limit, unit] :
       {std::tuple(Metric::PCIE_WIDTH_LANES, Metric::PCIE_MAX_WIDTH_LANES, "lanes"),
        std::tuple(Metric::PCIE_SPEED_GTS, Metric::PCIE_MAX_SPEED_GTS, "GT/s")}) {
    const auto value = history.level(metric);
    const auto most = history.level(limit);
    // What most NICs of its model do is how the hosts were built.
    if (!(value > 0) || !(value < most) || usual_pcie(history.facts().model(), metric) == value)
      continue;
    defects.push_back({Part::kPcie, metric, port,
                       fmt::format("has a PCIe link of {:g} {}, where card and slot allow {:g}",
                                   *value, unit, *most)});
  }
  const Interval window{evidence_.now() - options_.window, evidence_.now()};
  const double lost = history.total(Metric::PCIE_UNCORRECTED_ERRORS, window);
  const double corrected = history.total(Metric::PCIE_CORRECTED_ERRORS, window);
  if (lost > 0 || corrected >= options_.fewest_pcie_corrections) {
    defects.push_back({Part::kPcie,
                       lost > 0 ? Metric::PCIE_UNCORRECTED_ERRORS : Metric::PCIE_CORRECTED_ERRORS,
                       port,
                       fmt::format("has had {} corrected and {} uncorrected PCIe errors in {}",
                                   format_amount(corrected), format_amount(lost),
                                   format_duration(options_.window))});
  }
}

void DefectFinder::add_defects(PortId port, const stored::PortBest& best,
                               std::vector<Defect>& defects) {
  const PortHistory* history = evidence_.ports().current(port);
  if (history == nullptr || history->level(Metric::UP) == 0 ||
      evidence_.now() - history->changed_at() < options_.settle_for)
    return;
  check_link(port, best, defects);
  check_signal(port, best, defects);
  if (evidence_.topology().is_nic(port)) check_pcie(port, defects);
}

}  // namespace fabricscope::analyzer
