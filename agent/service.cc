#include "agent/service.h"

#include <boost/asio/post.hpp>
#include <spdlog/spdlog.h>

#include "agent/agent_metrics.h"
#include "agent/counter_metrics.h"
#include "agent/counter_readers.h"
#include "agent/delivery/courier.h"
#include "agent/delivery/state_file.h"
#include "agent/enrolment.h"
#include "agent/jobs/job_reporter.h"
#include "agent/nics/link_watch.h"
#include "agent/nics/scanner.h"
#include "agent/probe_thread.h"
#include "common/daemon/event_loop.h"
#include "common/http/client.h"

namespace fabricscope::agent {
namespace {

// The collector answers a plan request within 20 s, even with nothing new.
constexpr Duration kPlanLimit = 30s;
constexpr Duration kFarewellLimit = 1s;
// Events come in flurries, and a GID follows its address by a moment.
constexpr Duration kSettleTime = 200ms;
constexpr Duration kShortestScanGap = 1s;
// Not every change raises an event, so the host is also read on a schedule, sooner for a while
// after a NIC has failed to open.
constexpr Duration kLongestScanGap = 60s;
constexpr Duration kCollectInterval = 1s;
constexpr const char* kNoNics =
    "found no fabric NIC that is up and has an address; check them, or name them under nics in the "
    "config";

std::string ports_of(const wire::Plan& plan) {
  std::string ports = plan.discovering() ? "and any others" : "";
  for (const wire::Plan::Port& port : plan.ports()) ports += port.SerializeAsString();
  return ports;
}

// A topology file has no such host.
bool is_stranger(const wire::Plan& plan) {
  return plan.version() != 0 && !plan.in_topology() && !plan.discovering();
}

class AgentService : public Service {
 public:
  AgentService(asio::io_context& io, const Config& config, const Credentials& credentials,
               std::optional<IdentityFile> identity, StateFile state, Spool spool)
      : io_(io),
        config_(config),
        scanner_(io, config, [this](const Inventory& inventory) { use_nics(inventory); }),
        enrolment_(io, config, credentials, std::move(identity)),
        state_(std::move(state)),
        agents_(state_.agents()),
        plan_client_(io, enrolment_.collector()),
        plan_retry_(
            fmt::format("get a plan from the collector at {}", credentials.collector.url.text())),
        probes_(config.name, state_.state().epoch(), callbacks()),
        courier_(io, enrolment_.collector(), config.name, std::move(spool), probes_.clock(),
                 agents_),
        counters_(config, probes_.clock(), true),
        jobs_(io, config, enrolment_.collector(), probes_.clock(), agents_) {}

  void start(http::Server& server) override {
    jobs_.start(server);
    if (const auto watching = watch_links(io_, [this] { ask_for_scan(); }); !watching) {
      spdlog::warn("{}; changes will be noticed within a minute", watching.error().message);
    }
    if (state_.state().has_plan()) {
      spdlog::info("resuming the plan kept on disk");
      probes_.with_agent([&](Agent& agent, Time now) { agent.set_plan(now, plan()); });
      poll_switches_of(plan());
    }
    spawn(io_, enrolment_.keep_enrolled());
    spawn(io_, follow_plans());
    spawn(io_, follow_host());
    spawn(io_, collect_counters());
  }

  std::string why_not_ready() const override {
    if (!enrolment_.problem().empty()) return enrolment_.problem();
    if (plan().version() == 0) {
      return plan_retry_.problem().empty() ? "waiting for a first plan" : plan_retry_.problem();
    }
    if (!config_.switches.empty()) return "";
    if (is_stranger(plan())) return fmt::format("the topology has no host named {}", config_.name);
    if (!has_nics_) return kNoNics;
    return "";
  }

  bool is_alive(Duration within) const override { return probes_.since_last_run() < within; }
  void on_new_credentials() override { enrolment_.on_new_credentials(); }

  void describe(Scrape& scrape) const override {
    enrolment_.describe(scrape);
    scrape.gauge("agent_paused", "Whether an operator has paused its probes.",
                 plan().paused() ? 1 : 0);
    probes_.with_agent([&](const Agent& agent, Time) { describe_agent(agent, scrape); });
    describe_counters(counters_.ledgers(), probes_.clock().now(), scrape);
    jobs_.describe(scrape);
    scrape.gauge("agent_collector_reachable", "Whether the last plan request succeeded.",
                 plan_retry_.problem().empty() ? 1 : 0);
    scrape.gauge("agent_nic_scan_stuck", "Whether a reading of the host's NICs is blocked.",
                 scanner_.is_stuck() ? 1 : 0);
    courier_.describe(scrape);
    const auto describe_file = [&](const char* file, uint64_t damaged, uint64_t write_failures) {
      scrape.counter("agent_damaged_files_total", "Files that could not be read or failed a check.",
                     damaged, {{"file", file}});
      scrape.counter("agent_write_failures_total", "Writes to the data folder that failed.",
                     write_failures, {{"file", file}});
    };
    describe_file("spool", courier_.counts().damaged, courier_.counts().write_failures);
    describe_file("state", state_.was_damaged() ? 1 : 0, state_.write_failures());
  }

  Task<> stop() override {
    stopping_ = true;
    counters_.stop(kFarewellLimit);
    // Queued behind the reports that the probing thread has already handed over.
    probes_.with_agent([&](Agent& agent, Time now) {
      agent.stop(now);
      hand_over(agent.take_reports());
    });
    co_await sleep_for(1ms);
    co_await courier_.finish(kFarewellLimit);
  }

 private:
  const wire::Plan& plan() const { return state_.state().plan(); }

  ProbeThread::Callbacks callbacks() {
    return {
        .on_reports = [this](std::vector<wire::Report> reports) { hand_over(std::move(reports)); },
        .on_breakage = [this] { asio::post(io_, [this] { ask_for_scan(); }); },
        .on_crash =
            [this](const std::exception_ptr& thrown) {
              asio::post(io_, [thrown] { std::rethrow_exception(thrown); });
            }};
  }

  void hand_over(std::vector<wire::Report> reports) {
    asio::post(io_, [this, reports = std::move(reports)] { courier_.add(reports); });
  }

  void ask_for_scan() {
    scan_wanted_ = true;
    host_changed_.notify();
  }

  wire::Registration registration() {
    wire::Registration own =
        probes_.with_agent([](const Agent& agent, Time) { return agent.registration(); });
    // A poller's thread holds its InfiniBand port until it ends.
    own.set_paused(own.paused() && counters_.is_idle());
    own.mutable_labels()->Assign(config_.labels.begin(), config_.labels.end());
    for (const SwitchConfig& it : config_.switches) {
      own.add_switches(it.name);
      if (it.is_subnet) own.add_subnets(it.name);
    }
    return own;
  }

  void poll_switches_of(const wire::Plan& plan) {
    if (plan.paused()) return counters_.dismiss_all();
    counters_.set_switches({plan.switches().begin(), plan.switches().end()});
  }

  Task<> collect_counters() {
    for (;;) {
      co_await sleep_for(kCollectInterval);
      for (Ledger::News& news : counters_.collect()) {
        probes_.with_agent([&](Agent& agent, Time now) {
          agent.add_counters(now, std::move(news.report), news.urgent);
        });
      }
      if (plan().paused()) register_if_changed(registration());
      courier_.persist_what_waits();
      state_.set_agents(agents_);
    }
  }

  Task<> scan() {
    if (plan().version() == 0 || stopping_) co_return;
    // One look gives a paused agent the names of its NICs. After that it leaves them alone.
    if (std::exchange(has_scanned_, true) && plan().paused()) co_return;
    co_await scanner_.scan(plan().discovering() && config_.selection.only.empty());
  }

  void use_nics(const Inventory& inventory) {
    if (stopping_) return;
    const auto choices = select_nics(inventory, plan(), config_.selection);
    const bool had_nics = std::exchange(has_nics_, !plan().discovering() || !choices.empty());
    if (had_nics && !has_nics_ && config_.switches.empty()) spdlog::warn(kNoNics);
    probes_.with_agent([&](Agent& agent, Time now) { agent.set_nics(now, choices); });
    if (plan().paused()) return;
    if (config_.reads_nic_counters) counters_.set_nics(nic_targets(choices));
    if (config_.asks_lldpd) counters_.set_lldp_nics(nic_targets(choices));
    jobs_.set_nics(choices);

    const wire::Registration current = registration();
    troubled_ =
        !has_nics_ || std::any_of(current.nics().begin(), current.nics().end(),
                                  [](const wire::Nic& nic) { return !nic.problem().empty(); });
    register_if_changed(current);
  }

  // The request that is waiting at the collector carries the old registration.
  void register_if_changed(const wire::Registration& current) {
    if (current.SerializeAsString() != registered_ && !registered_.empty()) {
      registered_.clear();
      plan_client_.cancel();
    }
  }

  Task<> follow_host() {
    for (Duration gap = kShortestScanGap;;) {
      if (!scan_wanted_) co_await host_changed_.wait(troubled_ ? gap : kLongestScanGap);
      co_await sleep_for(kSettleTime);
      gap = std::exchange(scan_wanted_, false) ? kShortestScanGap
                                               : std::min(gap * 2, kLongestScanGap);
      co_await scan();
      co_await sleep_for(kShortestScanGap);
    }
  }

  Task<> follow_plans() {
    co_await scan();
    co_await enrolment_.until_enrolled();
    co_await sleep_for(plan_backoff_.at_start());
    while (!stopping_) {
      wire::PlanRequest request;
      *request.mutable_registration() = registration();
      // Until it is known it wants an answer at once, as its reports wait for that.
      if (is_known_) request.set_held_version(plan().version());
      registered_ = request.registration().SerializeAsString();
      wire::PlanReply reply;
      const http::CallResult called =
          co_await plan_client_.post("/v1/plan", request, reply, kPlanLimit);
      if (std::exchange(registered_, {}).empty() && !called) continue;
      const bool is_answered = called || called.error().status != 0;
      if (is_answered && !std::exchange(is_known_, true)) spawn(io_, courier_.keep_delivering());
      if (!is_answered && plan_retry_.problem().empty()) courier_.expect_restart();
      if (called) {
        co_await follow(reply);
      } else {
        if (called.error().status == 401) enrolment_.doubt();
        co_await sleep_for(rest_after(called.error()));
      }
    }
  }

  Task<> follow(const wire::PlanReply& reply) {
    const auto problem = reply.has_plan() ? plan_problem(reply.plan()) : std::nullopt;
    if (reply.has_plan() && !problem && adopt(reply.plan())) {
      co_await scan();
      if (troubled_) ask_for_scan();
    }
    if (reply.bursts_size() + reply.lookups_size() > 0) start_follow_up(reply);
    if (problem) {
      const Duration rest = rest_after({.message = "the plan is unusable: " + *problem});
      co_await sleep_for(rest);
    } else {
      plan_retry_.succeeded();
      plan_backoff_.on_success();
    }
  }

  Duration rest_after(const http::CallError& error) {
    plan_retry_.failed(error.message);
    if (error.retry_after) return plan_backoff_.after_being_put_off(*error.retry_after);
    return plan_backoff_.after_failure(probes_.clock().now(),
                                       is_known_ ? Backoff::Turn::kSecond : Backoff::Turn::kFirst);
  }

  void start_follow_up(const wire::PlanReply& reply) {
    probes_.with_agent([&](Agent& agent, Time now) {
      agent.add_bursts(now, {reply.bursts().begin(), reply.bursts().end()});
      agent.add_lookups(now, {reply.lookups().begin(), reply.lookups().end()});
    });
    probes_.wake();
  }

  // Returns whether the host must be read again for it.
  bool adopt(const wire::Plan& fresh) {
    if (stopping_ || fresh.version() == plan().version()) return false;
    const bool pause_changes = fresh.paused() != plan().paused();
    if (pause_changes) spdlog::warn(fresh.paused() ? "probes are paused" : "probes are resumed");
    const bool ports_changed =
        plan().version() == 0 || ports_of(fresh) != ports_of(plan()) || pause_changes;
    if (is_stranger(fresh) && !is_stranger(plan()) && config_.switches.empty()) {
      spdlog::warn("the collector's topology has no host named {}; add it there, or pass --name",
                   config_.name);
    }
    spdlog::debug("plan {}: probing {} flows, answering {}", fresh.version(), fresh.probed_size(),
                  fresh.answered_size());
    probes_.with_agent([&](Agent& agent, Time now) { agent.set_plan(now, fresh); });
    poll_switches_of(fresh);
    state_.save_plan(fresh);
    return ports_changed;
  }

  asio::io_context& io_;
  const Config& config_;
  Scanner scanner_;
  Enrolment enrolment_;
  StateFile state_;
  uint32_t agents_;  // in the fleet, as far as it knows
  http::Client plan_client_;
  Retry plan_retry_;
  Backoff plan_backoff_{agents_};
  Signal host_changed_;
  std::string registered_;  // in the plan request now in flight, if any
  bool is_known_ = false;   // the collector has answered this run
  bool has_scanned_ = false;
  bool scan_wanted_ = false;
  bool has_nics_ = true;  // false once a search for them has found none
  bool troubled_ = false;
  bool stopping_ = false;
  // After all that it calls back, so that its thread ends before those are destroyed.
  mutable ProbeThread probes_;
  Courier courier_;
  CounterReaders counters_;
  JobReporter jobs_;
};

}  // namespace

Result<std::unique_ptr<Service>> make_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials) {
  auto identity = Enrolment::prepare(config);
  FABRICSCOPE_TRY(identity);
  Spool spool(config.daemon.data_dir / "spool", config.spool);
  auto state = StateFile::open(config.daemon.data_dir / "agent.state", config.name, wall_time(),
                               spool.last_epoch());
  FABRICSCOPE_TRY(state);
  return std::make_unique<AgentService>(io, config, credentials, std::move(*identity),
                                        std::move(*state), std::move(spool));
}

}  // namespace fabricscope::agent
