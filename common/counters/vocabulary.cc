#include "common/counters/vocabulary.h"

#include <array>

#include <boost/algorithm/string/case_conv.hpp>

namespace fabricscope {
namespace {

using M = Metric;
using U = MetricInfo;

constexpr auto kMetrics = std::to_array<MetricInfo>({
    {M::RX_BYTES, U::kBytes, false, nullptr, "Bytes received."},
    {M::TX_BYTES, U::kBytes, false, nullptr, "Bytes sent."},
    {M::RX_PACKETS, U::kFrames, false, nullptr, "Packets received."},
    {M::TX_PACKETS, U::kFrames, false, nullptr, "Packets sent."},
    {M::RX_ERRORS, U::kFrames, true, nullptr, "Frames received with any error."},
    {M::TX_ERRORS, U::kFrames, true, nullptr, "Frames sent with an error."},
    {M::RX_CRC_ERRORS, U::kFrames, true, nullptr, "Frames received with a bad checksum."},
    {M::RX_SYMBOL_ERRORS, U::kBytes, true, nullptr, "Symbols that FEC did not correct."},
    {M::FEC_UNCORRECTABLE_BLOCKS, U::kFrames, true, "lane", "Blocks too damaged to correct."},
    {M::FEC_CORRECTED_BLOCKS, U::kBytes, false, "lane", "Blocks that FEC corrected."},
    {M::FEC_CORRECTED_BITS, U::kBits, false, "lane", "Bits that FEC corrected."},
    {M::LINK_DOWNS, U::kEvents, true, nullptr, "Times that the link went down."},
    {M::LINK_RECOVERIES, U::kEvents, true, nullptr, "Times that the link retrained."},
    {M::RX_DISCARDS, U::kFrames, true, nullptr, "Sound packets dropped on the way in."},
    {M::TX_DISCARDS, U::kFrames, true, "queue", "Packets dropped on the way out."},
    {M::RX_PAUSE_FRAMES, U::kFrames, true, nullptr, "Link-level pauses received."},
    {M::TX_PAUSE_FRAMES, U::kFrames, true, nullptr, "Link-level pauses sent."},
    {M::RX_PAUSE_MICROSECONDS, U::kMicroseconds, true, nullptr, "Time paused by the far end."},
    {M::TX_PAUSE_MICROSECONDS, U::kMicroseconds, true, nullptr, "Time pausing the far end."},
    {M::RX_PFC_FRAMES, U::kFrames, true, "priority", "Priority pauses received."},
    {M::TX_PFC_FRAMES, U::kFrames, true, "priority", "Priority pauses sent."},
    {M::RX_PFC_MICROSECONDS, U::kMicroseconds, true, "priority", "Time paused by PFC."},
    {M::TX_PFC_MICROSECONDS, U::kMicroseconds, true, "priority", "Time pausing with PFC."},
    {M::PFC_WATCHDOG_TRIPS, U::kEvents, true, "queue", "Times that a queue was found stuck."},
    {M::TX_WAIT_TICKS, U::kBits, false, nullptr, "InfiniBand ticks spent waiting to send."},
    {M::TX_ECN_MARKS, U::kFrames, false, "queue", "Packets marked as congested here."},
    {M::RX_ECN_MARKS, U::kFrames, false, nullptr, "Packets that arrived marked as congested."},
    {M::RX_CNPS, U::kFrames, false, nullptr, "Congestion notifications acted on."},
    {M::TX_CNPS, U::kFrames, false, nullptr, "Congestion notifications sent."},
    {M::RETRANSMITS, U::kFrames, true, nullptr, "RDMA retransmissions."},
    {M::ACK_TIMEOUTS, U::kFrames, true, nullptr, "Acknowledgements that did not come in time."},
    {M::RX_SEQUENCE_NAKS, U::kFrames, true, nullptr, "Gaps that peers saw in what was sent."},
    {M::RX_OUT_OF_SEQUENCE, U::kFrames, true, nullptr, "Gaps seen in what was received."},
    {M::RETRIES_EXCEEDED, U::kFrames, true, nullptr, "Connections that gave up."},
    {M::RX_NO_BUFFER, U::kFrames, true, nullptr, "Packets for which no receive was posted."},
    {M::PCIE_CORRECTED_ERRORS, U::kFrames, true, nullptr, "PCIe errors that were corrected."},
    {M::PCIE_UNCORRECTED_ERRORS, U::kFrames, true, nullptr, "PCIe errors that were not."},

    {M::UP, U::kExact, false, nullptr, "Whether the link is up."},
    {M::ENABLED, U::kExact, false, nullptr, "Whether its administrator wants it up."},
    {M::SPEED_GBPS, U::kExact, false, nullptr, "The link's speed."},
    {M::WIDTH_LANES, U::kExact, false, nullptr, "An InfiniBand link's lanes."},
    {M::MTU_BYTES, U::kExact, false, nullptr, "The interface's MTU."},
    {M::PFC_PRIORITIES, U::kExact, false, nullptr, "The priorities that have PFC, as a bit mask."},
    {M::BOND_MEMBERS, U::kExact, false, nullptr, "The links of a bond."},
    {M::PCIE_SPEED_GTS, U::kExact, false, nullptr, "The PCIe link's speed."},
    {M::PCIE_MAX_SPEED_GTS, U::kExact, false, nullptr, "The most that card and slot allow."},
    {M::PCIE_WIDTH_LANES, U::kExact, false, nullptr, "The PCIe link's lanes."},
    {M::PCIE_MAX_WIDTH_LANES, U::kExact, false, nullptr, "The most that card and slot allow."},
    {M::RX_POWER_DBM, U::kDecibels, false, "lane", "Light received."},
    {M::TX_POWER_DBM, U::kDecibels, false, "lane", "Light sent."},
    {M::RX_POWER_LOW_DBM, U::kDecibels, false, nullptr, "The transceiver's low-light warning."},
    {M::PRE_FEC_BER, U::kRatio, false, nullptr, "The bit error ratio before correction."},
    {M::QUEUE_BYTES, U::kRatio, false, "queue", "A queue's depth, or its recent peak."},
});

struct KnownMetric {
  const MetricInfo* info = nullptr;
  std::string name;
};

const std::array<KnownMetric, Metric::Id_ARRAYSIZE>& metrics_by_id() {
  static const auto known = [] {
    std::array<KnownMetric, Metric::Id_ARRAYSIZE> table;
    for (const MetricInfo& it : kMetrics) {
      table[it.id] = {&it, boost::to_lower_copy(Metric::Id_Name(it.id))};
    }
    return table;
  }();
  return known;
}

}  // namespace

std::optional<MetricKey> MetricKey::from_code(uint32_t code) {
  const uint32_t metric = code >> 8;
  if (metric >= metrics_by_id().size() || metrics_by_id()[metric].info == nullptr) {
    return std::nullopt;
  }
  MetricKey key(Metric::UNSPECIFIED);
  key.code_ = static_cast<uint16_t>(code);
  return key;
}

std::span<const MetricInfo> all_metrics() { return kMetrics; }
const MetricInfo& info_of(Metric::Id metric) { return *metrics_by_id()[metric].info; }
const std::string& name_of(Metric::Id metric) { return metrics_by_id()[metric].name; }

std::optional<Metric::Id> metric_named(std::string_view name) {
  for (const MetricInfo& it : kMetrics) {
    if (name_of(it.id) == name) return it.id;
  }
  return std::nullopt;
}

}  // namespace fabricscope
