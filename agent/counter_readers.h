#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/config.h"
#include "agent/counters/ledger.h"
#include "agent/counters/nic_targets.h"
#include "agent/counters/source_thread.h"

namespace fabricscope::agent {

// The NICs and switches that this agent is reading, each with its thread and its ledger. For the
// main thread, which it never keeps waiting.
class CounterReaders {
 public:
  // With `spread`, the switches' first readings are spread over an interval.
  CounterReaders(const Config& config, SmoothClock clock, bool spread)
      : config_(config), clock_(clock), spread_(spread) {}

  // These three leave running what is unchanged.
  void set_nics(const std::vector<NicTarget>& targets);
  // Asks lldpd what these NICs hear.
  void set_lldp_nics(const std::vector<NicTarget>& targets);
  // Names that the config lacks are ignored.
  void set_switches(const std::vector<std::string>& names);

  // Enters what has been read since the last call. Call once a second.
  std::vector<Ledger::News> collect();
  std::vector<const Ledger*> ledgers() const;

  // Whether no thread is reading, or is still to end.
  bool is_idle() const {
    return nics_.empty() && switches_.empty() && lldp_.empty() && leaving_.empty();
  }
  void dismiss_all();
  // Waits no longer than `limit` for a thread that is stuck in a read.
  void stop(Duration limit);

 private:
  struct Reader {
    NicTarget nic;  // empty for a switch
    Ledger ledger;
    std::unique_ptr<SourceThread> thread;
    Time said_stuck_at;
  };
  using Readers = std::map<std::string, Reader>;

  template <class Keep>
  void dismiss(Readers& readers, Keep keep);
  void collect(Reader& reader, std::vector<Ledger::News>& news, size_t& survey_room) const;

  const Config& config_;
  SmoothClock clock_;
  bool spread_;
  Readers nics_;
  Readers switches_;
  Readers lldp_;  // at most one
  std::vector<NicTarget> lldp_nics_;
  std::vector<std::unique_ptr<SourceThread>> leaving_;
};

}  // namespace fabricscope::agent
