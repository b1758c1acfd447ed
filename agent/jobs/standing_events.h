#pragma once

#include <map>
#include <string>
#include <vector>

#include "proto/job_signals.pb.h"

namespace fabricscope::agent {

// What the log has said of one process: each distinct event once, with its count, in the order of
// their first appearance. Each kind has its own bound, so that chatter cannot crowd out an error.
class StandingEvents {
 public:
  static constexpr size_t kMostOfKind = 64;
  static constexpr size_t kMostBytesOfKind = 16 << 10;

  // False if there is no room for it.
  bool add(wire::LogEvent event);
  // Appends those that have changed since the last call, or all.
  void report(const std::string& job, bool all, wire::JobReport& report);

 private:
  struct Entry {
    wire::LogEvent event;
    bool changed = true;
  };

  std::vector<Entry> entries_;
  std::map<int, std::map<std::string, size_t>> places_;  // by kind and content
  std::map<int, size_t> bytes_;                          // by kind
};

}  // namespace fabricscope::agent
