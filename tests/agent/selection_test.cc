#include "agent/nics/selection.h"

#include "agent/agent.h"
#include "agent/nics/management.h"
#include "tests/support/fabrics.h"
#include "tests/support/network.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// eth0 is the front end, eth1 is mlx5_0 (RoCE), eth2 has no RDMA, and ib0 is mlx5_1 (InfiniBand).
class Selection : public ::testing::Test {
 protected:
  Selection() {
    add_device("mlx5_0", "Ethernet");
    add_gid("mlx5_0", 0, "fe80::1", "IB/RoCE v1", "eth1");
    add_gid("mlx5_0", 1, "fe80::1", "RoCE v2", "eth1");
    write("mlx5_0/ports/1/gids/2", "0000:0000:0000:0000:0000:0000:0000:0000");
    add_gid("mlx5_0", 3, "fd00::1", "RoCE v2", "eth1");
    add_gid("mlx5_0", 10, "0000:0000:0000:0000:0000:ffff:c612:0001", "IB/RoCE v1", "eth1");
    add_gid("mlx5_0", 11, "0000:0000:0000:0000:0000:ffff:c612:0001", "RoCE v2", "eth1");
    add_device("mlx5_1", "InfiniBand");
    write("mlx5_1/ports/1/gids/0", "fe80:0000:0000:0000:0002:c903:0001:0001");
    write("mlx5_1/device/net/ib0/dev_port", "0");
    const auto ip = [](const char* text) { return *IpAddress::parse(text); };
    interfaces = {{"eth0", 1, true, false, 1500, {ip("192.0.2.1")}},
                  {"eth1", 2, true, false, 9000, {ip("fe80::1"), ip("fd00::1"), ip("198.18.0.1")}},
                  {"eth2", 3, true, false, 9000, {ip("198.18.0.3")}},
                  {"ib0", 4, true, false, 4092, {}}};
  }

  void write(const std::string& file, const std::string& line) {
    sysfs.write("class/infiniband/" + file, line + "\n");
  }

  void add_device(const std::string& name, const std::string& link_layer) {
    write(name + "/ports/1/state", "4: ACTIVE");
    write(name + "/ports/1/link_layer", link_layer);
    const auto device = sysfs.path() / "class/infiniband" / name / "device";
    std::filesystem::create_directories(device);
    std::filesystem::create_symlink("../../bus/pci/drivers/mlx5_core", device / "driver");
  }

  void add_gid(const std::string& device, int slot, const char* gid, const char* type,
               const char* interface) {
    write(fmt::format("{}/ports/1/gids/{}", device, slot), gid);
    write(fmt::format("{}/ports/1/gid_attrs/types/{}", device, slot), type);
    write(fmt::format("{}/ports/1/gid_attrs/ndevs/{}", device, slot), interface);
  }

  std::vector<NicChoice> select(const wire::Plan& plan) const {
    return select_nics({interfaces, read_rdma_ports(sysfs.path(), options.excluded),
                        read_nccl_settings(sysfs.path() / "nccl.conf"), management},
                       plan, options);
  }

  NicChoice choose(const std::string& port, const char* address = nullptr) const {
    wire::Plan plan;
    plan.add_ports()->set_name(port);
    if (address != nullptr) plan.mutable_ports(0)->set_address(IpAddress::parse(address)->bytes());
    return select(plan).at(0);
  }

  // The ports that a plan which is discovering, and already has `planned`, leads to.
  std::vector<std::string> discover(const std::vector<std::string>& planned = {}) const {
    wire::Plan plan;
    plan.set_discovering(true);
    for (const std::string& name : planned) plan.add_ports()->set_name(name);
    std::vector<std::string> names;
    for (const NicChoice& it : select(plan))
      names.push_back(it.port + (it.problem.empty() ? "" : "!"));
    return names;
  }

  void remove_rdma() { std::filesystem::remove_all(sysfs.path() / "class/infiniband"); }

  void set_partitions(const std::vector<std::string>& keys) {
    for (size_t slot = 0; slot < keys.size(); ++slot)
      write(fmt::format("mlx5_1/ports/1/pkeys/{}", slot), keys[slot]);
  }

  testing::Scratch sysfs;
  std::string management = "eth0";
  std::vector<Interface> interfaces;
  SelectionOptions options;
};

TEST_F(Selection, AutoTakesVerbsWhereThereIsADeviceAndSaysWhy) {
  for (const char* name : {"eth1", "ETH1", "mlx5_0", "MLX5_0", "mlx5_0:1", "mlx5_0/1"}) {
    const NicChoice roce = choose(name);
    EXPECT_EQ(roce.problem, "");
    EXPECT_EQ(roce.transport, wire::TRANSPORT_ROCE);
    EXPECT_EQ(roce.reason, "it has the RoCE device mlx5_0");
    EXPECT_EQ(roce.driver, "mlx5_core");
    EXPECT_EQ(roce.gid_index, 11U) << "the routable RoCEv2 GID, past the hole";
  }
  EXPECT_EQ(choose("ib0").transport, wire::TRANSPORT_INFINIBAND);
  EXPECT_EQ(choose("ib0", "192.0.2.9").address.text(), "fe80::2:c903:1:1");
  EXPECT_EQ(choose("eth2").transport, wire::TRANSPORT_UDP);
  EXPECT_EQ(choose("eth2").reason, "it has no RDMA device");
}

TEST_F(Selection, TheTopologysAddressPicksTheGidAndFindsTheNic) {
  EXPECT_EQ(choose("eth1", "fd00::1").gid_index, 3U);
  EXPECT_EQ(choose("rail-2", "198.18.0.3").interface, "eth2");
}

TEST_F(Selection, AnAdapterIsFoundByItsDescriptionUnlessTwoShareIt) {
  write("mlx5_1/node_desc", "gpu-01 HCA-2");
  EXPECT_EQ(choose("HCA-2").transport, wire::TRANSPORT_INFINIBAND);
  EXPECT_EQ(choose("HCA-2").problem, "");
  write("mlx5_0/node_desc", "gpu-01 HCA-2");
  EXPECT_NE(choose("HCA-2").problem, "");
}

TEST_F(Selection, TheTransportCanBeForced) {
  options.mode = TransportMode::kUdp;
  EXPECT_EQ(choose("mlx5_0").address.text(), "198.18.0.1");
  EXPECT_EQ(choose("mlx5_0").transport, wire::TRANSPORT_UDP);
  options.mode = TransportMode::kVerbs;
  EXPECT_THAT(choose("eth2").problem, HasSubstr("eth2 has no RDMA device"));
}

TEST_F(Selection, ANicThatCannotProbeSaysWhy) {
  EXPECT_EQ(choose("eth9").problem, "this host has no interface or RDMA device named eth9");
  EXPECT_EQ(choose("eth2", "198.18.7.7").problem,
            "eth2 does not have the address 198.18.7.7 that the topology gives it");
  interfaces[2].running = false;
  EXPECT_EQ(choose("eth2").problem, "eth2 is down");
  write("mlx5_0/ports/1/gids/3", "N/A");
  write("mlx5_0/ports/1/gids/11", "::");
  EXPECT_THAT(choose("eth1").problem, HasSubstr("no RoCEv2 GID for a routable address"));
  write("mlx5_0/ports/1/state", "1: DOWN");
  EXPECT_EQ(choose("eth1").problem, "mlx5_0 port 1 is DOWN");
}

TEST_F(Selection, OnlyTheTopologyOrAPatternBringsANicIn) {
  EXPECT_THAT(select({}), ElementsAre());
  options.only = {"mlx5_*", "eth[12]"};
  options.excluded = {"mlx5_1"};
  EXPECT_THAT(select({}), ElementsAre(::testing::Field(&NicChoice::port, "mlx5_0"),
                                      ::testing::Field(&NicChoice::port, "eth2")));
  EXPECT_THAT(choose("eth0").problem, HasSubstr("matches none of the patterns"));
  EXPECT_THAT(choose("mlx5_1").problem, HasSubstr("exclude_nics"));
}

TEST_F(Selection, DiscoveryTakesTheRdmaPortsAndFindsThemAgainInThePlan) {
  EXPECT_THAT(discover(), ElementsAre("mlx5_0", "mlx5_1"));
  EXPECT_THAT(discover({"mlx5_1", "mlx5_0"}), ElementsAre("mlx5_1", "mlx5_0"));
  wire::Plan plan;
  plan.set_discovering(true);
  EXPECT_EQ(select(plan).at(0), choose("mlx5_0")) << "or it would be reopened";

  options.excluded = {"ib*"};
  EXPECT_THAT(discover(), ElementsAre("mlx5_0"));
  options.only = {"eth[02]"};
  EXPECT_THAT(discover(), ElementsAre("eth0", "eth2"));
}

TEST_F(Selection, DiscoveryOverUdpUsesTheInterfaceThatHasAnAddress) {
  options.mode = TransportMode::kUdp;
  EXPECT_THAT(discover(), ElementsAre("mlx5_0"));
  write("mlx5_1/device/net/ib0.8001/dev_port", "0");
  interfaces.push_back({"ib0.8001", 5, true, false, 4092, {*IpAddress::parse("198.18.0.5")}});
  EXPECT_THAT(discover(), ElementsAre("mlx5_0", "mlx5_1"));
  EXPECT_EQ(choose("mlx5_1").interface, "ib0.8001");
}

TEST_F(Selection, AnUnusedPortIsNoTroubleUntilItHasBeenInThePlan) {
  write("mlx5_1/ports/1/state", "1: DOWN");
  EXPECT_THAT(discover(), ElementsAre("mlx5_0"));
  write("mlx5_0/ports/1/gids/3", "::");
  write("mlx5_0/ports/1/gids/11", "::");
  EXPECT_THAT(discover(), ElementsAre());
  EXPECT_THAT(discover({"mlx5_0", "mlx5_1"}), ElementsAre("mlx5_0!", "mlx5_1!"));
}

TEST_F(Selection, TheManagementNicIsALastResort) {
  management = "eth1";
  EXPECT_THAT(discover(), ElementsAre("mlx5_1"));
  EXPECT_THAT(discover({"mlx5_0"}), ElementsAre("mlx5_1")) << "it was taken while the host booted";
  write("mlx5_1/ports/1/state", "2: INIT");
  EXPECT_THAT(discover(), ElementsAre()) << "the fabric only waits for its subnet manager";
  write("mlx5_1/ports/1/state", "1: DOWN");
  EXPECT_THAT(discover({"mlx5_1"}), ElementsAre("mlx5_1!"));
  EXPECT_THAT(discover(), ElementsAre("mlx5_0"));

  remove_rdma();
  EXPECT_THAT(discover(), ElementsAre("eth0", "eth2"));
  interfaces = {interfaces[1]};
  EXPECT_THAT(discover(), ElementsAre("eth1"));
}

TEST_F(Selection, WithoutRdmaDiscoveryLeavesOutPlumbingAndExcludedDevices) {
  remove_rdma();
  sysfs.write("class/net/tun0/tun_flags", "0x1001\n");
  sysfs.write("class/net/gre1/type", "778\n");
  sysfs.write("class/net/overlay/uevent", "DEVTYPE=vxlan\nINTERFACE=overlay\n");
  sysfs.write("class/net/eth3/bonding_slave/state", "active\n");
  sysfs.write("class/net/eth4/brport/state", "3\n");
  sysfs.write("class/net/eth5/device/infiniband/mlx5_7/node_desc", "");
  sysfs.write("class/net/bond0/uevent", "DEVTYPE=bond\n");
  options.excluded = {"mlx5_7"};
  for (const char* name : {"docker0", "tun0", "gre1", "overlay", "eth3", "eth4", "eth5", "bond0"}) {
    interfaces.push_back({name, 9, true, false, 1500, {*IpAddress::parse("198.18.9.9")}});
    describe_interface(sysfs.path(), interfaces.back());
  }
  interfaces.push_back({"lo", 1, true, true, 65536, {*IpAddress::parse("127.0.0.1")}});
  EXPECT_THAT(discover(), ElementsAre("eth1", "eth2", "bond0"));
  interfaces[2].running = false;
  EXPECT_THAT(discover(), ElementsAre("eth1", "bond0"));
}

TEST_F(Selection, ADeviceThatIsNeitherRoceNorInfiniBandDoesNotHideTheInterfaces) {
  remove_rdma();
  add_device("efa_0", "Unknown");
  write("efa_0/ports/1/gids/0", "fe80::1");
  EXPECT_THAT(discover(), ElementsAre("eth1", "eth2"));
}

TEST_F(Selection, ACollectorOnThisHostIsReachedByTheInterfaceWithItsAddress) {
  for (Interface& interface : interfaces) interface.index = 0;
  EXPECT_EQ(ManagementRoute("198.18.0.3").interface_among(interfaces), "eth2");
  EXPECT_NE(ManagementRoute("127.0.0.1").interface_among(read_interfaces(sysfs.path())), "lo");
}

TEST_F(Selection, ANicHasEveryNameThatANeighbourMayKnowItBy) {
  interfaces[1].mac = "0c:42:a1:00:00:01";
  write("mlx5_1/node_desc", "gpu-01 HCA-2");
  EXPECT_THAT(choose("eth1").aliases, ElementsAre("eth1", "0c:42:a1:00:00:01", "mlx5_0"));
  EXPECT_THAT(choose("mlx5_1").aliases,
              ElementsAre("ib0", "mlx5_1", "0x0002c90300010001", "HCA-2"));
  write("mlx5_0/node_desc", "gpu-01 HCA-2");
  EXPECT_THAT(choose("mlx5_1").aliases, ElementsAre("ib0", "mlx5_1", "0x0002c90300010001"));
}

TEST_F(Selection, ThePartitionComesFromTheSurestSourceAndIsLookedUpByValue) {
  set_partitions({"0x7fff", "0x0000", "0x800b", "0x0001", "0x8001", "0x8002", "0x8003", "0x8004"});
  EXPECT_EQ(choose("ib0").partition, (Partition{2, 0x800b})) << "the first full membership";
  EXPECT_EQ(choose("eth1").partition, std::nullopt);

  write("mlx5_1/device/net/ib0.8001/dev_port", "0");
  for (const auto& [name, position] : {std::pair{"ib0", "4"}, {"ib0.8001", "5"}}) {
    sysfs.write(fmt::format("class/net/{}/type", name), "32\n");
    sysfs.write(fmt::format("class/net/{}/ifindex", name), position);
    sysfs.write(fmt::format("class/net/{}/iflink", name), "4");
  }
  sysfs.write("class/net/ib0/pkey", "0xffff\n");
  sysfs.write("class/net/ib0.8001/pkey", "0x8001\n");
  interfaces.push_back({"ib0.8001", 5, true});
  for (Interface& interface : interfaces) describe_interface(sysfs.path(), interface);
  EXPECT_EQ(choose("ib0").partition, (Partition{2, 0x800b}));
  EXPECT_EQ(choose("ib0.8001").partition, (Partition{4, 0x8001}));

  sysfs.write("nccl.conf", "NCCL_IB_PKEY=5\n");
  EXPECT_EQ(choose("ib0.8001").partition, (Partition{5, 0x8002}));
  sysfs.write("nccl.conf", "NCCL_IB_PKEY_VALUE=0x3\nNCCL_IB_PKEY=5\n");
  EXPECT_EQ(choose("ib0").partition, (Partition{6, 0x8003}));
  options.partition_key = 4;
  EXPECT_EQ(choose("ib0").partition, (Partition{7, 0x8004}));
  options.partition_key = 0xffff;
  EXPECT_THAT(choose("ib0").reason,
              HasSubstr("0x7fff from partition_key in the agent's config (a limited"));
}

TEST_F(Selection, APartitionThatThePortLacksIsAProblemEvenInDiscovery) {
  EXPECT_EQ(choose("ib0").problem, "") << "a table that cannot be read is not";
  set_partitions({"0xffff", "0x8000"});
  sysfs.write("nccl.conf", "NCCL_IB_PKEY=1\n");
  EXPECT_THAT(choose("ib0").problem, HasSubstr("no partition key at index 1, which NCCL_IB_PKEY"));
  options.partition_key = 0x8005;
  EXPECT_THAT(choose("ib0").problem, HasSubstr("mlx5_1 has no partition key 0x8005"));
  EXPECT_EQ(choose("ib0").trouble, wire::Nic::TROUBLE_MISCONFIGURED);
  EXPECT_THAT(discover(), ElementsAre("mlx5_0", "mlx5_1!"));
}

TEST_F(Selection, APartitionKeyIsHexadecimalOrDecimal) {
  EXPECT_EQ(parse_partition_key("0x800B"), 0x800b);
  EXPECT_EQ(parse_partition_key("11"), 11);
  for (const char* bad : {"", "0", "0x8000", "0x", "0x10001", "800b", "-1"}) {
    EXPECT_EQ(parse_partition_key(bad), std::nullopt) << bad;
  }
}

TEST_F(Selection, TheServiceLevelIsTheJobsUnlessItIsSet) {
  sysfs.write("nccl.conf", "NCCL_IB_SL=16\n");
  EXPECT_TRUE(choose("ib0").traffic_class_guessed);
  sysfs.write("nccl.conf", "NCCL_IB_SL=0x3\nNCCL_IB_TC=160\n");
  EXPECT_EQ(choose("ib0").traffic_class, 3);
  options.service_level = 1;
  EXPECT_EQ(choose("ib0").traffic_class, 1);
}

TEST_F(Selection, TheTrafficClassComesFromTheSurestSource) {
  sysfs.write("kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_tos", "0\n");
  EXPECT_TRUE(choose("eth1").traffic_class_guessed);
  sysfs.write("kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_tos", "96\n");
  EXPECT_EQ(choose("eth1").traffic_class, 96);
  sysfs.write("nccl.conf", "#NCCL_IB_TC=1\r\nNCCL_IB_TC=160\r\n");
  EXPECT_EQ(choose("eth1").traffic_class, 160);
  write("mlx5_0/tc/1/traffic_class", "Global tclass=106");
  EXPECT_EQ(choose("eth1").traffic_class, 106);
  options.traffic_class = 0;
  EXPECT_EQ(choose("eth1").traffic_class, 0);
  EXPECT_FALSE(choose("eth1").traffic_class_guessed);
  EXPECT_TRUE(choose("ib0").traffic_class_guessed) << "InfiniBand goes by service level";
}

TEST_F(Selection, LostCarrierIsTroubleAndADisabledPortIsNot) {
  write("mlx5_0/ports/1/state", "1: DOWN");
  write("mlx5_0/ports/1/phys_state", "3: Disabled");
  for (const bool enabled : {true, false}) {
    for (Interface& interface : interfaces) {
      interface.running = false;
      interface.enabled = enabled;
    }
    for (const char* port : {"eth1", "eth2"}) {
      EXPECT_NE(choose(port).problem, "");
      EXPECT_EQ(choose(port).trouble,
                enabled ? wire::Nic::TROUBLE_LINK_DOWN : wire::Nic::TROUBLE_UNSPECIFIED);
    }
  }
  interfaces[2].enabled = true;
  options.excluded = {"eth2"};
  EXPECT_EQ(choose("eth2").trouble, wire::Nic::TROUBLE_UNSPECIFIED);
}

TEST_F(Selection, AnInfiniBandPortGoesByItsPhysicalState) {
  const auto trouble = [&](const char* state, const char* physical) {
    write("mlx5_1/ports/1/state", state);
    write("mlx5_1/ports/1/phys_state", physical);
    return choose("ib0").trouble;
  };
  EXPECT_EQ(trouble("1: DOWN", "2: Polling"), wire::Nic::TROUBLE_LINK_DOWN);
  EXPECT_EQ(trouble("1: DOWN", "3: Disabled"), wire::Nic::TROUBLE_UNSPECIFIED);
  EXPECT_EQ(trouble("2: INIT", "5: LinkUp"), wire::Nic::TROUBLE_UNSPECIFIED);
}

TEST_F(Selection, APortThatIsUpWithoutItsAddressIsMisconfigured) {
  EXPECT_EQ(choose("eth1", "198.18.0.77").trouble, wire::Nic::TROUBLE_MISCONFIGURED);
  EXPECT_EQ(choose("eth2", "198.18.0.77").trouble, wire::Nic::TROUBLE_MISCONFIGURED);
  EXPECT_EQ(choose("eth2", "198.18.0.3").trouble, wire::Nic::TROUBLE_UNSPECIFIED);
  EXPECT_EQ(choose("eth9").trouble, wire::Nic::TROUBLE_UNSPECIFIED);
}

TEST_F(Selection, AutoFallsBackToUdpOnlyIfTheDeviceNeverOpened) {
  const Topology topology = testing::make_topology();
  testing::Network network(topology, 1);
  bool verbs_opens = false;
  Agent agent(testing::kStart, "gpu-01", 1, [&](const NicChoice& choice) {
    if (choice.transport == wire::TRANSPORT_UDP || verbs_opens) return network.open(PortId{0});
    return Result<std::unique_ptr<Transport>>(fail("Permission denied"));
  });
  const auto reopen = [&] {
    ++interfaces[1].mtu;
    agent.set_nics(testing::kStart, {choose("eth1")});
    return agent.registration().nics(0);
  };
  EXPECT_EQ(reopen().transport_reason(), "verbs is unusable (Permission denied)");
  verbs_opens = true;
  EXPECT_EQ(reopen().transport(), wire::TRANSPORT_ROCE);
  verbs_opens = false;
  EXPECT_EQ(reopen().problem(), "Permission denied");
}

}  // namespace
}  // namespace fabricscope::agent
