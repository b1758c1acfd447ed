#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "agent/probe/transport.h"
#include "common/base/time.h"

namespace fabricscope::agent {

// What became of one flow's probes since it was last asked.
struct FlowResults {
  struct Lost {
    uint32_t sequence;
    wire::LostProbe::Fate fate;
    uint32_t size_class;
    Time sent_at;
  };

  std::vector<uint32_t> delivered;  // by size class
  std::vector<Lost> lost;
  std::vector<uint32_t> retracted;
  uint32_t late = 0;
  uint32_t excused = 0;
  bool reverse_unpinned = false;
  std::vector<uint32_t> network_rtt_ns;
  std::vector<uint32_t> host_delay_ns;
};

// The sending end of one flow. It gives each probe one fate:
//   delivered    its answer came, however late
//   probe lost   a later answer says that it never arrived, and vouches for the responder
//   answer lost  a later answer says that it arrived, and this host was listening throughout
//   unanswered   the flow has gone dark, so only the responder's report can tell
//   excused      one of the two hosts may be to blame
class FlowProber {
 public:
  // One lost packet never darkens a flow, and even at 10% loss this many in a row are rare.
  static constexpr uint32_t kDarkAfterProbes = 4;

  struct Probe {
    uint32_t sequence;
    uint32_t size_class;
    bool unheard;
    bool retrace;
  };

  FlowProber(Duration timeout, uint32_t size_classes);

  // Starts the next probe, which the caller then sends.
  Probe start_probe(Time now);
  void on_sent(uint32_t sequence, Stamp stamp);
  void on_not_sent(uint32_t sequence);
  // False for an answer that was not expected, or came before.
  bool on_answer(Time now, const Packet& answer, Stamp stamp);

  // Settles the probes that have timed out. This host has listened since `listening_since`.
  void settle(Time now, Time listening_since);
  // The responder has moved, so the probes that went to its old endpoint prove nothing.
  void on_retarget();
  // The responder got this probe, and cannot speak to this agent. False if that is no news.
  bool on_refusal(uint32_t sequence);
  // Until then, and until the next probe starts, `settle` has no fate to give.
  Time next_timeout() const;

  // How many probes have left since the newest that was answered.
  uint32_t unanswered() const { return next_sequence() - 1 - newest_answered_; }
  // Whether a probe has been found lost on the way out since the last call.
  bool take_forward_loss() { return std::exchange(forward_loss_, false); }
  bool has_urgent_results() const { return !results_.lost.empty() || !results_.retracted.empty(); }
  FlowResults take_results();

 private:
  enum class State : uint8_t { kPending, kDelivered, kReportedLost, kExcused };
  enum class Testimony : uint8_t { kNone, kDoubtful, kMissed, kArrived };

  struct Sent {
    Time at;
    std::optional<uint32_t> vouch;  // the responder's, when this probe left
    std::optional<Stamp> left;
    Stamp answered;
    bool last_of_batch = true;
    State state = State::kPending;
    Testimony testimony = Testimony::kNone;
  };

  Sent* find(uint32_t sequence);
  uint32_t next_sequence() const { return first_sequence_ + static_cast<uint32_t>(recent_.size()); }
  void hear_testimony(const Packet& answer);
  void measure_round_trip(const Packet& answer);
  bool is_dark(Time now);
  void excuse(Sent& probe);
  void report_lost(Sent& probe, uint32_t sequence, wire::LostProbe::Fate fate);

  Duration timeout_;
  uint32_t size_classes_;
  std::deque<Sent> recent_;
  uint32_t first_sequence_ = 1;  // of recent_.front()
  uint32_t oldest_pending_ = 1;  // nothing before it is pending
  uint32_t newest_answered_ = 0;
  std::optional<uint32_t> vouch_;
  bool dark_ = false;
  bool forward_loss_ = false;
  bool reverse_loss_ = false;
  FlowResults results_;
};

}  // namespace fabricscope::agent
