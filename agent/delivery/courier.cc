#include "agent/delivery/courier.h"

#include <spdlog/spdlog.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "proto/delivery.pb.h"

namespace fabricscope::agent {
namespace {

constexpr Duration kReportLimit = 10s;
// A collector that is well has committed a report long before this.
constexpr Duration kWriteAfter = 1s;
constexpr size_t kLongestHealthReply = 4096;

Duration steady_uptime() {
  return std::chrono::floor<Duration>(std::chrono::steady_clock::now().time_since_epoch());
}

// Where that cannot be told, every run counts as a boot of its own.
uint64_t identify_boot() {
  const auto id = read_file("/proc/sys/kernel/random/boot_id");
  return id ? stable_hash(*id) : std::random_device()();
}

}  // namespace

Courier::Courier(asio::io_context& io, const http::Peer& collector, std::string name, Spool spool,
                 SmoothClock clock, uint32_t& agents)
    : name_(std::move(name)),
      spool_(std::move(spool)),
      clock_(clock),
      boot_(identify_boot()),
      clock_origin_(clock_.now() - steady_uptime()),
      agents_(agents),
      client_(io, collector),
      log_(fmt::format("report to the collector at {}", collector.text())),
      backoff_(agents) {
  client_.keep_home();
}

ClockMark Courier::mark() const { return {boot_, clock_origin_, wall_time() - steady_uptime()}; }

void Courier::add(const std::vector<wire::Report>& reports) {
  for (const wire::Report& report : reports) spool_.push(report, mark());
  if (!log_.problem().empty()) spool_.persist(Time::max());
  news_.notify();
}

void Courier::persist_what_waits() { spool_.persist(clock_.now() - kWriteAfter); }

void Courier::expect_restart() {
  if (!std::exchange(is_connected_, false)) return;
  not_before_ = clock_.now() + backoff_.after_failure(clock_.now());
  yields_to_trouble_ = false;
}

Task<http::CallResult> Courier::send(wire::ReportBatch& batch) {
  // The collector takes the time in transit for the clocks' difference, so the wait for a handshake
  // must be over before the batch is stamped.
  if (!is_connected_) {
    std::string ignored;
    const std::string health = "/healthz";
    const auto greeted =
        co_await client_.get_text(health, ignored, kLongestHealthReply, kReportLimit);
    if (!greeted && greeted.error().status == 0) co_return greeted;
  }
  batch.set_sent_at_us(to_micros(clock_.now()));
  const std::string target = spool_.holds_trouble() ? "/v1/reports?trouble=1" : "/v1/reports";
  wire::ReportReceipt receipt;
  const auto called = co_await client_.post(target, batch, receipt, kReportLimit);
  is_connected_ = called || called.error().status != 0;
  if (receipt.agents() > 0) agents_ = receipt.agents();
  co_return called;
}

void Courier::on_failure(Time began, const wire::ReportBatch& batch, const http::CallError& error) {
  const bool is_malformed = error.status == 400 || error.status == 413;
  if (is_malformed && batch.reports_size() > 1) {
    most_reports_ = batch.reports_size() / 2;
    return;
  }
  // It would otherwise block every later one.
  if (is_malformed || (error.status == 403 && batch.reports(0).agent() != name_)) {
    spdlog::error("dropping {} that the collector refuses: {}",
                  count_of(batch.reports_size(), "report"), error.message);
    spool_.discard(*batch.reports().rbegin());
  }
  log_.failed(error.message);
  spool_.persist(Time::max());
  // A call that timed out has done some of the waiting already.
  not_before_ = error.retry_after ? clock_.now() + backoff_.after_being_put_off(*error.retry_after)
                                  : began + backoff_.after_failure(began);
  put_off_ += error.retry_after ? 1 : 0;
}

Task<> Courier::keep_delivering() {
  for (;;) {
    if (clock_.now() < not_before_ && !(yields_to_trouble_ && spool_.holds_trouble())) {
      co_await news_.wait(not_before_ - clock_.now());
      continue;
    }
    not_before_ = {};
    wire::ReportBatch batch = spool_.next_batch(mark(), most_reports_);
    if (batch.reports().empty()) {
      most_reports_ = SIZE_MAX;
      emptied_.notify();
      co_await news_.wait(24h);
      continue;
    }
    const Time began = clock_.now();
    const bool is_healthy = !spool_.holds_trouble();
    const http::CallResult called = co_await send(batch);
    yields_to_trouble_ = is_healthy && !called && called.error().retry_after;
    if (!called) {
      on_failure(began, batch, called.error());
      continue;
    }
    spool_.acknowledge(*batch.reports().rbegin());
    if (most_reports_ <= spool_.size()) most_reports_ *= 2;
    log_.succeeded();
    backoff_.on_success();
  }
}

Task<> Courier::finish(Duration limit) {
  if (spool_.size() > 0) co_await emptied_.wait(limit);
  spool_.persist(Time::max());
}

void Courier::describe(Scrape& scrape) const {
  const Spool::Counts& counts = spool_.counts();
  scrape.gauge("agent_spooled_reports", "Reports that the collector has not yet committed.",
               static_cast<double>(spool_.size()));
  scrape.gauge("agent_spooled_bytes", "What they take up of the spool's limit.",
               static_cast<double>(spool_.bytes()));
  scrape.counter("agent_reports_dropped_total", "Reports that were shed, damaged or refused.",
                 counts.dropped());
  for (size_t worth = 0; worth < Spool::kWorthNames.size(); ++worth) {
    scrape.counter("agent_reports_shed_total", "Reports that a full spool had no room for.",
                   counts.shed.at(worth), {{"worth", Spool::kWorthNames.at(worth)}});
  }
  scrape.counter("agent_reports_refused_total", "Reports that the collector would never take.",
                 counts.refused);
  scrape.counter("agent_batches_put_off_total",
                 "Times that a busy collector asked for a batch to come again later.", put_off_);
}

}  // namespace fabricscope::agent
