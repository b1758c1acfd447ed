#include "analyzer/catch_up/path_doubts.h"

namespace fabricscope::analyzer {
namespace {

// These two are the collector's.
constexpr Duration kDoubtedAgainAfter = 20s;
constexpr Duration kSameRoutesWithin = 2s;

std::optional<LegId> leg_in(const Evidence& evidence, const wire::PathRecord& path) {
  const auto slot = evidence.flows().find(FlowId{path.flow()});
  return slot ? std::optional(leg_of(*slot, direction_of(path.reverse()))) : std::nullopt;
}

// Nothing if the switch had no choice to make.
std::optional<wire::PathRecord> cut_back(const Evidence& evidence, LegId leg, DeviceId at_switch) {
  const Path& path = evidence.legs().path(leg);
  std::vector<TraceHop> hops;
  bool is_sure = true;
  bool has_come = false;
  path.each_step(
      evidence.topology(),
      [&](LinkId link) {
        if (is_sure && !has_come) hops.emplace_back(to_port(link));
        has_come |= is_sure && evidence.topology().to_device(link) == at_switch;
      },
      [&](DeviceId /*from*/, DeviceId /*to*/) { is_sure = false; });
  if (!has_come || hops.size() + 1 >= path.length()) return std::nullopt;
  hops.resize(path.length() - 1);
  wire::PathRecord record;
  record.set_flow(number(evidence.flows().flow(leg).id));
  record.set_reverse(leg_direction(leg) == Direction::kReverse);
  // So that a restatement of the same trace is outdated.
  record.set_traced_at_us(to_micros(evidence.flows().state(leg).traced_at) + 1);
  write_hops(hops, record);
  return record;
}

}  // namespace

bool is_outdated(const Evidence& evidence, const wire::PathRecord& path) {
  const auto leg = leg_in(evidence, path);
  return leg && evidence.flows().state(*leg).traced_at > from_micros(path.traced_at_us());
}

void PathDoubts::on_path(const Evidence& evidence, const wire::Record& late,
                         std::deque<wire::Record>& more) {
  const auto moved = leg_in(evidence, late.path());
  const FlowTable& flows = evidence.flows();
  if (!moved || flows.state(*moved).traced_at == Time()) return;
  std::vector<TraceHop> hops;
  read_hops(late.path(), evidence.topology(), hops);
  const Path path = evidence.routes().path(flows.sender(*moved), flows.receiver(*moved), hops,
                                           late.path().vague_hops());
  const auto turn = evidence.routes().turn(path, evidence.legs().path(*moved));
  const Time at = from_micros(late.at_us());
  if (!turn || at - doubted_at_[*turn] < kDoubtedAgainAfter) return;
  doubted_at_[*turn] = at;
  for (const PortId port : evidence.topology().device(*turn).ports) {
    for (const LegId leg : evidence.legs().on(link_from(port))) {
      const Time traced_at = flows.state(leg).traced_at;
      if (leg == *moved || traced_at == Time() || traced_at >= at - kSameRoutesWithin) continue;
      auto doubt = cut_back(evidence, leg, *turn);
      if (!doubt) continue;
      wire::Record& record = more.emplace_back();
      record.set_at_us(late.at_us());
      *record.mutable_path() = std::move(*doubt);
    }
  }
}

}  // namespace fabricscope::analyzer
