#include "analyzer/port_plans/port_planning.h"

#include <algorithm>
#include <numeric>

#include "analyzer/port_plans/plan_account.h"
#include "analyzer/port_plans/surroundings.h"
#include "common/base/text.h"
#include "common/fabric/source_ports.h"

namespace fabricscope::analyzer {
namespace {

// Of the time, what may go on tracing the present paths.
constexpr int kPresentPathsOneIn = 4;

Result<SourcePorts> registered_ports(const wire::SourcePorts& ports) {
  if (ports.pool().empty())
    return SourcePorts::range(static_cast<uint16_t>(ports.first()),
                              static_cast<uint16_t>(ports.last()));
  std::vector<uint16_t> pool;
  for (const uint32_t port : ports.pool()) pool.push_back(static_cast<uint16_t>(port));
  return SourcePorts::of(std::move(pool));
}

bool can_be_looked_up(const Evidence& evidence, const Header& header) {
  const wire::Nic* sender = evidence.registered(header.src);
  return sender != nullptr && allows_source_port(sender->source_ports(), header.port);
}

}  // namespace

Result<std::shared_ptr<PortPlanning>> PortPlanning::start(const Evidence& evidence,
                                                          const api::PortPlanRequest& request) {
  const Duration length =
      request.seconds() == 0 ? kUsualLength : std::chrono::seconds(request.seconds());
  if (length > kLongest) return fail("a plan traces for at most {}", format_duration(kLongest));
  RunningFlows running;
  running.update(evidence);
  auto requested = requested_flows(evidence, running, request);
  FABRICSCOPE_TRY(requested);
  auto planning = std::make_shared<PortPlanning>(evidence, std::move(*requested), length);
  planning->nearby_ = flows_nearby(evidence.routes(), running, planning->flows_);
  for (const auto& [header, bytes] : planning->nearby_) {
    if (can_be_looked_up(evidence, header)) planning->desk_.want(evidence.now(), header, true);
  }
  return planning;
}

PortPlanning::PortPlanning(const Evidence& evidence, RequestedFlows requested, Duration length)
    : generation_(evidence.generation()),
      started_at_(evidence.now()),
      length_(length),
      flows_(std::move(requested.flows)) {
  reply_.mutable_warnings()->Add(requested.warnings.begin(), requested.warnings.end());
  size_t out_of_reach = 0;
  for (const JobFlow& it : flows_) {
    if (it.port == 0 || !has_a_choice(evidence.routes(), it)) continue;
    if (const Header header{it.from, it.to, it.port}; can_be_looked_up(evidence, header)) {
      desk_.want(started_at_, header, false);
    } else {
      ++out_of_reach;
    }
  }
  if (out_of_reach > 0) {
    reply_.add_warnings(fmt::format(
        "Agents cannot trace from the present ports of {}, so the load before is an estimate.",
        count_of(out_of_reach, "flow")));
  }
}

void PortPlanning::step(const Evidence& evidence, std::span<const stored::Tracked> tracked,
                        wire::ProbeRequest& request) {
  if (result_) return;
  if (const auto advanced = advance(evidence, tracked); !advanced) {
    result_.emplace(fail(advanced.error()));
  } else if (assignment_ && (desk_.is_idle() || evidence.now() - started_at_ >= length_)) {
    result_.emplace(conclude(evidence));
  } else {
    desk_.ask(evidence.now(), request);
  }
}

Result<> PortPlanning::advance(const Evidence& evidence, std::span<const stored::Tracked> tracked) {
  if (evidence.generation() != generation_)
    return fail("the topology has changed meanwhile; ask again");
  if (evidence.last_tick().sprayed())
    return fail(
        "packets turn out to be sprayed or routed adaptively, so no source port chooses a path");
  std::set<Pair> heard;
  for (const LookedUp& it : desk_.collect(evidence)) {
    const auto map = maps_.find({it.header.src, it.header.dst});
    if (map == maps_.end()) {
      present_[it.header] = it.path;
    } else {
      map->second.record(it.header.port, it.path);
      heard.insert(map->first);
    }
  }
  for (const Pair& pair : heard) trace_more(evidence.now(), pair);
  if (assignment_ ||
      (!desk_.is_idle() && evidence.now() - started_at_ < length_ / kPresentPathsOneIn))
    return {};
  return choose_paths(evidence, tracked);
}

Result<> PortPlanning::choose_paths(const Evidence& evidence,
                                    std::span<const stored::Tracked> tracked) {
  reply_.set_traces(std::exchange(desk_, {}).answered());
  for (const auto& [header, bytes] : nearby_) {
    const Path& path = present_[header];
    const uint64_t sent = bytes;
    path.each_link([&](LinkId link) { conditions_.other_bytes[link] += sent; });
    reply_.set_other_flows(reply_.other_flows() + (path.exact() ? 1 : 0));
  }
  if (reply_.other_flows() < nearby_.size()) {
    reply_.add_warnings(fmt::format("Other jobs have {} nearby that could not be traced.",
                                    count_of(nearby_.size() - reply_.other_flows(), "flow")));
  }
  add_link_states(evidence, tracked, conditions_);
  for (std::string& id : avoid_incidents(evidence.topology(), tracked, conditions_))
    reply_.add_avoided_incidents(std::move(id));
  for (JobFlow& it : flows_) {
    it.current = has_a_choice(evidence.routes(), it) ? present_[{it.from, it.to, it.port}]
                                                     : evidence.routes().path(it.from, it.to);
  }
  auto assigned = assign_paths(evidence.routes(), flows_, conditions_);
  FABRICSCOPE_TRY(assigned);
  const std::vector<Path>& paths = assignment_.emplace(std::move(*assigned)).paths;

  std::set<DeviceId> explored;
  for (size_t at = 0; at < flows_.size(); ++at) {
    const JobFlow& flow = flows_[at];
    if (paths[at] == flow.current) continue;
    const auto map = map_for(evidence, flow);
    FABRICSCOPE_TRY(map);
    FABRICSCOPE_TRY((*map)->want(paths[at]));
    // One round of experiments at each leaf tells whether its other pairs can aim.
    if (explored.insert(evidence.topology().owner(far_end(flow.from))).second)
      (*map)->explore(LookupDesk::kAtOnceFromANic);
  }
  for (const auto& [pair, map] : maps_) trace_more(evidence.now(), pair);
  return {};
}

Result<PortMap*> PortPlanning::map_for(const Evidence& evidence, const JobFlow& flow) {
  const Pair pair(flow.from, flow.to);
  if (const auto known = maps_.find(pair); known != maps_.end()) return &known->second;
  const wire::Nic* sender = evidence.registered(flow.from);
  if (sender == nullptr)
    return fail("the agent no longer has {}", evidence.topology().port_name(flow.from));
  const std::string key = sender->source_ports().SerializeAsString();
  if (!port_sets_.contains(key)) {
    auto ports = registered_ports(sender->source_ports());
    if (!ports)
      return fail("{}: {}", evidence.topology().port_name(flow.from), ports.error().message);
    port_sets_.emplace(key, std::move(*ports));
  }
  auto map = PortMap::make(evidence.routes(), port_sets_.at(key), hashes_, flow.from, flow.to);
  FABRICSCOPE_TRY(map);
  return &maps_.emplace(pair, std::move(*map)).first->second;
}

void PortPlanning::trace_more(Time now, const Pair& pair) {
  for (const uint16_t port : maps_.at(pair).next_traces(LookupDesk::kAtOnceFromANic))
    desk_.want(now, {pair.first, pair.second, port}, false);
}

Result<std::vector<size_t>> PortPlanning::settle_for_known_ports(const Routes& routes) {
  std::vector<size_t> positions;
  std::vector<JobFlow> known;
  for (size_t at = 0; at < flows_.size(); ++at) {
    JobFlow flow = flows_[at];
    if (const auto map = maps_.find({flow.from, flow.to}); map != maps_.end())
      flow.candidates = map->second.paths();
    if (flow.current.exact()) flow.candidates.push_back(flow.current);
    std::erase_if(flow.candidates, [&](const Path& path) {
      bool is_down = false;
      path.each_link(
          [&](LinkId link) { is_down |= std::ranges::binary_search(conditions_.down, link); });
      return is_down;
    });
    if (flow.candidates.empty()) continue;
    positions.push_back(at);
    known.push_back(std::move(flow));
  }
  auto assigned = known.empty() ? PathAssignment() : assign_paths(routes, known, conditions_);
  FABRICSCOPE_TRY(assigned);
  assignment_ = std::move(*assigned);
  return positions;
}

Result<api::PortPlan> PortPlanning::conclude(const Evidence& evidence) {
  // Queue pairs of one connection on one path get different ports, as far as those go.
  std::map<Header, size_t> given;  // by the first port of the path
  const auto port_for = [&](const JobFlow& flow, const Path& path) -> std::optional<uint16_t> {
    if (path == flow.current) return flow.port;
    const std::vector<uint16_t> ports = maps_.at({flow.from, flow.to}).ports_for(path);
    if (ports.empty()) return std::nullopt;
    return ports[given[{flow.from, flow.to, ports.front()}]++ % ports.size()];
  };
  const PathAssignment wanted = assignment_.value_or(PathAssignment());
  std::vector<size_t> positions(flows_.size());
  std::iota(positions.begin(), positions.end(), 0);
  const auto missed = static_cast<size_t>(std::ranges::count_if(
      positions, [&](size_t at) { return !port_for(flows_[at], wanted.paths[at]); }));
  if (missed > 0) {
    auto settled = settle_for_known_ports(evidence.routes());
    FABRICSCOPE_TRY(settled);
    positions = std::move(*settled);
  }
  const PathAssignment reached = assignment_.value_or(PathAssignment());

  given.clear();
  for (const JobFlow& flow : flows_)
    describe_unplanned(evidence.topology(), flow, *reply_.add_flows());
  for (size_t at = 0; at < positions.size(); ++at) {
    const JobFlow& flow = flows_[positions[at]];
    describe_planned(
        evidence.topology(), reached.paths[at],
        has_a_choice(evidence.routes(), flow) ? port_for(flow, reached.paths[at]) : std::nullopt,
        *reply_.mutable_flows(static_cast<int>(positions[at])));
  }
  reply_.set_traces(reply_.traces() + desk_.answered());
  reply_.set_seconds(static_cast<uint32_t>((evidence.now() - started_at_) / 1s));
  reply_.set_linear_groups(static_cast<uint32_t>(std::ranges::count_if(hashes_, [](const auto& it) {
    return it.second.links_seen() > 1 && it.second.is_verified();
  })));
  const auto moved = static_cast<size_t>(
      std::ranges::count_if(maps_, [](const auto& it) { return it.second.changes() > 0; }));
  sum_up_plan(evidence.topology(), {wanted, reached, missed, moved, !desk_.is_idle()}, reply_);
  return std::move(reply_);
}

}  // namespace fabricscope::analyzer
