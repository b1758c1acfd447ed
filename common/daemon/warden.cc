#include "common/daemon/warden.h"

#include <csignal>

#include <boost/asio/post.hpp>
#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/daemon/reload.h"
#include "common/daemon/supervisor.h"

namespace fabricscope {
namespace {

constexpr Duration kLookEvery = 2s;
// A large fabric's collector reads its log back for minutes.
constexpr Duration kLongestStart = 10min;

std::string doubt_of(const HeldClock::State& clock) {
  return fmt::format(
      "keeping its own time, as its host's clock has jumped to {} {}; if the new time is right, "
      "restart it, or it will follow within a day",
      format_duration(std::chrono::abs(clock.wall_lead)),
      clock.wall_lead > Duration() ? "ahead" : "behind");
}

}  // namespace

Warden::Warden(asio::io_context& io, const Program& program, const DaemonSettings& settings,
               Credentials& credentials, uint64_t credentials_digest, Service& service)
    : io_(io),
      program_(program),
      settings_(settings),
      credentials_(credentials),
      credentials_digest_(credentials_digest),
      service_(service) {}

void Warden::start() {
  const Duration limit = watchdog_limit();
  tell_supervisor(limit > Duration() ? fmt::format("READY=1\nWATCHDOG_USEC={}", limit.count())
                                     : "READY=1");
  spawn(io_, keep_watch());
}

Task<> Warden::keep_watch() {
  const Duration limit = watchdog_limit();
  for (;;) {
    if (limit > Duration() && service_.is_alive(limit / 2)) tell_supervisor("WATCHDOG=1");
    if (service_.must_start_over() && !stopping_) co_await start_over();
    follow_credentials();
    warn_of_expiry();
    watch_clock();
    std::string status = config_problem_.empty() ? credentials_problem_ : config_problem_;
    if (status.empty() && clock_.in_doubt) status = doubt_of(clock_);
    service_.set_upkeep_problem(status);
    if (status.empty()) status = service_.why_not_ready();
    if (status.empty()) status = "Running";
    if (std::exchange(status_, status) != status) tell_supervisor("STATUS=" + printable(status));
    co_await sleep_for(limit > Duration() ? std::min(kLookEvery, limit / 4) : kLookEvery);
  }
}

void Warden::follow_credentials() {
  const uint64_t digest = digest_of_credentials(settings_);
  std::optional<Time>& token_until = credentials_.collector.token_until;
  const bool token_has_ended = token_until && trusted_time() >= *token_until;
  if (token_has_ended) token_until.reset();
  if (std::exchange(credentials_digest_, digest) == digest && !token_has_ended) return;
  auto loaded = Credentials::load(program_, settings_);
  if (!loaded) {
    credentials_problem_ = "keeping the earlier credentials: " + loaded.error().message;
    spdlog::error(printable(credentials_problem_));
    return;
  }
  credentials_problem_.clear();
  credentials_.replace_with(std::move(*loaded));
  spdlog::info("the credentials have changed, and the new ones are in use");
  service_.on_new_credentials();
}

void Warden::warn_of_expiry() {
  const Time now = trusted_time();
  const auto warning = credentials_.expiry_warning(now);
  if (!warning || now - warned_at_ < 24h) return;
  warned_at_ = now;
  spdlog::warn(*warning);
}

void Warden::watch_clock() {
  const HeldClock::State before = std::exchange(clock_, clock_state());
  const bool has_jumped =
      clock_.jumps_forward + clock_.jumps_back != before.jumps_forward + before.jumps_back;
  if (has_jumped) {
    spdlog::warn(
        "this host's clock has jumped {} by {}; probes and their evidence are not affected",
        clock_.last_jump > Duration() ? "forward" : "back",
        format_duration(std::chrono::abs(clock_.last_jump)));
  }
  if (has_jumped && clock_.in_doubt) spdlog::warn(doubt_of(clock_));
  if (before.in_doubt && !clock_.in_doubt) spdlog::info("following this host's clock again");
}

Task<> Warden::reload() {
  follow_credentials();
  // A signal may have come after the file was last read, so that one is looked at again.
  if (std::exchange(reloading_, true)) co_return;
  for (uint64_t checked = settings_.config_digest; !stopping_;) {
    const uint64_t digest = digest_of_file(settings_.config_file);
    if (digest == settings_.config_digest) config_problem_.clear();
    if (digest == settings_.config_digest || std::exchange(checked, digest) == digest) break;
    const auto verdict = std::make_shared<std::optional<Result<>>>();
    checker_ = std::jthread([this, verdict](const std::stop_token& stop) {
      asio::post(io_, [this, verdict, result = check_new_config(settings_, stop)] {
        *verdict = result;
        checked_.notify();
      });
    });
    while (!*verdict) co_await checked_.wait(kLookEvery);
    const Result<> result = verdict->value_or(Result<>());
    if (!result) {
      config_problem_ = "keeping the earlier config: " + result.error().message;
      spdlog::error(config_problem_);
    } else if (digest == digest_of_file(settings_.config_file) && !stopping_) {
      spdlog::info("starting over with the new config");
      co_await start_over();
    }
  }
  reloading_ = false;
  if (!stopping_) service_.reload();
}

Task<> Warden::start_over() {
  starts_over_ = true;
  tell_supervisor(watchdog_limit() > Duration()
                      ? fmt::format("RELOADING=1\nWATCHDOG_USEC={}", kLongestStart.count())
                      : "RELOADING=1");
  co_await stop();
}

Task<> Warden::stop() {
  if (std::exchange(stopping_, true)) co_return;
  co_await service_.stop();
  io_.stop();
}

Task<> Warden::on_signal(int signal) {
  if (signal == SIGHUP) {
    co_await reload();
    co_return;
  }
  spdlog::info("stopping on {}", signal == SIGTERM ? "SIGTERM" : "SIGINT");
  starts_over_ = false;
  tell_supervisor("STOPPING=1");
  co_await stop();
}

void Warden::describe(Scrape& scrape) const {
  scrape.gauge("config_current", "0 after a reload that found the config unusable.",
               config_problem_.empty() ? 1 : 0);
  scrape.gauge("credentials_current", "0 while the credential files have changed and are unusable.",
               credentials_problem_.empty() ? 1 : 0);
  const HeldClock::State clock = clock_state();
  for (const auto& [direction, count] :
       {std::pair("forward", clock.jumps_forward), std::pair("back", clock.jumps_back)}) {
    scrape.counter("clock_jumps_total", "Times that the host's clock was stepped.", count,
                   {{"direction", direction}});
  }
  scrape.gauge("clock_lead_seconds", "How far the host's clock is ahead of the time that is kept.",
               to_seconds(clock.wall_lead));
  if (const auto until = credentials_.certificate_until) describe_expiry(*until, scrape);
}

}  // namespace fabricscope
