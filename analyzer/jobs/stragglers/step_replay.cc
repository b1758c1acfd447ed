#include "analyzer/jobs/stragglers/step_replay.h"

#include <array>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "analyzer/jobs/stragglers/quantile.h"

namespace fabricscope::jobs {
namespace {

using ReplayKey = std::array<uint32_t, 5>;

ReplayKey replay_key(OperationType type, uint32_t replica, uint32_t stage, uint32_t a = 0,
                     uint32_t b = 0) {
  return {static_cast<uint32_t>(type), replica, stage, a, b};
}

// The same for all the members of a collective.
ReplayKey meeting_of(const TimedOperation& it) {
  using enum OperationType;
  const bool across_replicas = it.type == kGradientClip || it.type == kParameterGather ||
                               it.type == kGradientScatter || it.type == kGradientReduce;
  const bool across_stages = it.type == kGradientClip || it.type == kEmbeddingReduce;
  return replay_key(it.type, across_replicas ? 0 : it.replica, across_stages ? 0 : it.stage,
                    it.sequence);
}

// The chunk and stage that a pass hands its result to. Past the model's end there is none such.
std::pair<uint32_t, uint32_t> next_place(const TimedOperation& it, uint32_t last_stage) {
  if (it.type == OperationType::kForward)
    return it.stage == last_stage ? std::pair(it.chunk + 1, 0U) : std::pair(it.chunk, it.stage + 1);
  return it.stage == 0 ? std::pair(it.chunk - 1, last_stage) : std::pair(it.chunk, it.stage - 1);
}

}  // namespace

struct StepReplay::Index {
  std::map<ReplayKey, uint32_t> meetings;
  // By type, replica, stage, chunk and microbatch.
  std::map<ReplayKey, std::pair<uint32_t, const TimedOperation*>> passes;
  // The durations of sends and receives, by type, replica, stage and sequence.
  std::map<ReplayKey, double> exchanges;
};

StepReplay::StepReplay(std::span<const TimedOperation> operations, uint32_t last_stage)
    : last_stage_(last_stage) {
  Index index;
  each_run(operations, place_of, [&](auto of_rank) { add_rank(of_rank, index); });
  add_hops(index);
  mark_pauses(index);
  sort_tasks();
}

uint32_t StepReplay::add_task(const TimedOperation& operation) {
  tasks_.push_back(
      {operation.type, operation.replica, operation.stage, operation.rank, operation.duration_s});
  return static_cast<uint32_t>(tasks_.size() - 1);
}

// Passes follow each other on one stream and all else on another, so that the two may overlap.
void StepReplay::add_rank(std::span<const TimedOperation> operations, Index& index) {
  using enum OperationType;
  std::optional<uint32_t> pass;
  std::optional<uint32_t> earlier_pass;
  std::optional<uint32_t> other;
  double pass_middle_s = 0;
  std::map<uint32_t, uint32_t> gathers;  // by chunk
  const auto follow = [&](std::optional<uint32_t> earlier, uint32_t later) {
    if (earlier && *earlier != later) edges_.emplace_back(*earlier, later);
  };
  for (const TimedOperation& it : operations) {
    recorded_s_ = std::max(recorded_s_, it.start_s + it.duration_s - operations.front().start_s);
    if (it.type >= kForwardSend && it.type <= kBackwardReceive) {
      index.exchanges[replay_key(it.type, it.replica, it.stage, it.sequence)] = it.duration_s;
    } else if (is_pass(it.type)) {
      const uint32_t task = add_task(it);
      index.passes[replay_key(it.type, it.replica, it.stage, it.chunk, it.microbatch)] = {task,
                                                                                          &it};
      follow(pass, task);
      if (const auto gather = gathers.extract(it.chunk)) follow(gather.mapped(), task);
      earlier_pass = std::exchange(pass, task);
      pass_middle_s = it.start_s + it.duration_s / 2;
    } else {
      const auto [meeting, fresh] = index.meetings.try_emplace(meeting_of(it));
      if (fresh) meeting->second = add_task(it);
      const uint32_t task = meeting->second;
      tasks_[task].seconds = std::min(tasks_[task].seconds, it.duration_s);
      follow(it.start_s < pass_middle_s ? earlier_pass : pass, task);
      follow(std::exchange(other, task), task);
      if (it.type == kParameterGather) gathers[it.chunk] = task;
    }
  }
}

void StepReplay::add_hops(const Index& index) {
  using enum OperationType;
  struct Link {
    std::vector<uint32_t> hops;
    std::vector<double> seconds;
  };
  std::map<ReplayKey, Link> links;
  for (const auto& [key, from] : index.passes) {
    const TimedOperation& it = *from.second;
    const auto [chunk, stage] = next_place(it, last_stage_);
    const auto to = index.passes.find(replay_key(it.type, it.replica, stage, chunk, it.microbatch));
    if (to == index.passes.end() || stage == it.stage) continue;
    const OperationType send = it.type == kForward ? kForwardSend : kBackwardSend;
    const OperationType receive = it.type == kForward ? kForwardReceive : kBackwardReceive;
    const uint32_t hop = add_task(it);
    tasks_[hop].type = send;
    edges_.emplace_back(from.first, hop);
    edges_.emplace_back(hop, to->second.first);
    Link& link = links[replay_key(send, it.replica, it.stage)];
    link.hops.push_back(hop);
    const auto sent = index.exchanges.find(replay_key(send, it.replica, it.stage, it.sequence));
    const auto received =
        index.exchanges.find(replay_key(receive, it.replica, stage, to->second.second->sequence));
    if (sent != index.exchanges.end() && received != index.exchanges.end())
      link.seconds.push_back(std::min(sent->second, received->second));
  }
  // Sends and receives that are batched are timed as one, so both ends may have waited for a third.
  for (const auto& [key, link] : links) {
    const double seconds = quantile_of(link.seconds, 0.25);
    for (const uint32_t hop : link.hops) tasks_[hop].seconds = seconds;
  }
}

// A long sequence slows both passes of its microbatch; a pause strikes one.
void StepReplay::mark_pauses(const Index& index) {
  constexpr double kPaused = 2;
  constexpr double kOrdinary = 1.2;
  std::map<ReplayKey, std::vector<double>> durations;
  for (const auto& [key, pass] : index.passes)
    durations[{key[0], key[1], key[2], key[3]}].push_back(pass.second->duration_s);
  std::map<ReplayKey, double> usual;
  for (const auto& [key, seconds] : durations) usual[key] = median_of(seconds);
  for (const auto& [key, pass] : index.passes) {
    const double usual_s = usual[{key[0], key[1], key[2], key[3]}];
    if (pass.second->duration_s <= kPaused * usual_s) continue;
    const auto twin = index.passes.find({1 - key[0], key[1], key[2], key[3], key[4]});
    if (twin != index.passes.end() &&
        twin->second.second->duration_s < kOrdinary * usual[{1 - key[0], key[1], key[2], key[3]}])
      tasks_[pass.first].pause_s = pass.second->duration_s - usual_s;
  }
  for (Task& task : tasks_) {
    if (task.type == OperationType::kGarbageCollection) task.pause_s = task.seconds;
  }
}

void StepReplay::sort_tasks() {
  std::sort(edges_.begin(), edges_.end());
  first_edge_.assign(tasks_.size() + 1, 0);
  std::vector<uint32_t> awaited(tasks_.size());
  for (const auto& [earlier, later] : edges_) {
    ++first_edge_[earlier + 1];
    ++awaited[later];
  }
  std::partial_sum(first_edge_.begin(), first_edge_.end(), first_edge_.begin());
  for (uint32_t task = 0; task < tasks_.size(); ++task) {
    if (awaited[task] == 0) order_.push_back(task);
  }
  for (size_t done = 0; done < order_.size(); ++done) {
    for (uint32_t at = first_edge_[order_[done]]; at < first_edge_[order_[done] + 1]; ++at) {
      if (--awaited[edges_[at].second] == 0) order_.push_back(edges_[at].second);
    }
  }
}

double StepReplay::run(const Durations& seconds) const {
  std::vector<double> starts(tasks_.size());
  double last_end = 0;
  for (const uint32_t task : order_) {
    const double end = starts[task] + seconds(tasks_[task]);
    last_end = std::max(last_end, end);
    for (uint32_t at = first_edge_[task]; at < first_edge_[task + 1]; ++at)
      starts[edges_[at].second] = std::max(starts[edges_[at].second], end);
  }
  return last_end;
}

}  // namespace fabricscope::jobs
