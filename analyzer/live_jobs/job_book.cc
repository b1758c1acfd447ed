#include "analyzer/live_jobs/job_book.h"

#include <set>

#include <fmt/core.h>

#include "analyzer/live_jobs/job_signals.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostLiveJobs = 1 << 16;
constexpr size_t kMostJobHosts = 1 << 18;
// Of processes, their places in groups and their log's lines, in all jobs and in one.
constexpr size_t kMostJobSignals = 1 << 23;
constexpr size_t kMostSignalsOfJob = 1 << 21;
constexpr size_t kMostQueuePairsOfHost = 1 << 14;
// Twice the minute after which agents say again what stands.
constexpr Duration kJobWarningsLast = 2min;

bool runs_on(const LiveJob& job, const std::string& host) {
  return std::binary_search(job.hosts.begin(), job.hosts.end(), host);
}

auto queue_pair_key(const wire::QueuePair& it) {
  return std::tuple<const std::string&, uint32_t, uint32_t>(it.nic(), it.number(),
                                                            it.peer_number());
}

bool is_the_same_flow(const wire::Job::Flow& a, const wire::Job::Flow& b) {
  return a.src() == b.src() && a.dst() == b.dst() && a.source_port() == b.source_port();
}

}  // namespace

class JobBook::Keeper {
 public:
  explicit Keeper(std::map<std::string, LiveJob>& jobs) : jobs_(jobs) {}

  void declare(Time at, const wire::Job& declared, const Topology& topology);
  void respell(const Topology& topology);
  void take(const wire::Record& record, const Topology& topology);
  void tick(Time now, const wire::Tick& tick);
  std::vector<std::string> warnings() const;
  void withhold_health(const std::string& id, const std::string& why);

 private:
  struct Entry {
    LiveJob* job = nullptr;
    JobSignals signals;
    std::string own_name;  // that its processes give, where that is not its id or an alias
    Time forget_at = Time::max();
  };
  using QueuePairs = std::map<std::string, std::vector<wire::QueuePair>>;  // by job

  Entry* start(Time at, const std::string& id);
  void forget(const std::string& id);
  void list(const Entry& entry, bool listed);
  void place(Entry& entry, const Topology& topology);
  static void end(Time at, Entry& entry);

  Entry* named(const std::string& name);
  Entry* named_on(const std::string& host, const std::string& name);
  Entry* only_job_on(const std::string& host, bool ended);
  Entry* owner(Time at, const std::string& host, const std::string& name, bool is_live);
  Entry* follow(Time at, const std::string& host, const std::string& name, bool is_live);
  void take_event(const std::string& agent, const wire::LogEvent& event, const ReportClock& clock,
                  const Topology& topology);
  void set_queue_pairs(const std::string& host, QueuePairs found, bool are_all);

  std::map<std::string, LiveJob>& jobs_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, std::string> aliases_;
  std::map<std::string, std::set<std::string>> jobs_on_;  // by host
  JobHosts hosts_;
  uint64_t changes_ = 0;
  size_t signals_ = 0;

  Time now_;
  Time listening_since_;
  std::vector<std::string> scheduler_problems_;
  std::map<std::string, Time> strays_;  // hosts with signals of no job
  Time full_at_;
};

JobBook::Keeper::Entry* JobBook::Keeper::start(Time at, const std::string& id) {
  forget(id);
  if (entries_.size() >= kMostLiveJobs) {
    full_at_ = at;
    return nullptr;
  }
  Entry& entry = entries_[id];
  entry.job = &jobs_[id];
  entry.job->changes = ++changes_;
  return &entry;
}

void JobBook::Keeper::forget(const std::string& id) {
  const auto it = entries_.find(id);
  if (it == entries_.end()) return;
  list(it->second, false);
  jobs_.erase(id);
  entries_.erase(it);
}

// Enters it under its aliases and its hosts, or takes it out.
void JobBook::Keeper::list(const Entry& entry, bool listed) {
  const std::string& id = entry.job->id();
  const auto list_alias = [&](const std::string& alias) {
    if (listed && !alias.empty()) aliases_[alias] = id;
    const auto it = aliases_.find(alias);
    if (!listed && it != aliases_.end() && it->second == id) aliases_.erase(it);
  };
  for (const std::string& alias : entry.job->declared.aliases()) list_alias(alias);
  list_alias(entry.own_name);
  for (const std::string& host : entry.job->hosts) {
    std::set<std::string>& ids = jobs_on_[host];
    ids.insert(id);
    if (!listed) ids.erase(id);
    if (ids.empty()) jobs_on_.erase(host);
  }
}

void JobBook::Keeper::place(Entry& entry, const Topology& topology) {
  LiveJob& job = *entry.job;
  std::set<std::string> hosts;
  for (const std::string& it : job.declared.hosts()) hosts.insert(topology.host_name(it));
  // A source may not say again where a job ran as it ends.
  if (job.has_ended() && hosts.empty()) hosts.insert(job.hosts.begin(), job.hosts.end());
  if (!std::equal(hosts.begin(), hosts.end(), job.hosts.begin(), job.hosts.end())) {
    job.hosts.assign(hosts.begin(), hosts.end());
    QueuePairs kept;
    for (auto& [host, pairs] : job.queue_pairs) {
      const std::string name = topology.host_name(host);
      if (hosts.contains(name)) kept[name] = std::move(pairs);
    }
    job.queue_pairs = std::move(kept);
    job.changes = ++changes_;
  }
  list(entry, true);
}

void JobBook::Keeper::end(Time at, Entry& entry) {
  if (!entry.job->has_ended()) entry.job->declared.set_ended_us(to_micros(at));
  entry.forget_at = std::min(entry.forget_at, at + kKeepEnded);
}

void JobBook::Keeper::declare(Time at, const wire::Job& declared, const Topology& topology) {
  const auto known = entries_.find(declared.id());
  Entry* entry = known == entries_.end() ? nullptr : &known->second;
  // Ends are restated for a while, when the job may be forgotten or its name another's.
  if (declared.ended_us() != 0 &&
      (entry == nullptr ? at - from_micros(declared.ended_us()) > kKeepEnded
                        : entry->job->declared.started_us() > declared.ended_us()))
    return;
  if (entry == nullptr || (entry->job->has_ended() && declared.ended_us() == 0))
    entry = start(at, declared.id());
  if (entry == nullptr) return;
  // Processes are often heard from before their scheduler is.
  for (const std::string& alias : declared.aliases()) {
    const auto early = jobs_.find(alias);
    if (early != jobs_.end() && alias != declared.id() && !is_declared(early->second))
      forget(alias);
  }
  list(*entry, false);
  if (!std::ranges::equal(entry->job->declared.flows(), declared.flows(), is_the_same_flow))
    entry->job->changes = ++changes_;
  entry->job->declared = declared;
  place(*entry, topology);
  if (entry->job->has_ended()) end(at, *entry);
}

void JobBook::Keeper::respell(const Topology& topology) {
  for (auto& [id, entry] : entries_) {
    list(entry, false);
    place(entry, topology);
  }
}

JobBook::Keeper::Entry* JobBook::Keeper::named(const std::string& name) {
  if (const auto it = entries_.find(name); it != entries_.end()) return &it->second;
  const auto alias = aliases_.find(name);
  return alias == aliases_.end() ? nullptr : &entries_.at(alias->second);
}

JobBook::Keeper::Entry* JobBook::Keeper::only_job_on(const std::string& host, bool ended) {
  const auto ids = jobs_on_.find(host);
  if (ids == jobs_on_.end()) return nullptr;
  Entry* only = nullptr;
  for (const std::string& id : ids->second) {
    Entry& it = entries_.at(id);
    if (it.job->has_ended() && !ended) continue;
    if (std::exchange(only, &it) != nullptr) return nullptr;
  }
  return only;
}

// Jobs of one script may run side by side, with processes that all give the same name.
JobBook::Keeper::Entry* JobBook::Keeper::named_on(const std::string& host,
                                                  const std::string& name) {
  Entry* entry = named(name);
  const auto ids = jobs_on_.find(host);
  if (ids == jobs_on_.end() || (entry != nullptr && runs_on(*entry->job, host))) return entry;
  for (const std::string& id : ids->second) {
    if (Entry& it = entries_.at(id); it.own_name == name) return &it;
  }
  const Entry* only = only_job_on(host, false);
  const bool is_anothers = entry != nullptr && entry->own_name == name && only != nullptr &&
                           is_declared(*only->job) && only->own_name.empty();
  return is_anothers ? nullptr : entry;
}

// Only what `is_live` starts a job, so that old files bring none back.
JobBook::Keeper::Entry* JobBook::Keeper::owner(Time at, const std::string& host,
                                               const std::string& name, bool is_live) {
  Entry* entry = name.empty() ? only_job_on(host, false) : named_on(host, name);
  if (name.empty()) {
    if (entry == nullptr) entry = only_job_on(host, true);
    if (entry == nullptr && is_live) strays_[host] = at;
    return entry;
  }
  // The next job of a script may well go by the same name.
  const bool is_reused = entry != nullptr && entry->job->has_ended() &&
                         (!is_declared(*entry->job) || name == entry->own_name) &&
                         at > from_micros(entry->job->declared.ended_us());
  if (!is_live || (entry != nullptr && !is_reused)) return entry;

  // A job has one name of its own. A number is another Slurm job, that is yet to be listed.
  Entry* only = only_job_on(host, false);
  if (only != nullptr && is_declared(*only->job) && only->own_name.empty() &&
      !(only->job->declared.source() == "slurm" && parse_number<uint64_t>(name))) {
    forget(name);
    only->own_name = name;
    aliases_[name] = only->job->id();
    return only;
  }
  entry = start(at, name);
  if (entry == nullptr) return nullptr;
  entry->job->declared.set_id(name);
  entry->job->declared.set_source(std::string(kNamedByAgents));
  entry->job->declared.set_started_us(to_micros(at));
  return entry;
}

// Its owner, if there is room for more of that job's signals.
JobBook::Keeper::Entry* JobBook::Keeper::follow(Time at, const std::string& host,
                                                const std::string& name, bool is_live) {
  Entry* entry = owner(at, host, name, is_live);
  if (entry == nullptr) return nullptr;
  // Processes that have restarted again and again are forgotten, and the rest learnt anew.
  if (entry->signals.size() >= kMostSignalsOfJob) entry->signals = {};
  if (signals_ >= kMostJobSignals) {
    full_at_ = at;
    return nullptr;
  }
  LiveJob& job = *entry->job;
  if (!is_declared(job) && !runs_on(job, host)) {
    job.declared.add_hosts(host);
    job.hosts.insert(std::upper_bound(job.hosts.begin(), job.hosts.end(), host), host);
    jobs_on_[host].insert(job.id());
    job.changes = ++changes_;
  }
  return entry;
}

void JobBook::Keeper::take_event(const std::string& agent, const wire::LogEvent& event,
                                 const ReportClock& clock, const Topology& topology) {
  // Schedulers give whole seconds, and a job that is declared by hand may already be starting.
  constexpr Duration kStartKnownWithin = 5s;
  // A container calls itself by a name of its own.
  std::string host = topology.host_name(event.host());
  if (!topology.find_host(host) && !jobs_on_.contains(host)) host = agent;
  const Time at = event.at_us() == 0 ? clock.cut_at() : clock.time_of(event.at_us());
  const bool dated = at > hosts_.at(agent).following_since;
  const bool is_trouble = JobLog::is_trouble(event);
  // Errors are the last words of a job that has ended, not the first of a new one.
  const bool is_live = dated && clock.cut_at() - at < kJobWarningsLast &&
                       !(is_trouble && named(event.job()) != nullptr);
  Entry* entry = follow(at, host, event.job(), is_live);
  if (entry == nullptr) return;
  const Duration before_start = from_micros(entry->job->declared.started_us()) - at;
  if (is_trouble ? before_start > kStartKnownWithin
                 : event.job().empty() && before_start > kJobWarningsLast)
    return;
  entry->signals.add(event, event.host().empty() ? "" : host, at, dated);
}

void JobBook::Keeper::set_queue_pairs(const std::string& host, QueuePairs found, bool are_all) {
  const auto ids = jobs_on_.find(host);
  if (ids == jobs_on_.end()) return;
  const auto before = [](const auto& a, const auto& b) {
    return queue_pair_key(a) < queue_pair_key(b);
  };
  const auto same = [](const auto& a, const auto& b) {
    return queue_pair_key(a) == queue_pair_key(b);
  };
  for (const std::string& id : ids->second) {
    LiveJob& job = jobs_.at(id);
    std::vector<wire::QueuePair>& pairs = found[id];
    if (job.has_ended() || (pairs.empty() && !are_all)) continue;
    std::vector<wire::QueuePair>& kept = job.queue_pairs[host];
    if (!are_all) pairs.insert(pairs.end(), kept.begin(), kept.end());
    std::sort(pairs.begin(), pairs.end(), before);
    pairs.erase(std::unique(pairs.begin(), pairs.end(), same), pairs.end());
    pairs.resize(std::min(pairs.size(), kMostQueuePairsOfHost));
    if (!std::equal(pairs.begin(), pairs.end(), kept.begin(), kept.end(), same))
      job.changes = ++changes_;
    kept = std::move(pairs);
    if (kept.empty()) job.queue_pairs.erase(host);
  }
}

void JobBook::Keeper::take(const wire::Record& record, const Topology& topology) {
  const wire::JobReport& report = record.job_report().report();
  const std::string name = topology.host_name(report.agent());
  if (hosts_.size() >= kMostJobHosts && !hosts_.contains(name)) {
    full_at_ = from_micros(record.at_us());
    return;
  }
  const ReportClock clock(record);
  JobHost& host = hosts_[name];
  if (!host.is_news(report)) return;
  host.take(name, report, clock);

  QueuePairs queue_pairs;
  for (const wire::ProcessReport& process : report.processes()) {
    const bool is_live = process.state() != wire::ProcessReport::STATE_EXITED &&
                         process.state() != wire::ProcessReport::STATE_FINISHED &&
                         (!process.timings().empty() || !process.queue_pairs().empty());
    // Storage clients and the like have queue pairs, and belong to no job.
    if (process.job().empty() && process.timings().empty() && only_job_on(name, false) == nullptr)
      continue;
    Entry* entry = follow(clock.cut_at(), name, process.job(), is_live);
    if (entry == nullptr || entry->job->has_ended()) continue;
    entry->signals.add(name, process, clock.cut_at(),
                       std::max(listening_since_, host.following_since));
    std::vector<wire::QueuePair>& pairs = queue_pairs[entry->job->id()];
    pairs.insert(pairs.end(), process.queue_pairs().begin(), process.queue_pairs().end());
  }
  set_queue_pairs(name, std::move(queue_pairs), report.lists_queue_pairs());
  for (const wire::LogEvent& event : report.events()) take_event(name, event, clock, topology);
}

void JobBook::Keeper::tick(Time now, const wire::Tick& tick) {
  constexpr Duration kForgetHostAfter = 1h;
  now_ = now;
  listening_since_ = from_micros(tick.listening_since_us());
  scheduler_problems_.assign(tick.scheduler_problems().begin(), tick.scheduler_problems().end());
  std::erase_if(strays_, [&](const auto& it) { return now - it.second > kJobWarningsLast; });
  std::erase_if(hosts_,
                [&](const auto& it) { return now - it.second.reported_at > kForgetHostAfter; });
  std::vector<const JobHosts::value_type*> with_gpu_trouble;
  for (const auto& it : hosts_) {
    if (!it.second.gpu_troubles.empty() && now - it.second.reported_at <= kJobWarningsLast)
      with_gpu_trouble.push_back(&it);
  }
  const JobSignals::Moment moment{now, listening_since_, hosts_, with_gpu_trouble};
  std::vector<std::string> forgotten;
  signals_ = 0;
  for (auto& [id, entry] : entries_) {
    if (!is_declared(*entry.job) && entry.signals.is_over(moment, *entry.job)) end(now, entry);
    entry.signals.judge(moment, *entry.job);
    signals_ += entry.signals.size();
    if (now >= entry.forget_at) forgotten.push_back(id);
  }
  for (const std::string& id : forgotten) forget(id);
}

std::vector<std::string> JobBook::Keeper::warnings() const {
  constexpr size_t kMostProblems = 5;
  std::vector<std::string> warnings;
  warnings.reserve(scheduler_problems_.size());
  for (const std::string& it : scheduler_problems_) warnings.push_back(printable(it));
  std::map<std::string, std::vector<std::string>> hosts_with;  // by problem
  for (const auto& [name, host] : hosts_) {
    if (now_ - host.reported_at > kJobWarningsLast) continue;
    for (const std::string& it : host.problems) hosts_with[it].push_back(name);
  }
  size_t told = 0;
  for (const auto& [problem, hosts] : hosts_with) {
    if (told++ == kMostProblems) break;
    warnings.push_back(printable(fmt::format("Following jobs on {}: {}", list_of(hosts), problem)));
  }
  if (hosts_with.size() > kMostProblems) {
    warnings.push_back(fmt::format("Agents have {} with following jobs. See their logs.",
                                   count_of(hosts_with.size() - kMostProblems, "other problem")));
  }
  if (!strays_.empty()) {
    std::vector<std::string> hosts;
    hosts.reserve(strays_.size());
    for (const auto& [host, at] : strays_) hosts.push_back(host);
    warnings.push_back(printable(fmt::format(
        "Timings or logs from {} name no job, and no single job is known to run there. Declare the "
        "job, or put its id in its steps or its files' paths.",
        list_of(hosts))));
  }
  if (full_at_ != Time() && now_ - full_at_ <= kJobWarningsLast)
    warnings.emplace_back(
        "There are more jobs or processes than can be followed. Some are left out.");
  return warnings;
}

void JobBook::Keeper::withhold_health(const std::string& id, const std::string& why) {
  LiveJob& job = jobs_.at(id);
  job.transfers_as_usual = false;
  const auto withhold = [&](jobs::JobFinding& it) {
    if (it.verdict != jobs::Verdict::kHealthy) return;
    it.verdict = jobs::Verdict::kInconclusive;
    it.summary = why;
    it.advice = "Do not drain anything on this evidence. See the job's open incident.";
    it.slowdown.reset();
  };
  if (job.pace) withhold(*job.pace);
  std::for_each(job.findings.begin(), job.findings.end(), withhold);
}

JobBook::JobBook() : keeper_(std::make_unique<Keeper>(jobs_)) {}
JobBook::~JobBook() = default;

void JobBook::apply(const wire::Record& record, const Topology& topology) {
  const Time at = from_micros(record.at_us());
  if (record.has_topology()) keeper_->respell(topology);
  if (record.has_job() && !record.job().id().empty()) keeper_->declare(at, record.job(), topology);
  if (record.has_job_report()) keeper_->take(record, topology);
  if (record.has_tick()) keeper_->tick(at, record.tick());
}

void JobBook::withhold_health(const std::string& id, const std::string& why) const {
  keeper_->withhold_health(id, why);
}

std::string JobBook::id_of(const std::string& name) const {
  if (jobs_.contains(name)) return name;
  for (const auto& [id, job] : jobs_) {
    const auto& aliases = job.declared.aliases();
    if (std::find(aliases.begin(), aliases.end(), name) != aliases.end()) return id;
  }
  return name;
}

std::vector<std::string> JobBook::warnings() const { return keeper_->warnings(); }

}  // namespace fabricscope::analyzer
