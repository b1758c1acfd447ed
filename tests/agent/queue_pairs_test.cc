#include "agent/jobs/queue_pairs.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <rdma/rdma_netlink.h>
#include <unistd.h>

#include <thread>

#include <gtest/gtest.h>

#include "agent/counters/netlink.h"

namespace fabricscope::agent {
namespace {

std::string nldev_bytes(uint16_t type, const std::string& content) {
  const nlattr header{static_cast<uint16_t>(sizeof(nlattr) + content.size()), type};
  std::string bytes = std::string(reinterpret_cast<const char*>(&header), sizeof header) + content;
  bytes.resize((bytes.size() + 3) / 4 * 4);
  return bytes;
}

template <class Number>
std::string nldev_number(uint16_t type, Number value) {
  return nldev_bytes(type, std::string(reinterpret_cast<const char*>(&value), sizeof value));
}

std::string nldev_entry(uint32_t number, uint8_t type, uint8_t state, uint32_t thread) {
  return nldev_bytes(RDMA_NLDEV_ATTR_RES_QP_ENTRY,
                     nldev_number(RDMA_NLDEV_ATTR_PORT_INDEX, 1U) +
                         nldev_number(RDMA_NLDEV_ATTR_RES_LQPN, number) +
                         nldev_number(RDMA_NLDEV_ATTR_RES_RQPN, number + 100) +
                         nldev_number(RDMA_NLDEV_ATTR_RES_TYPE, type) +
                         nldev_number(RDMA_NLDEV_ATTR_RES_STATE, state) +
                         (thread == 0 ? nldev_bytes(RDMA_NLDEV_ATTR_RES_KERN_NAME, "nvme_rdma")
                                      : nldev_number(RDMA_NLDEV_ATTR_RES_PID, thread)));
}

TEST(QueuePairs, TakesConnectedOnesOfUsersAndNamesTheProcessOfTheirThread) {
  std::vector<ConnectedQueuePair> found;
  std::thread([&] {
    const auto thread = static_cast<uint32_t>(::gettid());
    const std::string taken = nldev_entry(1, 2, 3, thread) + nldev_entry(2, 3, 2, thread);
    const std::string datagram = nldev_entry(3, 4, 3, thread);
    const std::string unready = nldev_entry(4, 2, 1, thread) + nldev_entry(5, 2, 6, thread);
    const std::string kernels = nldev_entry(6, 2, 3, 0);
    found = parse_connected_queue_pairs(
        nldev_bytes(RDMA_NLDEV_ATTR_DEV_NAME, std::string("mlx5_0") + '\0') +
        nldev_bytes(RDMA_NLDEV_ATTR_RES_QP, datagram + taken + unready + kernels));
  }).join();

  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(found[0].device, "mlx5_0");
  EXPECT_EQ(found[0].port, 1U);
  EXPECT_EQ(found[0].pid, static_cast<uint32_t>(::getpid()));
  EXPECT_EQ(found[0].number, 1U);
  EXPECT_EQ(found[0].peer_number, 101U);
  EXPECT_EQ(found[1].number, 2U);
}

TEST(NetlinkDump, ReadsAListToItsEndAndReportsARefusal) {
  const auto links = NetlinkRequest(NETLINK_ROUTE, RTM_GETLINK, ifinfomsg{}).dump();
  ASSERT_TRUE(links.has_value());
  ASSERT_FALSE(links->empty());
  EXPECT_STREQ(std::string(attribute(links->front(), IFLA_IFNAME)).c_str(), "lo");
  EXPECT_FALSE(NetlinkRequest(NETLINK_ROUTE, 0x7FFF, ifinfomsg{}).dump().has_value());
}

}  // namespace
}  // namespace fabricscope::agent
