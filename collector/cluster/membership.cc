#include "collector/cluster/membership.h"

#include "common/base/trusted_time.h"

namespace fabricscope::collector {
namespace {

constexpr Duration kSigningLimit = 5s;
constexpr Duration kLeavingLimit = 1s;
constexpr Duration kWedgedAfter = 1min;
constexpr Duration kRestAfterGivingUp = 10s;
// For this long a collector that has vanished is warned of.
constexpr Duration kMembersRemembered = 1h;

}  // namespace

Membership::Membership(ClickHouseSettings settings, std::string name)
    : settings_(std::move(settings)),
      own_{.id = random_id(), .name = std::move(name)},
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Membership::News Membership::take_news() {
  const std::scoped_lock lock(mutex_);
  taken_at_ = clock_.now();
  std::vector<stored::Fleet> fleet = std::exchange(news_.fleet, {});
  News news = news_;
  news.fleet = std::move(fleet);
  return news;
}

void Membership::give_up() {
  const std::scoped_lock lock(mutex_);
  gives_up_ = true;
  news_.term = 0;
}

// The time is also the version of its row, so it must rise.
Result<> Membership::sign_as(ClickHouse& server, bool has_left) {
  own_.at = std::max(trusted_time(), own_.at + 1us);
  Member signature = own_;
  signature.has_left = has_left;
  return sign(server, signature);
}

Result<> Membership::look(ClickHouse& server) {
  if (!is_prepared_) FABRICSCOPE_TRY(server.prepare());
  FABRICSCOPE_TRY(sign_as(server, false));
  auto members = read_members(server, trusted_time() - kMembersRemembered);
  FABRICSCOPE_TRY(members);
  const auto term = succession_.look(*members);
  uint64_t won = 0;
  if (term && own_.term == 0 && clock_.now() >= claims_from_) {
    own_.at += 1us;
    const auto claimed = claim_term(server, {*term, own_.id, own_.name, own_.at});
    FABRICSCOPE_TRY(claimed);
    if (*claimed) won = own_.term = *term;
  }
  const auto changes = tail_.read(server);
  const std::scoped_lock lock(mutex_);
  if (won != 0) news_.term = won;
  news_.latest_term = members->empty() ? 0 : members->front().term;
  news_.members = std::move(*members);
  FABRICSCOPE_TRY(changes);
  news_.fleet.insert(news_.fleet.end(), changes->begin(), changes->end());
  return {};
}

void Membership::run(const std::stop_token& stop) {
  ClickHouse server(settings_, kSigningLimit, stop);
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const bool gives_up = std::exchange(gives_up_, false);
    const bool is_wedged = clock_.now() - taken_at_ > kWedgedAfter;
    lock.unlock();
    if (gives_up) {
      // If that fails, the others see that it no longer signs for the term.
      std::ignore = sign_as(server, true);
      own_.term = 0;
      claims_from_ = clock_.now() + kRestAfterGivingUp;
    }
    const Result<> looked = is_wedged ? fail("it has been too busy to sign") : look(server);
    is_prepared_ = looked.has_value();
    if (!looked) succession_.on_failure();
    lock.lock();
    news_.problem = looked ? "" : looked.error().message;
    news_.failures += looked ? 0 : 1;
    // Uneven, so that two do not claim at once again and again.
    rest_.wait_for(lock, stop, 900ms + random_id() % 200 * 1ms, [] { return false; });
  }
  lock.unlock();
  ClickHouse farewell(settings_, kLeavingLimit);
  std::ignore = sign_as(farewell, true);
}

}  // namespace fabricscope::collector
