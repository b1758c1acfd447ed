#pragma once

#include <optional>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "agent/probe/transport.h"
#include "common/base/time.h"

namespace fabricscope::agent {

// The answering end of every flow into one NIC. It needs no plan: two agents get theirs at
// different moments, and a genuine probe must never go unanswered for that.
class Responder {
 public:
  // `seed` keeps this responder's vouches apart from those of earlier ones on the same NIC.
  explicit Responder(uint32_t seed) : last_vouch_(seed) {}

  // The answer to send, or nothing for a probe that came before. `pinned` says whether the answer
  // can leave from the port that the probe asks for.
  std::optional<Packet> on_probe(Time now, const Packet& probe, Stamp stamp, bool pinned);
  void on_sent(FlowId id, uint32_t sequence, Stamp stamp);
  void on_not_sent(FlowId id);
  void on_overrun();

  std::optional<Time> last_heard(FlowId id) const;
  bool has_receipts() const { return has_receipts_; }
  // Moves the receipts into `report`, and forgets flows that ended long ago.
  void report(Time now, wire::Report& report);

 private:
  struct Heard {
    uint64_t prober_epoch = 0;
    uint32_t vouch = 0;
    uint32_t highest = 0;
    uint64_t received = 0;  // bit N: `highest - N` arrived
    uint64_t receipted = 0;
    Time at;
    uint32_t answering = 0;  // the probe whose answer is on its way out
    int64_t arrived_ns = 0;
    std::optional<uint32_t> turnaround_ns;
    // The newest probe whose answer never left.
    std::optional<uint32_t> failed;
    bool unpinned = false;
    std::vector<uint32_t> receipt;

    bool admit(uint32_t sequence);
    void write_receipt();
  };

  boost::unordered_flat_map<FlowId, Heard> flows_;
  uint32_t last_vouch_;
  bool has_receipts_ = false;
};

}  // namespace fabricscope::agent
