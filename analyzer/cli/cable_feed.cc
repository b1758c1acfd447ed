#include "analyzer/cli/cable_feed.h"

#include <boost/asio/co_spawn.hpp>

#include "analyzer/acceptance/stamps.h"

namespace fabricscope::cli {
namespace {

// A server takes a header of 8 KiB, and does nothing else while it answers.
constexpr size_t kLongestBatch = 4000;
constexpr size_t kMostHostsInABatch = 64;
constexpr Duration kGiveUpWithin = 50ms;

std::string query_of(const acceptance::Question& question) {
  std::string query = question.uplinks ? "" : "&uplinks=false";
  for (const auto& [name, time] :
       {std::pair("since", question.since), std::pair("probes_since", question.probes_since),
        std::pair("probes_until", question.probes_until)}) {
    if (time) query += fmt::format("&{}={}", name, to_micros(*time));
  }
  return query;
}

}  // namespace

CableFeed::CableFeed(Remote remote, http::Peer peer, const std::vector<std::string>& hosts)
    : remote_(std::move(remote)), peer_(std::move(peer)) {
  size_t count = 0;
  for (const std::string& host : hosts) {
    if (count++ % kMostHostsInABatch == 0 || batches_.back().size() > kLongestBatch)
      batches_.emplace_back();
    batches_.back() += (batches_.back().empty() ? "" : ",") + http::percent_encode(host);
  }
}

http::CallResult CableFeed::get(const std::string& target, api::CableReadings& reply,
                                Duration limit, const std::function<bool()>& give_up) {
  std::optional<http::CallResult> result;
  io_.restart();
  asio::co_spawn(io_, client_.get(target, reply, limit),
                 [&](const std::exception_ptr& thrown, http::CallResult outcome) {
                   if (thrown) std::rethrow_exception(thrown);
                   result = std::move(outcome);
                 });
  bool gave_up = false;
  while (!result) {
    io_.run_one_for(kGiveUpWithin);
    if (!result && give_up() && !std::exchange(gave_up, true)) client_.cancel();
  }
  if (gave_up && !*result) return tl::unexpected(http::CallError{0, "it did not answer in time"});
  return *result;
}

tl::expected<api::CableReadings, http::CallError> CableFeed::read(
    acceptance::Question question, Duration limit, const std::function<bool()>& give_up) {
  const SmoothClock clock;
  const Time deadline = clock.now() + limit;
  api::CableReadings all;
  for (const std::string& batch : batches_) {
    // A host that leaves the topology must not take the others' run with it.
    const std::string target = fmt::format("/v1/acceptance?hosts={}{}{}", batch, query_of(question),
                                           has_answered_ ? "&skip_unknown=true" : "");
    api::CableReadings part;
    const http::CallResult called =
        get(target, part, limit, [&] { return give_up() || clock.now() >= deadline; });
    if (!called) {
      // A token or an authority may be replaced in a long run.
      if (auto renewed = remote_.peer()) peer_ = std::move(*renewed);
      return tl::unexpected(called.error());
    }
    if (all.has_at()) {
      part.clear_at();
      part.clear_probes_from();
      part.clear_probes_to();
    } else {
      question.probes_until = acceptance::from_stamp(part.probes_to());
    }
    all.MergeFrom(part);
  }
  has_answered_ = true;
  return all;
}

}  // namespace fabricscope::cli
