#include "agent/counters/transceiver.h"

#include <cmath>
#include <map>

#include "common/base/files.h"
#include "common/base/text.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

struct ModulePageOrder {
  bool operator()(const ModulePage& a, const ModulePage& b) const {
    return a.upper != b.upper ? b.upper
                              : std::tie(a.bus_address, a.page) < std::tie(b.bus_address, b.page);
  }
};

// A module's memory, at the addresses that the specifications give.
class TransceiverMemory : public ::testing::Test {
 protected:
  uint8_t& byte(uint8_t page, size_t address) {
    return pages[{bus_address, address >= 128, page}][address % 128];
  }

  void put_text(size_t address, std::string_view text) {
    for (size_t at = 0; at < 16; ++at) byte(0, address + at) = at < text.size() ? text[at] : ' ';
  }

  void put_powers(uint8_t page, size_t address, const std::vector<double>& milliwatts) {
    for (const double it : milliwatts) {
      const auto word = static_cast<uint16_t>(std::lround(it * 1e4));
      byte(page, address++) = static_cast<uint8_t>(word >> 8);
      byte(page, address++) = static_cast<uint8_t>(word);
    }
  }

  void make_qsfp() {
    byte(0, 0) = 0x11;
    byte(0, 220) = 0x0c;
    put_text(196, "MT2043FT01234");
    put_powers(0, 34, {1, 0.5, 0, 2});
    put_powers(0, 50, {1, 1, 1, 1});
    put_powers(3, 182, {0.1});
  }

  void make_cmis() {
    byte(0, 0) = 0x19;
    byte(1, 160) = 0x07;
    put_text(166, "SIXTEEN-LETTERS!");
    put_powers(0x11, 154, {2, 2, 2, 2, 2, 2, 2, 2});
    put_powers(0x11, 186, {1, 1, 1, 1, 1, 1, 1, 0.01});
    put_powers(2, 198, {0.2});
  }

  void read() {
    port = {};
    read_transceiver(
        [&](ModulePage page) {
          return pages.contains(page) ? std::optional(pages.at(page)) : std::nullopt;
        },
        port);
  }

  std::map<int, double> lanes(Metric::Id metric) const {
    std::map<int, double> found;
    for (const Level& it : port.levels) {
      if (it.key.metric() == metric) found[it.key.index().value()] = it.value;
    }
    return found;
  }

  uint8_t bus_address = 0x50;
  std::map<ModulePage, ModuleBytes, ModulePageOrder> pages;
  PortReading port;
};

// The captures hold what ethtool made of the bytes, so its milliwatts go in and its dBm must come
// out.
TEST_F(TransceiverMemory, AnSfpReadsAsEthtoolShowsIt) {
  const char* samples = std::getenv("FABRICSCOPE_SAMPLES");  // NOLINT(concurrency-mt-unsafe)
  if (samples == nullptr) GTEST_SKIP() << "FABRICSCOPE_SAMPLES is not set";
  for (const char* name : {"m-i40e28_sfp_10gsr85.txt", "m-bnxten_418_sfp_10gsr85.txt"}) {
    const std::string text =
        testing::must(read_file(std::filesystem::path(samples) / "net/ethtool" / name));
    const auto field = [&](const std::string& label) {
      const size_t start = text.find(": ", text.find(label + " ")) + 2;
      return text.substr(start, text.find('\n', start) - start);
    };
    bus_address = 0x50;
    byte(0, 0) = 0x03;
    byte(0, 92) = 0x68;
    put_text(68, field("Vendor SN"));
    bus_address = 0x51;
    const std::vector<std::tuple<std::string, size_t, MetricKey>> powers = {
        {field("Laser output power"), 102, {Metric::TX_POWER_DBM, 0}},
        {field("Receiver signal average optical power"), 104, {Metric::RX_POWER_DBM, 0}},
        {field("Laser rx power low warning threshold"), 38, Metric::RX_POWER_LOW_DBM}};
    for (const auto& [shown, address, key] : powers) put_powers(0, address, {std::stod(shown)});
    read();
    EXPECT_EQ(port.facts.transceiver(), trim(field("Vendor SN")));
    for (const auto& [shown, address, key] : powers) {
      // One of them has no threshold, which shows as -inf.
      const double dbm = std::stod(shown.substr(shown.find('/') + 1));
      EXPECT_EQ(port.level(key), std::isinf(dbm) ? std::nullopt : std::optional(dbm)) << shown;
    }
  }
}

TEST_F(TransceiverMemory, AnSfpThatNeedsCalibratingGivesNoLight) {
  byte(0, 0) = 0x03;
  byte(0, 92) = 0x58;
  put_text(68, "F123");
  bus_address = 0x51;
  put_powers(0, 102, {1, 1});
  read();
  EXPECT_EQ(port.facts.transceiver(), "F123");
  EXPECT_THAT(port.levels, IsEmpty());
}

TEST_F(TransceiverMemory, AQsfpShowsItsDarkLane) {
  make_qsfp();
  read();
  EXPECT_EQ(port.facts.transceiver(), "MT2043FT01234");
  EXPECT_THAT(lanes(Metric::RX_POWER_DBM),
              ElementsAre(Pair(0, 0), Pair(1, -3.01), Pair(2, kDarkDbm), Pair(3, 3.01)));
  EXPECT_EQ(lanes(Metric::TX_POWER_DBM).size(), 4U);
  EXPECT_EQ(port.level(Metric::RX_POWER_LOW_DBM), -10);

  byte(0, 220) = 0x08;
  byte(0, 2) = 0x04;
  read();
  EXPECT_EQ(lanes(Metric::RX_POWER_DBM).at(2), kDarkDbm);
  EXPECT_EQ(port.levels.size(), 4U);
}

TEST_F(TransceiverMemory, ACmisModuleHasEightLanes) {
  make_cmis();
  read();
  EXPECT_EQ(port.facts.transceiver(), "SIXTEEN-LETTERS!");
  EXPECT_EQ(lanes(Metric::RX_POWER_DBM).at(7), -20);
  EXPECT_EQ(lanes(Metric::TX_POWER_DBM).at(7), 3.01);
  EXPECT_EQ(port.level(Metric::RX_POWER_LOW_DBM), -6.99);
}

TEST_F(TransceiverMemory, LanesThatAModuleLacksAreNotDark) {
  make_cmis();
  byte(0, 210) = 0xf0;
  read();
  EXPECT_EQ(lanes(Metric::RX_POWER_DBM).size(), 4U);

  // One wavelength, and no word about the other three.
  pages.clear();
  make_qsfp();
  put_powers(0, 34, {0, 0, 0, 0});
  put_powers(0, 50, {1, 0, 0, 0});
  read();
  EXPECT_THAT(lanes(Metric::RX_POWER_DBM), ElementsAre(Pair(0, kDarkDbm)));
  // An active cable with no monitors at all.
  byte(0, 220) = 0;
  read();
  EXPECT_THAT(lanes(Metric::RX_POWER_DBM), IsEmpty());
}

TEST_F(TransceiverMemory, CopperHasOnlyASerialNumber) {
  make_qsfp();
  byte(0, 147) = 0xa0;
  read();
  EXPECT_EQ(port.facts.transceiver(), "MT2043FT01234");
  EXPECT_THAT(port.levels, IsEmpty());
  make_cmis();
  byte(0, 2) = 0x80;
  read();
  EXPECT_EQ(port.facts.transceiver(), "SIXTEEN-LETTERS!");
  EXPECT_THAT(port.levels, IsEmpty());
}

TEST_F(TransceiverMemory, APageThatCannotBeReadCostsWhatIsOnIt) {
  make_cmis();
  pages.erase({.page = 2});
  pages.erase({.page = 0});
  read();
  EXPECT_EQ(port.levels.size(), 16U);
  EXPECT_EQ(port.facts.transceiver(), "");
  pages.erase({.upper = false});
  read();
  EXPECT_THAT(port.levels, IsEmpty());
}

TEST(TransceiverSerial, APlaceholderIdentifiesNothing) {
  for (const char* text : {"", "    ", "N/A ", "unknown", "00000000", "\xff\xff\xff"}) {
    EXPECT_EQ(serial_number(text), "") << text;
  }
  EXPECT_EQ(serial_number(" A1\x1b[2J "), "A1?[2J");
}

}  // namespace
}  // namespace fabricscope::agent
