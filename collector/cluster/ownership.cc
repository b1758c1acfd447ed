#include "collector/cluster/ownership.h"

#include <spdlog/spdlog.h>

#include "collector/collector.h"
#include "common/base/trusted_time.h"

namespace fabricscope::collector {
namespace {

constexpr Duration kErrandLimit = 20s;
constexpr Duration kBlockingReadLimit = 2s;
// Less than its callers wait, so that they learn why.
constexpr Duration kWrittenWithin = 5s;
// A tick follows the inbox's records by a moment, and shares their insert.
constexpr Duration kGatherFor = 10ms;
constexpr Duration kLeastWriteGap = 200ms;
constexpr size_t kInboxPageBytes = 4 << 20;
constexpr const char* kDeposed = "another collector has taken over the log";

// A lone collector's revocations must outlast its move to ClickHouse.
Result<> bring_fleet_along(const std::filesystem::path& file, ClickHouseStore& store) {
  std::error_code unreadable;
  if (store.fleet().has_control() || !std::filesystem::exists(file, unreadable)) return {};
  spdlog::info("taking the enrolments, pauses and probe keys of {}", file.string());
  return FleetBook::read(file).and_then([&](const auto& it) { return store.keep_fleet(it); });
}

}  // namespace

Ownership::Ownership(asio::io_context& io, const Config& config, const Credentials& credentials,
                     uint64_t term, const Intake& intake, const std::string& problem)
    : io_(io),
      config_(config),
      credentials_(credentials),
      term_(term),
      intake_(intake),
      problem_(problem),
      reader_(io, config.clickhouse, kErrandLimit),
      writer_(io, config.clickhouse, kErrandLimit) {}

Result<> Ownership::restore(Topology topology) {
  auto store = ClickHouseStore::open(
      ClickHouse(config_.clickhouse, kErrandLimit, reader_.stop_token()), term_, true);
  FABRICSCOPE_TRY(store);
  store_ = store->get();
  FABRICSCOPE_TRY(bring_fleet_along(config_.daemon.data_dir / "fleet.db", *store_));
  auto book = FleetBook::open(
      store_->fleet(), [this](const stored::Fleet& change) { return store_->keep_fleet(change); },
      store_->probe_key(), trusted_time());
  FABRICSCOPE_TRY(book);
  TopologyWatch watch(config_.topology);
  if (auto fresh = watch.read()) topology = std::move(*fresh);
  auto service =
      make_shared_service(io_, config_, credentials_, std::move(topology), std::move(watch),
                          {std::move(*store), std::move(*book), [this] { return before_tick(); }});
  FABRICSCOPE_TRY(service);
  service_ = std::move(*service);
  return {};
}

Task<Result<>> Ownership::begin(http::Server& server, Topology topology) {
  const Errand::Job job = [&](ClickHouse& /*server*/) { return restore(std::move(topology)); };
  const Result<> restored = co_await reader_.run(job);
  if (!restored) co_return restored;
  has_begun_ = true;
  store_->set_read_limit(kBlockingReadLimit);
  store_->on_change([this] { changed_.notify(); });
  spawn(io_, keep_writing());
  server.answer_unknown_routes(std::nullopt);
  server.filter_later_routes([this](http::Response& it) { return hold_until_written(it); });
  service_->start(server);
  co_return Result<>();
}

Task<> Ownership::stop() {
  if (!has_begun_) co_return;
  co_await service_->stop();
  co_await until_written();
}

void Ownership::on_deposed() {
  if (!std::exchange(is_deposed_, true)) spdlog::warn("{}; starting over as a follower", kDeposed);
  written_.notify();
}

void Ownership::follow(const Result<>& outcome, Retry& retry) {
  if (outcome) return retry.succeeded();
  retry.failed(outcome.error().message);
  ++failures_;
}

Task<Result<>> Ownership::until_written() {
  const uint64_t changes = store_->changes();
  const Time deadline = steady_.now() + kWrittenWithin;
  while (!is_deposed_ && store_->written() < changes) {
    if (!write_retry_.problem().empty()) co_return fail("the collector {}", write_retry_.problem());
    if (steady_.now() >= deadline) {
      co_return fail("ClickHouse at {} has taken over {} to store the evidence log",
                     config_.clickhouse.url, format_duration(kWrittenWithin));
    }
    co_await written_.wait(deadline - steady_.now());
  }
  if (is_deposed_) co_return fail("{}", kDeposed);
  co_return Result<>();
}

Task<> Ownership::hold_until_written(http::Response& response) {
  if (response.status == 500) response.status = 503;
  if (response.status != 200) co_return;
  // An owner that is cut off from ClickHouse has a successor that it cannot know of.
  if (!problem_.empty()) {
    response = http::refusal(503, "the collector " + problem_);
    co_return;
  }
  const Result<> written = co_await until_written();
  if (!written) response = http::refusal(is_deposed_ ? 421 : 503, written.error().message);
}

Task<> Ownership::keep_writing() {
  std::shared_ptr<const LogWrite> write;
  bool counts = false;
  const Errand::Job send = [&](ClickHouse& server) {
    return send_write(server, *write).map([&](bool it) { counts = it; });
  };
  const Errand::Job drop = [&](ClickHouse& server) { return drop_what_it_frees(server, *write); };
  while (!is_deposed_) {
    while (store_->written() == store_->changes()) co_await changed_.wait(1min);
    co_await sleep_for(kGatherFor);
    const Time began = steady_.now();
    write = store_->next_write();
    const Result<> sent = co_await writer_.run(send);
    follow(sent, write_retry_);
    if (sent && !counts) on_deposed();
    if (sent && counts) store_->on_written();
    written_.notify();
    if (sent && counts && !write->kept_segments.empty()) {
      const Result<> dropped = co_await writer_.run(drop);
      follow(dropped, drop_retry_);
    }
    write.reset();
    co_await sleep_for(sent ? began + kLeastWriteGap - steady_.now() : Duration(1s));
  }
}

// The time that it has waited is no part of the agent's clock offset.
void Ownership::hear(stored::InboxBlock::Entry& entry) {
  const int64_t waited = to_micros(trusted_time()) - entry.received_us();
  if (is_sign_of_life(entry)) {
    service_->hear_of_shed(entry.reports());
  } else if (entry.has_reports() && !batch_problem(entry.reports())) {
    entry.mutable_reports()->set_sent_at_us(entry.reports().sent_at_us() + waited);
    service_->hear(std::move(*entry.mutable_reports()));
  } else if (entry.has_job_report() && !job_report_problem(entry.job_report())) {
    entry.mutable_job_report()->set_sent_at_us(entry.job_report().sent_at_us() + waited);
    service_->hear(std::move(*entry.mutable_job_report()));
  } else {
    ++damaged_;
  }
}

Task<Result<>> Ownership::drain_inbox() {
  InboxPlaces places = store_->inbox_places();
  std::vector<InboxPage> pages;
  const Errand::Job look = [&](ClickHouse& server) {
    return inbox_.look(server, steady_.now(), places, kInboxPageBytes).map([&](auto found) {
      pages = std::move(found);
    });
  };
  Result<> done = co_await reader_.run(look);
  inbox_drop_problem_ = inbox_.drop_problem();
  lag_ = {};
  for (size_t at = 0; done && at < pages.size(); ++at) {
    lag_ = std::max(Duration(), trusted_time() - pages[at].oldest);
    InboxEntries read;
    const Errand::Job fetch = [&](ClickHouse& server) {
      return InboxReader::read(server, pages[at]).map([&](auto it) { read = std::move(it); });
    };
    done = co_await reader_.run(fetch);
    // So that only a page or two is ever in memory.
    if (done) done = co_await until_written();
    if (!done) break;
    damaged_ += read.damaged_blocks;
    for (stored::InboxBlock::Entry& it : read.entries) hear(it);
    done = service_->store_what_it_has_heard();
    for (const auto& [writer, block] : pages[at].through) places[writer] = block;
    if (done) done = store_->keep_inbox_places(places);
  }
  co_return done ? store_->keep_inbox_places(places) : done;
}

// A tick says that a collector was listening, and moves the plans on. So there is none unless all
// that was acknowledged is in the log, and the log is in ClickHouse.
Task<bool> Ownership::before_tick() {
  const Result<> written = co_await until_written();
  if (!written) co_return false;
  const Result<> drained = co_await drain_inbox();
  follow(drained, read_retry_);
  co_return drained&& problem_.empty() && !intake_.has_failed_lately();
}

void Ownership::set_warnings(std::vector<std::string> warnings) {
  if (!has_begun_) return;
  if (!drop_retry_.problem().empty())
    warnings.push_back("The collector " + drop_retry_.problem() + ".");
  if (!inbox_drop_problem_.empty())
    warnings.push_back("The collector cannot empty its inbox: " + inbox_drop_problem_ + ".");
  if (damaged_ > 0)
    warnings.emplace_back("The collector has skipped damaged reports in ClickHouse's inbox.");
  store_->set_warnings(std::move(warnings));
}

std::string Ownership::problem() const {
  if (is_deposed_) return kDeposed;
  return write_retry_.problem().empty() ? read_retry_.problem() : write_retry_.problem();
}

void Ownership::describe(Scrape& scrape) const {
  scrape.gauge("collector_inbox_lag_seconds",
               "How long the reports that the owner last took had waited in the inbox.",
               to_seconds(lag_));
  scrape.counter("collector_inbox_damaged_total",
                 "Blocks and entries of the inbox that were skipped.", damaged_);
}

}  // namespace fabricscope::collector
