#pragma once

#include <map>
#include <vector>

#include "common/base/time.h"
#include "common/fabric/routes.h"
#include "proto/log.pb.h"

namespace fabricscope::analyzer {

// All that decides a packet's path under ECMP.
struct Header {
  PortId src{};
  PortId dst{};
  uint16_t port = 0;

  auto operator<=>(const Header&) const = default;
  wire::PathQuestion question(bool of_a_job) const;
};

struct LookedUp {
  Header header;
  Path path;  // with gaps where hops were silent, and empty if the trace fits no path
  Time at;
};

// The paths that have been traced on request. They are no sample of a hash, since their ports may
// be aimed, and they carry no probes.
class Lookups {
 public:
  // Less than the log that a restarted analyzer reads again.
  static constexpr Duration kKeptFor = 3min;

  void add(Time at, const Routes& routes, const wire::LookupRecord& record);
  void on_tick(Time now);

  // Those that came with the last tick.
  const std::vector<LookedUp>& fresh() const { return fresh_; }
  // Null unless it was asked for as a job's, and lately.
  const LookedUp* of_a_job(const Header& header) const;

 private:
  std::vector<LookedUp> arriving_;
  std::vector<LookedUp> fresh_;
  std::map<Header, LookedUp> of_jobs_;
  Time now_;
  Time swept_at_;
};

}  // namespace fabricscope::analyzer
