#include "analyzer/detect/cable_signs.h"

#include <algorithm>

#include "analyzer/detect/loss_advice.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// Sound lanes of one link differ by a factor of ten or so in the bits that they need corrected.
constexpr double kOneLaneShare = 0.9;
constexpr double kFewestCorrections = 1000;
// Half the light. Sound lanes of one transceiver lie closer together than this.
constexpr double kDimmerDb = 3;
// Over ten seconds, a load this high means that the link was full for part of them.
constexpr double kBusyLoad = 0.5;

using Lane = std::pair<uint8_t, double>;

Lane greatest_of(const PortHistory::ByIndex& lanes) {
  return *std::max_element(lanes.begin(), lanes.end(),
                           [](const auto& a, const auto& b) { return a.second < b.second; });
}

// The lane with nearly all the corrections, and its share of them.
std::optional<Lane> worst_lane(const PortHistory& receiver) {
  const Interval lately{receiver.read_at() - PortTable::kSignMemory, receiver.read_at()};
  for (const Metric::Id metric : {Metric::FEC_CORRECTED_BITS, Metric::FEC_CORRECTED_BLOCKS}) {
    const PortHistory::ByIndex lanes = receiver.by_index(metric, lately);
    double all = 0;
    for (const auto& [lane, count] : lanes) all += count;
    if (all < kFewestCorrections) continue;
    const auto [lane, count] = greatest_of(lanes);
    if (count >= kOneLaneShare * all) return Lane(lane, count / all);
  }
  return std::nullopt;
}

bool is_dim(const PortHistory& receiver) {
  const auto weakest = receiver.weakest_lane();
  if (!weakest) return false;
  double usual = greatest_of(receiver.lit_lanes(Metric::RX_POWER_DBM)).second;
  if (receiver.best().has_light_dbm()) usual = std::max<double>(usual, receiver.best().light_dbm());
  return weakest->second < receiver.level(Metric::RX_POWER_LOW_DBM) ||
         usual - weakest->second >= kDimmerDb;
}

bool sends_dimly(const PortHistory& sender, uint8_t lane) {
  const PortHistory::ByIndex lanes = sender.lit_lanes(Metric::TX_POWER_DBM);
  return lanes.contains(lane) && greatest_of(lanes).second - lanes.at(lane) >= kDimmerDb;
}

std::string transceiver_in(const Evidence& evidence, PortId port) {
  const PortHistory* history = evidence.ports().find(port);
  const std::string serial = history == nullptr ? "" : printable(history->facts().transceiver());
  return fmt::format("the transceiver in {}{}", evidence.topology().port_name(port),
                     serial.empty() ? "" : " (serial " + serial + ")");
}

}  // namespace

void add_damage_evidence(const Evidence& evidence, LinkId link, const Damage& damage,
                         Finding& finding) {
  const LinkCounters counters(evidence, link);
  std::vector<std::string> counts;
  for (const auto& [metric, noun] :
       {std::pair(Metric::RX_CRC_ERRORS, "CRC errors"),
        std::pair(Metric::RX_SYMBOL_ERRORS, "symbol errors"),
        std::pair(Metric::FEC_UNCORRECTABLE_BLOCKS, "uncorrectable FEC blocks"),
        std::pair(Metric::RX_ERRORS, "receive errors")}) {
    const double total = counters.receiver().total(metric, damage.errors.seen);
    if (total > 0 && (metric != Metric::RX_ERRORS || counts.empty()))
      counts.push_back(fmt::format("{} {}", format_amount(total), noun));
  }
  const auto load = counters.load(damage.errors.seen);
  finding.add_evidence(
      "errors", fmt::format("{} counted {} in {}{}.", evidence.topology().port_name(to_port(link)),
                            list_of(counts), format_duration(damage.errors.seen.length()),
                            load ? ", at " + format_percent(*load) + " load" : ""));
  add_signal_evidence(evidence, link, finding);
}

void add_signal_evidence(const Evidence& evidence, LinkId link, Finding& finding) {
  const Topology& topology = evidence.topology();
  const LinkCounters counters(evidence, link);
  const PortHistory& receiver = counters.receiver();
  const std::string name = topology.port_name(to_port(link));
  if (const auto lane = worst_lane(receiver)) {
    finding.add_evidence("lane", fmt::format("Lane {} of {} has {} of its FEC corrections.",
                                             lane->first, name, format_percent(lane->second)));
  }
  const auto weakest = receiver.weakest_lane();
  if (!weakest) return;
  std::string text =
      fmt::format("{} receives {:.1f} dBm on lane {}", name, weakest->second, weakest->first);
  const PortHistory::ByIndex lanes = receiver.lit_lanes(Metric::RX_POWER_DBM);
  if (greatest_of(lanes).second > weakest->second)
    text += fmt::format(", its weakest, and {:.1f} dBm on its best", greatest_of(lanes).second);
  if (const auto low = receiver.level(Metric::RX_POWER_LOW_DBM))
    text += fmt::format("; it warns below {:.1f} dBm", *low);
  if (const auto sent = counters.sender().level({Metric::TX_POWER_DBM, weakest->first})) {
    text += fmt::format(". {} sends {:.1f} dBm on that lane", topology.port_name(from_port(link)),
                        *sent);
  }
  finding.add_evidence("light", text + ".");
}

std::string cable_advice(const Evidence& evidence, LinkId link) {
  const LinkCounters counters(evidence, link);
  const std::string sending = transceiver_in(evidence, from_port(link));
  const std::string receiving = transceiver_in(evidence, to_port(link));
  const auto weakest = counters.receiver().weakest_lane();
  std::string steps = fmt::format(
      "Reseat and clean both ends; if that does not cure it, replace the cable, then {}, then {}.",
      receiving, sending);
  if (weakest && sends_dimly(counters.sender(), weakest->first)) {
    steps = fmt::format("Lane {} is already weak where it is sent, so begin by replacing {}.",
                        weakest->first, sending);
  } else if (is_dim(counters.receiver())) {
    steps = fmt::format(
        "Too little light arrives, so begin by cleaning both connectors and looking for a tight "
        "bend; then replace the fibre, then {}.",
        sending);
  } else if (weakest) {
    steps =
        fmt::format("Enough light arrives, so if cleaning does not cure it, replace {}, then {}.",
                    receiving, sending);
  }
  return fmt::format("Clean or replace this cable. {} {}", steps,
                     relief_for(evidence.topology(), link));
}

std::vector<std::string> signs_of_a_queue(const Evidence& evidence, LinkId link,
                                          Interval interval) {
  const LinkCounters counters(evidence, link);
  const PortHistory& sender = counters.sender();
  std::vector<std::string> signs;
  if (const auto load = counters.load(interval); load >= kBusyLoad)
    signs.push_back(fmt::format("ran at {} of its speed", format_percent(*load)));
  if (const double marks = sender.total(Metric::TX_ECN_MARKS, interval); marks > 0) {
    const double packets = sender.total(Metric::TX_PACKETS, interval);
    signs.push_back(
        packets >= marks
            ? fmt::format("marked {} of its packets with ECN", format_percent(marks / packets))
            : fmt::format("marked {} packets with ECN", format_amount(marks)));
  }
  if (sender.total(Metric::TX_WAIT_TICKS, interval) > 0)
    signs.emplace_back("had to wait for credits");
  float deepest = 0;
  for (const auto& [key, bytes] : sender.levels()) {
    if (key.metric() == Metric::QUEUE_BYTES) deepest = std::max(deepest, bytes);
  }
  // A few packets are in any queue that is in use.
  constexpr float kDeepQueueBytes = 100'000;
  if (deepest >= kDeepQueueBytes)
    signs.push_back(fmt::format("has had {} bytes in one queue", format_amount(deepest)));
  return signs;
}

void add_queue_evidence(const Evidence& evidence, LinkId link, const Count& discards,
                        Finding& finding) {
  const std::string name = evidence.topology().port_name(from_port(link));
  if (discards.total > 0) {
    const PortHistory::ByIndex queues =
        LinkCounters(evidence, link).sender().by_index(Metric::TX_DISCARDS, discards.seen);
    finding.add_evidence(
        "discards",
        fmt::format("{} discarded {} packets on the way out in {}{}.", name,
                    format_amount(discards.total), format_duration(discards.seen.length()),
                    queues.empty()
                        ? ""
                        : fmt::format(", most of all from queue {}", greatest_of(queues).first)));
  }
  const auto signs = signs_of_a_queue(evidence, link, discards.seen);
  if (!signs.empty()) finding.add_evidence("load", fmt::format("{} {}.", name, list_of(signs)));
}

std::string queue_advice(const Topology& topology, LinkId link) {
  const std::string sender = topology.port_name(from_port(link));
  return fmt::format(
      "Leave the hardware alone: more is sent to {} than it can carry. {} If that traffic should "
      "be lossless, check PFC, ECN and the buffer for its class there.",
      sender,
      topology.is_nic(to_port(link))
          ? fmt::format("Look for many senders to {} at once.", topology.port_name(to_port(link)))
          : "Look for flows that collide on it while links beside it are idle, or for a link "
            "beside it that is down.");
}

std::string ingress_advice(const std::string& name) {
  return fmt::format(
      "Leave the cable alone: the packets reach {} intact, and are discarded there. Read that "
      "switch's drop reasons, and look for too "
      "little PFC headroom, an ACL or a missing route.",
      name);
}

std::string receiver_advice(const std::string& name) {
  return fmt::format(
      "Look at this receiver, and leave the cable alone: {} cannot take in what arrives. Check the "
      "speed and width of its PCIe link, "
      "the host's memory and IOMMU, and the kernel log for its driver.",
      name);
}

}  // namespace fabricscope::analyzer
