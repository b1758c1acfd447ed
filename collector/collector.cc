#include "collector/collector.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "collector/renumbering.h"
#include "collector/restatement.h"
#include "common/base/text.h"
#include "common/fabric/lateness.h"
#include "proto/jobs.pb.h"

namespace fabricscope::collector {
namespace {

// A longer gap between ticks means that the collector was down or frozen.
constexpr Duration kLongestTickGap = 5s;
// Times beyond the year 2255 would overflow the sums that they go into.
constexpr int64_t kLatestTimeUs = int64_t{1} << 53;
// With the wait between an agent's tries, well short of what the analyzer takes for silence.
constexpr Duration kLogShedEvery = 10s;
// More hosts than this in one tick are a fleet that is starting. In a large one any may be.
constexpr size_t kMostArrivalsAtOnce = 16;
constexpr Duration kLongestGathering = 30s;
constexpr Duration kGatheringPerHost = 15ms;  // where that is longer
constexpr int kMostHops = 32;
constexpr uint32_t kLargestSourcePort = 65535;

wire::Record& add_record(std::vector<wire::Record>& records, Time now) {
  wire::Record& record = records.emplace_back();
  record.set_at_us(to_micros(now));
  return record;
}

bool is_time(int64_t micros) { return micros >= 0 && micros < kLatestTimeUs; }

std::optional<std::string> counters_problem(const wire::CounterReport& report) {
  for (const wire::PortPeriod& it : report.ports()) {
    if (!is_time(it.from_us()) || !is_time(it.to_us()) || it.from_us() > it.to_us()) {
      return "the times of its counters are impossible";
    }
    if (it.keys_size() != it.counts_size() || it.state().keys_size() != it.state().levels_size()) {
      return "its counters do not have one value for each key";
    }
  }
  return std::nullopt;
}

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
  for (const wire::CounterReport& it : report.counters()) {
    if (auto problem = counters_problem(it)) return problem;
  }
  return std::nullopt;
}

bool has_whole_columns(const wire::Timings& timings) {
  const int operations = timings.sequences_size();
  return timings.bytes_size() == operations && timings.durations_us_size() == operations &&
         timings.ages_ms_size() == operations &&
         (timings.step_us().empty() || timings.step_us_size() == operations);
}

std::optional<std::string> requested_nic_problem(uint32_t nic, const Topology& topology) {
  if (nic < topology.link_count() && topology.is_nic(PortId{nic})) return std::nullopt;
  return fmt::format("port {} is not a NIC of the topology", nic);
}

std::optional<std::string> pin_problem(const wire::ProbeRequest::Pin& pin,
                                       const Topology& topology) {
  if (pin.seconds() == 0) return "a pin lacks its seconds";
  if (const uint32_t port = std::max(pin.forward_port(), pin.reverse_port());
      port > kLargestSourcePort) {
    return fmt::format("there is no UDP port {}", port);
  }
  if (auto problem = requested_nic_problem(pin.src(), topology)) return problem;
  return requested_nic_problem(pin.dst(), topology);
}

std::optional<std::string> question_problem(const wire::PathQuestion& question,
                                            const Topology& topology) {
  if (question.source_port() == 0 || question.source_port() > kLargestSourcePort)
    return fmt::format("there is no UDP port {}", question.source_port());
  if (auto problem = requested_nic_problem(question.src(), topology)) return problem;
  return requested_nic_problem(question.dst(), topology);
}

// The log does not say how much silence was forgiven. But a collector that has only just begun to
// listen has not given up on most of its agents.
void forgive_again(Registry& registry, Time at, Time listening_since) {
  constexpr Duration kLeastGrace = 40s;
  std::vector<Time> ends;
  for (const auto& [name, agent] : registry.agents()) {
    if (!agent.brief.stopped()) ends.push_back(agent.active_until);
  }
  if (ends.empty()) return;
  const auto median = ends.begin() + std::ssize(ends) / 2;
  std::nth_element(ends.begin(), median, ends.end());
  registry.forgive(at, std::max(Duration(), listening_since + kLeastGrace - *median));
}

Result<> check_declared_flow(const api::JobDeclaration::Flow& flow, const Routes& routes) {
  const auto src = routes.topology().port_named(printable(flow.src()));
  FABRICSCOPE_TRY(src);
  const auto dst = routes.topology().port_named(printable(flow.dst()));
  FABRICSCOPE_TRY(dst);
  return routes.check_nic_pair(*src, *dst);
}

}  // namespace

std::optional<std::string> job_report_problem(const wire::JobReport& report) {
  if (const auto problem = device_name_problem(report.agent()))
    return "its agent's name " + *problem;
  bool sound = is_time(report.at_us()) && is_time(report.sent_at_us()) &&
               is_time(report.following_since_us());
  for (const wire::LogEvent& event : report.events()) sound &= is_time(event.at_us());
  for (const wire::GpuReport& gpu : report.gpus()) sound &= is_time(gpu.xid_at_us());
  if (!sound) return "its times are impossible";
  for (const wire::ProcessReport& process : report.processes()) {
    if (!std::all_of(process.timings().begin(), process.timings().end(), has_whole_columns))
      return "its timings do not have one entry in each column for each operation";
  }
  return std::nullopt;
}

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
      if (auto problem = requested_nic_problem(nic, topology)) return problem;
    }
  }
  for (const wire::ProbeRequest::Pin& pin : request.pins()) {
    if (auto problem = pin_problem(pin, topology)) return problem;
  }
  for (const wire::PathQuestion& question : request.lookups()) {
    if (auto problem = question_problem(question, topology)) return problem;
  }
  return std::nullopt;
}

Collector::Collector(Topology plan, const ProbeOptions& probes, wire::ProbeKey key, uint64_t seed,
                     const stored::Sightings& sightings)
    : Collector(std::make_shared<Discovery>(std::move(plan), sightings, seed), std::nullopt, probes,
                PlanControl(std::move(key)), seed) {}

Collector::Collector(std::shared_ptr<Discovery> discovery, std::optional<Topology> topology,
                     const ProbeOptions& probes, PlanControl control, uint64_t seed)
    : discovery_(std::move(discovery)),
      probes_(probes),
      control_(std::move(control)),
      seed_(seed),
      shared_topology_(discovery_->share(topology ? std::move(*topology) : discovery_->draw())),
      topology_version_(discovery_->drawn_version()),
      routes_(topology_),
      registry_(topology_),
      planner_(topology_, routes_, probes, seed),
      hop_reader_(topology_),
      path_watch_(planner_, ~seed),
      plans_(planner_, probes),
      bursts_(topology_, probes) {}

void Collector::restore(const wire::Record& record) {
  const Time at = from_micros(record.at_us());
  last_tick_ = at;
  if (record.has_topology()) {
    // Flows and paths are written in the ids of one topology, and mean nothing in another.
    restoring_same_topology_ = record.topology().version() == topology_version_;
  } else if (record.has_agent()) {
    registry_.restore(record.agent());
  } else if (record.has_report()) {
    registry_.on_report(at, record.report().report());
  } else if (record.has_plan()) {
    plans_.on_version(record.plan().version());
    if (restoring_same_topology_) restore_plan(at, record.plan());
  } else if (record.has_path() && restoring_same_topology_) {
    planner_.table().set_path(record.path());
  } else if (record.has_job()) {
    jobs_.restore(record.job());
  } else if (record.has_maintenance()) {
    maintenance_.restore(record.maintenance());
  } else if (record.has_tick()) {
    maintenance_.restore(at, record.tick());
    path_watch_.restore(record.tick());
    const Time listening_since = from_micros(record.tick().listening_since_us());
    if (at - listening_since < Registry::kKeepSilentFor)
      forgive_again(registry_, at, listening_since);
  }
}

std::unique_ptr<Collector> Collector::follow_discovery(Time now) {
  auto topology = discovery_->review(now);
  return topology ? hand_over(now, std::move(*topology)) : nullptr;
}

std::unique_ptr<Collector> Collector::follow_file(Time now, Topology plan) {
  discovery_->set_plan(std::move(plan));
  Topology topology = discovery_->draw();
  if (discovery_->drawn_version() == topology_version()) return nullptr;
  return hand_over(now, std::move(topology));
}

std::unique_ptr<Collector> Collector::hand_over(Time now, Topology topology) {
  std::unique_ptr<Collector> next(
      new Collector(discovery_, std::move(topology), probes_, control_, seed_ + 1));
  std::vector<wire::Record> records = restate(now);
  renumber(topology_, next->topology_, records);
  for (const wire::Record& record : records) next->restore(record);
  next->listening_since_ = listening_since_;
  next->running_since_ = running_since_;
  next->topology_problem_ = topology_problem_;
  next->jobs_ = jobs_;
  next->maintenance_ = maintenance_;
  next->roster_.take_over(roster_);
  next->path_watch_.take_over(path_watch_);
  return next;
}

void Collector::set_control(Time now, const stored::ProbeControl& control) {
  const PlanControl before = std::exchange(control_, PlanControl(control));
  const bool has_new_keys = !control_.has_the_keys_of(before);
  for (const auto& [name, agent] : registry_.agents()) {
    if (has_new_keys && agent.host) with_old_keys_.insert(*agent.host);
    if (has_new_keys || control_.is_paused(name) != before.is_paused(name)) renew_plan(now, name);
  }
}

void Collector::restore_plan(Time at, const wire::PlanRecord& plan) {
  const auto host = topology_.find_host(plan.agent());
  if (!host || probes_.flows_per_nic == 0) return;
  std::set<FlowId> dropped;
  for (const PortId nic : topology_.device(*host).ports) {
    for (const FlowTable::End& end : planner_.flows_from(nic)) dropped.insert(end.planned->flow.id);
  }
  for (const wire::PlanRecord::Flow& entry : plan.flows()) {
    dropped.erase(FlowId{entry.id()});
    if (auto flow = Flow::from_record(entry, topology_))
      planner_.table().adopt(at, std::move(*flow));
  }
  for (const FlowId id : dropped) planner_.table().retire(id);
}

Result<> Collector::enrol(Time now, const wire::Registration& registration) {
  const auto known = registry_.agents().find(topology_.host_name(registration.agent()));
  const bool went_back = known != registry_.agents().end() &&
                         registration.epoch() < known->second.brief.registration().epoch();
  const auto news = registry_.enrol(now, registration);
  FABRICSCOPE_TRY(news);
  if (*news == nullptr) return {};
  *add_record(records_, now).mutable_agent() = (*news)->record();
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
    lookout_.on_counts(now, report, plans_, planner_.table());
    const Time made = from_micros(report.end_us()) + offset;
    const bool is_late = now - made > kLateAfter;
    note_traces(now, is_late ? std::optional(made) : std::nullopt, report);
    if (!is_late || report.registration().agent() != report.agent() ||
        registration_problem(report.registration()))
      report.clear_registration();
    note_counters(now, report);
    wire::ReportRecord& record = *add_record(records_, now).mutable_report();
    record.set_clock_offset_us(offset.count());
    *record.mutable_report() = std::move(report);
  }
}

void Collector::on_shed(Time now, const wire::ReportBatch& batch) {
  const auto agent = registry_.agents().find(topology_.host_name(batch.reports(0).agent()));
  if (agent == registry_.agents().end()) return;
  // The batch may be the backlog of an earlier run, but it is the present one that sends it.
  wire::Report sign_of_life;
  sign_of_life.set_agent(agent->first);
  sign_of_life.set_epoch(agent->second.brief.registration().epoch());
  registry_.on_report(now, sign_of_life);
  Time& logged_at = shed_logged_at_[agent->first];
  if (now - logged_at < kLogShedEvery) return;
  logged_at = now;
  *add_record(records_, now).mutable_agent() = agent->second.record();
}

void Collector::ingest_jobs(Time now, wire::JobReport report) {
  const Duration offset =
      registry_.clock_offset(now, report.agent(), from_micros(report.sent_at_us()));
  wire::JobReportRecord& record = *add_record(records_, now).mutable_job_report();
  record.set_clock_offset_us(offset.count());
  *record.mutable_report() = std::move(report);
}

Result<> Collector::declare(Time now, const api::JobDeclaration& declaration) {
  for (int at = 0; at < declaration.flows_size() && !declaration.ended(); ++at) {
    if (const auto checked = check_declared_flow(declaration.flows(at), routes_); !checked)
      return fail("flow {}: {}", at + 1, checked.error().message);
  }
  FABRICSCOPE_TRY(jobs_.declare(now, declaration));
  log_jobs(now);
  return {};
}

void Collector::follow_scheduler(Time now, const std::string& source,
                                 Result<std::vector<wire::Job>> listed) {
  jobs_.follow(now, source, std::move(listed));
  log_jobs(now);
}

void Collector::follow_maintenance(Time now, const std::string& source, MaintenancePoll poll) {
  if (auto list = maintenance_.follow(now, source, std::move(poll)))
    *add_record(records_, now).mutable_maintenance() = std::move(*list);
}

void Collector::clear_maintenance(Time now, const std::string& source) {
  if (auto list = maintenance_.clear(source))
    *add_record(records_, now).mutable_maintenance() = std::move(*list);
}

void Collector::log_jobs(Time now) {
  for (wire::Job& job : jobs_.take_changes())
    *add_record(records_, now).mutable_job() = std::move(job);
}

// Takes the surveys out of the report: the log has the topology that comes of them.
void Collector::note_counters(Time now, wire::Report& report) {
  if (report.counters().empty()) return;
  const std::string agent = topology_.host_name(report.agent());
  for (wire::CounterReport& it : *report.mutable_counters()) {
    if (!it.switch_name().empty()) roster_.on_report(now, agent, it);
    if (!it.ports().empty() && !device_name_problem(it.switch_name()))
      discovery_->on_counters(now, it.switch_name());
    for (const wire::Survey& survey : it.surveys()) {
      if (const auto problem = survey_problem(survey)) {
        spdlog::warn("leaving out {}'s survey of '{}': {}", agent, printable(survey.device()),
                     *problem);
        continue;
      }
      discovery_->on_survey(now, survey);
      path_watch_.on_survey(now, survey);
    }
    it.clear_surveys();
  }
}

void Collector::note_losses(Time now, const wire::Report& report) {
  if (report.troubles().empty()) return;
  const std::string agent = topology_.host_name(report.agent());
  for (const wire::FlowTrouble& trouble : report.troubles()) {
    const auto id = plans_.probed(agent, report.plan_version(), trouble.index());
    Planned* planned = id ? planner_.table().find(*id) : nullptr;
    if (planned == nullptr) continue;
    if (!trouble.lost().empty()) {
      planned->lossy_at = now;
      if (trouble.lost().rbegin()->fate() == wire::LostProbe::FATE_UNANSWERED)
        path_watch_.on_dark(planned->flow);
    }
    // Another program holds one of its ports.
    if (trouble.forward_unpinned() || trouble.reverse_unpinned()) {
      planner_.temporary_flows().on_ports_taken(
          planned->flow, {trouble.forward_unpinned(), trouble.reverse_unpinned()});
      planner_.table().retire(*id);
    }
  }
}

// Leaves in the report only the traces that say more than their paths do: an unknown address.
void Collector::note_traces(Time now, std::optional<Time> made_long_ago, wire::Report& report) {
  if (report.traces().empty()) return;
  const auto host = topology_.find_host(report.agent());
  google::protobuf::RepeatedPtrField<wire::Trace> traces;
  traces.Swap(report.mutable_traces());
  // Looking all up before using any lets the cache misses of a large fabric overlap.
  std::vector<Planned*> flows;
  flows.reserve(traces.size());
  for (const wire::Trace& trace : traces) {
    hop_reader_.prefetch(trace);
    flows.push_back(planner_.table().find(FlowId{trace.flow()}));
    if (flows.back() != nullptr) prefetch(*flows.back());
  }
  std::vector<TraceHop> hops;
  for (int position = 0; position < traces.size(); ++position) {
    wire::Trace& trace = traces[position];
    if (trace.hops_size() > kMostHops) continue;
    if (Scouts::is_scout(FlowId{trace.flow()})) {
      lookout_.on_scout_trace(now, report.agent(), trace);
      continue;
    }
    if (LookupQueue::is_lookup(FlowId{trace.flow()})) {
      if (host) note_lookup(now, *host, trace);
      continue;
    }
    const bool all_known = hop_reader_.read(trace, hops);
    const LegRef leg{flows[position], direction_of(trace.reverse())};
    if (leg.planned != nullptr && host == topology_.owner(leg.leg().from)) {
      lookout_.on_trace(now, leg.leg(), trace, hops, all_known);
      fit_silence(leg.planned->switches, hops);
      // Whoever goes back over that time needs to know which paths held, too.
      leg.tracing().asked |= made_long_ago.has_value();
      if (auto path = path_watch_.on_trace(made_long_ago.value_or(now), leg, hops)) {
        path->set_is_late(made_long_ago.has_value());
        *add_record(records_, now).mutable_path() = std::move(*path);
      }
    }
    if (!all_known) *report.add_traces() = std::move(trace);
  }
}

void Collector::note_lookup(Time now, DeviceId host, const wire::Trace& trace) {
  auto question = lookups_.answer(FlowId{trace.flow()}, host);
  if (!question) return;
  std::vector<TraceHop> hops;
  hop_reader_.read(trace, hops);
  wire::LookupRecord& record = *add_record(records_, now).mutable_lookup();
  *record.mutable_question() = std::move(*question);
  write_hops(hops, *record.mutable_path());
  record.mutable_path()->set_vague_hops(path_watch_.vague_hops(hops));
}

void Collector::request(Time now, const wire::ProbeRequest& request) {
  if (probes_.flows_per_nic == 0) return;
  for (const wire::Burst& burst : request.bursts()) {
    // The flow may have been retired since the analyzer last read the log.
    Planned* planned = planner_.table().find(FlowId{burst.flow()});
    if (planned == nullptr || !bursts_.add(now, planned->flow, burst.probes())) continue;
    planned->bursted_at = now;
    news_.insert(topology_.device(topology_.owner(planned->flow.src())).name);
  }
  // A sprayed flow crosses every link that it can, so more flows would add nothing.
  if (!path_watch_.sprayed()) {
    for (const uint32_t link : request.widen()) planner_.temporary_flows().widen(now, LinkId{link});
    for (const wire::PathQuestion& it : request.lookups()) {
      if (lookups_.add(now, it))
        news_.insert(topology_.device(topology_.owner(PortId{it.src()})).name);
    }
  }
  for (const wire::ProbeRequest::Mesh& mesh : request.meshes()) {
    std::vector<PortId> nics;
    for (const uint32_t nic : mesh.nics()) nics.push_back(PortId{nic});
    planner_.temporary_flows().mesh(now, std::move(nics), std::chrono::seconds(mesh.seconds()));
  }
  for (const wire::ProbeRequest::Pin& pin : request.pins()) {
    planner_.temporary_flows().pin(
        now, PortId{pin.src()}, PortId{pin.dst()},
        {static_cast<uint16_t>(pin.forward_port()), static_cast<uint16_t>(pin.reverse_port())},
        std::chrono::seconds(pin.seconds()));
  }
}

std::vector<wire::Burst> Collector::take_bursts(Time now, const std::string& agent) {
  const auto host = topology_.find_host(agent);
  return host ? bursts_.take(now, *host) : std::vector<wire::Burst>();
}

std::vector<wire::Lookup> Collector::take_lookups(const std::string& agent) {
  const auto host = topology_.find_host(agent);
  return host ? lookups_.take(*host) : std::vector<wire::Lookup>();
}

std::vector<std::string> Collector::take_news() {
  if (is_unlogged_) return {};
  const std::set<std::string> news = std::exchange(news_, {});
  return {news.begin(), news.end()};
}

void Collector::tick(Time now) {
  const Duration gap = now - last_tick_.value_or(now);
  const bool was_away = !listening_since_ || gap > kLongestTickGap;
  if (was_away) running_since_ = now;
  const bool was_cut_off = std::exchange(is_cut_off_, registry_.is_cut_off(now, running_since_));
  if (is_cut_off_ && !was_cut_off)
    spdlog::warn("nearly every agent has fallen silent; check this collector's network");
  if (was_cut_off && !is_cut_off_) spdlog::info("agents are heard again");
  // The largest fleet's handshakes take minutes, and those at the end of the queue are not silent.
  const bool is_returning = registry_.take_returns() > kMostArrivalsAtOnce;
  if (std::exchange(was_overloaded_, false) || was_away || is_cut_off_ || is_returning) {
    listening_since_ = now;
    registry_.forgive(now, gap);
  }
  last_tick_ = now;
  follow_registry(now);
  log_paths(now, path_watch_.review(now));
  owed_.add(planner_.table().touched(), PlanQueue::Need::kPressing);
  if (!is_cut_off_ && !is_unlogged_) planner_.replan(now, path_watch_.sprayed());
  owed_.add(planner_.table().take_touched(), PlanQueue::Need::kRoutine);
  publish_plans(now);
  log_paths(now, path_watch_.paths_of_new_flows(now));
  bursts_.set_active_nics(planner_.pool().size());
  bursts_.expire(now);
  lookups_.expire(now);
  wire::Tick& tick = *add_record(records_, now).mutable_tick();
  tick.set_listening_since_us(to_micros(*listening_since_));
  tick.set_burst_rate_per_nic(bursts_.rate_per_nic());
  tick.set_burst_rate(bursts_.rate());
  tick.set_cut_off(is_cut_off_);
  tick.set_sprayed(path_watch_.sprayed());
  tick.set_topology_problem(topology_problem_);
  tick.set_upkeep_problem(upkeep_problem_);
  for (const auto& [source, problem] : jobs_.problems()) tick.add_scheduler_problems(problem);
  for (const auto& [source, problem] : maintenance_.problems())
    tick.add_scheduler_problems(problem);
}

void Collector::follow_registry(Time now) {
  std::map<DeviceId, ActiveNics> hosts;
  std::set<std::string> outdated;
  for (const std::string& name : registry_.refresh(now)) {
    roster_.on_change(name);
    if (lookout_.on_change(now, name) || plans_.version(name) == 0) outdated.insert(name);
    const auto agent = registry_.agents().find(name);
    if (agent == registry_.agents().end()) {
      plans_.remove(name);
      shed_logged_at_.erase(name);
    } else if (const auto host = agent->second.host) {
      hosts[*host] = registry_.active_nics(agent->second);
    }
  }
  outdated.merge(roster_.assign(now));
  outdated.merge(lookout_.review(now));
  for (const std::string& name : outdated) renew_plan(now, name);
  gather_arrivals(now, hosts);
  if (!planner_.set_nics(hosts)) return;
  for (const DeviceId host : loops_.review(hosts)) planner_.table().touch(host);
  for (const DeviceId host : plans_.hosts_tracing_too_fast()) planner_.table().touch(host);
}

// Each wave of new hosts changes nearly every plan. So while they pour in they are taken out of
// `hosts`, and put back together.
void Collector::gather_arrivals(Time now, std::map<DeviceId, ActiveNics>& hosts) {
  std::vector<DeviceId> arrived;
  for (const auto& [host, nics] : hosts) {
    const auto is_planned = [&](PortId nic) { return planner_.pool().has(nic); };
    if (!nics.empty() && std::ranges::none_of(topology_.device(host).ports, is_planned))
      arrived.push_back(host);
  }
  const bool is_large = topology_.nics().size() > planner_.options().most_nics_tuned_each_tick;
  const size_t in_hand = planner_.pool().size() * topology_.host_count() /
                             std::max<size_t>(topology_.nics().size(), 1) +
                         arrivals_.size();
  // A busy collector has ticks with no arrival long before the last host has come.
  const bool awaits_more = is_large && arrivals_.size() > kMostArrivalsAtOnce &&
                           in_hand < topology_.host_count() - topology_.host_count() / 50;
  const Duration longest = std::max(kLongestGathering, kGatheringPerHost * topology_.host_count());
  if ((awaits_more || arrived.size() > (is_large ? 0 : kMostArrivalsAtOnce)) &&
      now - admitted_at_ < longest) {
    for (const DeviceId host : arrived) hosts.erase(*arrivals_.insert(host).first);
    return;
  }
  if (!arrived.empty() || !arrivals_.empty()) admitted_at_ = now;
  for (const DeviceId host : std::exchange(arrivals_, {})) {
    const auto agent = registry_.agents().find(topology_.device(host).name);
    if (agent != registry_.agents().end()) hosts[host] = registry_.active_nics(agent->second);
  }
}

// A host's plan waits for the end of the tick, when its flows have settled.
void Collector::renew_plan(Time now, const std::string& agent) {
  const auto entry = registry_.agents().find(agent);
  if (entry == registry_.agents().end()) return;
  if (const auto host = entry->second.host) {
    planner_.table().touch(*host);
  } else {
    publish_plan(now, agent, records_);
  }
}

void Collector::publish_plans(Time now) {
  for (const DeviceId host : owed_.take(kMostPlansATick)) {
    const std::string& agent = topology_.device(host).name;
    if (registry_.agents().contains(agent)) publish_plan(now, agent, records_);
  }
}

void Collector::publish_plan(Time now, const std::string& agent,
                             std::vector<wire::Record>& records) {
  const auto host = topology_.find_host(agent);
  const auto complete = [&](wire::Plan& plan) {
    plan.clear_loops();
    if (host) loops_.write(*host, plan);
    plan.set_topology_version(plan.loops().empty() ? 0 : topology_version_);
    const std::vector<std::string> switches = roster_.switches_of(agent);
    plan.mutable_switches()->Assign(switches.begin(), switches.end());
    lookout_.complete_plan(agent, plan);
    control_.complete(agent, plan);
  };
  *add_record(records, now).mutable_plan() =
      plans_.publish(now, agent, path_watch_.sprayed(), complete);
  news_.insert(agent);
  if (!host) return;
  with_old_keys_.erase(*host);
  // A responder may have had its plan first, and readers pass over the path of an unknown flow.
  for (const PortId nic : topology_.device(*host).ports) {
    for (const FlowTable::End& end : planner_.flows_from(nic)) {
      const Flow& flow = end.planned->flow;
      for (const Direction direction : kDirections) {
        if (!end.planned->logged && flow.leg(direction).is_traced())
          *add_record(records, now).mutable_path() = flow.path_record(direction);
      }
      end.planned->logged = true;
    }
  }
}

std::optional<std::string> Collector::offer_plan(Time now, const std::string& agent,
                                                 uint64_t held_version) {
  const uint64_t version = plans_.version(agent);
  plans_.on_held(agent, held_version);
  if (version == 0 || version == held_version || (is_unlogged_ && held_version != 0))
    return std::nullopt;
  if (!plans_.can_give(agent)) renew_plan(now, agent);
  return plans_.can_give(agent) ? std::optional(plans_.serialized(agent)) : std::nullopt;
}

void Collector::log_paths(Time now, std::vector<wire::PathRecord> paths) {
  for (wire::PathRecord& path : paths) *add_record(records_, now).mutable_path() = std::move(path);
}

std::vector<wire::Record> Collector::restate(Time now) {
  // The tick brings the plans up to date, and they are all said again below.
  tick(now);
  wire::Record last_tick = std::move(take_records().back());
  std::vector<wire::Record> records =
      Restatement(*this, std::numeric_limits<size_t>::max(), Restatement::Form::kOpen)
          .next_slice(now);
  records.push_back(std::move(last_tick));
  return records;
}

const wire::Plan* Collector::plan_for(const std::string& agent) const {
  return plans_.find(topology_.host_name(agent));
}

}  // namespace fabricscope::collector
