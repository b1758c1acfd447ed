#pragma once

#include <thread>

#include "common/base/trusted_time.h"
#include "common/daemon/daemon.h"
#include "common/daemon/event_loop.h"

namespace fabricscope {

// Looks after a running daemon: feeds the watchdog from its loop, follows its credential files, and
// answers signals.
class Warden {
 public:
  Warden(asio::io_context& io, const Program& program, const DaemonSettings& settings,
         Credentials& credentials, uint64_t credentials_digest, Service& service);

  void start();
  // Ends the loop, unless it is SIGHUP.
  Task<> on_signal(int signal);
  // Whether the loop ended to take up a new config.
  bool starts_over() const { return starts_over_; }
  void describe(Scrape& scrape) const;

 private:
  Task<> keep_watch();
  void follow_credentials();
  void warn_of_expiry();
  void watch_clock();
  Task<> reload();
  Task<> start_over();
  Task<> stop();

  asio::io_context& io_;
  const Program& program_;
  const DaemonSettings& settings_;
  Credentials& credentials_;
  uint64_t credentials_digest_;
  Service& service_;
  std::string credentials_problem_;
  std::string config_problem_;
  std::string status_;
  Time warned_at_;
  HeldClock::State clock_ = clock_state();
  bool starts_over_ = false;
  bool stopping_ = false;
  bool reloading_ = false;
  Signal checked_;
  std::jthread checker_;  // last, so that it ends before what it uses
};

}  // namespace fabricscope
