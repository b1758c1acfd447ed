#include "agent/nics/selection.h"

#include "agent/agent.h"
#include "tests/support/fabrics.h"
#include "tests/support/network.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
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
                        read_nccl_settings(sysfs.path() / "nccl.conf")},
                       plan, options);
  }

  NicChoice choose(const std::string& port, const char* address = nullptr) const {
    wire::Plan plan;
    plan.add_ports()->set_name(port);
    if (address != nullptr) plan.mutable_ports(0)->set_address(IpAddress::parse(address)->bytes());
    return select(plan).at(0);
  }

  testing::Scratch sysfs;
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
  EXPECT_THAT(select({}),
              ElementsAre(Field(&NicChoice::port, "mlx5_0"), Field(&NicChoice::port, "eth2")));
  EXPECT_THAT(choose("eth0").problem, HasSubstr("matches none of the patterns"));
  EXPECT_THAT(choose("mlx5_1").problem, HasSubstr("exclude_nics"));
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
