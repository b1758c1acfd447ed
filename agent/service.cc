#include "agent/service.h"

#include <boost/asio/post.hpp>
#include <google/protobuf/empty.pb.h>
#include <spdlog/spdlog.h>

#include "agent/agent_metrics.h"
#include "agent/counter_metrics.h"
#include "agent/counter_readers.h"
#include "agent/enrolment.h"
#include "agent/jobs/job_reporter.h"
#include "agent/nics/link_watch.h"
#include "agent/nics/management.h"
#include "agent/probe_thread.h"
#include "agent/spool.h"
#include "agent/state_file.h"
#include "common/daemon/event_loop.h"
#include "common/http/client.h"

namespace fabricscope::agent {
namespace {

// The collector answers a plan request within 20 s, even with nothing new.
constexpr Duration kPlanLimit = 30s;
constexpr Duration kReportLimit = 10s;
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
        management_(config.daemon.collector.host),
        enrolment_(io, config, credentials, std::move(identity)),
        state_(std::move(state)),
        spool_(std::move(spool)),
        plan_client_(io, enrolment_.collector()),
        report_client_(io, enrolment_.collector()),
        plan_retry_(
            fmt::format("get a plan from the collector at {}", credentials.collector.url.text())),
        report_retry_(
            fmt::format("report to the collector at {}", credentials.collector.url.text())),
        probes_(config.name, state_.state().epoch(), callbacks()),
        counters_(config, probes_.clock(), true),
        jobs_(io, config, enrolment_.collector(), probes_.clock()) {}

  void start(http::Server& server) override {
    jobs_.start(server);
    if (const auto watching = watch_links(io_, [this] { ask_for_scan(); }); !watching) {
      spdlog::warn("{}; changes will be noticed within a minute", watching.error().message);
    }
    if (state_.state().has_plan()) {
      spdlog::info("resuming the plan kept on disk");
      probes_.with_agent([&](Agent& agent, Time now) { agent.set_plan(now, plan()); });
      poll_switches_of(plan());
      scan();
    }
    spawn(io_, enrolment_.keep_enrolled());
    spawn(io_, follow_plans());
    spawn(io_, deliver_reports());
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
    scrape.gauge("agent_spooled_reports", "Reports that the collector has not yet committed.",
                 static_cast<double>(spool_.size()));
    scrape.counter("agent_reports_dropped_total", "Reports lost to a full or damaged spool.",
                   spool_.dropped());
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
    if (spool_.size() > 0) co_await spool_emptied_.wait(kFarewellLimit);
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
    asio::post(io_, [this, reports = std::move(reports)] {
      for (const wire::Report& report : reports) spool_.push(report);
      reports_waiting_.notify();
    });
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
    }
  }

  void scan() {
    if (plan().version() == 0 || stopping_) return;
    // One look gives a paused agent the names of its NICs. After that it leaves them alone.
    if (std::exchange(has_scanned_, true) && plan().paused()) return;
    Inventory inventory{read_interfaces(config_.sysfs_root),
                        read_rdma_ports(config_.sysfs_root, config_.selection.excluded),
                        read_nccl_settings(config_.nccl_conf)};
    if (plan().discovering() && config_.selection.only.empty()) {
      inventory.management_interface = management_.interface_among(inventory.interfaces);
    }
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
      scan();
      co_await sleep_for(kShortestScanGap);
    }
  }

  Task<> follow_plans() {
    co_await enrolment_.until_enrolled();
    while (!stopping_) {
      wire::PlanRequest request;
      *request.mutable_registration() = registration();
      request.set_held_version(plan().version());
      registered_ = request.registration().SerializeAsString();
      wire::PlanReply reply;
      const http::CallResult called =
          co_await plan_client_.post("/v1/plan", request, reply, kPlanLimit);
      if (std::exchange(registered_, {}).empty() && !called) continue;
      std::optional<std::string> problem;
      if (!called) {
        problem = called.error().message;
        if (called.error().status == 401) enrolment_.doubt();
      } else if (reply.has_plan()) {
        problem = adopt(reply.plan());
      }
      if (called && reply.bursts_size() + reply.lookups_size() > 0) start_follow_up(reply);
      if (problem) {
        co_await sleep_for(plan_retry_.failed(*problem));
      } else {
        plan_retry_.succeeded();
      }
    }
  }

  void start_follow_up(const wire::PlanReply& reply) {
    probes_.with_agent([&](Agent& agent, Time now) {
      agent.add_bursts(now, {reply.bursts().begin(), reply.bursts().end()});
      agent.add_lookups(now, {reply.lookups().begin(), reply.lookups().end()});
    });
    probes_.wake();
  }

  // Returns what is wrong with the plan, if anything.
  std::optional<std::string> adopt(const wire::Plan& fresh) {
    if (const auto problem = plan_problem(fresh)) return "the plan is unusable: " + *problem;
    if (stopping_) return std::nullopt;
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
    if (const auto saved = state_.save_plan(fresh); !saved) spdlog::warn(saved.error().message);
    if (ports_changed) scan();
    if (ports_changed && troubled_) ask_for_scan();
    return std::nullopt;
  }

  Task<> deliver_reports() {
    for (;;) {
      wire::ReportBatch batch = spool_.next_batch();
      if (batch.reports().empty()) {
        spool_emptied_.notify();
        co_await reports_waiting_.wait(Agent::kRoutineInterval);
        continue;
      }
      batch.set_sent_at_us(to_micros(probes_.clock().now()));
      google::protobuf::Empty reply;
      const http::CallResult called =
          co_await report_client_.post("/v1/reports", batch, reply, kReportLimit);
      const wire::Report& last = *batch.reports().rbegin();
      if (called) {
        spool_.acknowledge(last);
        report_retry_.succeeded();
        continue;
      }
      // A batch that is refused for what it holds would otherwise block every later one.
      const unsigned status = called.error().status;
      if (status == 400 || status == 413 || (status == 403 && last.agent() != config_.name))
        spool_.discard(last);
      co_await sleep_for(report_retry_.failed(called.error().message));
    }
  }

  asio::io_context& io_;
  const Config& config_;
  ManagementRoute management_;
  Enrolment enrolment_;
  StateFile state_;
  Spool spool_;
  http::Client plan_client_;
  http::Client report_client_;
  Retry plan_retry_;
  Retry report_retry_;
  Signal reports_waiting_;
  Signal spool_emptied_;
  Signal host_changed_;
  std::string registered_;  // in the plan request now in flight, if any
  bool has_scanned_ = false;
  bool scan_wanted_ = false;
  bool has_nics_ = true;  // false once a search for them has found none
  bool troubled_ = false;
  bool stopping_ = false;
  // After all that it calls back, so that its thread ends before those are destroyed.
  mutable ProbeThread probes_;
  CounterReaders counters_;
  JobReporter jobs_;
};

}  // namespace

Result<std::unique_ptr<Service>> make_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials) {
  auto identity = Enrolment::prepare(config);
  FABRICSCOPE_TRY(identity);
  auto state = StateFile::open(config.daemon.data_dir / "agent.state", config.name, wall_time());
  FABRICSCOPE_TRY(state);
  auto spool = Spool::open(config.daemon.data_dir / "spool");
  FABRICSCOPE_TRY(spool);
  return std::make_unique<AgentService>(io, config, credentials, std::move(*identity),
                                        std::move(*state), std::move(*spool));
}

}  // namespace fabricscope::agent
