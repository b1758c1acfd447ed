#include "collector/cluster/cluster_service.h"

#include <spdlog/spdlog.h>

#include "collector/cluster/intake.h"
#include "collector/cluster/membership.h"
#include "collector/cluster/ownership.h"
#include "common/base/trusted_time.h"
#include "common/daemon/own_name.h"

namespace fabricscope::collector {
namespace {

constexpr Duration kTakeNewsEvery = 100ms;

class ClusterService : public Service {
 public:
  ClusterService(asio::io_context& io, const Config& config, const Credentials& credentials,
                 Topology topology)
      : io_(io),
        config_(config),
        credentials_(credentials),
        topology_(std::move(topology)),
        membership_(config.clickhouse, name_of_daemon(config.daemon)),
        intake_(io, config.clickhouse, {config.fleet, credentials, topology_, book_, problem_}) {}

  void start(http::Server& server) override {
    intake_.start(server);
    server.answer_unknown_routes(http::refusal(421,
                                               "this collector takes only reports now; ask the "
                                               "owner, or list all the collectors with commas"));
    spawn(io_, follow_news(server));
  }

  std::string why_not_ready() const override {
    for (const std::string& problem :
         {problem_, intake_.problem(), ownership_ ? ownership_->problem() : "",
          owner() != nullptr ? owner()->why_not_ready() : ""}) {
      if (!problem.empty()) return problem;
    }
    return "";
  }

  void describe(Scrape& scrape) const override {
    scrape.gauge("collector_owner", "Whether this collector owns the log and the plans.",
                 owner() != nullptr && !must_start_over() ? 1 : 0);
    scrape.gauge("collector_term", "Rises with each takeover.",
                 static_cast<double>(news_.latest_term));
    scrape.gauge("collector_members",
                 "Collectors that have written to ClickHouse in the last 10 s.",
                 static_cast<double>(count_live(trusted_time(), news_.members)));
    scrape.gauge("collector_clickhouse_up", "Whether ClickHouse answered when it was last asked.",
                 news_.problem.empty() ? 1 : 0);
    scrape.counter("collector_clickhouse_failures_total",
                   "Reads and writes of ClickHouse that failed.",
                   news_.failures + intake_.failures() + (ownership_ ? ownership_->failures() : 0));
    intake_.describe(scrape);
    if (owner() == nullptr) return;
    ownership_->describe(scrape);
    owner()->describe(scrape);
  }

  void set_upkeep_problem(const std::string& problem) override {
    if (owner() != nullptr) owner()->set_upkeep_problem(problem);
  }

  void reload() override {
    if (owner() != nullptr) owner()->reload();
  }

  // What it holds in memory may be ahead of the log that goes on.
  bool must_start_over() const override { return owner() != nullptr && ownership_->is_deposed(); }

  Task<> stop() override {
    if (owner() != nullptr) co_await ownership_->stop();
  }

 private:
  Service* owner() const { return ownership_ ? ownership_->service() : nullptr; }

  void take_news() {
    const uint64_t failures = news_.failures;
    news_ = membership_.take_news();
    for (const stored::Fleet& it : std::exchange(news_.fleet, {})) book_.follow(it);
    if (news_.problem.empty()) {
      retry_.succeeded();
      // The owner has the agents to tell whether a jump of the clock was a correction.
      if (clock_state().in_doubt && !ownership_ && !news_.members.empty())
        confirm_time(news_.members.front().at);
    } else if (news_.failures != failures) {
      retry_.failed(news_.problem);
    }
    problem_ = news_.problem.empty() ? "" : "cannot use its store: " + news_.problem;
    if (problem_.empty() && !book_.control().has_key())
      problem_ = "is waiting for a first owner to begin the log";
  }

  Task<> follow_news(http::Server& server) {
    for (;;) {
      take_news();
      if (!ownership_ && news_.term != 0) {
        ownership_ =
            std::make_unique<Ownership>(io_, config_, credentials_, news_.term, intake_, problem_);
        spawn(io_, take_over(server));
      } else if (owner() != nullptr) {
        if (news_.latest_term > ownership_->term()) ownership_->on_deposed();
        ownership_->set_warnings(warnings_of(trusted_time(), news_.members));
      }
      co_await sleep_for(kTakeNewsEvery);
    }
  }

  Task<> take_over(http::Server& server) {
    spdlog::info("taking over the log and the plans, in term {}", news_.term);
    Topology copy = topology_;
    const Result<> begun = co_await ownership_->begin(server, std::move(copy));
    if (begun) co_return;
    spdlog::error("cannot take over: {}", begun.error().message);
    membership_.give_up();
    ownership_.reset();
  }

  asio::io_context& io_;
  const Config& config_;
  const Credentials& credentials_;
  const Topology topology_;
  FleetBook book_;
  Membership membership_;
  Membership::News news_;
  Retry retry_{"use the store"};
  std::string problem_ = "is starting";  // completes "the collector ..."
  Intake intake_;
  std::unique_ptr<Ownership> ownership_;
};

}  // namespace

std::unique_ptr<Service> make_cluster_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials, Topology topology) {
  spdlog::info("sharing the database {} of ClickHouse at {}", config.clickhouse.database,
               config.clickhouse.url);
  return std::make_unique<ClusterService>(io, config, credentials, std::move(topology));
}

}  // namespace fabricscope::collector
