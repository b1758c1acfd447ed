#include "collector/restatement.h"

namespace fabricscope::collector {
namespace {

wire::Record& add_restated(std::vector<wire::Record>& records, Time now) {
  wire::Record& record = records.emplace_back();
  record.set_at_us(to_micros(now));
  return record;
}

}  // namespace

std::vector<wire::Record> Restatement::next_slice(Time now) {
  std::vector<wire::Record> records;
  const bool first = stage_ == Stage::kStart;
  if (first) {
    *add_restated(records, now).mutable_topology() = collector_->topology().to_message();
    for (const auto& [name, agent] : collector_->registry().agents())
      *add_restated(records, now).mutable_agent() = agent.record;
    stage_ = Stage::kPlans;
  }
  size_t room = slice_;
  if (stage_ == Stage::kPlans) add_plans(now, room, records);
  if (stage_ == Stage::kPaths) add_paths(now, room, records);
  if (first) {
    for (wire::Job& job : collector_->jobs_.restate(now))
      *add_restated(records, now).mutable_job() = std::move(job);
    for (wire::Maintenance& list : collector_->maintenance_.restate())
      *add_restated(records, now).mutable_maintenance() = std::move(list);
  }
  return records;
}

void Restatement::add_plans(Time now, size_t& room, std::vector<wire::Record>& records) {
  const auto& agents = collector_->registry().agents();
  for (auto agent = agents.lower_bound(next_agent_); agent != agents.end(); ++agent) {
    if (room == 0) {
      next_agent_ = agent->first;
      return;
    }
    auto plan = collector_->plans_.record(agent->first);
    if (!plan) continue;
    room -= std::min(room, static_cast<size_t>(plan->flows_size()) + 1);
    *add_restated(records, now).mutable_plan() = std::move(*plan);
  }
  const auto& flows = collector_->planner().flows();
  if (!flows.empty()) last_flow_ = flows.rbegin()->first;
  stage_ = Stage::kPaths;
}

void Restatement::add_paths(Time now, size_t room, std::vector<wire::Record>& records) {
  const auto& flows = collector_->planner().flows();
  for (auto it = flows.lower_bound(next_flow_); it != flows.end() && it->first <= last_flow_;
       ++it) {
    if (room == 0) {
      next_flow_ = it->first;
      return;
    }
    room -= std::min(room, kDirections.size());
    const Flow& flow = it->second.flow;
    for (const Direction direction : kDirections) {
      if (flow.leg(direction).traced_at)
        *add_restated(records, now).mutable_path() = flow.path_record(direction);
    }
  }
  stage_ = Stage::kDone;
}

}  // namespace fabricscope::collector
