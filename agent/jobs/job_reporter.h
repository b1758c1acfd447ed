#pragma once

#include <deque>
#include <memory>
#include <stop_token>

#include "agent/config.h"
#include "agent/delivery/backoff.h"
#include "common/daemon/event_loop.h"
#include "common/daemon/metrics.h"
#include "common/http/client.h"
#include "common/http/server.h"
#include "proto/job_signals.pb.h"

namespace fabricscope::agent {

// Follows the jobs on this host, and reports them to the collector. Files and queue pairs are read
// on threads of their own, and a read that never returns holds up nothing else. Reports wait in
// memory only, as they are of little use when late.
class JobReporter {
 public:
  JobReporter(asio::io_context& io, const Config& config, const http::Peer& collector,
              SmoothClock clock, const uint32_t& agents);
  JobReporter(const JobReporter&) = delete;
  JobReporter& operator=(const JobReporter&) = delete;
  ~JobReporter() { stop_.request_stop(); }

  void start(http::Server& server);
  // Queue pairs on other NICs are left out.
  void set_nics(const std::vector<NicChoice>& nics);
  void describe(Scrape& scrape) const;

 private:
  struct Shared;

  http::Response take_step(const http::Request& request);
  Task<> cut_reports();
  Task<> deliver_reports();
  Task<> scrape_gpus();
  void drop_oldest();

  asio::io_context& io_;
  const Config& config_;
  std::shared_ptr<Shared> shared_;
  std::stop_source stop_;
  http::Client client_;
  Retry retry_;
  Backoff backoff_;
  Signal waiting_;
  std::deque<wire::JobReport> queue_;
  size_t queued_bytes_ = 0;
  int64_t lost_until_us_ = 0;  // when the last report that was dropped was cut
  bool unwanted_ = false;      // the collector has no route for reports
  uint64_t sent_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace fabricscope::agent
