#include "collector/service.h"

#include <google/protobuf/empty.pb.h>
#include <google/protobuf/unknown_field_set.h>
#include <spdlog/spdlog.h>

#include "collector/agent_requests.h"
#include "collector/fleet_desk.h"
#include "collector/jobs/scheduler_poller.h"
#include "collector/log_keeper.h"
#include "collector/overload.h"
#include "collector/store_metrics.h"
#include "collector/topology_routes.h"
#include "common/base/text.h"
#include "common/daemon/event_loop.h"
#include "common/sqlite/faults.h"
#include "proto/delivery.pb.h"
#include "proto/jobs.pb.h"

namespace fabricscope::collector {
namespace {

constexpr Duration kTickInterval = 1s;
// Reports that arrive within this of each other share one flush to disk.
constexpr Duration kCommitDelay = 20ms;
// Nothing is served during a commit, so slow ones are further apart.
constexpr int kDelayPerCommitTime = 4;
constexpr Duration kLongestCommitDelay = 200ms;
// Short enough for proxies and NATs that drop idle connections.
constexpr Duration kLongPoll = 20s;
constexpr Duration kDelayProbeInterval = 100ms;
// A shed agent must come back before it is missed.
constexpr int kLeastRetrySeconds = 4;
constexpr int kMostRetrySeconds = 10;
constexpr size_t kLogBatchBytes = 2 << 20;

class CollectorService : public SharedService {
 public:
  CollectorService(asio::io_context& io, const Config& config, const Credentials& credentials,
                   std::unique_ptr<Collector> collector, TopologyWatch watch, Keeping keeping)
      : io_(io),
        watch_(std::move(watch)),
        before_tick_(std::move(keeping.before_tick)),
        store_(std::move(keeping.store)),
        collector_(std::move(collector)),
        keeper_(*collector_, *store_, config.retention, config.retention_bytes),
        desk_({config.fleet, credentials, collector_, clock_}, std::move(keeping.book)) {
    for (const Scheduler& it : config.schedulers) schedulers_.try_emplace(it.source, it);
  }

  Result<> restore() {
    const auto last_record = keeper_.restore();
    FABRICSCOPE_TRY(last_record);
    clock_ = LogClock(*last_record);
    desk_.tick();
    if (auto begun = keeper_.commit(clock_.now()); !begun) {
      // A full disk passes, and meanwhile agents need their plans and readers the log.
      if (sqlite::fault_of(begun.error()) != sqlite::Fault::kFull) return begun;
      store_retry_.failed(begun.error().message);
    }
    // Nothing would ever end the jobs or the maintenance of a scheduler that is no longer asked.
    for (const char* source : {kSlurmSource, kKubernetesSource}) {
      const auto asked = schedulers_.find(source);
      if (asked == schedulers_.end()) collector_->follow_scheduler(clock_.now(), source, {});
      if (asked == schedulers_.end() || !asked->second.tells_maintenance)
        collector_->clear_maintenance(clock_.now(), source);
    }
    return {};
  }

  void start(http::Server& server) override {
    server.route_waiting(
        "POST", "/v1/plan", [this](const auto& request) { return plan(request); },
        http::Access::kAgent);
    server.route_waiting(
        "POST", "/v1/reports", [this](const auto& request) { return reports(request); },
        http::Access::kAgent);
    server.route_waiting(
        "POST", "/v1/job-reports", [this](const auto& request) { return job_reports(request); },
        http::Access::kAgent);
    server.route_waiting("POST", "/v1/jobs",
                         [this](const auto& request) { return declare(request); });
    server.route_waiting("GET", "/v1/log", [this](const auto& request) { return log(request); });
    server.route("POST", "/v1/probes", [this](const auto& request) { return probes(request); });
    desk_.add_routes(server);
    add_topology_routes(server, *store_);
    server.route("GET", "/v1/confirmed-cables", [this](const http::Request& request) {
      return show_confirmed_cables(collector_->discovery(), request);
    });
    spawn(io_, keep_ticking());
    spawn(io_, keep_committing());
    spawn(io_, watch_delay());
  }

  std::string why_not_ready() const override { return store_retry_.problem(); }

  void describe(Scrape& scrape) const override {
    std::map<std::string, double> agents = {{"active", 0}, {"gone", 0}, {"not_in_topology", 0}};
    for (const auto& [name, agent] : collector_->registry().agents()) {
      const bool stray = !agent.host && agent.brief.registration().switches().empty();
      ++agents[stray ? "not_in_topology" : (agent.active ? "active" : "gone")];
    }
    for (const auto& [state, count] : agents) {
      scrape.gauge("collector_agents", "Agents that have registered.", count, {{"state", state}});
    }
    const Planner& planner = collector_->planner();
    scrape.gauge("collector_nics", "NICs that are planned for.",
                 static_cast<double>(planner.pool().size()));
    scrape.gauge("collector_nics_unplaced", "NICs that discovery has yet to find a place for.",
                 static_cast<double>(collector_->discovery().scouts().waiting()));
    scrape.gauge("collector_flows", "Flows in the plans.",
                 static_cast<double>(planner.flows().size()));
    const PlanQueue& owed = collector_->plans_owed();
    scrape.gauge("collector_plans_owed", "Hosts whose new plans wait their turn.",
                 static_cast<double>(owed.waiting(PlanQueue::Need::kPressing) +
                                     owed.waiting(PlanQueue::Need::kRoutine)));
    scrape.gauge("collector_sprayed",
                 "Whether traces of one flow disagree, so that paths are sets.",
                 collector_->sprayed() ? 1 : 0);
    scrape.gauge("collector_topology_current",
                 "0 while the topology file has changed and cannot be used.",
                 watch_.problem().empty() ? 1 : 0);
    scrape.gauge("collector_log_head", "The cursor of the newest record in the evidence log.",
                 static_cast<double>(store_->head()));
    scrape.gauge("collector_log_lead_seconds",
                 "How far the log's times are ahead of a clock that has gone back.",
                 to_seconds(log_lead_));
    scrape.counter("collector_reports_total", "Reports stored.", keeper_.totals().reports);
    scrape.counter("collector_duplicate_reports_total",
                   "Reports that came again and were left out.", keeper_.totals().duplicates);
    scrape.counter("collector_commit_failures_total", "Writes to the store that failed.",
                   commit_failures_);
    scrape.gauge("collector_overloaded", "Whether healthy reports are being shed.",
                 overload_.is_shedding() ? 1 : 0);
    for (const auto& [reason, count] : shed_) {
      scrape.counter("collector_batches_shed_total", "Batches left in their agents' spools.", count,
                     {{"reason", reason}});
    }
    const BurstQueue::Totals& bursts = collector_->bursts().totals();
    scrape.counter("collector_burst_probes_granted_total", "Burst probes within the budgets.",
                   bursts.granted);
    scrape.counter("collector_burst_probes_clipped_total", "Burst probes beyond the budgets.",
                   bursts.clipped);
    scrape.counter("collector_burst_probes_lapsed_total",
                   "Burst probes granted that no agent came for within a second.", bursts.lapsed);
    const LookupQueue::Totals& lookups = collector_->lookups().totals();
    scrape.counter("collector_lookups_total", "Traces of one source port that agents were given.",
                   lookups.granted);
    scrape.counter("collector_lookups_refused_total",
                   "Those beyond the limits, or that their NIC cannot send.", lookups.refused);
    describe_store(*store_, keeper_.retention(), scrape);
    describe_jobs(scrape);
    describe_maintenance(scrape);
    desk_.describe(scrape);
  }

  void set_upkeep_problem(const std::string& problem) override {
    collector_->set_upkeep_problem(problem.empty() ? log_lead_problem() : printable(problem));
  }

  void reload() override { follow_file(watch_.read()); }

  Task<> stop() override {
    commit();
    co_return;
  }

  void hear(wire::ReportBatch batch) override {
    collector_->ingest(clock_.now(), std::move(batch));
  }

  void hear(wire::JobReport report) override {
    collector_->ingest_jobs(clock_.now(), std::move(report));
    ++job_reports_;
  }

  void hear_of_shed(const wire::ReportBatch& batch) override {
    collector_->on_shed(clock_.now(), batch);
  }

  Result<> store_what_it_has_heard() override {
    commit();
    if (!store_retry_.problem().empty()) return fail("{}", store_retry_.problem());
    return {};
  }

 private:
  using Outcome = std::optional<Result<>>;

  struct FollowedScheduler {
    explicit FollowedScheduler(const Scheduler& scheduler)
        : poller(scheduler),
          retry("list the jobs of " + scheduler.source),
          tells_maintenance(scheduler.maintenance.has_value()),
          maintenance_retry(
              fmt::format("tell which hosts {} has in maintenance", scheduler.source)) {}

    SchedulerPoller poller;
    Retry retry;
    bool up = false;
    Duration took{};
    bool tells_maintenance;
    Retry maintenance_retry;
    bool maintenance_up = false;
  };

  void follow_schedulers() {
    for (auto& [source, scheduler] : schedulers_) {
      auto poll = scheduler.poller.take();
      if (!poll) continue;
      scheduler.up = poll->listed.has_value();
      scheduler.took = poll->took;
      if (scheduler.up) {
        scheduler.retry.succeeded();
      } else {
        scheduler.retry.failed(poll->listed.error().message);
      }
      collector_->follow_scheduler(clock_.now(), source, std::move(poll->listed));
    }
  }

  void follow_maintenance() {
    for (auto& [source, scheduler] : schedulers_) {
      auto poll = scheduler.poller.take_maintenance();
      if (!poll) continue;
      scheduler.maintenance_up = poll->listed.has_value();
      if (scheduler.maintenance_up) {
        scheduler.maintenance_retry.succeeded();
      } else {
        scheduler.maintenance_retry.failed(poll->listed.error().message);
      }
      collector_->follow_maintenance(clock_.now(), source, std::move(*poll));
    }
  }

  void describe_maintenance(Scrape& scrape) const {
    for (const auto& [source, scheduler] : schedulers_) {
      if (!scheduler.tells_maintenance) continue;
      scrape.gauge("collector_maintenance_up",
                   "Whether the scheduler listed its hosts in maintenance when last asked.",
                   scheduler.maintenance_up ? 1 : 0, {{"source", source}});
      scrape.gauge("collector_maintenance_hosts", "Hosts that the scheduler has in maintenance.",
                   static_cast<double>(collector_->maintenance().count(source)),
                   {{"source", source}});
    }
  }

  void describe_jobs(Scrape& scrape) const {
    std::map<std::string, double> jobs = {{kApiSource, 0}};
    for (const auto& [source, scheduler] : schedulers_) {
      jobs[source] = 0;
      scrape.gauge("collector_scheduler_up",
                   "Whether the scheduler listed its jobs when last asked.", scheduler.up ? 1 : 0,
                   {{"source", source}});
      scrape.gauge("collector_scheduler_poll_seconds", "How long that took.",
                   to_seconds(scheduler.took), {{"source", source}});
    }
    for (const auto& [id, job] : collector_->jobs().running()) ++jobs[job.source()];
    for (const auto& [source, count] : jobs) {
      scrape.gauge("collector_jobs", "Jobs that are running or suspended.", count,
                   {{"source", source}});
    }
    scrape.counter("collector_job_reports_total", "Agents' reports on jobs.", job_reports_);
    scrape.gauge("collector_pinned_flows", "Flows that follow a job's connections.",
                 static_cast<double>(collector_->planner().temporary_flows().pins()));
  }

  void follow_file(std::optional<Topology> plan) {
    collector_->set_topology_problem(watch_.problem());
    if (!plan) return;
    commit();
    replace_collector(collector_->follow_file(clock_.now(), std::move(*plan)));
  }

  void replace_collector(std::unique_ptr<Collector> next) {
    if (!next) return;
    keeper_.start_over(*next);
    collector_ = std::move(next);
    spdlog::info("the topology is now {}, with {}",
                 topology_version_text(collector_->topology_version()),
                 collector_->topology().summary());
    commit();
    // They wait under the old topology's names for their hosts.
    for (const auto& [agent, poll] : std::exchange(polls_, {})) poll->notify();
  }

  // All that is kept of a plan request while it waits.
  struct Poll {
    std::string name;  // as the agent spells it
    uint64_t held_version;
    Time deadline;
  };

  tl::expected<Poll, http::Response> begin_poll(const http::Request& request) {
    wire::PlanRequest asked;
    if (const auto read = http::decode(request.content_type, request.body, asked); !read)
      return tl::unexpected(http::refusal(400, read.error().message));
    if (const auto problem = registration_problem(asked.registration()))
      return tl::unexpected(http::refusal(400, "the registration is malformed: " + *problem));
    Duration wait = kLongPoll;
    if (request.query.contains("wait_ms")) {
      const auto wait_ms = parse_number<uint32_t>(request.parameter("wait_ms"));
      if (!wait_ms) return tl::unexpected(http::refusal(400, "'wait_ms' is a whole number"));
      wait = std::min<Duration>(wait, std::chrono::milliseconds(*wait_ms));
    }
    if (auto refusal = desk_.check_agent(request.caller, asked.registration().agent()))
      return tl::unexpected(*refusal);
    if (auto refusal = desk_.check_poller(asked.registration())) return tl::unexpected(*refusal);
    if (const auto enrolled = collector_->enrol(clock_.now(), asked.registration()); !enrolled)
      return tl::unexpected(http::refusal(409, enrolled.error().message));
    return Poll{asked.registration().agent(), asked.held_version(), clock_.now() + wait};
  }

  Task<http::Response> plan(const http::Request& request) {
    const auto poll = begin_poll(request);
    if (!poll) co_return poll.error();
    const std::string agent = collector_->topology().host_name(poll->name);
    // An agent abandons a request when its NICs change, so only its newest is given anything.
    const auto news = std::make_shared<Signal>();
    polls_[agent] = news;
    const auto is_newest = [&] { return polls_.contains(agent) && polls_.at(agent) == news; };
    wire::PlanReply reply;
    while (is_newest()) {
      if (add_news(agent, poll->held_version, reply) || clock_.now() >= poll->deadline) {
        polls_.erase(agent);
      } else {
        co_await news->wait(poll->deadline - clock_.now());
      }
    }
    // It may have been revoked while it waited, and a plan holds the probe key.
    if (auto refusal = desk_.check_agent(request.caller, poll->name)) co_return *refusal;
    if (request.accept != http::kProtobuf) reply.ParseFromString(reply.SerializeAsString());
    co_return http::reply(request, reply);
  }

  // Returns whether there is any. The plan is added as it is on the wire, and so as a field that
  // the reply does not know.
  bool add_news(const std::string& agent, uint64_t held_version, wire::PlanReply& reply) {
    std::optional<std::string> plan = collector_->offer_plan(clock_.now(), agent, held_version);
    const bool has_plan = plan.has_value();
    if (plan) {
      *wire::PlanReply::GetReflection()->MutableUnknownFields(&reply)->AddLengthDelimited(
          wire::PlanReply::kPlanFieldNumber) = std::move(*plan);
    }
    for (wire::Burst& burst : collector_->take_bursts(clock_.now(), agent)) {
      *reply.add_bursts() = std::move(burst);
    }
    for (wire::Lookup& it : collector_->take_lookups(agent)) *reply.add_lookups() = std::move(it);
    return has_plan || reply.bursts_size() + reply.lookups_size() > 0;
  }

  http::Response probes(const http::Request& request) {
    wire::ProbeRequest asked;
    if (const auto read = http::decode(request.content_type, request.body, asked); !read) {
      return http::refusal(400, read.error().message);
    }
    if (asked.topology_version() != collector_->topology_version()) {
      return http::refusal(
          409, fmt::format("the request is for topology version {}, and the collector has {}",
                           asked.topology_version(), collector_->topology_version()));
    }
    if (const auto problem = request_problem(asked, collector_->topology())) {
      return http::refusal(400, "the request is malformed: " + *problem);
    }
    collector_->request(clock_.now(), asked);
    announce_news();
    return http::reply(request, google::protobuf::Empty());
  }

  Task<http::Response> reports(const http::Request& request) {
    wire::ReportBatch batch;
    if (const auto read = read_batch(request, batch); !read)
      co_return http::refusal(400, read.error().message);
    if (auto refusal = desk_.check_agent(request.caller, batch.reports(0).agent()))
      co_return *refusal;
    desk_.keep_to_itself(batch);
    const bool is_trouble = is_urgent(request, batch);
    if (auto refusal = shed(batch.reports(0).agent(), request.body.size(), is_trouble)) {
      collector_->on_shed(clock_.now(), batch);
      co_return *refusal;
    }
    collector_->ingest(clock_.now(), std::move(batch));
    wire::ReportReceipt receipt;
    receipt.set_agents(static_cast<uint32_t>(collector_->registry().agents().size()));
    co_return co_await once_stored(http::reply(request, receipt));
  }

  // Returns the refusal, if the reports are not to be taken now.
  std::optional<http::Response> shed(const std::string& agent, size_t bytes, bool is_trouble) {
    const Overload::Verdict verdict = overload_.admit(agent, bytes, is_trouble);
    if (verdict == Overload::Verdict::kTake) return std::nullopt;
    http::Response refusal;
    int seconds = 1;
    if (verdict == Overload::Verdict::kShed) {
      ++shed_["healthy"];
      refusal =
          http::refusal(503, "the collector is overloaded, and takes only reports of trouble");
      seconds = std::uniform_int_distribution(kLeastRetrySeconds, kMostRetrySeconds)(random_);
    } else if (verdict == Overload::Verdict::kFull) {
      ++shed_["full"];
      refusal = http::refusal(503, "the collector is overloaded, and has too much to commit");
    } else {
      ++shed_["flooding"];
      refusal = http::refusal(429, fmt::format("{}'s earlier reports are yet to be stored", agent));
    }
    refusal.headers["Retry-After"] = std::to_string(seconds);
    return refusal;
  }

  Task<> watch_delay() {
    const SmoothClock clock;
    for (;;) {
      const Time due = clock.now() + kDelayProbeInterval;
      co_await sleep_for(kDelayProbeInterval);
      overload_.on_delay(clock.now(), clock.now() - due);
      if (overload_.is_shedding()) collector_->on_overload();
    }
  }

  Task<http::Response> job_reports(const http::Request& request) {
    wire::JobReport report;
    if (const auto read = read_job_report(request, report); !read)
      co_return http::refusal(400, read.error().message);
    if (auto refusal = desk_.check_agent(request.caller, report.agent())) co_return *refusal;
    // They are not spooled, so they give way last.
    if (auto refusal = shed(report.agent(), request.body.size(), true)) co_return *refusal;
    hear(std::move(report));
    co_return co_await once_stored(http::reply(request, google::protobuf::Empty()));
  }

  Task<http::Response> declare(const http::Request& request) {
    api::JobDeclaration declaration;
    if (const auto read = http::decode(request.content_type, request.body, declaration); !read) {
      co_return http::refusal(400, read.error().message);
    }
    if (const auto problem = declaration_problem(declaration)) {
      co_return http::refusal(400, "the job is malformed: " + *problem);
    }
    if (const auto declared = collector_->declare(clock_.now(), declaration); !declared) {
      co_return http::refusal(409, declared.error().message);
    }
    if (!declaration.ended())
      *declaration.mutable_hosts() = collector_->jobs().running().at(declaration.id()).hosts();
    co_return co_await once_stored(http::reply(request, declaration));
  }

  Task<http::Response> once_stored(http::Response response) {
    const std::shared_ptr<Outcome> outcome = next_commit_;
    commit_wanted_.notify();
    while (!outcome->has_value()) co_await committed_.wait(kLongPoll);
    if (!**outcome) co_return http::refusal(503, (*outcome)->error().message);
    co_return response;
  }

  Task<http::Response> log(const http::Request& request) {
    if (request.query.contains("since")) co_return log_since(request);
    const bool resuming = request.query.contains("resume");
    const auto cursor =
        parse_number<uint64_t>(request.parameter(resuming ? "resume" : "after", "0"));
    if (!cursor) co_return http::refusal(400, "a cursor is a whole number");
    const uint64_t after = resuming ? store_->rewind(*cursor, LogKeeper::kReaderWarmUp) : *cursor;
    if (after == store_->head()) co_await committed_.wait(kLongPoll);
    co_return log_after(request, after);
  }

  http::Response log_since(const http::Request& request) {
    const auto since = parse_number<int64_t>(request.parameter("since"));
    if (!since || *since < 0) return http::refusal(400, "'since' is microseconds since 1970");
    return log_after(request, store_->rewind_to(from_micros(*since) - LogKeeper::kReaderWarmUp));
  }

  http::Response log_after(const http::Request& request, uint64_t cursor) {
    if (request.accept == http::kProtobuf) {
      auto bytes = store_->read_serialized(cursor, kLogBatchBytes);
      if (!bytes) return http::refusal(500, bytes.error().message);
      return {200, http::kProtobuf, std::move(*bytes)};
    }
    const auto batch = store_->read(cursor, kLogBatchBytes);
    return batch ? http::reply(request, *batch) : http::refusal(500, batch.error().message);
  }

  void follow_clock() {
    if (clock_state().in_doubt) {
      if (const auto theirs = collector_->registry().agents_time(clock_.now()))
        confirm_time(*theirs);
    }
    if (const Duration step = clock_.follow(trusted_time()); step > Duration())
      collector_->on_clock_step(step);
    const Duration before = std::exchange(log_lead_, clock_.now() - trusted_time());
    if (log_lead_ - before >= HeldClock::kLeastDoubted) spdlog::warn(log_lead_problem());
  }

  std::string log_lead_problem() const {
    if (log_lead_ < HeldClock::kLeastDoubted) return "";
    return fmt::format("dating its evidence {} ahead of its clock, which has gone back",
                       format_duration(log_lead_));
  }

  Task<> keep_ticking() {
    for (;;) {
      co_await sleep_for(kTickInterval);
      follow_clock();
      if (before_tick_) {
        const bool may_tick = co_await before_tick_();
        if (!may_tick) continue;
      }
      follow_file(watch_.poll());
      follow_schedulers();
      follow_maintenance();
      desk_.tick();
      collector_->tick(clock_.now());
      commit();
      replace_collector(collector_->follow_discovery(clock_.now()));
    }
  }

  Task<> keep_committing() {
    const SmoothClock clock;
    for (Duration delay = kCommitDelay;;) {
      co_await commit_wanted_.wait(24h);
      co_await sleep_for(delay);
      const Time begun = clock.now();
      commit();
      delay = std::clamp(kDelayPerCommitTime * (clock.now() - begun), kCommitDelay,
                         kLongestCommitDelay);
    }
  }

  void commit() {
    const Result<> result = keeper_.commit(clock_.now());
    if (result) {
      store_retry_.succeeded();
    } else {
      store_retry_.failed(result.error().message);
      ++commit_failures_;
    }
    *std::exchange(next_commit_, std::make_shared<Outcome>()) = result;
    overload_.on_commit();
    committed_.notify();
    announce_news();
  }

  void announce_news() {
    for (const std::string& agent : collector_->take_news()) {
      if (const auto poll = polls_.find(agent); poll != polls_.end()) poll->second->notify();
    }
  }

  asio::io_context& io_;

  TopologyWatch watch_;
  std::function<Task<bool>()> before_tick_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Collector> collector_;
  LogKeeper keeper_;
  LogClock clock_{Time()};
  Duration log_lead_{};
  FleetDesk desk_;
  std::shared_ptr<Outcome> next_commit_ = std::make_shared<Outcome>();
  Signal commit_wanted_;
  Signal committed_;
  std::map<std::string, std::shared_ptr<Signal>> polls_;  // by agent
  Retry store_retry_{"write the evidence log"};
  Overload overload_;
  std::map<std::string, uint64_t> shed_ = {{"flooding", 0}, {"full", 0}, {"healthy", 0}};
  std::minstd_rand random_{std::random_device()()};
  uint64_t commit_failures_ = 0;
  uint64_t job_reports_ = 0;
  std::map<std::string, FollowedScheduler> schedulers_;  // by source
};

}  // namespace

Result<std::unique_ptr<Service>> make_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials, Topology topology,
                                              TopologyWatch watch) {
  auto store = open_sqlite_store(config.daemon.data_dir / "collector.db");
  FABRICSCOPE_TRY(store);
  auto book =
      FleetBook::open(config.daemon.data_dir / "fleet.db", (*store)->probe_key(), wall_time());
  FABRICSCOPE_TRY(book);
  return make_shared_service(io, config, credentials, std::move(topology), std::move(watch),
                             {std::move(*store), std::move(*book)});
}

Result<std::unique_ptr<SharedService>> make_shared_service(asio::io_context& io,
                                                           const Config& config,
                                                           const Credentials& credentials,
                                                           Topology topology, TopologyWatch watch,
                                                           Keeping keeping) {
  if (topology.discovered()) {
    spdlog::info("there is no --topology, so the fabric will be discovered");
  } else if (topology.nics().empty()) {
    spdlog::warn("no host has a link in the topology, so nothing will be probed");
  } else {
    spdlog::info("the topology has {}", topology.summary());
  }
  const auto sightings = keeping.store->sightings();
  if (!sightings) spdlog::warn("{}; starting afresh", sightings.error().message);
  auto collector =
      std::make_unique<Collector>(std::move(topology), config.probes, keeping.store->probe_key(),
                                  std::random_device()(), sightings.value_or(stored::Sightings()));
  auto service = std::make_unique<CollectorService>(io, config, credentials, std::move(collector),
                                                    std::move(watch), std::move(keeping));
  FABRICSCOPE_TRY(service->restore());
  return service;
}

}  // namespace fabricscope::collector
