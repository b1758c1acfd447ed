#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "proto/log.pb.h"

namespace fabricscope::load {

// What a collector has acknowledged of one run of an agent. Agents deliver in order.
struct Acknowledged {
  uint64_t sequence = 0;
  uint64_t probes = 0;  // delivered, in all reports up to that one
};

// By agent and epoch.
using Ledger = std::map<std::pair<std::string, uint64_t>, Acknowledged>;

uint64_t delivered_probes(const wire::Report& report);
std::string to_text(const Ledger& ledger);
Result<Ledger> parse_ledger(const std::string& text);

// Holds a log against a ledger. An agent that the ledger lacks is taken to have been acknowledged
// up to its last report in the log.
class Audit {
 public:
  struct Outcome {
    uint64_t reports = 0;
    uint64_t of_other_agents = 0;
    uint64_t flows = 0;  // summed over the reports
    uint64_t acknowledged = 0;
    uint64_t lost = 0;
    uint64_t twice = 0;
    uint64_t altered = 0;               // runs whose reports are all there, with other counts
    std::vector<std::string> examples;  // of the last three

    bool is_sound() const { return lost + twice + altered == 0; }
  };

  explicit Audit(Ledger ledger) : ledger_(std::move(ledger)) {}

  void take(const wire::Record& record);
  Outcome outcome() const;

 private:
  struct Run {
    std::map<uint64_t, uint32_t> copies;  // by sequence
    uint64_t probes = 0;
  };

  Ledger ledger_;
  std::map<Ledger::key_type, Run> runs_;
  uint64_t flows_ = 0;
};

}  // namespace fabricscope::load
