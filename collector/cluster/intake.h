#pragma once

#include <set>

#include "collector/cluster/errand.h"
#include "collector/cluster/inbox.h"
#include "collector/fleet_desk.h"
#include "collector/overload.h"

namespace fabricscope::collector {

// For an agent whose reports were shed, so that it is not called silent: a report with no key.
stored::InboxBlock::Entry sign_of_life(const std::string& agent);
bool is_sign_of_life(const stored::InboxBlock::Entry& entry);

// What every one of several collectors does: takes agents' reports, and acknowledges them once they
// are in the inbox.
class Intake {
 public:
  struct Ties {
    const FleetOptions& options;
    const Credentials& credentials;
    const Topology& topology;
    const FleetBook& book;
    // Why ClickHouse is not worth trying, or the book is not current; empty if all is well.
    const std::string& problem;
  };

  Intake(asio::io_context& io, const ClickHouseSettings& settings, Ties ties);

  void start(http::Server& server);
  // Agents that it has turned away must not be called silent.
  bool has_failed_lately() const;
  std::string problem() const { return has_failed_lately() ? retry_.problem() : ""; }
  uint64_t failures() const { return failures_; }
  void describe(Scrape& scrape) const;

 private:
  using Outcome = std::optional<Result<>>;

  Task<http::Response> reports(const http::Request& request);
  Task<http::Response> job_reports(const http::Request& request);
  std::optional<http::Response> admit(const http::Request& request, const std::string& agent,
                                      bool is_trouble);
  Task<http::Response> once_stored(const http::Request& request, uint64_t reports);
  Task<> keep_inserting();

  asio::io_context& io_;
  Ties ties_;
  SmoothClock steady_;
  InboxLoad load_;
  InboxLoad sending_;
  Overload overload_;
  std::set<std::string> turned_away_;  // whose signs of life are in `load_`
  std::shared_ptr<Outcome> next_insert_ = std::make_shared<Outcome>();
  Signal loaded_;
  Signal inserted_;
  Retry retry_{"store agents' reports"};
  Time failed_at_;
  uint64_t failures_ = 0;
  uint64_t acknowledged_ = 0;
  uint64_t shed_ = 0;
  InboxWriter writer_;
  Errand errand_;
};

}  // namespace fabricscope::collector
