#pragma once

#include <deque>
#include <set>

#include <fmt/core.h>

#include "proto/log.pb.h"
#include "tests/jobs/model_job.h"

namespace fabricscope::testing {

// The log that a collector would write of a ModelJob: ticks, and each host's report every two
// seconds, at a moment of its own and by a clock of its own.
class JobFeed {
 public:
  enum class Signals : uint8_t { kSteps, kCollectives };
  using Sink = std::function<void(wire::Record&)>;

  JobFeed(const ModelJob::Shape& shape, Signals signals, uint64_t seed, Sink sink)
      : model(shape, seed),
        states(model.pace.size(), wire::ProcessReport::STATE_RUNNING),
        shape_(shape),
        signals_(signals),
        sink_(std::move(sink)),
        ranks_(model.pace.size()),
        following_since_(shape.hosts, kStart - 1h) {
    std::mt19937_64 random(seed);
    for (uint32_t host = 0; host < shape.hosts; ++host)
      hosts_at_[random() % kSlots].push_back(host);
  }

  static std::string host_name(uint32_t host) { return fmt::format("gpu-{:02}", host + 1); }
  Time now() const { return now_; }

  void log(wire::Record record) {
    record.set_at_us(to_micros(now_));
    sink_(record);
  }

  wire::Job declaration() const {
    wire::Job job;
    job.set_id(name);
    job.set_source("api");
    job.set_started_us(to_micros(kStart));
    for (uint32_t host = 0; host < shape_.hosts; ++host) job.add_hosts(host_name(host));
    return job;
  }
  void declare(const wire::Job& job) {
    wire::Record record;
    *record.mutable_job() = job;
    log(record);
  }

  int64_t agent_us(uint32_t host) const { return to_micros(now_ + host * 7h); }
  // Adds who sends it, and when.
  void send(uint32_t host, wire::JobReport report) {
    report.set_agent(host_name(host));
    report.set_at_us(agent_us(host) + static_cast<int64_t>(sent_++ % 1000));
    report.set_sent_at_us(report.at_us());
    report.set_following_since_us(agent_us(host) - (now_ - following_since_[host]).count());
    wire::Record record;
    *record.mutable_job_report()->mutable_report() = std::move(report);
    if (repeats) log(record);
    log(std::move(record));
  }

  void run(Duration length) {
    for (const Time end = now_ + length; now_ < end;) {
      now_ += kSlot;
      if (paused) origin_ = std::max(origin_, now_ - elapsed_);
      while (!paused && origin_ + elapsed_ <= now_) step();
      if (!listening) {
        listening_since_ = now_;
        continue;
      }
      for (const uint32_t host : hosts_at_[now_.time_since_epoch() / kSlot % kSlots]) {
        if (silent_hosts.contains(host)) {
          following_since_[host] = now_;
        } else if (host < shape_.hosts) {
          report(host);
        }
      }
      if (now_.time_since_epoch() % 1s != 0s) continue;
      wire::Record tick;
      tick.mutable_tick()->set_listening_since_us(to_micros(listening_since_));
      log(tick);
    }
  }

  // New processes on its first so many hosts, which count from 0 in groups of the same names.
  void restart(uint32_t hosts) {
    shape_.hosts = hosts;
    model = ModelJob(shape_, ++first_pid_);
    first_pid_ += shape_.gpus;
    states.assign(model.pace.size(), wire::ProcessReport::STATE_RUNNING);
    ranks_.assign(model.pace.size(), {});
    origin_ = now_;
    elapsed_ = {};
    paused = false;
  }

  ModelJob model;
  std::string name = "train";
  std::vector<wire::ProcessReport::State> states;  // by rank
  bool paused = false;                             // after the step that is under way
  std::set<uint32_t> stuck_ranks;                  // which end no operation that is yet to begin
  std::set<uint32_t> silent_hosts;                 // whose agents are down
  std::set<uint32_t> stuck_groups;                 // which end nothing that is yet to begin
  bool listening = true;
  bool repeats = false;
  uint64_t steps_of_epoch = UINT64_MAX;
  uint64_t accumulated = 1;  // batches that a step is posted as, of which the last communicates
  uint64_t unrecorded = 0;   // collectives too small for Inspector, before each that it records
  uint32_t moved_by = 0;     // hosts, from where the ranks first ran

 private:
  static constexpr Time kStart{std::chrono::hours(500'000)};
  static constexpr Duration kSlot = 100ms;
  static constexpr size_t kSlots = 20;

  struct Ended {
    jobs::CompletedOperation operation;
    Time at;
    Duration step{};
  };
  struct Rank {
    std::deque<Ended> ended;
    Duration communicating{};
    Time stepped_at;
  };

  void step() {
    model.step([&](jobs::CompletedOperation operation, Time end) {
      Rank& rank = ranks_[operation.process];
      if (stuck_ranks.contains(operation.process) || stuck_groups.contains(operation.group)) return;
      const Time at = origin_ + end.time_since_epoch();
      operation.sequence *= unrecorded + 1;
      if (signals_ == Signals::kCollectives) return rank.ended.push_back({operation, at});
      rank.communicating += operation.duration;
      if (operation.group < shape_.hosts) return;
      const Duration communicating = std::exchange(rank.communicating, {});
      const Duration batch = (end - std::exchange(rank.stepped_at, end) - communicating) /
                             static_cast<int64_t>(accumulated);
      operation.sequence = operation.sequence % steps_of_epoch * accumulated;
      for (uint64_t left = accumulated; left > 0; --left, ++operation.sequence) {
        operation.duration = left == 1 ? communicating : Duration();
        rank.ended.push_back({operation, at, batch + operation.duration});
      }
    });
    elapsed_ = from_seconds(model.elapsed_s());
  }

  void add_timings(uint32_t rank, std::vector<Ended>& ended, wire::ProcessReport& process) const {
    std::sort(ended.begin(), ended.end(), [](const Ended& a, const Ended& b) {
      return std::pair(a.operation.group, a.operation.sequence) <
             std::pair(b.operation.group, b.operation.sequence);
    });
    const jobs::CompletedOperation* last = nullptr;
    wire::Timings* timings = nullptr;
    for (const auto& [it, at, step] : ended) {
      if (last == nullptr || last->group != it.group) {
        last = nullptr;
        timings = process.add_timings();
        const bool of_steps = signals_ == Signals::kSteps;
        const uint32_t in_group = it.group < shape_.hosts ? rank % shape_.gpus : rank / shape_.gpus;
        timings->set_type(of_steps ? "step" : "AllReduce");
        timings->set_group(of_steps ? "" : fmt::format("0x{:x}", it.group));
        timings->set_rank(of_steps ? rank : in_group);
        timings->set_ranks(of_steps ? shape_.hosts * shape_.gpus : it.group_size);
        timings->set_hosts(of_steps ? 0 : it.group_hosts);
      }
      timings->add_sequences(
          static_cast<int64_t>(it.sequence - (last == nullptr ? 0 : last->sequence)));
      timings->add_bytes(signals_ == Signals::kSteps ? 0 : it.bytes);
      timings->add_durations_us(it.duration.count());
      timings->add_ages_ms(static_cast<uint32_t>((now_ - at) / 1ms));
      if (signals_ == Signals::kSteps) timings->add_step_us(step.count());
      last = &it;
    }
  }

  void report(uint32_t host) {
    wire::JobReport report;
    std::vector<Ended> ended;
    for (uint32_t rank = host * shape_.gpus; rank < (host + 1) * shape_.gpus; ++rank) {
      wire::ProcessReport& process = *report.add_processes();
      process.set_job(name);
      process.set_pid(first_pid_ + rank % shape_.gpus);
      process.set_state(states[rank]);
      if (signals_ == Signals::kSteps) process.set_rank(rank);
      ended.clear();
      for (auto& due = ranks_[rank].ended; !due.empty() && due.front().at <= now_; due.pop_front())
        ended.push_back(due.front());
      add_timings(rank, ended, process);
    }
    send((host + moved_by) % shape_.hosts, std::move(report));
  }

  ModelJob::Shape shape_;
  Signals signals_;
  Sink sink_;
  std::vector<Rank> ranks_;
  std::vector<Time> following_since_;  // by host
  std::array<std::vector<uint32_t>, kSlots> hosts_at_;
  Time now_ = kStart;
  Time origin_ = kStart;  // of the model's time, which stands still in a pause
  Duration elapsed_{};
  Time listening_since_ = kStart;
  uint64_t sent_ = 0;
  uint32_t first_pid_ = 1000;
};

}  // namespace fabricscope::testing
