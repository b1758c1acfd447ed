#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/jobs/maintenance_query.h"
#include "common/base/time.h"
#include "proto/log.pb.h"

namespace fabricscope::collector {

// The hosts that schedulers have in maintenance. It holds names and no ids, so it outlasts a change
// of topology.
class MaintenanceRoster {
 public:
  // Longer than an upgrade of the scheduler, and short enough not to hide a fault for a shift.
  static constexpr Duration kKeepUnconfirmedFor = 30min;

  void restore(const wire::Maintenance& list);
  // Ticks tell until when the lists were confirmed, so a restart does not prolong one.
  void restore(Time at, const wire::Tick& tick);

  // These two return a record for the log if the source's list has changed. After a failure the
  // last list stands for a while, less the hosts that have taken jobs.
  std::optional<wire::Maintenance> follow(Time now, const std::string& source,
                                          MaintenancePoll poll);
  // For a source that is not asked.
  std::optional<wire::Maintenance> clear(const std::string& source);

  // Empty lists too, since the record that emptied one may have been lost.
  std::vector<wire::Maintenance> restate() const;

  size_t count(const std::string& source) const;
  // By source.
  const std::map<std::string, std::string>& problems() const { return problems_; }

 private:
  std::optional<wire::Maintenance> set(const std::string& source, MaintainedHosts hosts);

  // By source.
  std::map<std::string, MaintainedHosts> lists_;
  std::map<std::string, Time> confirmed_at_;
  std::map<std::string, std::string> problems_;
};

}  // namespace fabricscope::collector
