#include "agent/counters/nic_names.h"

#include <array>
#include <unordered_map>

#include "agent/counters/name_pattern.h"

namespace fabricscope::agent {
namespace {

struct NicName {
  NicTable table;
  const char* pattern;
  Metric::Id metric;
  Register kept_in;
};

using M = Metric;
constexpr NicTable kEthtool = NicTable::kEthtool;
constexpr NicTable kHw = NicTable::kHwCounters;
constexpr NicTable kPort = NicTable::kCounters;
constexpr NicTable kNet = NicTable::kStatistics;

constexpr Register kWraps32{.wraps = true};
constexpr Register kSticks8{.ceiling = 0xff};
constexpr Register kSticks16{.ceiling = 0xffff};
// These have 64 bits on all but old adapters.
constexpr Register kSticks32{.ceiling = 0xffffffff};
// Four bytes each, however many lanes the link has.
constexpr Register kWords{.ceiling = 0xffffffff, .scale = 4};

// Best first. What the wire carried goes before what RDMA or the kernel saw of it.
constexpr auto kNicNames = std::to_array<NicName>({
    // mlx5
    {kEthtool, "rx_bytes_phy", M::RX_BYTES},
    {kEthtool, "tx_bytes_phy", M::TX_BYTES},
    {kEthtool, "rx_packets_phy", M::RX_PACKETS},
    {kEthtool, "tx_packets_phy", M::TX_PACKETS},
    {kEthtool, "rx_crc_errors_phy", M::RX_CRC_ERRORS},
    {kEthtool, "rx_pcs_symbol_err_phy", M::RX_SYMBOL_ERRORS},
    {kEthtool, "rx_symbol_err_phy", M::RX_SYMBOL_ERRORS},
    {kEthtool, "tx_errors_phy", M::TX_ERRORS},
    {kEthtool, "rx_corrected_bits_phy", M::FEC_CORRECTED_BITS},
    {kEthtool, "rx_err_lane_{index}_phy", M::FEC_CORRECTED_BITS},
    {kEthtool, "link_down_events_phy", M::LINK_DOWNS},
    {kEthtool, "rx_discards_phy", M::RX_DISCARDS},
    {kEthtool, "tx_discards_phy", M::TX_DISCARDS},
    {kEthtool, "rx_global_pause", M::RX_PAUSE_FRAMES},
    {kEthtool, "tx_global_pause", M::TX_PAUSE_FRAMES},
    {kEthtool, "rx_global_pause_duration", M::RX_PAUSE_MICROSECONDS},
    {kEthtool, "tx_global_pause_duration", M::TX_PAUSE_MICROSECONDS},
    {kEthtool, "rx_prio{index}_pause", M::RX_PFC_FRAMES},
    {kEthtool, "tx_prio{index}_pause", M::TX_PFC_FRAMES},
    {kEthtool, "rx_prio{index}_pause_duration", M::RX_PFC_MICROSECONDS},
    {kEthtool, "tx_prio{index}_pause_duration", M::TX_PFC_MICROSECONDS},
    // bnxt_en
    {kEthtool, "rx_total_frames", M::RX_PACKETS},
    {kEthtool, "tx_total_frames", M::TX_PACKETS},
    {kEthtool, "rx_fcs_err_frames", M::RX_CRC_ERRORS},
    {kEthtool, "rx_pcs_symbol_err", M::RX_SYMBOL_ERRORS},
    {kEthtool, "tx_err", M::TX_ERRORS},
    {kEthtool, "rx_corrected_bits", M::FEC_CORRECTED_BITS},
    {kEthtool, "rx_fec_corrected_blocks", M::FEC_CORRECTED_BLOCKS},
    {kEthtool, "rx_fec_uncorrectable_blocks", M::FEC_UNCORRECTABLE_BLOCKS},
    {kEthtool, "link_down_events", M::LINK_DOWNS},
    {kEthtool, "rx_stat_discard", M::RX_DISCARDS},
    {kEthtool, "tx_stat_discard", M::TX_DISCARDS},
    {kEthtool, "rx_pause_frames", M::RX_PAUSE_FRAMES},
    {kEthtool, "tx_pause_frames", M::TX_PAUSE_FRAMES},
    {kEthtool, "rx_pfc_ena_frames_pri{index}", M::RX_PFC_FRAMES},
    {kEthtool, "tx_pfc_ena_frames_pri{index}", M::TX_PFC_FRAMES},
    {kEthtool, "pfc_pri{index}_rx_duration_us", M::RX_PFC_MICROSECONDS},
    {kEthtool, "pfc_pri{index}_tx_duration_us", M::TX_PFC_MICROSECONDS},
    // i40e and ice, beneath irdma
    {kEthtool, "port.rx_bytes", M::RX_BYTES},
    {kEthtool, "port.tx_bytes", M::TX_BYTES},
    {kEthtool, "port.rx_unicast", M::RX_PACKETS},
    {kEthtool, "port.tx_unicast", M::TX_PACKETS},
    {kEthtool, "port.rx_crc_errors", M::RX_CRC_ERRORS},
    {kEthtool, "port.illegal_bytes", M::RX_SYMBOL_ERRORS},
    {kEthtool, "port.rx_dropped", M::RX_DISCARDS},
    {kEthtool, "port.link_xoff_rx", M::RX_PAUSE_FRAMES},
    {kEthtool, "port.link_xoff_tx", M::TX_PAUSE_FRAMES},
    {kEthtool, "port.rx_priority_{index}_xoff_rx", M::RX_PFC_FRAMES},
    {kEthtool, "port.tx_priority_{index}_xoff_tx", M::TX_PFC_FRAMES},
    {kEthtool, "rx_bytes.nic", M::RX_BYTES},
    {kEthtool, "tx_bytes.nic", M::TX_BYTES},
    {kEthtool, "rx_unicast.nic", M::RX_PACKETS},
    {kEthtool, "tx_unicast.nic", M::TX_PACKETS},
    {kEthtool, "rx_crc_errors.nic", M::RX_CRC_ERRORS},
    {kEthtool, "illegal_bytes.nic", M::RX_SYMBOL_ERRORS},
    {kEthtool, "rx_dropped.nic", M::RX_DISCARDS},
    {kEthtool, "link_xoff_rx.nic", M::RX_PAUSE_FRAMES},
    {kEthtool, "link_xoff_tx.nic", M::TX_PAUSE_FRAMES},
    {kEthtool, "rx_priority_{index}_xoff.nic", M::RX_PFC_FRAMES},
    {kEthtool, "tx_priority_{index}_xoff.nic", M::TX_PFC_FRAMES},
    // ionic
    {kEthtool, "octets_rx_all", M::RX_BYTES},
    {kEthtool, "octets_tx_total", M::TX_BYTES},
    {kEthtool, "frames_rx_all", M::RX_PACKETS},
    {kEthtool, "frames_tx_all", M::TX_PACKETS},
    {kEthtool, "frames_rx_bad_fcs", M::RX_CRC_ERRORS},
    {kEthtool, "frames_rx_dropped", M::RX_DISCARDS},
    {kEthtool, "frames_rx_pause", M::RX_PAUSE_FRAMES},
    {kEthtool, "frames_tx_pause", M::TX_PAUSE_FRAMES},
    {kEthtool, "frames_rx_pripause", M::RX_PFC_FRAMES},
    {kEthtool, "frames_tx_pripause", M::TX_PFC_FRAMES},
    // bnxt_en's are the port's; those of other drivers are the kernel's, as in `statistics`.
    {kEthtool, "rx_bytes", M::RX_BYTES},
    {kEthtool, "tx_bytes", M::TX_BYTES},

    // InfiniBand, and most RoCE drivers after a fashion
    {kPort, "port_rcv_data", M::RX_BYTES, kWords},
    {kPort, "port_xmit_data", M::TX_BYTES, kWords},
    {kPort, "port_rcv_packets", M::RX_PACKETS, kSticks32},
    {kPort, "port_xmit_packets", M::TX_PACKETS, kSticks32},
    {kPort, "port_rcv_errors", M::RX_ERRORS, kSticks16},
    {kPort, "symbol_error", M::RX_SYMBOL_ERRORS, kSticks16},
    {kPort, "link_downed", M::LINK_DOWNS, kSticks8},
    {kPort, "link_error_recovery", M::LINK_RECOVERIES, kSticks8},
    {kPort, "excessive_buffer_overrun_errors", M::RX_DISCARDS, {.ceiling = 0xf}},
    {kPort, "port_xmit_discards", M::TX_DISCARDS, kSticks16},
    {kPort, "port_xmit_wait", M::TX_WAIT_TICKS, kSticks32},

    // mlx5
    {kHw, "roce_adp_retrans", M::RETRANSMITS, kWraps32},
    {kHw, "local_ack_timeout_err", M::ACK_TIMEOUTS, kWraps32},
    {kHw, "packet_seq_err", M::RX_SEQUENCE_NAKS, kWraps32},
    {kHw, "out_of_sequence", M::RX_OUT_OF_SEQUENCE, kWraps32},
    {kHw, "req_transport_retries_exceeded", M::RETRIES_EXCEEDED, kWraps32},
    {kHw, "out_of_buffer", M::RX_NO_BUFFER, kWraps32},
    {kHw, "np_ecn_marked_roce_packets", M::RX_ECN_MARKS},
    {kHw, "rp_cnp_handled", M::RX_CNPS},
    {kHw, "np_cnp_sent", M::TX_CNPS},
    // bnxt_re
    {kHw, "to_retransmits", M::ACK_TIMEOUTS},
    {kHw, "seq_err_naks_rcvd", M::RX_SEQUENCE_NAKS},
    {kHw, "oos_drop_count", M::RX_OUT_OF_SEQUENCE},
    {kHw, "max_retry_exceeded", M::RETRIES_EXCEEDED},
    {kHw, "rx_out_of_buffer", M::RX_NO_BUFFER},
    {kHw, "rx_ecn_marked_pkts", M::RX_ECN_MARKS},
    {kHw, "rx_cnp_pkts", M::RX_CNPS},
    {kHw, "tx_cnp_pkts", M::TX_CNPS},
    // irdma
    {kHw, "RetransSegs", M::RETRANSMITS},
    {kHw, "tcpRetransSegs", M::RETRANSMITS},
    {kHw, "RTO", M::ACK_TIMEOUTS},
    {kHw, "Nak Sequence Error", M::RX_SEQUENCE_NAKS},
    {kHw, "Rcvd Out of order packets", M::RX_OUT_OF_SEQUENCE},
    {kHw, "RxECNMrkd", M::RX_ECN_MARKS},
    {kHw, "cnpHandled", M::RX_CNPS},
    {kHw, "cnpSent", M::TX_CNPS},
    // ionic
    {kHw, "rx_rdma_ucast_bytes", M::RX_BYTES},
    {kHw, "tx_rdma_ucast_bytes", M::TX_BYTES},
    {kHw, "rx_rdma_ucast_pkts", M::RX_PACKETS},
    {kHw, "tx_rdma_ucast_pkts", M::TX_PACKETS},
    {kHw, "tx_rdma_retx_pkts", M::RETRANSMITS},
    {kHw, "tx_rdma_ack_timeout", M::ACK_TIMEOUTS},
    {kHw, "req_rx_pkt_seq_err", M::RX_SEQUENCE_NAKS},
    {kHw, "resp_rx_outouf_seq", M::RX_OUT_OF_SEQUENCE},  // spelled so by the driver
    {kHw, "req_tx_retry_excd_err", M::RETRIES_EXCEEDED},
    {kHw, "resp_rx_outof_buf", M::RX_NO_BUFFER},
    {kHw, "rx_rdma_ecn_pkts", M::RX_ECN_MARKS},
    {kHw, "rx_rdma_cnp_pkts", M::RX_CNPS},
    {kHw, "tx_rdma_cnp_pkts", M::TX_CNPS},
    // EFA, whose first four bnxt_re shares
    {kHw, "rx_bytes", M::RX_BYTES},
    {kHw, "tx_bytes", M::TX_BYTES},
    {kHw, "rx_pkts", M::RX_PACKETS},
    {kHw, "tx_pkts", M::TX_PACKETS},
    {kHw, "rx_drops", M::RX_DISCARDS},
    {kHw, "retrans_pkts", M::RETRANSMITS},
    {kHw, "retrans_timeout_events", M::ACK_TIMEOUTS},
    {kHw, "unresponsive_remote_events", M::RETRIES_EXCEEDED},
    // Soft-RoCE
    {kHw, "completer_retry_err", M::RETRANSMITS},
    {kHw, "rcvd_seq_err", M::RX_SEQUENCE_NAKS},
    {kHw, "out_of_seq_request", M::RX_OUT_OF_SEQUENCE},
    {kHw, "retry_exceeded_err", M::RETRIES_EXCEEDED},

    // Not rx_dropped, which also counts frames of protocols that nobody listens for.
    {kNet, "rx_bytes", M::RX_BYTES},
    {kNet, "tx_bytes", M::TX_BYTES},
    {kNet, "rx_packets", M::RX_PACKETS},
    {kNet, "tx_packets", M::TX_PACKETS},
    {kNet, "rx_errors", M::RX_ERRORS},
    {kNet, "tx_errors", M::TX_ERRORS},
    {kNet, "rx_crc_errors", M::RX_CRC_ERRORS},
    {kNet, "rx_missed_errors", M::RX_DISCARDS},
    {kNet, "tx_dropped", M::TX_DISCARDS},
});

// Positions in kNicNames with their patterns, by stem.
using NicNameIndex = std::unordered_multimap<std::string, std::pair<uint32_t, NamePattern>>;

NicNameIndex index_nic_names() {
  NicNameIndex index;
  for (uint32_t at = 0; at < kNicNames.size(); ++at) {
    const NamePattern pattern = NamePattern::parse(kNicNames[at].pattern).value();
    index.emplace(pattern.stem(), std::pair(at, pattern));
  }
  return index;
}

}  // namespace

std::optional<Translation> translate(NicTable table, std::string_view name) {
  static const NicNameIndex index = index_nic_names();
  std::string stem;
  NamePattern::write_stem(name, stem);
  for (auto [it, end] = index.equal_range(stem); it != end; ++it) {
    const auto& [position, pattern] = it->second;
    const NicName& entry = kNicNames[position];
    NamePattern::Captures captures;
    if (entry.table != table || !pattern.match(name, captures) ||
        captures.index > MetricKey::kMostIndex) {
      continue;
    }
    Translation found{{entry.metric, captures.index}, entry.kept_in};
    found.kept_in.origin = position + 1;
    return found;
  }
  return std::nullopt;
}

}  // namespace fabricscope::agent
