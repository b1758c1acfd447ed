#include "agent/counters/nic_source.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include <thread>

#include "common/base/files.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

class NicInSysfs : public ::testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;

  static constexpr const char* kPort = "class/infiniband/mlx5_0/ports/1";

  std::filesystem::path at(const std::string& name) const { return sysfs.path() / name; }

  void put(const std::string& folder, const Files& files) {
    for (const auto& [name, line] : files)
      sysfs.write(fmt::format("{}/{}", folder, name), line + "\n");
  }

  void link(const std::string& name, const std::string& target) {
    std::filesystem::create_directories(at(target));
    std::filesystem::create_directories(at(name).parent_path());
    std::filesystem::create_symlink(at(target), at(name));
  }

  void add_infiniband(const std::string& port = kPort) {
    put(port, {{"state", "4: ACTIVE"},
               {"phys_state", "5: LinkUp"},
               {"link_layer", "InfiniBand"},
               {"rate", "400 Gb/sec (4X NDR)"},
               {"counters/port_rcv_errors", "3"}});
  }

  // With no `function`, a virtual interface.
  void add_interface(const std::string& name, const std::string& function, int crc_errors = 0) {
    const std::string folder =
        fmt::format("devices/{}/net/{}", function.empty() ? "virtual" : function, name);
    link("class/net/" + name, folder);
    if (!function.empty()) link(folder + "/device", "devices/" + function);
    put(folder, {{"operstate", "up"},
                 {"flags", "0x1003"},
                 {"mtu", "9000"},
                 {"speed", "200000"},
                 {"carrier_down_count", "2"},
                 {"statistics/rx_crc_errors", std::to_string(crc_errors)}});
  }

  void add_bond() {
    add_interface("eth0", "pf0", 5);
    add_interface("eth1", "pf1", 7);
    add_interface("bond0", "");
    put("class/net/bond0", {{"bonding/slaves", "eth0 eth1"}, {"speed", "400000"}});
  }

  const PortReading& read(NicTarget target = {"rail-0", "mlx5_0"}) {
    source = make_nic_source(sysfs.path(), std::move(target));
    return read_again();
  }

  const PortReading& read_again() {
    reading = testing::must(source->read({}));
    return reading.ports.at(0);
  }

  static std::optional<uint64_t> count(const PortReading& port, MetricKey key) {
    const RawCount* it = port.count(key);
    return it == nullptr ? std::nullopt : std::optional(it->value * it->kept_in.scale);
  }

  std::vector<std::string> discover(const SelectionOptions& options = {}) const {
    std::vector<std::string> names;
    for (const NicTarget& it : all_nic_targets(sysfs.path(), options)) {
      names.push_back(fmt::format("{} {}", it.port, it.interface));
    }
    return names;
  }

  testing::Scratch sysfs;
  std::unique_ptr<Source> source;
  Reading reading;
};

TEST_F(NicInSysfs, DataIsInWordsOfFourBytesWhateverTheLanes) {
  add_infiniband();
  put(kPort, {{"counters/port_xmit_data", "9007199254740993"}, {"counters/port_rcv_data", "10"}});
  for (const int lanes : {1, 2, 4, 12}) {
    put(kPort, {{"rate", fmt::format("{} Gb/sec ({}X SDR)", 2.5 * lanes, lanes)}});
    const PortReading& port = read();
    EXPECT_EQ(count(port, Metric::TX_BYTES), 36028797018963972U);
    EXPECT_EQ(count(port, Metric::RX_BYTES), 40U);
    EXPECT_EQ(port.level(Metric::WIDTH_LANES), lanes);
    EXPECT_EQ(port.level(Metric::SPEED_GBPS), 2.5 * lanes);
  }
}

TEST_F(NicInSysfs, EachErrorCounterHasItsWidth) {
  add_infiniband();
  put(kPort, {{"counters/excessive_buffer_overrun_errors", "15"},
              {"counters/link_downed", "255"},
              {"counters/link_error_recovery", "255"},
              {"counters/symbol_error", "65535"},
              {"counters/port_rcv_errors", "65535"},
              {"counters/port_xmit_discards", "65535"},
              {"counters/port_xmit_wait", "4294967295"}});
  EXPECT_EQ(read().counts.size(), 7U);
  for (const RawCount& it : reading.ports[0].counts) {
    EXPECT_EQ(it.kept_in.ceiling, it.value) << name_of(it.key.metric());
  }
}

TEST_F(NicInSysfs, NotAvailableIsAbsentAndNoError) {
  add_infiniband();
  put(kPort, {{"counters/symbol_error", "N/A (no PMA)"}});
  const PortReading& port = read();
  EXPECT_EQ(count(port, Metric::RX_SYMBOL_ERRORS), std::nullopt);
  EXPECT_EQ(count(port, Metric::RX_ERRORS), 3U);
  EXPECT_EQ(reading.errors, 0U);
  EXPECT_EQ(reading.problem, "");
}

TEST_F(NicInSysfs, AFileThatCannotBeReadCostsOnlyItself) {
  add_infiniband();
  // It opens, and then fails to read.
  link(std::string(kPort) + "/counters/link_downed", "elsewhere");
  put(kPort, {{"counters/symbol_error", "-1"},
              {"counters/port_xmit_wait", ""},
              {"counters/port_xmit_data", "18446744073709551616"}});
  EXPECT_EQ(read().counts.size(), 1U);
  EXPECT_EQ(reading.errors, 4U);
  EXPECT_THAT(reading.problem,
              HasSubstr("counters/link_downed: Is a directory; nor 3 other files"));
}

TEST_F(NicInSysfs, WhatFailsIsTriedLessAndLessAndIsNotGivenUp) {
  for (const char* failing : {"counters/symbol_error", "hw_counters"}) {
    std::filesystem::remove_all(at(kPort));
    add_infiniband();
    put(kPort, {{failing, "junk"}});
    read();
    std::vector<int> tried;
    for (int number = 1; number <= 200; ++number) {
      EXPECT_EQ(count(read_again(), Metric::RX_ERRORS), 3U);
      EXPECT_THAT(reading.problem, HasSubstr(failing));
      if (reading.errors > 0) tried.push_back(number);
    }
    EXPECT_THAT(tried, ElementsAre(1, 3, 7, 15, 31, 63, 127, 191));
    std::filesystem::remove(at(kPort) / failing);
    put(kPort, {{"counters/symbol_error", "8"}});
    for (int number = 0; number < 64; ++number) read_again();
    EXPECT_EQ(count(read_again(), Metric::RX_SYMBOL_ERRORS), 8U);
    EXPECT_EQ(reading.problem, "");
  }
}

TEST_F(NicInSysfs, NothingOfAnExcludedDeviceIsOpenedAndNothingIsWritten) {
  add_infiniband();
  add_infiniband("class/infiniband/mlx5_9/ports/1");
  add_interface("ib9", "pf9");
  link("class/infiniband/mlx5_9/device", "devices/pf9");
  link("devices/pf9/infiniband/mlx5_9", "class/infiniband/mlx5_9");
  const Descriptor watcher(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  const auto watch = [&](const std::string& folder, uint32_t events) {
    ASSERT_GE(::inotify_add_watch(watcher.get(), at(folder).c_str(), events), 0);
  };
  const auto saw_any = [&] {
    std::array<char, 4096> events{};
    return ::read(watcher.get(), events.data(), events.size()) > 0;
  };
  for (const char* folder : {"", "/ports", "/ports/1", "/ports/1/counters", "/device/net/ib9"}) {
    watch(std::string("class/infiniband/mlx5_9") + folder, IN_OPEN);
  }
  watch(std::string(kPort) + "/counters", IN_MODIFY | IN_CLOSE_WRITE);

  const SelectionOptions options{.excluded = {"mlx5_[89]"}};
  EXPECT_THAT(discover(options), ElementsAre("mlx5_0:1 "));
  read(all_nic_targets(sysfs.path(), options).at(0));
  EXPECT_EQ(read_rdma_ports(sysfs.path(), options.excluded).size(), 1U);
  EXPECT_FALSE(saw_any());
  EXPECT_THAT(discover(), ElementsAre("mlx5_0:1 ", "mlx5_9:1 ib9"));
  EXPECT_TRUE(saw_any());
}

TEST_F(NicInSysfs, IrdmaAndBnxtNeedNeitherCountersNorABoardId) {
  put("class/infiniband/irdma0/ports/1", {{"state", "4: ACTIVE"},
                                          {"link_layer", "Ethernet"},
                                          {"rate", "100 Gb/sec (4X EDR)"},
                                          {"hw_counters/cnpHandled", "4"},
                                          {"hw_counters/Nak Sequence Error", "5"},
                                          {"hw_counters/lifespan", "10"},
                                          {"hw_counters/ip4InOctets", "6"}});
  put("class/infiniband/irdma0/device", {{"vendor", "0x8086"}, {"device", "0x1592"}});
  const PortReading irdma = read({"rail-0", "irdma0"});
  EXPECT_EQ(count(irdma, Metric::RX_CNPS), 4U);
  EXPECT_EQ(count(irdma, Metric::RX_SEQUENCE_NAKS), 5U);
  EXPECT_THAT(irdma.others, ElementsAre(Pair("ip4InOctets", 6)));
  EXPECT_EQ(irdma.facts.model(), "0x8086:0x1592");
  EXPECT_EQ(irdma.level(Metric::WIDTH_LANES), std::nullopt);
  EXPECT_EQ(reading.problem, "");

  put("class/infiniband/bnxt_re0/ports/1/hw_counters",
      {{"to_retransmits", "7"}, {"rx_bytes", "8"}});
  const PortReading bnxt = read({"rail-1", "bnxt_re0"});
  EXPECT_EQ(count(bnxt, Metric::ACK_TIMEOUTS), 7U);
  EXPECT_EQ(count(bnxt, Metric::RX_BYTES), 8U);
  EXPECT_THAT(bnxt.levels, IsEmpty());
  EXPECT_EQ(reading.problem, "");
}

TEST_F(NicInSysfs, ADevicesOwnCountersGoWithItsFirstPort) {
  add_infiniband("class/infiniband/hfi1_0/ports/1");
  add_infiniband("class/infiniband/hfi1_0/ports/2");
  put("class/infiniband/hfi1_0/hw_counters", {{"DcRecvErr,32", "9"}});
  EXPECT_THAT(read({"a", "hfi1_0", 1}).others, ElementsAre(Pair("DcRecvErr,32", 9)));
  EXPECT_THAT(read({"b", "hfi1_0", 2}).others, IsEmpty());
}

TEST_F(NicInSysfs, APortThatIsDownHasNoSpeedWhateverItsRateSays) {
  add_infiniband();
  put(kPort, {{"state", "1: DOWN"}, {"phys_state", "7: Phy Test"}, {"rate", "10 Gb/sec (4X SDR)"}});
  const PortReading& port = read();
  EXPECT_EQ(port.level(Metric::UP), 0);
  EXPECT_EQ(port.level(Metric::ENABLED), 1);
  EXPECT_EQ(port.level(Metric::SPEED_GBPS), std::nullopt);
  EXPECT_EQ(port.facts.physical_state(), "Phy Test");
  put(kPort, {{"phys_state", "3: Disabled"}});
  EXPECT_EQ(read().level(Metric::ENABLED), 0);
}

TEST_F(NicInSysfs, SparePortsThatTheTopologyLacksAreNotRead) {
  add_infiniband();
  add_infiniband("class/infiniband/mlx5_1/ports/1");
  wire::Plan plan;
  plan.add_ports()->set_name("mlx5_0");
  plan.add_ports()->set_name("absent0");
  const auto choices = select_nics({.rdma_ports = read_rdma_ports(sysfs.path(), {})}, plan, {});
  EXPECT_THAT(nic_targets(choices), ElementsAre(NicTarget{"mlx5_0", "mlx5_0"}));
}

TEST_F(NicInSysfs, AGidThatMovesIsFollowedAndItsNicKeepsItsReader) {
  put(kPort, {{"state", "4: ACTIVE"}, {"link_layer", "Ethernet"}});
  wire::Plan plan;
  plan.add_ports()->set_name("mlx5_0");
  for (const uint32_t slot : {3, 4}) {
    put(kPort, {{"gids/3", "::"}});
    put(kPort, {{fmt::format("gids/{}", slot), "::ffff:198.18.0.1"},
                {fmt::format("gid_attrs/types/{}", slot), "RoCE v2"},
                {fmt::format("gid_attrs/ndevs/{}", slot), "eth0"}});
    const auto choices = select_nics({.rdma_ports = read_rdma_ports(sysfs.path(), {})}, plan, {});
    EXPECT_EQ(choices.at(0).gid_index, slot);
    EXPECT_THAT(nic_targets(choices), ElementsAre(NicTarget{"mlx5_0", "mlx5_0", 1, "eth0"}));
  }
}

TEST_F(NicInSysfs, ADeviceThatHasGoneFailsByName) {
  EXPECT_THAT(testing::error_of(make_nic_source(sysfs.path(), {"a", "mlx5_0"})->read({})),
              HasSubstr(kPort));
}

TEST_F(NicInSysfs, RoceJoinsTheDeviceToTheInterfaceBeneathItsVlan) {
  add_interface("eth0", "pf0", 5);
  add_interface("eth0.7", "");
  link("class/net/eth0.7/lower_eth0", "class/net/eth0");
  put(kPort, {{"link_layer", "Ethernet"}, {"hw_counters/packet_seq_err", "6"}});
  const PortReading& port = read({"rail-0", "mlx5_0", 1, "eth0.7"});
  EXPECT_EQ(count(port, Metric::RX_CRC_ERRORS), 5U);
  EXPECT_EQ(count(port, Metric::RX_SEQUENCE_NAKS), 6U);
  EXPECT_EQ(count(port, Metric::LINK_DOWNS), 2U);
  EXPECT_EQ(port.level(Metric::SPEED_GBPS), 200);
  EXPECT_EQ(port.level(Metric::MTU_BYTES), 9000);
}

TEST_F(NicInSysfs, ABondHasItsMembersAndTheirSum) {
  add_bond();
  put("class/net/eth1", {{"operstate", "down"}, {"speed", "-1"}});
  put("class/net/eth0", {{"statistics/tx_errors", "1"}});
  put(kPort, {{"link_layer", "Ethernet"}, {"gid_attrs/ndevs/0", "bond0"}});
  link("class/infiniband/mlx5_0/device", "devices/pf0");
  EXPECT_THAT(discover(), ElementsAre("mlx5_0:1 bond0"));

  const PortReading& bond = read({"rail-0", "mlx5_0", 1, "bond0"});
  EXPECT_EQ(count(bond, Metric::RX_CRC_ERRORS), 12U);
  EXPECT_EQ(bond.level(Metric::UP), 1);
  EXPECT_EQ(bond.level(Metric::BOND_MEMBERS), 2);
  EXPECT_EQ(bond.facts.members_down(), "eth1");
  EXPECT_EQ(count(bond, Metric::TX_ERRORS), std::nullopt);
  ASSERT_EQ(reading.ports.size(), 3U);
  EXPECT_EQ(reading.ports[2].port, "eth1");
  EXPECT_EQ(reading.ports[2].facts.bond(), "bond0");
  EXPECT_EQ(count(reading.ports[2], Metric::RX_CRC_ERRORS), 7U);
}

TEST_F(NicInSysfs, AMemberThatJoinsABondDoesNotBringItsPastAsAStep) {
  add_bond();
  put("class/net/bond0", {{"bonding/slaves", "eth0"}});
  const Register alone =
      read({.port = "b", .interface = "bond0"}).count(Metric::RX_CRC_ERRORS)->kept_in;
  EXPECT_EQ(read_again().count(Metric::RX_CRC_ERRORS)->kept_in, alone);
  put("class/net/bond0", {{"bonding/slaves", "eth0 eth1"}});
  EXPECT_NE(read_again().count(Metric::RX_CRC_ERRORS)->kept_in, alone);
}

TEST_F(NicInSysfs, NorDoesOneThatReadsZeroForAWhile) {
  add_bond();
  put("class/net/eth0", {{"statistics/rx_crc_errors", "0"}});
  const Register at_zero =
      read({.port = "b", .interface = "bond0"}).count(Metric::RX_CRC_ERRORS)->kept_in;
  put("class/net/eth0", {{"statistics/rx_crc_errors", "1000000"}});
  EXPECT_NE(read_again().count(Metric::RX_CRC_ERRORS)->kept_in, at_zero);
}

TEST_F(NicInSysfs, AVirtualFunctionHasItsPhysicalOnesWire) {
  add_interface("eth0", "pf0", 5);
  add_interface("eth0v0", "vf0");
  link("devices/vf0/physfn", "devices/pf0");
  put("devices/pf0", {{"current_link_width", "8"}, {"net/eth0/phys_port_name", "p0"}});
  put("devices/vf0", {{"current_link_width", "0"}});
  for (const std::string representor : {"pf0sf8", "pf0vf0"}) {
    add_interface("en" + representor, "pf0");
    put("class/net/en" + representor, {{"phys_port_name", representor}});
  }
  NicTarget target{.port = "rail-0", .interface = "eth0v0"};
  const PortReading& port = read(target);
  EXPECT_EQ(port.facts.physical_function(), "pf0");
  EXPECT_EQ(port.level(Metric::PCIE_WIDTH_LANES), 8);
  EXPECT_EQ(count(port, Metric::RX_CRC_ERRORS), 5U);
  // Beside its physical function, it must not repeat that one's errors.
  target.borrows_wire = false;
  EXPECT_EQ(count(read(target), Metric::RX_CRC_ERRORS), 0U);
}

TEST_F(NicInSysfs, PcieIsJudgedByCardAndSlot) {
  add_interface("eth0", "slot/card");
  put("devices/slot", {{"max_link_speed", "16.0 GT/s PCIe"}, {"max_link_width", "255"}});
  put("devices/slot/card", {{"current_link_speed", "16.0 GT/s PCIe"},
                            {"max_link_speed", "32.0 GT/s PCIe"},
                            {"current_link_width", "8"},
                            {"max_link_width", "16"},
                            {"aer_dev_correctable", "RxErr 2\nBadTLP 10\nTOTAL_ERR_COR 12"},
                            {"aer_dev_nonfatal", "DLP 1\nTOTAL_ERR_NONFATAL 1"},
                            {"aer_dev_fatal", "DLP 2\nTOTAL_ERR_FATAL 2"}});
  const PortReading& port = read({.port = "eth0", .interface = "eth0"});
  EXPECT_EQ(port.level(Metric::PCIE_SPEED_GTS), 16);
  EXPECT_EQ(port.level(Metric::PCIE_MAX_SPEED_GTS), 16);
  EXPECT_EQ(port.level(Metric::PCIE_WIDTH_LANES), 8);
  EXPECT_EQ(port.level(Metric::PCIE_MAX_WIDTH_LANES), 16);
  EXPECT_EQ(count(port, Metric::PCIE_CORRECTED_ERRORS), 12U);
  EXPECT_EQ(count(port, Metric::PCIE_UNCORRECTED_ERRORS), 3U);
  put("devices/slot/card", {{"current_link_speed", "Unknown"}});
  EXPECT_EQ(read_again().level(Metric::PCIE_SPEED_GTS), std::nullopt);
}

TEST_F(NicInSysfs, VirtualInterfacesAreReadOnlyIfAskedForOrIfThereIsNothingElse) {
  add_interface("lo", "");
  add_interface("veth0", "");
  put("class/net", {{"bonding_masters", "bond0"}});
  EXPECT_THAT(discover(), ElementsAre("veth0 veth0"));
  add_bond();
  add_interface("eth2", "pf2");
  EXPECT_THAT(discover(), UnorderedElementsAre("bond0 bond0", "eth2 eth2"));
  EXPECT_THAT(discover({.only = {"veth*"}}), ElementsAre("veth0 veth0"));
}

TEST_F(NicInSysfs, FindingNicsAsksNoDeviceForItsState) {
  std::filesystem::create_directories(at(kPort));
  ASSERT_EQ(::mkfifo((at(kPort) / "state").c_str(), 0600), 0);
  EXPECT_THAT(discover(), ElementsAre("mlx5_0:1 "));
}

TEST_F(NicInSysfs, AReadThatBlockedIsDatedInItsMiddle) {
  add_infiniband();
  const std::filesystem::path slow = at(kPort) / "counters/symbol_error";
  ASSERT_EQ(::mkfifo(slow.c_str(), 0600), 0);
  const std::jthread device([&] {
    std::ofstream file(slow);
    std::this_thread::sleep_for(40ms);
    file << "1\n";
  });
  EXPECT_GE(read().age, 20ms);
  EXPECT_EQ(count(reading.ports[0], Metric::RX_SYMBOL_ERRORS), 1U);
}

}  // namespace
}  // namespace fabricscope::agent
