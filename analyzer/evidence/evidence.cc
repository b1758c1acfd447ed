#include "analyzer/evidence/evidence.h"

#include <algorithm>

#include <spdlog/spdlog.h>

namespace fabricscope::analyzer {
namespace {

// As long as the collector remembers an agent that the topology lacks.
constexpr Duration kForgetStrangersAfter = 10min;

void add_trouble(FlowHistory& flow, const wire::FlowTrouble& trouble, Time reported_at) {
  if (trouble.forward_unpinned()) flow.unpin(Direction::kForward);
  if (trouble.reverse_unpinned()) flow.unpin(Direction::kReverse);
  for (const uint32_t sequence : trouble.retracted())
    flow.retract(trouble.prober_epoch(), sequence);
  for (const wire::LostProbe& lost : trouble.lost()) {
    FlowHistory::Loss loss{.sent_at = reported_at - Duration(lost.age_us()),
                           .sequence = lost.sequence(),
                           .size_class = lost.size_class(),
                           .prober_epoch = trouble.prober_epoch(),
                           .target = trouble.target(),
                           .reported_at = reported_at};
    if (lost.fate() == wire::LostProbe::FATE_PROBE_LOST) {
      loss.direction = Direction::kForward;
    } else if (lost.fate() == wire::LostProbe::FATE_ANSWER_LOST) {
      loss.direction = Direction::kReverse;
    } else if (lost.fate() != wire::LostProbe::FATE_UNANSWERED) {
      continue;
    }
    flow.add(loss);
  }
}

}  // namespace

Evidence::Evidence() : fabric_(std::make_unique<Fabric>()) {}

void Evidence::apply(const wire::Record& record) {
  const Time at = from_micros(record.at_us());
  if (record.has_topology()) set_topology(record.topology());
  if (record.has_agent()) set_agent(record.agent());
  if (record.has_plan()) add_plan(at, record.plan());
  if (record.has_report()) add_report(at, record.report());
  if (record.has_tick()) tick(at, record.tick());
  if (FlowHistory* flow = record.has_path() ? find(FlowId{record.path().flow()}) : nullptr) {
    flow->set_path(at, record.path(), topology(), routes());
  }
}

void Evidence::set_topology(const wire::Topology& message) {
  if (message.version() == fabric_->version) return;
  auto topology = Topology::from_message(message);
  if (!topology) spdlog::error("{}; carrying on without a topology", topology.error().message);
  fabric_ = std::make_unique<Fabric>();
  fabric_->version = message.version();
  if (topology) fabric_->topology = std::move(*topology);
  // Ids have changed their meaning. The agents are restated next.
  flows_.clear();
  nics_.clear();
  agents_.clear();
}

void Evidence::set_agent(const wire::AgentRecord& record) {
  const std::string& name = record.registration().agent();
  AgentHistory& agent = agents_[topology().host_name(name)];
  agent.registration = record.registration();
  agent.host = topology().find_host(name);
  agent.last_heard = std::max(agent.last_heard, from_micros(record.last_heard_us()));
  agent.stopped = record.stopped();
}

void Evidence::add_plan(Time at, const wire::PlanRecord& record) {
  const auto agent = agents_.find(topology().host_name(record.agent()));
  if (agent == agents_.end() || agent->second.plans.contains(record.version())) return;
  for (auto& [version, plan] : agent->second.plans) {
    if (plan.replaced_at) continue;
    plan.replaced_at = at;
    for (const FlowId id : plan.flows) {
      if (FlowHistory* flow = find(id)) flow->retired_at = at;
    }
  }
  const std::vector<uint32_t> sizes(record.sizes().begin(), record.sizes().end());
  AgentHistory::Plan& plan = agent->second.plans[record.version()];
  for (const wire::PlanRecord::Flow& entry : record.flows()) {
    plan.flows.push_back(FlowId{entry.id()});
    FlowHistory* known = find(plan.flows.back());
    if (known != nullptr && known->sizes() == sizes) {
      known->retired_at.reset();
    } else if (auto flow = Flow::from_record(entry, topology())) {
      flows_.insert_or_assign(plan.flows.back(), FlowHistory(std::move(*flow), sizes));
    }
  }
}

void Evidence::add_report(Time at, const wire::ReportRecord& record) {
  const wire::Report& report = record.report();
  const auto found = agents_.find(topology().host_name(report.agent()));
  if (found == agents_.end()) return;
  AgentHistory& agent = found->second;
  agent.last_heard = std::max(agent.last_heard, at);
  if (report.epoch() == agent.registration.epoch()) agent.stopped = report.stopping();
  if (!agent.host) return;

  const Duration offset(record.clock_offset_us());
  const Interval period{from_micros(report.start_us()) + offset,
                        from_micros(report.end_us()) + offset};
  if (period.to < at - kWindow || period.to > at + kWindow) {
    agent.unusable_report_at = at;
    return;
  }
  if (report.stalls() > 0) agent.stalled_at = period.to;
  // Its ports and flows are positions in a plan, which may be one of an earlier topology.
  if (!add_flow_results(agent, report, period)) return;
  for (const wire::NicReport& nic : report.nics()) add_nic_report(*agent.host, nic, period, offset);
  for (const wire::Receipt& receipt : report.receipts()) {
    FlowHistory* flow = find(FlowId{receipt.flow()});
    if (flow != nullptr && topology().owner(flow->flow().dst()) == agent.host) {
      flow->add_receipt(period.to, receipt);
    }
  }
}

// Returns whether the report fits its plan.
bool Evidence::add_flow_results(const AgentHistory& agent, const wire::Report& report,
                                Interval period) {
  const auto plan = agent.plans.find(report.plan_version());
  if (plan == agent.plans.end()) return false;
  const std::vector<FlowId>& ids = plan->second.flows;
  const auto count = static_cast<int>(ids.size());
  if (count == 0) return true;
  if (report.delivered_size() % count != 0 || report.network_rtt_ns_size() != count ||
      report.host_delay_ns_size() != count) {
    return false;
  }
  const std::ptrdiff_t sizes = report.delivered_size() / count;
  std::map<uint32_t, const wire::FlowTrouble*> troubles;
  for (const wire::FlowTrouble& trouble : report.troubles()) troubles[trouble.index()] = &trouble;
  for (int position = 0; position < count; ++position) {
    FlowHistory* flow = find(ids[position]);
    if (flow == nullptr || std::ssize(flow->sizes()) != sizes) continue;
    const auto trouble = troubles.find(position);
    const auto delivered = report.delivered().begin() + position * sizes;
    flow->add(FlowHistory::Delivery{period,
                                    {delivered, delivered + sizes},
                                    report.network_rtt_ns(position),
                                    report.host_delay_ns(position),
                                    trouble == troubles.end() ? 0 : trouble->second->excused()});
    if (trouble != troubles.end()) add_trouble(*flow, *trouble->second, period.to);
  }
  return true;
}

void Evidence::add_nic_report(DeviceId host, const wire::NicReport& report, Interval period,
                              Duration offset) {
  const std::vector<PortId>& ports = topology().device(host).ports;
  if (report.port() >= ports.size()) return;
  NicHistory& nic = nics_[ports[report.port()]];
  const Listening listening{{from_micros(report.listening_since_us()) + offset, period.to},
                            report.fingerprint()};
  // An unbroken spell supersedes the report that told of its beginning.
  if (!nic.listening.empty() &&
      listening.interval.from <= nic.listening.back().interval.from + 100ms &&
      nic.listening.back().fingerprint == listening.fingerprint) {
    nic.listening.pop_back();
  }
  nic.listening.push_back(listening);
  nic.sends.push_back(
      {period, {static_cast<double>(report.sends()), static_cast<double>(report.send_failures())}});
  if (report.send_failures() > 0) {
    nic.send_error = report.send_error();
    nic.unresolved = report.unresolved() > report.send_failures() / 2;
  }
  if (report.receive_overruns() > 0) nic.overran_at = period.to;
  nic.timestamps = report.timestamps();
}

void Evidence::tick(Time at, const wire::Tick& tick) {
  now_ = at;
  listening_since_ = from_micros(tick.listening_since_us());
  const Time horizon = now_ - kWindow;
  // Reports on a plan come until its agent has the next, which takes a collector to hand out.
  const auto is_over = [&](const std::optional<Time>& ended_at) {
    return ended_at && std::max(*ended_at, listening_since_) < horizon;
  };
  std::erase_if(flows_, [&](const auto& flow) { return is_over(flow.second.retired_at); });
  for (auto& [id, flow] : flows_) {
    flow.forget_before(horizon);
    if (!flow.has_unanswered()) continue;
    const auto responder = nics_.find(flow.flow().dst());
    if (responder != nics_.end()) flow.judge_unanswered(responder->second.listening);
  }
  for (auto& [port, nic] : nics_) {
    std::erase_if(nic.listening, [&](const Listening& it) { return it.interval.to < horizon; });
    std::erase_if(nic.sends, [&](const NicHistory::Sends& it) { return it.period.to < horizon; });
  }
  std::erase_if(agents_, [&](const auto& agent) {
    return !agent.second.host && now_ - agent.second.last_heard > kForgetStrangersAfter;
  });
  for (auto& [name, agent] : agents_) {
    std::erase_if(agent.plans, [&](const auto& plan) { return is_over(plan.second.replaced_at); });
  }
}

Duration Evidence::silence(const AgentHistory& agent) const {
  return now_ - std::max(agent.last_heard, listening_since_);
}

const AgentHistory* Evidence::agent_of(PortId nic) const {
  const auto found = agents_.find(topology().device(topology().owner(nic)).name);
  return found == agents_.end() ? nullptr : &found->second;
}

const wire::Nic* Evidence::registered(PortId nic) const {
  const AgentHistory* agent = agent_of(nic);
  if (agent == nullptr) return nullptr;
  for (const wire::Nic& entry : agent->registration.nics()) {
    if (entry.port() == topology().port(nic).name) return &entry;
  }
  return nullptr;
}

FlowHistory* Evidence::find(FlowId id) {
  const auto found = flows_.find(id);
  return found == flows_.end() ? nullptr : &found->second;
}

}  // namespace fabricscope::analyzer
