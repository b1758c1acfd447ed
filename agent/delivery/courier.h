#pragma once

#include "agent/delivery/backoff.h"
#include "agent/delivery/spool.h"
#include "common/daemon/event_loop.h"
#include "common/daemon/metrics.h"
#include "common/http/client.h"

namespace fabricscope::agent {

// Takes reports to the collector, by way of the spool. While the collector keeps up, none of them
// touches the disk.
class Courier {
 public:
  // `agents` is the size of the fleet, which it keeps up to date from the collector's receipts.
  Courier(asio::io_context& io, const http::Peer& collector, std::string name, Spool spool,
          SmoothClock clock, uint32_t& agents);

  void add(const std::vector<wire::Report>& reports);
  // Call once a second.
  void persist_what_waits();
  // Start it once the collector has heard of this run: until then it would correct the times by
  // what it knew of the last run's clock.
  Task<> keep_delivering();
  // Another connection to the collector has broken, so this one most likely has too.
  void expect_restart();
  // Waits up to `limit` for what is left to be delivered, and writes the rest.
  Task<> finish(Duration limit);

  void describe(Scrape& scrape) const;
  const Spool::Counts& counts() const { return spool_.counts(); }

 private:
  ClockMark mark() const;
  Task<http::CallResult> send(wire::ReportBatch& batch);
  void on_failure(Time began, const wire::ReportBatch& batch, const http::CallError& error);

  std::string name_;
  Spool spool_;
  SmoothClock clock_;
  uint64_t boot_;
  Time clock_origin_;
  uint32_t& agents_;
  http::Client client_;
  Retry log_;
  Backoff backoff_;
  Signal news_;
  Signal emptied_;
  Time not_before_;
  bool yields_to_trouble_ = false;  // the wait is one that the collector asked of healthy reports
  bool is_connected_ = false;
  size_t most_reports_ = SIZE_MAX;  // in a batch; fewer while looking for one that is refused
  uint64_t put_off_ = 0;
};

}  // namespace fabricscope::agent
