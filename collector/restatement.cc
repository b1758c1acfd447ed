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
    const bool sealed = form_ == Form::kSealed;
    const Topology& topology = collector_->topology();
    *add_restated(records, now).mutable_topology() =
        sealed ? topology.to_sealed_message() : topology.to_message();
    for (const auto& [name, agent] : collector_->registry().agents())
      *add_restated(records, now).mutable_agent() = sealed ? agent.sealed_record() : agent.record();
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
    // The plan that it has is out of date, and cannot be written again.
    if (const auto host = agent->second.host; host && collector_->owed_.remove(*host)) {
      const size_t at = records.size();
      collector_->publish_plan(now, agent->first, records);
      room -= std::min(room, static_cast<size_t>(records[at].plan().flows_size()) + 1);
      continue;
    }
    auto plan = collector_->plans_.record(agent->first);
    if (!plan) continue;
    room -= std::min(room, static_cast<size_t>(plan->flows_size()) + 1);
    *add_restated(records, now).mutable_plan() = std::move(*plan);
  }
  end_slot_ = collector_->planner().flows().slots();
  stage_ = Stage::kPaths;
}

void Restatement::add_paths(Time now, size_t room, std::vector<wire::Record>& records) {
  const uint32_t first = next_slot_;
  next_slot_ += static_cast<uint32_t>(
      std::min<size_t>(end_slot_ - first, room / kDirections.size() + room % kDirections.size()));
  for (const Planned* planned : collector_->planner().flows().list(first, next_slot_)) {
    for (const Direction direction : kDirections) {
      if (planned->flow.leg(direction).is_traced())
        *add_restated(records, now).mutable_path() = planned->flow.path_record(direction);
    }
  }
  if (next_slot_ == end_slot_) stage_ = Stage::kDone;
}

}  // namespace fabricscope::collector
