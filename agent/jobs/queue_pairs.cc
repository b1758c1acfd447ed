#include "agent/jobs/queue_pairs.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <fstream>
#include <map>

#include "agent/counters/netlink.h"
#include "agent/nics/sysfs.h"

namespace fabricscope::agent {
namespace {

// The kernel's ib_qp_type and ib_qp_state, which no header exports.
constexpr uint8_t kQueuePairTypeRc = 2;
constexpr uint8_t kQueuePairTypeUc = 3;
constexpr uint8_t kQueuePairStateRtr = 2;
constexpr uint8_t kQueuePairStateRts = 3;

NetlinkRequest rdma_device_request(uint16_t command) {
  return {NETLINK_RDMA, static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command))};
}

std::string rdma_device_name(std::string_view attributes) {
  const std::string_view name = attribute(attributes, RDMA_NLDEV_ATTR_DEV_NAME);
  return std::string(name.substr(0, name.find('\0')));
}

// The kernel names the thread that made a queue pair, and NCCL makes them on its proxy thread.
uint32_t process_of_thread(uint32_t thread) {
  std::ifstream status(fmt::format("/proc/{}/status", thread));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("Tgid:")) {
      return static_cast<uint32_t>(std::strtoul(line.c_str() + sizeof "Tgid:", nullptr, 10));
    }
  }
  return thread;
}

}  // namespace

std::vector<ConnectedQueuePair> parse_connected_queue_pairs(std::string_view attributes) {
  std::vector<ConnectedQueuePair> found;
  std::map<uint32_t, uint32_t> processes;
  const std::string device = rdma_device_name(attributes);
  for (const std::string_view entry : all_attributes(attribute(attributes, RDMA_NLDEV_ATTR_RES_QP),
                                                     RDMA_NLDEV_ATTR_RES_QP_ENTRY)) {
    const auto type = value_of<uint8_t>(attribute(entry, RDMA_NLDEV_ATTR_RES_TYPE));
    const auto state = value_of<uint8_t>(attribute(entry, RDMA_NLDEV_ATTR_RES_STATE));
    if (!type || !state) continue;
    if (*type != kQueuePairTypeRc && *type != kQueuePairTypeUc) continue;
    if (*state != kQueuePairStateRtr && *state != kQueuePairStateRts) continue;
    const auto port = value_of<uint32_t>(attribute(entry, RDMA_NLDEV_ATTR_PORT_INDEX));
    const auto thread = value_of<uint32_t>(attribute(entry, RDMA_NLDEV_ATTR_RES_PID));
    const auto number = value_of<uint32_t>(attribute(entry, RDMA_NLDEV_ATTR_RES_LQPN));
    const auto peer_number = value_of<uint32_t>(attribute(entry, RDMA_NLDEV_ATTR_RES_RQPN));
    // The kernel's own have no thread.
    if (!port || !thread || !number || !peer_number) continue;
    const auto [process, is_new] = processes.try_emplace(*thread);
    if (is_new) process->second = process_of_thread(*thread);
    found.push_back({device, *port, process->second, *number, *peer_number});
  }
  return found;
}

Result<std::vector<ConnectedQueuePair>> list_connected_queue_pairs() {
  std::vector<ConnectedQueuePair> found;
  // Opening the socket would have the kernel load its RDMA modules.
  if (!is_present("/sys/class/infiniband")) return found;
  const auto devices = rdma_device_request(RDMA_NLDEV_CMD_GET).dump();
  if (!devices && devices.error() == EPROTONOSUPPORT) return found;
  if (!devices) return fail("cannot list RDMA devices: {}", errno_text(devices.error()));
  for (const std::string& device : *devices) {
    const auto index = value_of<uint32_t>(attribute(device, RDMA_NLDEV_ATTR_DEV_INDEX));
    if (!index) continue;
    NetlinkRequest request = rdma_device_request(RDMA_NLDEV_CMD_RES_QP_GET);
    request.add(RDMA_NLDEV_ATTR_DEV_INDEX, *index);
    const auto messages = request.dump();
    // The device has gone since it was listed.
    if (!messages && messages.error() == EINVAL) continue;
    if (!messages) {
      return fail("cannot list the queue pairs of {}: {}", rdma_device_name(device),
                  errno_text(messages.error()));
    }
    for (const std::string& message : *messages) {
      const auto some = parse_connected_queue_pairs(message);
      found.insert(found.end(), some.begin(), some.end());
    }
  }
  return found;
}

}  // namespace fabricscope::agent
