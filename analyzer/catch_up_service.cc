#include "analyzer/catch_up_service.h"

#include <boost/asio/post.hpp>
#include <spdlog/spdlog.h>

#include "analyzer/catch_up/reconcile.h"
#include "analyzer/catch_up/review.h"

namespace fabricscope::analyzer {
namespace {

constexpr Duration kLateReadLimit = 30s;
constexpr int kLateRecordsATurn = 256;
// Going back costs what the live diagnosis does, many times faster, so it rests for this many times
// as long as it ran, within limits.
constexpr int kRestsFor = 4;
constexpr Duration kShortestRest = 1s;
constexpr Duration kRestAfterFailure = 15s;
constexpr Duration kLongestRest = 10min;
constexpr Duration kWarnsOfLossFor = 1h;

}  // namespace

Task<> give_way() { co_await asio::post(co_await asio::this_coro::executor, asio::use_awaitable); }

void CatchUpService::forget() {
  spells_ = LateSpells();
  ++logs_replaced_;
}

Task<> CatchUpService::run() {
  for (;;) {
    Duration rest = kShortestRest;
    if (const auto spell = spells_.due()) {
      const auto began = std::chrono::steady_clock::now();
      const Result<> outcome = co_await review(*spell);
      const auto took = std::chrono::steady_clock::now() - began;
      rest = std::clamp(kRestsFor * std::chrono::duration_cast<Duration>(took),
                        outcome ? kShortestRest : kRestAfterFailure, kLongestRest);
      if (outcome) {
        retry_.succeeded();
      } else {
        retry_.failed(outcome.error().message);
        ++failures_;
      }
    }
    co_await sleep_for(rest);
  }
}

Task<Result<>> CatchUpService::review(stored::LateSpell spell) {
  spdlog::info("going back over the reports from {} to {}, which came late",
               format_time(from_micros(spell.from_us())), format_time(from_micros(spell.to_us())));
  auto shelf = LateShelf::create(shelf_);
  if (!shelf) co_return fail(shelf.error());
  const auto review = std::make_unique<Review>(spell, std::move(*shelf));
  review->engine().after_each_tick([&] { ties_.on_tick(review->engine()); });
  for (const uint64_t log = logs_replaced_; !review->is_done();) {
    Result<> stepped;
    if (const auto query = review->wanted()) {
      const std::string target = "/v1/log?" + *query;
      wire::LogBatch batch;
      const http::CallResult called = co_await client_.get(target, batch, kLateReadLimit);
      if (!called) co_return fail("{}", called.error().message);
      stepped = review->take(std::move(batch));
    } else {
      stepped = review->work(kLateRecordsATurn);
    }
    co_await give_way();
    if (log != logs_replaced_) co_return Result<>();
    if (!stepped) co_return stepped;
  }
  ties_.save({});
  std::vector<api::Incident> resolved;
  auto listed = ties_.store.each_resolved_during(review->scope(), {}, [&](api::Incident it) {
    resolved.push_back(std::move(it));
    return true;
  });
  if (!listed) co_return listed;
  spells_.finish();
  ++reviews_;
  ties_.save(reconcile(ties_.live, resolved, review->conclude()));
  if (const auto lost = review->beyond_the_log()) {
    beyond_the_log_ = fmt::format(
        "Reports from {} to {} cannot be diagnosed: the collector's log no longer reaches back to "
        "them.",
        format_time(lost->from), format_time(lost->to));
    warns_until_ = ties_.live.evidence().now() + kWarnsOfLossFor;
    seconds_lost_ += static_cast<uint64_t>(to_seconds(lost->length()));
    spdlog::warn(beyond_the_log_);
  } else {
    spdlog::info("the late reports have been diagnosed");
  }
  co_return Result<>();
}

std::string CatchUpService::warning() const {
  const auto pending = spells_.pending();
  if (!pending) return ties_.live.evidence().now() < warns_until_ ? beyond_the_log_ : "";
  return fmt::format("Reports from {} to {} came late, and are not yet diagnosed.{}",
                     format_time(pending->from), format_time(pending->to),
                     retry_.problem().empty() ? "" : " The analyzer " + retry_.problem() + ".");
}

void CatchUpService::describe(Scrape& scrape) const {
  const auto pending = spells_.pending();
  scrape.gauge("analyzer_catch_up_pending_seconds",
               "The length of the past that late reports tell of, and that is not yet diagnosed.",
               pending ? to_seconds(pending->length()) : 0);
  scrape.counter("analyzer_catch_up_lost_seconds_total",
                 "Time that late reports told of, and that the log no longer reached back to.",
                 seconds_lost_);
  scrape.counter("analyzer_catch_ups_total", "Times that it went back over late reports.",
                 reviews_);
  scrape.counter("analyzer_catch_up_failures_total", "Tries at that which failed.", failures_);
}

}  // namespace fabricscope::analyzer
