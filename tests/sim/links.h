#pragma once

#include <optional>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "tests/sim/dice.h"
#include "tests/sim/routing.h"

namespace fabricscope::sim {

struct Packet {
  Time at;
  uint64_t tuple = 0;  // a hash of its addresses and ports
  uint32_t payload_bytes = 0;
  uint8_t traffic_class = 0;
};

// Something that a link does to packets for a while.
struct Impairment {
  Time from;
  Time until = Time::max();
  double loss = 0;
  // Only the packets that meet all three are at risk of loss.
  uint32_t larger_than = 0;
  std::optional<uint8_t> traffic_class;
  double tuple_share = 1;
  // Every packet waits for `delay`, and for an exponential time with the mean `queueing`.
  Duration delay{};
  Duration queueing{};
  // The fault that it belongs to, or 0.
  uint64_t cause = 0;
};

// The true state of every directed link.
class Links {
 public:
  // Steady loss is log-normal about the median, and at most this many times it.
  static constexpr double kWorstBackground = 3;

  Links(uint32_t count, double median_loss, Dice dice);

  double background(LinkId link) const { return steady_[index(link)].loss; }
  double mean_background() const { return mean_background_; }
  uint32_t latency_ns(LinkId link) const { return steady_[index(link)].latency_ns; }

  void impair(LinkId link, const Impairment& impairment);
  // Ends the impairments of one cause.
  void repair(uint64_t cause, Time at);
  void forget_before(Time time);

  bool is_impaired(LinkId link) const { return impaired_[index(link)]; }
  const std::vector<LinkId>& impaired() const { return impaired_list_; }
  // Whether any fault is in force, as opposed to noise.
  bool has_faults() const { return has_faults_; }

  // What impairments do to a packet on the first `links` of a route: the nanoseconds that they add,
  // or nothing if they drop it. Background loss is the caller's to draw.
  std::optional<double> carry(const Route& route, size_t links, const Packet& packet);

 private:
  struct Steady {
    float loss;
    uint32_t latency_ns;
  };

  bool drops(const Impairment& impairment, const Packet& packet);

  Dice dice_;
  std::vector<Steady> steady_;
  double mean_background_ = 0;
  std::vector<bool> impaired_;
  std::vector<LinkId> impaired_list_;
  boost::unordered_flat_map<uint32_t, std::vector<Impairment>> impairments_;
  bool has_faults_ = false;
};

}  // namespace fabricscope::sim
