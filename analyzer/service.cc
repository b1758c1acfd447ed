#include "analyzer/service.h"

#include <google/protobuf/empty.pb.h>

#include "analyzer/alert_service.h"
#include "analyzer/api/acceptance_route.h"
#include "analyzer/api/fleet_routes.h"
#include "analyzer/api/incident_routes.h"
#include "analyzer/api/plane_routes.h"
#include "analyzer/api/recovery_routes.h"
#include "analyzer/api/routes.h"
#include "analyzer/catch_up_service.h"
#include "analyzer/duty_service.h"
#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/live_jobs/job_book.h"
#include "analyzer/metrics/fabric_metrics.h"
#include "analyzer/port_plans/port_planning.h"
#include "common/base/text.h"
#include "common/base/trusted_time.h"
#include "common/daemon/event_loop.h"
#include "common/http/client.h"
#include "common/sqlite/fault_metrics.h"

namespace fabricscope::analyzer {
namespace {

// The collector writes a tick every second, so a longer wait means that it is in trouble.
constexpr Duration kCurrentFor = 10s;
constexpr Duration kReadLimit = 30s;
// A crash costs no more than reading this much of the log again.
constexpr Duration kSaveInterval = 10s;
// Bursts that are later than this have been overtaken by the next tick's.
constexpr Duration kProbeRequestLimit = 2s;
constexpr Duration kConfirmationInterval = 10s;
// Queries wait for no more than these, or one tick.
constexpr int kRecordsATurn = 256;
constexpr int kMostChecks = 8;
constexpr int kMostPlannings = 4;

std::filesystem::path hook_state_dir(const Config& config) {
  return std::filesystem::absolute(config.daemon.data_dir / "hooks");
}

bool follow_outcome(const Result<>& outcome, Retry& retry) {
  if (outcome) {
    retry.succeeded();
  } else {
    retry.failed(outcome.error().message);
  }
  return outcome.has_value();
}

class AnalyzerService : public Service {
 public:
  AnalyzerService(asio::io_context& io, const Config& config, const Credentials& credentials,
                  IncidentStore store, JobHistory job_history, WatchLog watch_log,
                  ticket::HardwareLog hardware, recovery::Journal journal,
                  archive::Archive::Files archived, const stored::Progress& progress)
      : io_(io),
        credentials_(credentials),
        store_(std::move(store)),
        job_history_(std::move(job_history)),
        watch_log_(std::move(watch_log)),
        hardware_(std::move(hardware)),
        engine_(progress),
        recovery_(
            io, config.recovery, std::move(journal), engine_, [this] { return stale(); },
            hook_state_dir(config)),
        archive_(config.retention, std::move(archived), store_, hardware_.rows(),
                 recovery_.recovery().journal()),
        duty_(io, config.daemon, credentials.collector, recovery_),
        alerts_(io, config.alertmanager, config.daemon.data_dir / "alerts.state"),
        catch_up_(io, credentials.collector, config.daemon.data_dir / "late-reports.tmp", progress,
                  {.live = engine_,
                   .store = store_,
                   .on_tick = std::bind_front(&AnalyzerService::record_past_tick, this),
                   .save = std::bind_front(&AnalyzerService::save_with, this)}),
        client_(io, credentials.collector),
        probe_client_(io, credentials.collector),
        read_retry_(fmt::format("read from the collector at {}", credentials.collector.text())) {}

  void start(http::Server& server) override {
    engine_.after_each_tick([this] { record_tick(); });
    add_routes(server, sources_);
    add_fleet_routes(server, io_, credentials_.collector);
    add_plane_routes(server, sources_);
    add_recovery_routes(server, recovery_);
    server.route("GET", "/v1/acceptance", [this](const auto& request) {
      return show_cable_readings(sources_, seen_, request);
    });
    server.route_waiting("POST", "/v1/check",
                         [this](const auto& request) { return check(request); });
    server.route_waiting("POST", "/v1/plan/ports",
                         [this](const auto& request) { return plan_ports(request); });
    spawn(io_, follow_log());
    spawn(io_, catch_up_.run());
    spawn(io_, request_probes());
    spawn(io_, follow_confirmed_cables());
    spawn(io_, recovery_.keep_time());
    spawn(io_, alerts_.run(sources_, [this] { return duty_.may_alert(); }));
    spawn(io_, duty_.run());
  }

  std::string why_not_ready() const override {
    for (const std::string& problem :
         {stale().value_or(""), save_retry_.problem(), history_retry_.problem(),
          watch_retry_.problem(), hardware_retry_.problem(), recovery_.problem()}) {
      if (!problem.empty()) return problem;
    }
    return "";
  }

  void describe(Scrape& scrape) const override {
    metrics_.describe(engine_, open_incidents(sources_), !stale(), scrape);
    describe_plane_metrics(engine_.evidence(), scrape);
    recovery_.describe(scrape);
    duty_.describe(scrape);
    alerts_.describe(scrape);
    archive_.describe(scrape);
    sqlite::describe_faults(scrape);
    catch_up_.describe(scrape);
  }

  void set_upkeep_problem(const std::string& problem) override { upkeep_problem_ = problem; }

  Task<> stop() override {
    co_await recovery_.stop();
    save();
  }

 private:
  std::optional<std::string> stale() const {
    std::string cause = read_retry_.problem();
    if (cause.empty() && clock_.now() - level_at_ <= kCurrentFor) {
      if (!engine_.evidence().last_tick().cut_off()) return std::nullopt;
      return "Nearly all agents have fallen silent together, so none is accused. Check the "
             "collector's network and credentials, and whether the hosts have power.";
    }
    if (cause.empty()) {
      cause = head_ > engine_.applied() ? fmt::format("is {} behind the collector",
                                                      count_of(head_ - engine_.applied(), "record"))
                                        : "is waiting for the collector";
    }
    const Time newest = engine_.evidence().now();
    return fmt::format("The analyzer {}. {}", cause,
                       newest == Time()
                           ? "It has no evidence yet."
                           : fmt::format("Its evidence ends at {}.", format_time(newest)));
  }

  std::optional<std::string> why_no_probes() const {
    const auto standing_by = recovery_.duty().stands_by();
    return standing_by ? standing_by : stale();
  }

  std::vector<std::string> warnings_of_acting() const {
    std::vector<std::string> warnings = duty_.warnings(read_retry_.problem().empty());
    for (std::string& it : alerts_.warnings()) warnings.push_back(std::move(it));
    return warnings;
  }

  Task<> follow_log() {
    for (;;) {
      const std::string target = engine_.applied() == 0
                                     ? fmt::format("/v1/log?resume={}", engine_.judged())
                                     : fmt::format("/v1/log?after={}", engine_.applied());
      google::protobuf::Arena arena(arena_for_batches());
      auto& batch = *google::protobuf::Arena::CreateMessage<wire::LogBatch>(&arena);
      const http::CallResult called = co_await client_.get(target, batch, kReadLimit);
      if (!called) {
        co_await sleep_for(read_retry_.failed(called.error().message));
        continue;
      }
      read_retry_.succeeded();
      for (int first = 0; take_turn(batch, first);) co_await give_way();
    }
  }

  // Reading the log tells of any trouble with the collector.
  Task<> follow_confirmed_cables() {
    http::Client client(io_, credentials_.collector);
    const std::string target = "/v1/confirmed-cables";
    for (;;) {
      api::ConfirmedCables cables;
      const http::CallResult called = co_await client.get(target, cables, kReadLimit);
      if (called) seen_.set_confirmed(std::move(cables));
      co_await sleep_for(kConfirmationInterval);
    }
  }

  Task<> request_probes() {
    for (;;) {
      if (!wanted_) co_await judged_.wait(kReadLimit);
      const std::optional<wire::ProbeRequest> request = std::exchange(wanted_, {});
      if (!request || recovery_.duty().stands_by()) continue;
      google::protobuf::Empty reply;
      const http::CallResult called =
          co_await probe_client_.post("/v1/probes", *request, reply, kProbeRequestLimit);
      if (called) {
        probe_retry_.succeeded();
      } else {
        probe_retry_.failed(called.error().message);
      }
    }
  }

  Task<http::Response> check(const http::Request& request) {
    api::CheckRequest asked;
    if (const auto read = http::decode(request.content_type, request.body, asked); !read) {
      co_return http::refusal(400, read.error().message);
    }
    if (const auto why = why_no_probes()) co_return http::refusal(503, *why);
    if (checks_running_ == kMostChecks) {
      co_return http::refusal(
          503, fmt::format("{} checks are running; ask again when one is over", kMostChecks));
    }
    const auto started = engine_.start_check(asked);
    if (!started) co_return http::refusal(400, started.error().message);
    ++checks_running_;
    const Time deadline = clock_.now() + 2 * Check::kLongest;
    while (!(*started)->result() && !stale() && clock_.now() < deadline) {
      co_await judged_.wait(kCurrentFor);
    }
    --checks_running_;
    if (!(*started)->result())
      co_return http::refusal(503, stale().value_or("the check was cut short; ask again"));
    api::Check result = (*started)->result().value_or(api::Check());
    for (api::Incident& it : *result.mutable_incidents())
      recovery_.recovery().annotate(trusted_time(), {&it, 1});
    if (!probe_retry_.problem().empty())
      result.add_warnings("The analyzer " + probe_retry_.problem() + ".");
    co_return http::reply(request, result);
  }

  Task<http::Response> plan_ports(const http::Request& request) {
    api::PortPlanRequest asked;
    if (const auto read = http::decode(request.content_type, request.body, asked); !read) {
      co_return http::refusal(400, read.error().message);
    }
    if (const auto why = why_no_probes()) co_return http::refusal(503, *why);
    if (plannings_running_ == kMostPlannings) {
      co_return http::refusal(
          503, fmt::format("{} plans are being made; ask again when one is done", kMostPlannings));
    }
    const auto started = PortPlanning::start(engine_.evidence(), asked);
    if (!started) co_return http::refusal(400, started.error().message);
    engine_.run(*started);
    ++plannings_running_;
    const Time deadline = clock_.now() + (*started)->length() + kCurrentFor;
    while (!(*started)->result() && !stale() && clock_.now() < deadline) {
      co_await judged_.wait(kCurrentFor);
    }
    --plannings_running_;
    auto plan = (*started)->result().value_or(
        fail("{}", stale().value_or("the plan was cut short; ask again")));
    if (!plan) co_return http::refusal(503, plan.error().message);
    if (!probe_retry_.problem().empty())
      plan->add_warnings("The analyzer " + probe_retry_.problem() + ".");
    co_return http::reply(request, *plan);
  }

  // Takes some records from `first` on, and moves it past them. Returns whether there are more.
  bool take_turn(const wire::LogBatch& batch, int& first) {
    int end = first;
    while (end < std::min(first + kRecordsATurn, batch.records_size()) &&
           !batch.records(end++).has_tick()) {
    }
    head_ = batch.head();
    const Time evidence_was = engine_.evidence().now();
    if (!engine_.apply(batch, first, end)) {
      level_at_ = Time();
      catch_up_.forget();
      return false;
    }
    for (; first < end; ++first) {
      seen_.add(engine_.evidence(), batch.records(first));
      catch_up_.note(batch.records(first));
    }
    add_unsaved(engine_.take_resolved());
    has_ticked_ |= engine_.evidence().now() != evidence_was;
    if (end < batch.records_size()) return true;
    if (std::exchange(has_ticked_, false)) after_ticks();
    return false;
  }

  void after_ticks() {
    if (engine_.applied() == head_) {
      level_at_ = clock_.now();
      confirm_time(engine_.evidence().now());
    }
    // While it catches up, the engine asks for probes that were due long ago.
    if (auto request = engine_.take_follow_up(); request && !stale()) wanted_ = std::move(request);
    judged_.notify();
    const size_t open = engine_.tracker().open().size();
    if (std::exchange(open_when_checked_, open) != open || !unsaved_.empty() ||
        clock_.now() - saved_at_ >= kSaveInterval) {
      save();
    }
    recovery_.step();
  }

  void add_unsaved(std::vector<api::Incident> resolved) {
    if (resolved.empty()) return;
    recovery_.recovery().annotate_for_the_record(trusted_time(), resolved);
    unsaved_.insert(unsaved_.end(), resolved.begin(), resolved.end());
  }

  void save_with(std::vector<api::Incident> resolved) {
    add_unsaved(std::move(resolved));
    save();
  }

  void record_past_tick(const Engine& past) {
    hardware_.note(past.evidence(), past.tracker().tracked());
    archive_.evidence().note(past);
  }

  std::vector<std::string> own_warnings() const {
    std::vector<std::string> warnings = warnings_of_acting();
    if (std::string late = catch_up_.warning(); !late.empty()) warnings.push_back(std::move(late));
    return warnings;
  }

  void record_tick() {
    metrics_.on_tick(engine_);
    status_.step(engine_.evidence());
    if (!engine_.evidence().last_tick().cut_off())
      store_.note_tick(engine_.evidence().now(), engine_.evidence().topology().host_count());
    watch_log_.look(engine_);
    hardware_.note(engine_.evidence(), engine_.tracker().tracked());
    archive_.on_tick(engine_);
    job_history_.begin_tick(engine_.evidence().now());
    for (const auto& [id, job] : engine_.evidence().jobs().jobs())
      job_history_.record(job, engine_.job_fabric().network_of(job));
  }

  void save() {
    saved_at_ = clock_.now();
    // First, since the ticks that the incidents' store has passed are not judged again.
    follow_outcome(archive_.count_write("jobs.db", job_history_.save()), history_retry_);
    follow_outcome(archive_.count_write("watch.db", watch_log_.save()), watch_retry_);
    follow_outcome(archive_.count_write("hardware.db", hardware_.save()), hardware_retry_);
    archive_.save();
    stored::Progress progress = engine_.progress();
    catch_up_.store_in(progress);
    const Result<> saved = store_.save(progress, unsaved_);
    if (follow_outcome(archive_.count_write("analyzer.db", saved), save_retry_)) unsaved_.clear();
    archive_.bound(unsaved_);
    archive_.prune(engine_, unsaved_);
  }

  asio::io_context& io_;
  const Credentials& credentials_;
  SmoothClock clock_;
  IncidentStore store_;
  JobHistory job_history_;
  WatchLog watch_log_;
  ticket::HardwareLog hardware_;
  Engine engine_;
  mutable FabricMetrics metrics_;
  StatusKeeper status_;
  acceptance::SeenCables seen_;
  RecoveryService recovery_;
  archive::Archive archive_;
  DutyService duty_;
  AlertService alerts_;
  CatchUpService catch_up_;
  std::vector<api::Incident> unsaved_;
  std::string upkeep_problem_;
  Sources sources_{.credentials = credentials_,
                   .upkeep_problem = upkeep_problem_,
                   .engine = engine_,
                   .status = status_,
                   .store = store_,
                   .job_history = job_history_,
                   .watch_log = watch_log_,
                   .hardware = hardware_,
                   .archive = archive_,
                   .recovery = recovery_.recovery(),
                   .unsaved = unsaved_,
                   .stale = std::bind_front(&AnalyzerService::stale, this),
                   .alert_warnings = std::bind_front(&AnalyzerService::own_warnings, this)};
  http::Client client_;
  http::Client probe_client_;
  Retry read_retry_;
  Retry probe_retry_{"ask the collector for follow-up probes"};
  std::optional<wire::ProbeRequest> wanted_;
  Signal judged_;
  int checks_running_ = 0;
  int plannings_running_ = 0;
  Retry save_retry_{"store the incidents"};
  Retry history_retry_{"store the history of jobs"};
  Retry watch_retry_{"store what was watched"};
  Retry hardware_retry_{"store the serial numbers of suspects"};
  uint64_t head_ = 0;
  Time level_at_;            // when the engine last reached the head of a log that was moving
  bool has_ticked_ = false;  // in the batch that it is taking
  Time saved_at_;
  size_t open_when_checked_ = 0;
};

}  // namespace

Result<std::unique_ptr<Service>> make_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials) {
  auto store = IncidentStore::open(config.daemon.data_dir / "analyzer.db");
  FABRICSCOPE_TRY(store);
  const auto progress = store->load();
  FABRICSCOPE_TRY(progress);
  auto job_history = JobHistory::open(config.daemon.data_dir / "jobs.db", config.job_history,
                                      config.retention.job_history_bytes);
  FABRICSCOPE_TRY(job_history);
  auto watch_log = WatchLog::open(config.daemon.data_dir / "watch.db", config.job_history,
                                  config.retention.job_history_bytes);
  FABRICSCOPE_TRY(watch_log);
  auto hardware = ticket::HardwareLog::open(config.daemon.data_dir / "hardware.db");
  FABRICSCOPE_TRY(hardware);
  auto journal = recovery::Journal::open(config.daemon.data_dir / "recovery.db");
  FABRICSCOPE_TRY(journal);
  auto archived = archive::Archive::Files::open(config.daemon.data_dir);
  FABRICSCOPE_TRY(archived);
  std::error_code error;
  std::filesystem::create_directory(hook_state_dir(config), config.daemon.data_dir, error);
  if (error) return fail("cannot make {}: {}", hook_state_dir(config).string(), error.message());
  return std::make_unique<AnalyzerService>(
      io, config, credentials, std::move(*store), std::move(*job_history), std::move(*watch_log),
      std::move(*hardware), std::move(*journal), std::move(*archived), *progress);
}

}  // namespace fabricscope::analyzer
