#pragma once

#include <array>
#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope {

// What is known of the way from one host to another, as a few steps. A step is a link, or a gap:
// any of several shortest ways to a device. A gap may stand for thousands of links at no cost.
class Path {
 public:
  // Three tiers and a detour.
  static constexpr size_t kMostSteps = 8;

  Path() = default;
  explicit Path(DeviceId from) : from_(from) {}

  // Both require room for a step.
  void add_link(LinkId link) { add(number(link), 1); }
  void add_gap(DeviceId to, uint32_t links) { add(number(to) | kGap, links); }

  size_t steps() const { return steps_; }
  bool empty() const { return steps_ == 0; }
  bool exact() const { return steps_ > 0 && !has_gap_; }
  // In links.
  uint32_t length() const { return length_; }

  template <class OnLink, class OnGap>
  void each_step(const Topology& topology, OnLink on_link, OnGap on_gap) const {
    for (size_t step = 0; step < steps_; ++step) {
      if (is_gap(step)) {
        on_gap(step == 0 ? from_ : end_of(topology, step - 1), end_of(topology, step));
      } else {
        on_link(LinkId{codes_[step]});
      }
    }
  }
  // The links that are steps.
  template <class Visit>
  void each_link(Visit visit) const {
    for (size_t step = 0; step < steps_; ++step) {
      if (!is_gap(step)) visit(LinkId{codes_[step]});
    }
  }
  // `visit(from, to)`
  template <class Visit>
  void each_gap(const Topology& topology, Visit visit) const {
    if (has_gap_)
      each_step(
          topology, [](LinkId) {}, visit);
  }

  // These two require a step.
  DeviceId from() const { return from_; }
  DeviceId to(const Topology& topology) const { return end_of(topology, steps_ - 1U); }

  bool operator==(const Path&) const = default;

 private:
  static constexpr uint32_t kGap = 1U << 31;

  bool is_gap(size_t step) const { return (codes_[step] & kGap) != 0; }
  DeviceId end_of(const Topology& topology, size_t step) const {
    return is_gap(step) ? DeviceId{codes_[step] & ~kGap} : topology.to_device(LinkId{codes_[step]});
  }
  void add(uint32_t code, uint32_t links) {
    codes_[steps_++] = code;
    has_gap_ |= (code & kGap) != 0;
    length_ = static_cast<uint16_t>(length_ + links);
  }

  std::array<uint32_t, kMostSteps> codes_{};
  DeviceId from_{};
  uint16_t length_ = 0;
  uint8_t steps_ = 0;
  bool has_gap_ = false;
};

struct LinkShare {
  LinkId link;
  uint32_t hop;  // the link's position on the path, from 0
  double share;  // of the possible paths, how many cross it; exactly 1 when all do

  bool certain() const { return share == 1; }
  bool operator==(const LinkShare&) const = default;
};

// A Path with its gaps spelled out: every link that it may cross, in hop order.
struct PathSet {
  std::vector<LinkShare> links;

  uint32_t length() const { return links.empty() ? 0 : links.back().hop + 1; }
  bool exact() const { return !links.empty() && links.size() == length(); }
  double share(LinkId link) const {
    for (const LinkShare& entry : links) {
      if (entry.link == link) return entry.share;
    }
    return 0;
  }
  bool operator==(const PathSet&) const = default;
};

}  // namespace fabricscope
