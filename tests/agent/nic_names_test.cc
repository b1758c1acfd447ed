#include "agent/counters/nic_names.h"

#include <set>
#include <sstream>

#include "agent/counters/ethtool.h"
#include "common/base/text.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::IsSupersetOf;

// "rx_pfc_frames 3" for priority 3.
std::string word_for(MetricKey key) {
  return name_of(key.metric()) + (key.index() ? fmt::format(" {}", *key.index()) : "");
}

std::string word_for(NicTable table, std::string_view name) {
  const auto found = translate(table, name);
  return found ? word_for(found->key) : "";
}

TEST(NicNames, PausesKeepTheirDirectionAndPriorityAndGlobalOnesAreApart) {
  for (const auto& [name, word] :
       std::map<std::string, std::string>{{"rx_global_pause", "rx_pause_frames"},
                                          {"tx_global_pause_duration", "tx_pause_microseconds"},
                                          {"rx_prio3_pause", "rx_pfc_frames 3"},
                                          {"tx_prio0_pause_duration", "tx_pfc_microseconds 0"},
                                          {"rx_prio3_pause_transition", ""},
                                          {"pfc_pri5_rx_duration_us", "rx_pfc_microseconds 5"},
                                          {"tx_priority_7_xoff.nic", "tx_pfc_frames 7"},
                                          {"tx_priority_7_xon.nic", ""},
                                          {"link_xoff_rx.nic", "rx_pause_frames"},
                                          {"frames_rx_pripause", "rx_pfc_frames"},
                                          {"rx_err_lane_2_phy", "fec_corrected_bits 2"}}) {
    EXPECT_EQ(word_for(NicTable::kEthtool, name), word) << name;
  }
}

TEST(NicNames, AQueuesCounterOrAWildIndexIsNotThePorts) {
  for (const char* name : {"rx0_bytes", "rx_bytes7", "rx_prio_pause", "rx_prio255_pause",
                           "rx_prio99999999999_pause", "[0]: rx_bytes", ""}) {
    EXPECT_EQ(word_for(NicTable::kEthtool, name), "") << name;
  }
  EXPECT_EQ(word_for(NicTable::kStatistics, "rx_dropped"), "");
  EXPECT_EQ(word_for(NicTable::kHwCounters, "port_rcv_data"), "");
}

// The captures have no RDMA counters of these three, so the names are from the drivers' source.
TEST(NicNames, BnxtIrdmaAndEfaShareTheWordsForLoss) {
  for (const auto& [word, names] : std::map<std::string, std::vector<std::string>>{
           {"ack_timeouts", {"to_retransmits", "RTO", "retrans_timeout_events"}},
           {"retransmits", {"RetransSegs", "retrans_pkts"}},
           {"rx_sequence_naks", {"seq_err_naks_rcvd", "Nak Sequence Error"}},
           {"rx_out_of_sequence", {"oos_drop_count", "Rcvd Out of order packets"}},
           {"retries_exceeded", {"max_retry_exceeded", "unresponsive_remote_events"}},
           {"rx_discards", {"rx_drops"}}}) {
    for (const std::string& name : names) EXPECT_EQ(word_for(NicTable::kHwCounters, name), word);
  }
}

class CapturedNicNames : public ::testing::Test {
 protected:
  void SetUp() override {
    const char* samples = std::getenv("FABRICSCOPE_SAMPLES");  // NOLINT(concurrency-mt-unsafe)
    if (samples == nullptr) GTEST_SKIP() << "FABRICSCOPE_SAMPLES is not set";
    folder_ = std::filesystem::path(samples) / "net";
  }

  std::istringstream capture(const std::string& name) const {
    return std::istringstream(testing::must(read_file(folder_ / name)));
  }

  // The output of `ethtool -S`, by word.
  std::map<std::string, uint64_t> statistics(const std::string& name) const {
    std::vector<std::string> names;
    std::vector<uint64_t> values;
    std::istringstream lines = capture("ethtool/" + name);
    for (std::string line; std::getline(lines, line);) {
      const size_t colon = line.rfind(':');
      const auto value = parse_number<uint64_t>(trim(std::string_view(line).substr(colon + 1)));
      if (!value) continue;
      names.emplace_back(trim(std::string_view(line).substr(0, colon)));
      values.push_back(*value);
    }
    std::map<std::string, uint64_t> words;
    for (const auto& [position, it] : translate_statistics({names.begin(), names.end()})) {
      words.emplace(word_for(it.key), values[position]);
    }
    return words;
  }

  // The words for the counters of one device in `rdma statistic -j`, which has a key a line.
  std::set<std::string> rdma_words(const std::string& device) const {
    std::set<std::string> words;
    std::istringstream lines = capture("rdma-tool/rdma-statistic.json");
    bool ours = false;
    for (std::string line; std::getline(lines, line);) {
      const size_t start = line.find('"') + 1;
      const std::string key = line.substr(start, line.find('"', start) - start);
      if (key == "ifname") ours = line.find(device) != std::string::npos;
      if (ours) words.insert(word_for(NicTable::kHwCounters, key));
    }
    return words;
  }

  using Words = std::map<std::string, uint64_t>;

 private:
  std::filesystem::path folder_;
};

TEST_F(CapturedNicNames, Mlx5GivesTheWiresBytesRatherThanTheKernels) {
  EXPECT_THAT(statistics("S-mlx5_core.txt"), IsSupersetOf(Words{{"rx_bytes", 2202570777997},
                                                                {"tx_bytes", 2662454044895},
                                                                {"rx_packets", 845715962},
                                                                {"rx_crc_errors", 0},
                                                                {"rx_symbol_errors", 0},
                                                                {"fec_corrected_bits", 0},
                                                                {"link_downs", 0},
                                                                {"rx_discards", 0},
                                                                {"tx_discards", 0},
                                                                {"rx_pause_frames", 0},
                                                                {"tx_pause_microseconds", 0}}));
  EXPECT_FALSE(statistics("S-mlx5_core.txt").contains("rx_pfc_frames 3"));
}

TEST_F(CapturedNicNames, Bnxt) {
  EXPECT_THAT(statistics("S-bnxten418_sfp_10gwtf1.txt"),
              IsSupersetOf(Words{{"rx_bytes", 215351646640},
                                 {"tx_packets", 1534476493},
                                 {"link_downs", 4},
                                 {"rx_crc_errors", 0},
                                 {"rx_symbol_errors", 0},
                                 {"fec_corrected_bits", 0},
                                 {"rx_discards", 0},
                                 {"tx_discards", 0},
                                 {"tx_pause_frames", 0},
                                 {"rx_pfc_frames 0", 0},
                                 {"tx_pfc_frames 7", 0},
                                 {"rx_pfc_microseconds 3", 0}}));
}

TEST_F(CapturedNicNames, I40e) {
  EXPECT_THAT(statistics("S-i40e28_sfp_10gsr85.txt"),
              IsSupersetOf(Words{{"rx_bytes", 263842031063331},
                                 {"tx_packets", 765693443487},
                                 {"rx_crc_errors", 0},
                                 {"rx_symbol_errors", 0},
                                 {"rx_discards", 0},
                                 {"rx_pause_frames", 0},
                                 {"rx_pfc_frames 3", 0},
                                 {"tx_pfc_frames 3", 0}}));
}

TEST_F(CapturedNicNames, IonicAndMlx5ShareTheWordsForLossAndCongestion) {
  for (const char* device : {"ionic_0", "mlx5_0"}) {
    EXPECT_THAT(rdma_words(device),
                IsSupersetOf({"retransmits", "ack_timeouts", "rx_sequence_naks", "rx_no_buffer",
                              "rx_out_of_sequence", "rx_ecn_marks", "rx_cnps", "tx_cnps"}))
        << device;
  }
  EXPECT_THAT(rdma_words("ionic_0"), IsSupersetOf({"rx_bytes", "tx_packets", "retries_exceeded"}));
}

}  // namespace
}  // namespace fabricscope::agent
