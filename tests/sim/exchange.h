#pragma once

#include <optional>
#include <vector>

#include "common/base/time.h"
#include "proto/agent.pb.h"

namespace fabricscope::sim {

// Both ends of one flow, probe by probe, giving each probe the fate that real agents would. A flow
// has one only while something may go wrong on it.
class Exchange {
 public:
  struct Probe {
    uint32_t sequence = 0;
    Time at;
    bool unheard = false;  // asks the responder for a receipt
  };
  struct Lost {
    Probe probe;
    wire::LostProbe::Fate fate;
  };
  // Since the last report.
  struct Results {
    std::vector<Lost> lost;
    std::vector<uint32_t> retracted;
    uint32_t late = 0;
    uint32_t excused = 0;
    // Of the delivered probes that were held up at all.
    std::vector<float> network_waits_ns;
    std::vector<float> host_waits_ns;

    bool has_trouble() const { return !lost.empty() || !retracted.empty() || late + excused > 0; }
    bool empty() const {
      return !has_trouble() && network_waits_ns.empty() && host_waits_ns.empty();
    }
  };

  // Every probe up to `answered` has been answered, the last at `heard_at` and under `vouch`.
  Exchange(Duration timeout, uint32_t answered, uint32_t vouch, Time heard_at);

  // The prober's side. A probe that has been started is then refused, answered or awaited.
  Probe start(uint32_t sequence, Time at);
  void refuse() { ++results.excused; }
  void await(const Probe& probe) { awaited_.push_back({probe, vouch_}); }
  // Whether the answer counts as a delivery.
  bool answer(const Probe& probe, Time at, uint32_t vouch);
  // Gives fates to the probes that have timed out. Returns whether any was lost.
  bool settle(Time now, Time listening_since);
  // The responder has opened its NIC anew.
  void retarget();
  uint32_t unanswered(uint32_t next_sequence) const { return next_sequence - 1 - answered_; }

  // The responder's side.
  void hear(const Probe& probe, Time at);
  // Adds the probes that have arrived since the last receipt.
  void write_receipt(wire::Receipt& receipt);
  std::optional<Time> heard_at() const { return heard_at_; }

  bool is_waiting() const { return !awaited_.empty() || !queued.empty(); }

  Results results;
  // In the queue of a stalled responder.
  std::vector<Probe> queued;
  uint32_t failed_answers = 0;
  // Which legs are to be traced again.
  bool forward_loss = false;
  bool reverse_loss = false;

  uint32_t burst_left = 0;
  Time burst_due;
  Duration burst_gap{};

 private:
  enum class Testimony : uint8_t { kNone, kDoubtful, kMissed, kArrived };
  struct Awaited {
    Probe probe;
    std::optional<uint32_t> vouch;
    Testimony testimony = Testimony::kNone;
  };

  bool is_dark(Time now, size_t first);
  bool take_back(const Probe& probe);

  Duration timeout_;
  std::vector<Awaited> awaited_;
  std::vector<uint32_t> declared_lost_;  // of `queued`
  uint32_t answered_;
  std::optional<Time> silent_since_;
  std::optional<uint32_t> vouch_;
  bool dark_ = false;

  uint32_t highest_;
  uint64_t received_;  // bit N: `highest_ - N` arrived
  uint32_t receipted_ = 0;
  std::optional<Time> heard_at_;
};

}  // namespace fabricscope::sim
