#include "collector/collector.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// A longer gap between ticks means that the collector was down or frozen.
constexpr Duration kLongestTickGap = 5s;
// Times beyond the year 2255 would overflow the sums that they go into.
constexpr int64_t kLatestTimeUs = int64_t{1} << 53;
constexpr int kMostHops = 32;

wire::Record& add_record(std::vector<wire::Record>& records, Time now) {
  wire::Record& record = records.emplace_back();
  record.set_at_us(to_micros(now));
  return record;
}

bool is_time(int64_t micros) { return micros >= 0 && micros < kLatestTimeUs; }

std::optional<std::string> report_problem(const wire::Report& report) {
  if (const auto problem = device_name_problem(report.agent()))
    return "its agent's name " + *problem;
  if (report.epoch() == 0 || report.sequence() == 0) return "it lacks its epoch or sequence number";
  if (!is_time(static_cast<int64_t>(report.epoch())) ||
      !is_time(static_cast<int64_t>(report.sequence()))) {
    return "its epoch or sequence number is out of range";
  }
  bool sound = is_time(report.start_us()) && is_time(report.end_us()) &&
               report.start_us() <= report.end_us();
  for (const wire::NicReport& nic : report.nics()) sound &= is_time(nic.listening_since_us());
  for (const wire::FlowTrouble& trouble : report.troubles()) {
    for (const wire::LostProbe& lost : trouble.lost()) {
      sound &= is_time(static_cast<int64_t>(lost.age_us()));
    }
  }
  if (!sound) return "its times are impossible";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> batch_problem(const wire::ReportBatch& batch) {
  if (batch.reports().empty()) return "the batch holds no report";
  if (!is_time(batch.sent_at_us())) return "the batch's time is impossible";
  for (int position = 0; position < batch.reports_size(); ++position) {
    const wire::Report& report = batch.reports(position);
    auto problem = report_problem(report);
    if (report.agent() != batch.reports(0).agent())
      problem = "it is from another agent than the first";
    if (problem) return fmt::format("report {} is malformed: {}", position + 1, *problem);
  }
  return std::nullopt;
}

std::optional<std::string> request_problem(const wire::ProbeRequest& request,
                                           const Topology& topology) {
  for (const uint32_t link : request.widen()) {
    if (link >= topology.link_count()) return fmt::format("the topology has no link {}", link);
  }
  for (const wire::ProbeRequest::Mesh& mesh : request.meshes()) {
    if (mesh.nics().empty() || mesh.seconds() == 0) return "a mesh lacks its NICs or its seconds";
    for (const uint32_t nic : mesh.nics()) {
      if (nic >= topology.link_count() || !topology.is_nic(PortId{nic})) {
        return fmt::format("port {} is not a NIC of the topology", nic);
      }
    }
  }
  return std::nullopt;
}

Collector::Collector(Topology topology, const ProbeOptions& probes, wire::ProbeKey key,
                     uint64_t seed)
    : topology_(std::move(topology)),
      topology_message_(topology_.to_message()),
      routes_(topology_),
      registry_(topology_),
      planner_(topology_, routes_, probes.flows_per_nic, seed),
      writer_(topology_, routes_, planner_, probes, std::move(key)),
      bursts_(topology_, probes) {}

void Collector::restore(const wire::Record& record) {
  const Time at = from_micros(record.at_us());
  last_tick_ = at;
  if (record.has_topology()) {
    // Flows and paths are written in the ids of one topology, and mean nothing in another.
    restoring_same_topology_ = record.topology().version() == topology_message_.version();
  } else if (record.has_agent()) {
    registry_.restore(record.agent());
  } else if (record.has_report()) {
    registry_.on_report(at, record.report().report());
  } else if (record.has_plan()) {
    last_version_ = std::max(last_version_, record.plan().version());
    if (restoring_same_topology_) restore_plan(at, record.plan());
  } else if (record.has_path() && restoring_same_topology_) {
    planner_.set_path(record.path());
  }
}

void Collector::restore_plan(Time at, const wire::PlanRecord& plan) {
  const auto host = topology_.find_host(plan.agent());
  if (!host) return;
  std::set<FlowId> dropped;
  for (const PortId nic : topology_.device(*host).ports) {
    dropped.insert(planner_.flows_from(nic).begin(), planner_.flows_from(nic).end());
  }
  for (const wire::PlanRecord::Flow& entry : plan.flows()) {
    dropped.erase(FlowId{entry.id()});
    if (auto flow = Flow::from_record(entry, topology_)) planner_.adopt(at, std::move(*flow));
  }
  for (const FlowId id : dropped) planner_.retire(id);
}

Result<> Collector::enrol(Time now, const wire::Registration& registration) {
  const auto known = registry_.agents().find(topology_.host_name(registration.agent()));
  const bool went_back = known != registry_.agents().end() &&
                         registration.epoch() < known->second.record.registration().epoch();
  const auto news = registry_.enrol(now, registration);
  FABRICSCOPE_TRY(news);
  if (*news == nullptr) return {};
  *add_record(records_, now).mutable_agent() = (*news)->record;
  // It has lost its state and its clock has gone back. On the old flows its peers would take its
  // probes for replays.
  if (went_back && (*news)->host) planner_.retire_flows_of(*(*news)->host);
  return {};
}

void Collector::ingest(Time now, wire::ReportBatch batch) {
  const Duration offset =
      registry_.clock_offset(now, batch.reports(0).agent(), from_micros(batch.sent_at_us()));
  for (wire::Report& report : *batch.mutable_reports()) {
    registry_.on_report(now, report);
    note_losses(now, report);
    for (const wire::Trace& trace : report.traces()) note_trace(now, report.agent(), trace);
    wire::ReportRecord& record = *add_record(records_, now).mutable_report();
    record.set_clock_offset_us(offset.count());
    *record.mutable_report() = std::move(report);
  }
}

void Collector::note_losses(Time now, const wire::Report& report) {
  const wire::Plan* plan = plan_for(report.agent());
  // What a report on an older plan says, the next report will say again.
  if (plan == nullptr || plan->version() != report.plan_version()) return;
  for (const wire::FlowTrouble& trouble : report.troubles()) {
    if (trouble.index() >= static_cast<uint32_t>(plan->probed_size())) continue;
    const FlowId id{plan->probed(static_cast<int>(trouble.index())).id()};
    const Flow* flow = planner_.find(id);
    if (flow != nullptr && !trouble.lost().empty()) {
      planner_.on_loss(now, id);
      if (trouble.lost().rbegin()->fate() == wire::LostProbe::FATE_UNANSWERED)
        path_watch_.on_dark(*flow);
    }
    // Another program holds one of its ports.
    if (trouble.forward_unpinned() || trouble.reverse_unpinned()) planner_.retire(id);
  }
}

void Collector::note_trace(Time now, const std::string& agent, const wire::Trace& trace) {
  const Flow* flow = planner_.find(FlowId{trace.flow()});
  if (flow == nullptr || trace.hops_size() > kMostHops) return;
  const Leg& leg = flow->leg(direction_of(trace.reverse()));
  if (topology_.find_host(agent) != topology_.owner(leg.from)) return;
  if (auto path = path_watch_.on_trace(now, trace)) {
    *add_record(records_, now).mutable_path() = std::move(*path);
  }
}

void Collector::request(Time now, const wire::ProbeRequest& request) {
  for (const wire::Burst& burst : request.bursts()) {
    // The flow may have been retired since the analyzer last read the log.
    const Flow* flow = planner_.find(FlowId{burst.flow()});
    if (flow == nullptr || !bursts_.add(now, *flow, burst.probes())) continue;
    planner_.on_burst(now, flow->id);
    news_.insert(topology_.device(topology_.owner(flow->src())).name);
  }
}

std::vector<wire::Burst> Collector::take_bursts(Time now, const std::string& agent) {
  const auto host = topology_.find_host(agent);
  return host ? bursts_.take(now, *host) : std::vector<wire::Burst>();
}

std::vector<std::string> Collector::take_news() {
  const std::set<std::string> news = std::exchange(news_, {});
  return {news.begin(), news.end()};
}

void Collector::tick(Time now) {
  const Duration gap = now - last_tick_.value_or(now);
  if (!listening_since_ || gap > kLongestTickGap) {
    listening_since_ = now;
    registry_.forgive(gap);
  }
  last_tick_ = now;
  if (registry_.refresh(now)) planner_.set_nics(registry_.active_nics());
  for (wire::PathRecord& path : path_watch_.review(now)) {
    *add_record(records_, now).mutable_path() = std::move(path);
  }
  planner_.replan(now);
  if (planner_.take_change()) publish_plans(now);
  bursts_.set_active_nics(planner_.pool().nics().size());
  bursts_.expire(now);
  wire::Tick& tick = *add_record(records_, now).mutable_tick();
  tick.set_listening_since_us(to_micros(*listening_since_));
  tick.set_burst_rate_per_nic(bursts_.rate_per_nic());
  tick.set_burst_rate(bursts_.rate());
}

void Collector::publish_plans(Time now) {
  std::erase_if(plans_, [&](const auto& plan) { return !registry_.agents().contains(plan.first); });
  for (const auto& [name, agent] : registry_.agents()) {
    wire::Plan plan = writer_.write(agent.host);
    wire::Plan& published = plans_[name];
    plan.set_version(published.version());
    if (plan.SerializeAsString() == published.SerializeAsString()) continue;
    // Starting from the clock keeps versions fresh even for a collector that has lost its store.
    last_version_ = std::max(last_version_ + 1, static_cast<uint64_t>(to_micros(now)));
    plan.set_version(last_version_);
    published = std::move(plan);
    news_.insert(name);
    *add_record(records_, now).mutable_plan() = plan_record(name, published);
  }
}

wire::PlanRecord Collector::plan_record(const std::string& agent, const wire::Plan& plan) const {
  wire::PlanRecord record;
  record.set_agent(agent);
  record.set_version(plan.version());
  *record.mutable_sizes() = plan.sizes();
  record.set_timeout_us(plan.timeout_us());
  for (const wire::Plan::Flow& planned : plan.probed()) {
    *record.add_flows() = planner_.find(FlowId{planned.id()})->to_record();
  }
  return record;
}

std::vector<wire::Record> Collector::restate(Time now) {
  // The tick brings the plans up to date, and they are all said again below.
  tick(now);
  wire::Record last_tick = std::move(take_records().back());
  std::vector<wire::Record> records;
  *add_record(records, now).mutable_topology() = topology_message_;
  for (const auto& [name, agent] : registry_.agents()) {
    *add_record(records, now).mutable_agent() = agent.record;
  }
  for (const auto& [name, plan] : plans_) {
    *add_record(records, now).mutable_plan() = plan_record(name, plan);
  }
  planner_.each_traced_leg([&](const Flow& flow, Direction direction) {
    *add_record(records, now).mutable_path() = flow.path_record(direction);
  });
  records.push_back(std::move(last_tick));
  return records;
}

const wire::Plan* Collector::plan_for(const std::string& agent) const {
  const auto found = plans_.find(topology_.host_name(agent));
  return found == plans_.end() ? nullptr : &found->second;
}

}  // namespace fabricscope::collector
