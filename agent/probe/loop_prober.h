#pragma once

#include <memory>

#include "agent/probe/transport.h"
#include "common/base/result.h"
#include "common/base/time.h"

namespace fabricscope::agent {

// One NIC's way of sending packets that SRv6 brings back to it. No call waits for the network.
class LoopSocket {
 public:
  struct Returned {
    Header start{};
    size_t size = 0;
    std::optional<uint8_t> routers;
  };

  virtual ~LoopSocket() = default;
  virtual uint16_t max_payload_bytes() const = 0;
  // Returns why this host would not send it; empty if it did.
  virtual std::string send(const IpAddress& path, const Header& header, uint16_t size) = 0;
  // Adds what has come back. Returns false if the receive queue has dropped some.
  virtual bool receive(std::vector<Returned>& packets) = 0;
};

// Sends one NIC's loop probes, all at once in rounds. A loop needs no other host, so a probe that
// is not back by the next round is lost.
class LoopProber {
 public:
  // The plan must have no problem. `socket` is why there is none, if so.
  LoopProber(Time now, Result<std::unique_ptr<LoopSocket>> socket, uint64_t epoch,
             const wire::Plan& plan, const wire::Plan::Loops& loops);

  // Whether it could take these over. Report first: results are counted against a plan.
  bool fits(const wire::Plan::Loops& loops) const {
    return socket_ && loops.home() == home_.bytes();
  }
  void apply(const wire::Plan& plan, const wire::Plan::Loops& loops);
  bool is_open() const { return socket_ != nullptr; }

  void run(Time now);
  Time next_wakeup() const { return socket_ ? next_round_ : Time::max(); }
  // A loop has just died, or has lost several probes since the last report.
  bool has_urgent_news() const { return is_urgent_; }
  void report(wire::LoopReport& report);

 private:
  struct Loop {
    IpAddress path;
    uint32_t delivered = 0;
    uint32_t lost = 0;
    uint32_t streak = 0;
    bool is_out = false;
  };

  void take_returns();
  void send_round();

  std::unique_ptr<LoopSocket> socket_;
  std::string problem_;
  uint64_t epoch_;
  PacketCodec codec_;
  IpAddress home_;
  wire::LoopReport names_;   // what the collector calls the NIC and the loops
  std::vector<Loop> loops_;  // the first is through the leaf alone
  std::vector<uint32_t> sizes_;
  Duration interval_{};
  Time next_round_;
  uint32_t round_ = 0;
  bool is_urgent_ = false;
  std::vector<LoopSocket::Returned> returned_;  // kept for its memory
};

// Why a plan's loops cannot be followed; nothing when they can.
std::optional<std::string> loops_problem(const wire::Plan& plan);

}  // namespace fabricscope::agent
