#include "tests/sim/links.h"

#include <algorithm>

namespace fabricscope::sim {
namespace {

// Nineteen links in twenty are within a factor of 3.2 of the median.
constexpr double kBackgroundSigma = 0.6;
// A switch's forwarding, and from 2 to 100 m of fibre.
constexpr double kShortestLinkNs = 600;
constexpr double kLongestLinkNs = 1100;

}  // namespace

Links::Links(uint32_t count, double median_loss, Dice dice) : dice_(dice), impaired_(count) {
  steady_.reserve(count);
  uint32_t latency_ns = 0;
  for (uint32_t link = 0; link < count; ++link) {
    if (link % 2 == 0) {
      latency_ns = static_cast<uint32_t>(dice_.between(kShortestLinkNs, kLongestLinkNs));
    }
    const double loss =
        median_loss * std::min(std::exp(kBackgroundSigma * dice_.normal()), kWorstBackground);
    steady_.push_back({static_cast<float>(loss), latency_ns});
    mean_background_ += loss / count;
  }
}

void Links::impair(LinkId link, const Impairment& impairment) {
  if (!is_impaired(link)) impaired_list_.push_back(link);
  impaired_[index(link)] = true;
  impairments_[number(link)].push_back(impairment);
  has_faults_ |= impairment.cause != 0;
}

void Links::repair(uint64_t cause, Time at) {
  for (auto& [link, impairments] : impairments_) {
    for (Impairment& it : impairments) {
      if (it.cause == cause) it.until = std::min(it.until, at);
    }
  }
}

void Links::forget_before(Time time) {
  has_faults_ = false;
  std::erase_if(impaired_list_, [&](LinkId link) {
    std::vector<Impairment>& impairments = impairments_.at(number(link));
    std::erase_if(impairments, [&](const Impairment& it) { return it.until < time; });
    for (const Impairment& it : impairments) has_faults_ |= it.cause != 0;
    if (!impairments.empty()) return false;
    impairments_.erase(number(link));
    impaired_[index(link)] = false;
    return true;
  });
}

bool Links::drops(const Impairment& impairment, const Packet& packet) {
  return packet.payload_bytes > impairment.larger_than &&
         impairment.traffic_class.value_or(packet.traffic_class) == packet.traffic_class &&
         dice_.chance(impairment.loss) &&
         to_unit(mix(packet.tuple, impairment.cause)) < impairment.tuple_share;
}

std::optional<double> Links::carry(const Route& route, size_t links, const Packet& packet) {
  double added_us = 0;
  for (size_t hop = 0; hop < links; ++hop) {
    if (!is_impaired(route.links[hop])) continue;
    for (const Impairment& it : impairments_.at(number(route.links[hop]))) {
      if (packet.at < it.from || packet.at >= it.until) continue;
      if (drops(it, packet)) return std::nullopt;
      added_us += static_cast<double>(it.delay.count());
      if (it.queueing > Duration()) {
        added_us += static_cast<double>(it.queueing.count()) * dice_.exponential();
      }
    }
  }
  return added_us * 1000;
}

}  // namespace fabricscope::sim
