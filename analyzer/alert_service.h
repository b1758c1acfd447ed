#pragma once

#include <deque>
#include <thread>

#include "analyzer/api/routes.h"
#include "analyzer/on_call/alert_book.h"
#include "common/daemon/event_loop.h"

namespace fabricscope::analyzer {

// Keeps each Alertmanager told of the incidents. One that is slow or away holds up no other.
class AlertService {
 public:
  AlertService(asio::io_context& io, AlertSettings settings, std::filesystem::path state_file);

  // `sources` must outlive it. While another analyzer acts, it only sees its own alerts to their
  // end.
  Task<> run(const Sources& sources, std::function<bool()> may_raise);

  std::vector<std::string> warnings() const;
  void describe(Scrape& scrape) const;

 private:
  struct Receiver {
    explicit Receiver(const std::string& at) : url(at), retry("send alerts to " + at) {}

    std::string url;
    Retry retry;
    // What it is known to have.
    std::optional<uint64_t> revision;
    Time told_at;
    Time wait_until;
    uint64_t sent = 0;
    std::jthread sender;
  };

  void step(Time now, const Sources& sources, bool may_raise);
  void save();
  void send(Time now, Receiver& receiver);

  asio::io_context& io_;
  std::filesystem::path state_file_;
  AlertBook book_;
  uint64_t saved_revision_ = 0;
  Retry save_retry_{"store the alerts"};
  SmoothClock clock_;
  std::deque<Receiver> receivers_;
};

}  // namespace fabricscope::analyzer
