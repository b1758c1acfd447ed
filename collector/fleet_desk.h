#pragma once

#include <functional>

#include "collector/collector.h"
#include "collector/config.h"
#include "collector/fleet/fleet_book.h"
#include "common/base/trusted_time.h"
#include "common/daemon/credentials.h"
#include "common/daemon/event_loop.h"
#include "common/http/server.h"

namespace fabricscope::collector {

// For a collector with TLS: the refusal, unless the book lets the caller speak as `agent`.
std::optional<http::Response> check_enrolment(const FleetBook& book, const Topology& topology,
                                              const http::Caller& caller, const std::string& agent);
// Takes out what an agent says of other devices.
void drop_news_of_others(wire::ReportBatch& batch);

// The collector's dealings with who its agents are, and with operators' orders about them.
class FleetDesk {
 public:
  struct Ties {
    const FleetOptions& options;
    const Credentials& credentials;
    const std::unique_ptr<Collector>& collector;
    LogClock& clock;
  };

  FleetDesk(Ties ties, FleetBook book) : ties_(ties), book_(std::move(book)) {}

  void add_routes(http::Server& server);
  // Call before the collector's first tick, and then before each.
  void tick();
  void describe(Scrape& scrape) const;

  // The refusal, unless the caller may speak as `agent`. Without TLS, anyone who is let in may.
  std::optional<http::Response> check_agent(const http::Caller& caller, const std::string& agent);
  std::optional<http::Response> check_poller(const wire::Registration& registration) const;
  // Takes out what the agent says of other devices, unless it is a poller.
  void keep_to_itself(wire::ReportBatch& batch) const;

 private:
  using Enrolment = FleetBook::Enrolment;

  const Topology& topology() const { return ties_.collector->topology(); }
  bool may_poll(const std::string& agent) const;
  bool is_free(const Enrolment* known) const;
  http::Response enrol(const http::Request& request);
  http::Response hello(const http::Request& request);
  api::Enrolments list_agents() const;
  api::Probing describe_probing() const;
  Result<std::vector<std::string>> hosts_of(const api::FleetOrder& order) const;
  http::Response order_agents(const http::Request& request);
  http::Response order_probes(const http::Request& request);
  http::Response ask_for_duty(const http::Request& request);
  Result<> put_in_force(const stored::ProbeControl& control);

  Ties ties_;
  FleetBook book_;
  Retry book_retry_{"store the probe key and the pauses"};
  Time ticked_at_;
  Time listening_since_;
  Time holder_heard_at_;
  uint64_t issued_ = 0;
};

}  // namespace fabricscope::collector
