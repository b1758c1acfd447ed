#include "tests/load/fleet.h"

#include <deque>

#include <boost/asio/signal_set.hpp>
#include <fmt/format.h>

#include "common/base/files.h"
#include "common/daemon/event_loop.h"
#include "common/security/folder.h"
#include "common/security/tls.h"
#include "common/security/tokens.h"
#include "tests/load/line.h"

namespace fabricscope::load {
namespace {

// As the agent has them.
constexpr Duration kPlanLimit = 30s;
constexpr Duration kReportLimit = 10s;
constexpr Duration kFirstBackoff = 250ms;
constexpr Duration kSpreadPerAgent = 1200us;
constexpr Duration kLongestSpread = 20s;
constexpr size_t kBatchBytes = 1 << 20;

// One process has all the handshakes to make, and they must not time out in its own queue.
constexpr size_t kMostDialling = 128;
constexpr Duration kStartPerAgent = 6ms;
constexpr size_t kEnrollingAtOnce = 8;
constexpr Duration kDrainLimit = 30s;
// 127.1.0.1 and up.
constexpr uint32_t kFirstSource = 0x7f010001;

struct Totals {
  uint64_t enrolled = 0;
  uint64_t planned = 0;  // agents
  uint64_t plans = 0;
  uint64_t spooled = 0;
  uint64_t acknowledged = 0;
  uint64_t with_loss = 0;
  uint64_t traces = 0;
  uint64_t shed = 0;
  uint64_t failures = 0;
  uint64_t failing = 0;  // connections whose last call failed
};

// What the agents share.
struct Commons {
  asio::io_context& io;
  ModelFabric& fabric;
  const FleetOptions& options;
  std::vector<security::Certificate> authorities;
  std::optional<security::TlsContext> newcomers_tls;
  std::string enrolment_token;
  std::optional<security::Identity> authority;
  SmoothClock clock;
  Totals totals;
  size_t dialling = 0;
  bool stopping = false;
  std::string last_problem;
  // Kept for their memory.
  wire::PlanReply reply;
  wire::ReportBatch batch;
};

std::optional<asio::ip::address_v4> source_of(const FleetOptions& options, DeviceId host) {
  if (!options.collectors[0].host.starts_with("127.")) return std::nullopt;
  return asio::ip::address_v4(kFirstSource + number(host));
}

// A modelled agent's dealings with the collectors.
class Member {
 public:
  Member(Commons& commons, DeviceId host)
      : commons_(commons),
        agent_(commons.fabric, host, now()),
        plans_{{commons.io, commons.options.collectors, 0, source_of(commons.options, host)}},
        reports_{{commons.io, commons.options.collectors, index(host),
                  source_of(commons.options, host)}} {
    wire::PlanRequest request;
    *request.mutable_registration() = agent_.registration();
    registration_ = request.SerializeAsString();
  }

  void sign_own_certificate(const security::Identity& authority) {
    const security::Key key = security::Key::make().value();
    use({security::issue(authority, key, security::Purpose::kAgent, {agent_.name()}, now(), 24h)
             .value(),
         key});
  }

  Task<> enrol() {
    const security::Key key = security::Key::make().value();
    wire::EnrolRequest request;
    request.set_agent(agent_.name());
    request.set_signing_request(key.request_pem().value());
    while (!tls_) {
      Answer answer;
      answer.body = co_await plans_.line.open(commons_.newcomers_tls, kPlanLimit);
      if (answer.body.empty()) {
        answer = co_await plans_.line.post("/v1/enrol", request.SerializeAsString(),
                                           commons_.enrolment_token, kPlanLimit);
      }
      plans_.line.close();
      wire::EnrolReply reply;
      if (answer.status != 200 || !reply.ParseFromString(answer.body)) {
        note(answer);
        co_await sleep_for(kFirstBackoff);
        continue;
      }
      const auto issued = security::Certificate::parse_all(reply.certificate()).value();
      use({issued[0], key});
    }
  }

  void start() {
    spawn(commons_.io, deliver_reports());
    if (!commons_.options.shares_connections) spawn(commons_.io, follow_plans());
  }

  void enter_in(Ledger& ledger) const { ledger[{agent_.name(), agent_.epoch()}] = acknowledged_; }

 private:
  struct Channel {
    Line line;
    Duration backoff{};
  };
  struct Spooled {
    std::string bytes;  // a batch of one
    uint64_t probes;
    bool has_trouble;
  };

  Time now() const { return commons_.clock.now(); }
  Duration spread() const {
    return std::min(kLongestSpread, kSpreadPerAgent * commons_.fabric.topology.host_count());
  }

  Duration start_delay() const {
    return commons_.fabric.dice.between(Duration(),
                                        kStartPerAgent * commons_.fabric.topology.host_count());
  }

  void use(const security::Identity& identity) {
    tls_ = security::TlsContext::for_client(commons_.authorities, identity).value();
  }

  void note(const Answer& answer) {
    ++commons_.totals.failures;
    if (std::exchange(commons_.last_problem, answer.body) != answer.body)
      fmt::print(stderr, "{}: status {}: {}\n", agent_.name(), answer.status, answer.body);
  }

  // Returns how long to wait before the next call.
  Duration after(Channel& channel, const Answer& answer) {
    const bool failed = answer.status != 200 && !answer.retry_after;
    commons_.totals.failing += (failed ? 1 : 0) - (channel.backoff > Duration() ? 1 : 0);
    if (!failed) {
      channel.backoff = {};
      return answer.retry_after.value_or(Duration());
    }
    note(answer);
    const Duration longest = commons_.options.longest_backoff;
    channel.backoff = std::min(std::max(channel.backoff * 2, kFirstBackoff), longest);
    return commons_.fabric.dice.between(channel.backoff / 2, std::max(channel.backoff, spread()));
  }

  void cut(Time at) {
    commons_.batch.Clear();
    wire::Report& report = *commons_.batch.add_reports();
    agent_.cut_report(at, report);
    const bool has_trouble = !report.troubles().empty();
    spool_.push_back({commons_.batch.SerializeAsString(), delivered_probes(report), has_trouble});
    ++commons_.totals.spooled;
    commons_.totals.traces += report.traces_size();
    commons_.totals.with_loss += has_trouble ? 1 : 0;
    if (has_trouble && reports_.backoff == Duration()) held_until_ = {};
  }

  void cut_those_due() {
    while (!commons_.stopping && agent_.report_due() <= now()) cut(agent_.report_due());
  }

  void take(const wire::PlanReply& reply) {
    if (commons_.stopping) return;
    if (reply.has_plan()) {
      cut_those_due();
      const Time at = now();
      if (agent_.plan_version() == 0) {
        ++commons_.totals.planned;
      } else {
        cut(at);
      }
      agent_.adopt(at, reply.plan());
      ++commons_.totals.plans;
    }
    agent_.follow_up(reply);
    news_.notify();
  }

  Task<std::string> dial(Line& line, Duration limit) {
    if (line.is_open()) co_return "";
    while (commons_.dialling >= kMostDialling)
      co_await sleep_for(commons_.fabric.dice.between(500ms, 1500ms));
    ++commons_.dialling;
    std::string problem = co_await line.open(tls_, limit);
    --commons_.dialling;
    co_return problem;
  }

  Task<Duration> ask_for_plan(Channel& channel, std::optional<Time> until) {
    Answer answer;
    answer.body = co_await dial(channel.line, kPlanLimit);
    if (answer.body.empty()) {
      wire::PlanRequest request;
      request.set_held_version(agent_.plan_version());
      std::string target = "/v1/plan";
      if (until)
        target += fmt::format("?wait_ms={}", std::max(*until - now(), Duration()) / 1ms + 1);
      answer = co_await channel.line.post(target, registration_ + request.SerializeAsString(), "",
                                          kPlanLimit);
    }
    if (answer.status == 200 && commons_.reply.ParseFromString(answer.body)) take(commons_.reply);
    co_return after(channel, answer);
  }

  Task<> follow_plans() {
    co_await sleep_for(start_delay());
    for (;;) {
      const Duration rest = co_await ask_for_plan(plans_, std::nullopt);
      // Reports come back first.
      if (rest > Duration()) co_await sleep_for(rest + spread());
    }
  }

  Task<> send_batch() {
    Answer answer;
    answer.body = co_await dial(reports_.line, kReportLimit);
    size_t count = 0;
    if (answer.body.empty()) {
      wire::ReportBatch header;
      header.set_sent_at_us(to_micros(now()));
      std::string body = header.SerializeAsString();
      while (count < spool_.size() && body.size() < kBatchBytes) body += spool_[count++].bytes;
      const bool has_trouble = std::ranges::any_of(spool_, &Spooled::has_trouble);
      std::string target = has_trouble ? "/v1/reports?trouble=1" : "/v1/reports";
      answer = co_await reports_.line.post(target, std::move(body), "", kReportLimit);
    }
    if (answer.retry_after) ++commons_.totals.shed;
    for (; answer.status == 200 && count > 0; --count) {
      ++acknowledged_.sequence;
      acknowledged_.probes += spool_.front().probes;
      spool_.pop_front();
      ++commons_.totals.acknowledged;
      --commons_.totals.spooled;
    }
    held_until_ = now() + after(reports_, answer);
  }

  Task<> deliver_reports() {
    const bool shares = commons_.options.shares_connections;
    if (shares) co_await sleep_for(start_delay());
    for (;;) {
      cut_those_due();
      Time until = std::min(commons_.stopping ? Time::max() : agent_.report_due(), now() + 20s);
      if (!spool_.empty()) until = std::min(until, held_until_);
      if (!spool_.empty() && held_until_ <= now()) {
        co_await send_batch();
      } else if (!shares) {
        co_await news_.wait(until - now());
      } else if (reports_.backoff > Duration() && held_until_ > now()) {
        co_await sleep_for(held_until_ - now());
      } else {
        const Duration rest = co_await ask_for_plan(reports_, until);
        if (rest > Duration()) co_await sleep_for(rest);
      }
    }
  }

  Commons& commons_;
  ModelAgent agent_;
  std::string registration_;  // a PlanRequest of nothing else
  std::optional<security::TlsContext> tls_;
  Channel plans_;
  Channel reports_;
  std::deque<Spooled> spool_;
  Acknowledged acknowledged_;
  Time held_until_;
  Signal news_;
};

Result<> read_credentials(const std::filesystem::path& folder, Commons& commons) {
  const auto pem = read_file(folder / security::kAuthoritiesFile);
  FABRICSCOPE_TRY(pem);
  const auto authorities = security::Certificate::parse_all(*pem);
  FABRICSCOPE_TRY(authorities);
  const auto token = security::read_token(folder / security::kEnrolTokenFile);
  FABRICSCOPE_TRY(token);
  if (!commons.options.enrols) {
    const auto key = read_file(folder / security::kAuthorityKeyFile).and_then(security::Key::parse);
    FABRICSCOPE_TRY(key);
    commons.authority = {authorities->front(), *key};
  }
  commons.authorities = *authorities;
  commons.enrolment_token = token->secret;
  return security::TlsContext::for_client(*authorities).map([&](const security::TlsContext& it) {
    commons.newcomers_tls = it;
  });
}

// All enrol before any begins, as a fleet has that is installed already.
Task<> enrol_some(Commons& commons, std::deque<Member>& members, size_t first) {
  for (size_t at = first; at < members.size(); at += kEnrollingAtOnce) {
    if (commons.authority) {
      members[at].sign_own_certificate(*commons.authority);
    } else if (commons.newcomers_tls) {
      co_await members[at].enrol();
    }
    if (++commons.totals.enrolled < members.size()) continue;
    for (Member& it : members) it.start();
  }
}

Task<> keep_telling(Commons& commons) {
  const Totals& it = commons.totals;
  for (Duration draining{};;) {
    co_await sleep_for(1s);
    fmt::print(
        R"({{"enrolled": {}, "planned": {}, "plans": {}, "spooled": {}, "acknowledged": {}, )"
        R"("with_loss": {}, "traces": {}, "shed": {}, "failures": {}, "failing": {}}})"
        "\n",
        it.enrolled, it.planned, it.plans, it.spooled, it.acknowledged, it.with_loss, it.traces,
        it.shed, it.failures, it.failing);
    std::fflush(stdout);
    if (commons.stopping && (it.spooled == 0 || (draining += 1s) > kDrainLimit)) commons.io.stop();
  }
}

}  // namespace

Result<Ledger> run_fleet(ModelFabric& fabric, const FleetOptions& options) {
  asio::io_context io(1);
  Commons commons{io, fabric, options};
  if (!options.credentials.empty()) FABRICSCOPE_TRY(read_credentials(options.credentials, commons));
  std::deque<Member> members;
  for (uint32_t device = 0; device < fabric.topology.devices().size(); ++device) {
    if (fabric.topology.devices()[device].is_host) members.emplace_back(commons, DeviceId{device});
  }
  asio::signal_set signals(io, SIGTERM, SIGINT);
  signals.async_wait([&](const auto& /*error*/, int /*signal*/) { commons.stopping = true; });
  for (size_t first = 0; first < kEnrollingAtOnce; ++first)
    spawn(io, enrol_some(commons, members, first));
  spawn(io, keep_telling(commons));
  io.run();
  Ledger ledger;
  for (const Member& it : members) it.enter_in(ledger);
  return ledger;
}

}  // namespace fabricscope::load
