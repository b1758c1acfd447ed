#pragma once

#include <set>
#include <span>

#include "analyzer/incidents/store.h"

namespace fabricscope::analyzer {

// An empty set or text lets everything through.
struct IncidentQuery {
  bool matches(const api::Incident& incident) const;

  bool open = true;
  bool resolved = false;
  Interval period{Time(), Time::max()};  // in which it was seen, or is still open
  std::set<std::string> kinds;
  std::set<std::string> severities;
  // Any suspect will do. A device takes in its ports, and a port the links of its cable.
  std::set<std::string, std::less<>> devices;
  std::string port;
  std::string job;

  size_t limit = SIZE_MAX;
  std::string after;  // the `next` of the page before
};

// One page: the open ones and then the resolved, the newest first among each. `at_hand` are those
// that the store lacks. It reads a bounded number, so a page may be short and yet have a `next`.
Result<api::Incidents> query_incidents(const IncidentQuery& query,
                                       std::vector<api::Incident> at_hand, IncidentStore& store);

// One that is open may be there still, whenever it was last seen.
bool is_seen_in(Interval period, const api::Incident& incident);
bool is_a_page_cursor(const std::string& text);

// "leaf-0:swp1" of "leaf-0:swp1->gpu-01:eth0" or "leaf-0:swp1<->gpu-01:eth0", and of itself.
std::string_view first_end_of(std::string_view name);

}  // namespace fabricscope::analyzer
