#include "agent/jobs/job_watch.h"

#include "common/base/text.h"
#include "proto/jobs.pb.h"

namespace fabricscope::agent {
namespace {

constexpr size_t kMostSeriesOfProcess = 64;
constexpr size_t kLongestSeriesName = 64;
// What a process wrote last is read after it has gone.
constexpr Duration kLateLineLimit = 30s;
// Between a file's times and the kernel's uptime.
constexpr Duration kStartTimeSlack = 2s;

bool same_queue_pairs(const std::vector<wire::QueuePair>& a,
                      const std::vector<wire::QueuePair>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const auto& x, const auto& y) {
    return x.number() == y.number() && x.peer_number() == y.peer_number() && x.nic() == y.nic();
  });
}

// Clocks and temperatures never stand still, so they wait for the next restating.
bool same_gpu_troubles(const wire::GpuReport& a, const wire::GpuReport& b) {
  return a.index() == b.index() && a.xid() == b.xid() &&
         std::equal(a.throttle_reasons().begin(), a.throttle_reasons().end(),
                    b.throttle_reasons().begin(), b.throttle_reasons().end());
}

}  // namespace

JobWatch::Process* JobWatch::admit(Time now, const Key& key, size_t most) {
  // The logs of short jobs name many processes that were gone before they could be seen.
  if (processes_.size() >= most) {
    std::erase_if(processes_, [now](const auto& entry) {
      const Process& it = entry.second;
      return !it.started && !it.timed && now - it.heard_at > kLateLineLimit;
    });
  }
  if (processes_.size() >= most && !processes_.contains(key)) {
    ++counts_.refused;
    full_until_ = now + kRestateInterval;
    return nullptr;
  }
  Process& process = processes_[key] = Process();
  process.pid = key.first;
  process.heard_at = now;
  process.state_since = now;
  return &process;
}

// The process of this host that had `pid` at `alive_by`, even if it has exited since.
JobWatch::Process* JobWatch::find_visible(Time now, uint32_t pid, Time alive_by) {
  const auto found = processes_.find({pid, ""});
  Process* known = found == processes_.end() ? nullptr : &found->second;
  if (known != nullptr && !known->has_exited() && alive_by >= now - kStartTimeSlack) return known;
  const auto info = files_.look_at(pid);
  if (!info) return known;
  if (now - files_.age_of(*info) > alive_by + kStartTimeSlack) return nullptr;
  if (known != nullptr && known->started == info->started) return known;
  Process* process = admit(now, {pid, ""}, kMostProcesses);
  if (process == nullptr) return nullptr;
  process->started = info->started;
  process->owns_pid = files_.is_unmistakable(now, pid);
  process->job = files_.job_of(pid);
  process->state = wire::ProcessReport::STATE_RUNNING;
  return process;
}

// The same for a pid that a process gives of itself, which may be a container's.
JobWatch::Process* JobWatch::find_claimed(Time now, uint32_t pid, Time alive_by) {
  const bool is_known = processes_.contains({pid, ""});
  if (!is_known && (!files_.look_at(pid) || !files_.is_unmistakable(now, pid))) return nullptr;
  Process* process = find_visible(now, pid, alive_by);
  return process != nullptr && process->owns_pid ? process : nullptr;
}

JobWatch::Process* JobWatch::find_process(Time now, const LineSource& source,
                                          const std::string& distinction) {
  const Key unseen{source.pid,
                   fmt::format("{}\n{}\n{}", source.job, source.other_host, distinction)};
  const auto found = processes_.find(unseen);
  Process* process = found == processes_.end() ? nullptr : &found->second;
  if (process == nullptr && source.other_host.empty()) {
    process = find_claimed(now, source.pid, source.written_by);
  }
  if (process == nullptr && source.written_by > now - kLongestSilence) {
    // mpirun gathers the lines of a whole job in one file, and they must leave room for this
    // host's.
    process = admit(now, unseen, source.other_host.empty() ? kMostProcesses : kMostProcesses / 2);
  }
  if (process == nullptr) return nullptr;
  // A process's own word, which comes with its rank, outweighs a path. Two paths may give two names
  // of one job, as of an array's task, and then one of them holds while it is in use.
  if (!source.job.empty() && !process->rank &&
      (process->job == source.job || now - process->named_at > kRestateInterval)) {
    if (std::exchange(process->job, source.job) != source.job) restate_at_ = now;
    process->named_at = now;
  }
  process->heard_at = now;
  return process;
}

void JobWatch::add_timing(Process& process, const wire::Timings& heading,
                          const TimedOperation& operation) {
  const std::pair key(heading.group(), heading.type());
  if (process.series.size() == kMostSeriesOfProcess && !process.series.contains(key)) {
    ++counts_.refused;
    return;
  }
  process.series.try_emplace(key, heading).first->second.add(operation);
  process.timed = true;
}

Result<> JobWatch::add_step(Time now, const api::Step& step) {
  const std::string rank = std::to_string(step.rank());
  LineSource source{.job = step.job(), .written_by = now};
  // Containers give the same pids, so one is believed only of the first rank to claim it.
  if (!processes_.contains({0, fmt::format("{}\n\n{}", step.job(), rank)})) {
    const Process* holder = find_claimed(now, step.pid(), now);
    if (holder != nullptr && holder->has_exited() && now - holder->state_since > kReportInterval)
      holder = nullptr;
    const bool is_free = holder != nullptr && (!holder->rank || holder->finished);
    const bool is_own = holder != nullptr && holder->rank == step.rank() &&
                        (step.job().empty() || holder->job == step.job());
    if (is_free || is_own) source.pid = step.pid();
  }
  Process* process = find_process(now, source, rank);
  if (process == nullptr) return fail("this agent already follows {} processes", kMostProcesses);
  if (!step.job().empty()) process->job = step.job();
  process->rank = step.rank();
  process->changed = true;
  process->finished = step.finished();
  process->timed = process->timed || !step.finished();
  if (!step.has_step()) return {};

  wire::Timings heading;
  heading.set_type("step");
  heading.set_rank(step.rank());
  heading.set_ranks(step.ranks());
  add_timing(*process, heading,
             {step.step(), static_cast<uint64_t>(step.bytes()),
              from_seconds(step.communication_seconds()), from_seconds(step.seconds()), now});
  ++counts_.steps;
  return {};
}

void JobWatch::add_operation(Time now, const LineSource& source,
                             const jobs::InspectorRecord& record) {
  Process* process = find_process(now, source);
  if (process == nullptr) return;
  wire::Timings heading;
  heading.set_group(printable(record.communicator.substr(0, kLongestSeriesName)));
  heading.set_type(printable(record.operation.substr(0, kLongestSeriesName)));
  heading.set_point_to_point(record.point_to_point);
  heading.set_rank(record.rank);
  heading.set_ranks(record.ranks);
  heading.set_hosts(record.hosts);
  add_timing(*process, heading,
             {record.sequence, record.bytes, record.duration, std::nullopt, source.written_by});
  ++counts_.operations;
}

void JobWatch::note_timed_before(Time now, const LineSource& source) {
  if (!source.other_host.empty() || find_claimed(now, source.pid, source.written_by) == nullptr)
    return;
  if (Process* process = find_process(now, source)) process->timed = true;
}

void JobWatch::add_event(Time now, const LineSource& source, wire::LogEvent event) {
  Process* process = find_process(now, source);
  if (process == nullptr) return;
  event.set_at_us(to_micros(source.written_by));
  process->logs = true;
  ++(process->events.add(std::move(event)) ? counts_.events : counts_.refused);
}

void JobWatch::set_queue_pairs(Time now,
                               const std::map<uint32_t, std::vector<wire::QueuePair>>& pairs) {
  knows_queue_pairs_ = true;
  for (const auto& [pid, list] : pairs) find_visible(now, pid, now);
  const std::vector<wire::QueuePair> none;
  for (auto& [key, process] : processes_) {
    const auto found = pairs.find(process.pid);
    const auto& list = found != pairs.end() && key.second.empty() ? found->second : none;
    if (same_queue_pairs(list, process.queue_pairs)) continue;
    process.queue_pairs = list;
    queue_pairs_changed_ = true;
  }
}

void JobWatch::set_gpus(std::vector<wire::GpuReport> gpus) {
  gpus_read_ = gpus.size();
  // A report with no GPUs says that nothing has changed, so they would stay throttled for good.
  if (gpus.empty()) {
    gpus = gpus_;
    for (wire::GpuReport& it : gpus) {
      it.clear_throttle_reasons();
      it.clear_throttling_known();
      it.clear_sm_clock_mhz();
      it.clear_temperature_c();
    }
  }
  gpus_changed_ = gpus_changed_ || !std::equal(gpus.begin(), gpus.end(), gpus_.begin(), gpus_.end(),
                                               same_gpu_troubles);
  gpus_ = std::move(gpus);
}

void JobWatch::set_problem(const std::string& source, const std::string& problem) {
  if (problem.empty()) {
    problems_.erase(source);
  } else {
    problems_[source] = printable(problem);
  }
}

void JobWatch::note_loss(Time now) {
  following_since_ = now;
  restate_at_ = now;
}

void JobWatch::look_at(Time now, Process& process) const {
  State state = wire::ProcessReport::STATE_UNKNOWN;
  if (process.started) {
    const auto info = files_.look_at(process.pid);
    if (!info || info->started != process.started) {
      state = wire::ProcessReport::STATE_EXITED;
    } else {
      state =
          info->stopped ? wire::ProcessReport::STATE_STOPPED : wire::ProcessReport::STATE_RUNNING;
    }
  }
  if (state == process.state) return;
  process.state = state;
  process.state_since = now;
  process.changed = true;
}

void JobWatch::report_process(Time now, Process& process, bool restates, wire::JobReport& report) {
  const bool is_over = process.has_exited() || process.finished;
  process.events.report(process.job, restates && !process.has_exited(), report);
  const bool lists = report.lists_queue_pairs() && !process.queue_pairs.empty();
  const bool is_due = !is_over && (restates || process.timed);
  if (!std::exchange(process.changed, false) && !is_due && !lists && process.series.empty()) return;
  // Lines that name no process, or another host's, stand for no process of this host.
  if (!process.started && !process.timed && !process.rank) return;

  wire::ProcessReport& entry = *report.add_processes();
  entry.set_job(process.job);
  entry.set_pid(process.pid);
  if (process.rank) entry.set_rank(*process.rank);
  entry.set_state(process.finished ? wire::ProcessReport::STATE_FINISHED : process.state);
  for (const auto& [name, series] : process.series) {
    counts_.thinned += (*entry.add_timings() = series.report(now)).thinned();
  }
  process.series.clear();
  if (lists)
    entry.mutable_queue_pairs()->Assign(process.queue_pairs.begin(), process.queue_pairs.end());
}

void JobWatch::forget_the_gone(Time now) {
  std::erase_if(processes_, [now](const auto& entry) {
    const Process& it = entry.second;
    if (it.has_exited()) return now - it.state_since > kLateLineLimit;
    if (!it.started) return now - it.heard_at > (it.finished ? kLateLineLimit : kLongestSilence);
    return !it.timed && !it.rank && !it.logs && it.queue_pairs.empty();
  });
}

std::optional<wire::JobReport> JobWatch::cut(Time now) {
  if (processes_.empty()) {
    restate_at_ = now;
    return std::nullopt;
  }
  const bool restates = now >= restate_at_;
  if (restates) restate_at_ = now + kRestateInterval;
  for (auto& [key, process] : processes_) {
    look_at(now, process);
    if (!process.has_exited() || process.queue_pairs.empty()) continue;
    process.queue_pairs.clear();
    queue_pairs_changed_ = true;
  }

  wire::JobReport report;
  const bool pairs_changed = std::exchange(queue_pairs_changed_, false);
  report.set_lists_queue_pairs(knows_queue_pairs_ && (pairs_changed || restates));
  for (auto& [key, process] : processes_) report_process(now, process, restates, report);
  if (std::exchange(gpus_changed_, false) || restates) {
    report.mutable_gpus()->Assign(gpus_.begin(), gpus_.end());
  }
  forget_the_gone(now);
  if (report.processes().empty() && report.events().empty() && report.gpus().empty() &&
      !pairs_changed) {
    return std::nullopt;
  }

  report.set_agent(agent_);
  report.set_at_us(to_micros(now));
  report.set_following_since_us(to_micros(following_since_));
  for (const auto& [source, problem] : problems_) report.add_problems(problem);
  if (now < full_until_) {
    report.add_problems("there are too many processes to follow them all");
  }
  return report;
}

bool JobWatch::follows(const std::string& job) const {
  return std::any_of(processes_.begin(), processes_.end(),
                     [&job](const auto& entry) { return entry.second.job == job; });
}

size_t JobWatch::queue_pairs() const {
  size_t count = 0;
  for (const auto& [key, process] : processes_) count += process.queue_pairs.size();
  return count;
}

}  // namespace fabricscope::agent
