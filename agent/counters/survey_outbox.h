#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "proto/counters.pb.h"

namespace fabricscope::agent {

// The surveys of one source that the collector should hear: those that have changed, and then
// those that it has not heard for five minutes. Only a survey that is made anew is repeated, so a
// device that is no longer seen is no longer vouched for.
class SurveyOutbox {
 public:
  void add(Time now, std::vector<wire::Survey> surveys);
  // Moves surveys into `report` until they fill `room` bytes. The last may overfill it.
  void take(Time now, size_t room, wire::CounterReport& report);

 private:
  struct Entry {
    uint64_t hash = 0;
    Time made_at;
    Time sent_at;
    std::optional<wire::Survey> waiting;
    bool changed = false;  // since it was last sent
  };

  std::map<std::string, Entry> devices_;
  // Oldest first. They may name a device that has since been sent.
  std::deque<std::string> changed_;
  std::deque<std::string> repeated_;
};

}  // namespace fabricscope::agent
