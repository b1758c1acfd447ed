#pragma once

#include "collector/config.h"
#include "collector/fleet/fleet_book.h"
#include "collector/store/store.h"
#include "collector/topology_watch.h"
#include "common/daemon/daemon.h"
#include "common/fabric/topology.h"

namespace fabricscope::collector {

// The collector's dealings with the world: its routes, its clock and its store.
Result<std::unique_ptr<Service>> make_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials, Topology topology,
                                              TopologyWatch watch);

// The same for the owner among several collectors, which hears agents through all of them.
class SharedService : public Service {
 public:
  // These two require input with no problem.
  virtual void hear(wire::ReportBatch batch) = 0;
  virtual void hear(wire::JobReport report) = 0;
  virtual void hear_of_shed(const wire::ReportBatch& batch) = 0;
  virtual Result<> store_what_it_has_heard() = 0;
};

struct Keeping {
  std::unique_ptr<Store> store;
  FleetBook book;
  std::function<Task<bool>()> before_tick;  // if there is one, it says whether to tick
};

Result<std::unique_ptr<SharedService>> make_shared_service(asio::io_context& io,
                                                           const Config& config,
                                                           const Credentials& credentials,
                                                           Topology topology, TopologyWatch watch,
                                                           Keeping keeping);

}  // namespace fabricscope::collector
