#include "collector/cluster/intake.h"

#include "collector/agent_requests.h"
#include "common/base/trusted_time.h"
#include "proto/delivery.pb.h"

namespace fabricscope::collector {
namespace {

// Each insert makes a part that ClickHouse must merge, so it wants few and large ones.
constexpr Duration kInsertEvery = 500ms;
// An agent waits 10 s, and may have to wait for two.
constexpr Duration kInsertLimit = 4s;
// Longer than the gap in ticks that begins everybody's silence afresh.
constexpr Duration kFailureCountsFor = 6s;
// Agents spread their reconnects by it, here over 10 s at most. With a report's interval and its
// limit, that is less than the silence for which they would be accused.
constexpr size_t kMostAgentsTold = 8192;

}  // namespace

stored::InboxBlock::Entry sign_of_life(const std::string& agent) {
  stored::InboxBlock::Entry entry;
  entry.set_received_us(to_micros(trusted_time()));
  entry.mutable_reports()->add_reports()->set_agent(agent);
  return entry;
}

bool is_sign_of_life(const stored::InboxBlock::Entry& entry) {
  return entry.reports().reports_size() == 1 && entry.reports().reports(0).sequence() == 0;
}

Intake::Intake(asio::io_context& io, const ClickHouseSettings& settings, Ties ties)
    : io_(io), ties_(ties), errand_(io, settings, kInsertLimit) {}

void Intake::start(http::Server& server) {
  server.route_waiting(
      "POST", "/v1/reports", [this](const auto& request) { return reports(request); },
      http::Access::kAgent);
  server.route_waiting(
      "POST", "/v1/job-reports", [this](const auto& request) { return job_reports(request); },
      http::Access::kAgent);
  spawn(io_, keep_inserting());
}

bool Intake::has_failed_lately() const { return steady_.now() - failed_at_ < kFailureCountsFor; }

std::optional<http::Response> Intake::admit(const http::Request& request, const std::string& agent,
                                            bool is_trouble) {
  if (!ties_.problem.empty()) return http::refusal(503, "the collector " + ties_.problem);
  if (ties_.credentials.gate.tls) {
    if (auto refusal = check_enrolment(ties_.book, ties_.topology, request.caller, agent))
      return refusal;
  }
  const Overload::Verdict verdict = overload_.admit(agent, request.body.size(), is_trouble);
  if (verdict == Overload::Verdict::kTake) return std::nullopt;
  ++shed_;
  if (verdict == Overload::Verdict::kFlooding) {
    http::Response refusal = http::refusal(429, agent + "'s earlier reports are yet to be stored");
    refusal.headers["Retry-After"] = "1";
    return refusal;
  }
  if (turned_away_.insert(agent).second) load_.add(sign_of_life(agent));
  // With no time to come back at, it tries the next collector.
  return http::refusal(503, "the collector is overloaded, and has too much to store");
}

Task<http::Response> Intake::reports(const http::Request& request) {
  stored::InboxBlock::Entry entry;
  entry.set_received_us(to_micros(trusted_time()));
  wire::ReportBatch& batch = *entry.mutable_reports();
  if (const auto read = read_batch(request, batch); !read)
    co_return http::refusal(400, read.error().message);
  const std::string agent = batch.reports(0).agent();
  if (auto refusal = admit(request, agent, is_urgent(request, batch))) co_return *refusal;
  if (ties_.credentials.gate.tls && !ties_.options.pollers.contains(agent))
    drop_news_of_others(batch);
  const uint64_t count = batch.reports_size();
  load_.add(std::move(entry));
  co_return co_await once_stored(request, count);
}

Task<http::Response> Intake::job_reports(const http::Request& request) {
  stored::InboxBlock::Entry entry;
  entry.set_received_us(to_micros(trusted_time()));
  wire::JobReport& report = *entry.mutable_job_report();
  if (const auto read = read_job_report(request, report); !read)
    co_return http::refusal(400, read.error().message);
  // They are not spooled, so they give way last.
  if (auto refusal = admit(request, report.agent(), true)) co_return *refusal;
  load_.add(std::move(entry));
  co_return co_await once_stored(request, 0);
}

Task<http::Response> Intake::once_stored(const http::Request& request, uint64_t reports) {
  const std::shared_ptr<Outcome> outcome = next_insert_;
  loaded_.notify();
  while (!outcome->has_value()) co_await inserted_.wait(1min);
  if (const Result<> stored = outcome->value_or(Result<>()); !stored)
    co_return http::refusal(503, stored.error().message);
  acknowledged_ += reports;
  wire::ReportReceipt receipt;
  const size_t agents =
      std::max<size_t>(ties_.topology.host_count(), ties_.book.enrolments().size());
  receipt.set_agents(static_cast<uint32_t>(std::min(agents, kMostAgentsTold)));
  co_return http::reply(request, receipt);
}

Task<> Intake::keep_inserting() {
  const Errand::Job insert = [this](ClickHouse& server) { return writer_.write(server, sending_); };
  for (;;) {
    while (load_.bytes() == 0) co_await loaded_.wait(1min);
    const Time began = steady_.now();
    sending_ = std::exchange(load_, {});
    overload_.on_commit();
    turned_away_.clear();
    const auto outcome = std::exchange(next_insert_, std::make_shared<Outcome>());
    const Result<> result = co_await errand_.run(insert);
    sending_ = {};
    if (result) {
      retry_.succeeded();
    } else {
      retry_.failed(result.error().message);
      failed_at_ = steady_.now();
      ++failures_;
    }
    *outcome = result;
    inserted_.notify();
    co_await sleep_for(began + kInsertEvery - steady_.now());
  }
}

void Intake::describe(Scrape& scrape) const {
  scrape.counter("collector_inbox_reports_total", "Reports that this collector has acknowledged.",
                 acknowledged_);
  scrape.counter("collector_inbox_shed_total",
                 "Batches that it left in their agents' spools for want of room.", shed_);
}

}  // namespace fabricscope::collector
