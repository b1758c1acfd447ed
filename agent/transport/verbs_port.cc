#include "agent/transport/verbs_port.h"

#include <endian.h>

#include <algorithm>

#include "agent/transport/completion_queue.h"
#include "agent/transport/roce.h"

namespace fabricscope::agent {
namespace {

Result<Verbs<ibv_context>> open_device(const std::string& name) {
  int count = 0;
  const Verbs<ibv_device*> devices(ibv_get_device_list(&count));
  for (int i = 0; devices && i < count; ++i) {
    if (name != ibv_get_device_name(devices.get()[i])) continue;
    Verbs<ibv_context> context(ibv_open_device(devices.get()[i]));
    if (context) return context;
    return fail("cannot open {}: {}; check the permissions in /dev/infiniband", name, errno_text());
  }
  return fail("libibverbs does not list {}; load ib_uverbs and install ibverbs-providers", name);
}

// Whether the event means that handles made before it are no longer good.
bool invalidates(const ibv_async_event& event, uint8_t port) {
  switch (event.event_type) {
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_CQ_ERR:
      return true;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
      return event.element.port_num == port;
    default:
      return false;
  }
}

}  // namespace

Result<VerbsPort> VerbsPort::open(const NicChoice& choice) {
  auto context = open_device(choice.rdma_device);
  FABRICSCOPE_TRY(context);
  VerbsPort port;
  port.context_ = std::move(*context);
  port.number_ = choice.rdma_port;
  FABRICSCOPE_TRY(set_non_blocking(port.context()->async_fd));
  if (const int error = ibv_query_port(port.context(), port.number_, &port.attributes_)) {
    return fail("cannot query {} port {}: {}", choice.rdma_device, port.number_, errno_text(error));
  }
  port.domain_.reset(ibv_alloc_pd(port.context()));
  if (!port.domain_) return fail("cannot allocate a protection domain: {}", errno_text());

  // From here on an event tells of any change. This catches one since the GID was chosen.
  ibv_gid gid{};
  if (ibv_query_gid(port.context(), port.number_, static_cast<int>(choice.gid_index), &gid) != 0 ||
      !std::equal(choice.address.octets.begin(), choice.address.octets.end(), gid.raw)) {
    return fail("GID {} of {} is no longer {}", choice.gid_index, choice.rdma_device,
                choice.address.text());
  }
  if (const auto& wanted = choice.partition) {
    __be16 key = 0;
    if (ibv_query_pkey(port.context(), port.number_, wanted->index, &key) != 0 ||
        be16toh(key) != wanted->key) {
      return fail("partition key {} of {} is no longer {:#06x}", wanted->index, choice.rdma_device,
                  wanted->key);
    }
    port.partition_index_ = wanted->index;
  }
  return port;
}

Result<Verbs<ibv_qp>> VerbsPort::create_queue_pair(ibv_cq* completions, uint32_t send_depth,
                                                   uint32_t receive_depth) const {
  ibv_qp_init_attr wanted{.send_cq = completions,
                          .recv_cq = completions,
                          .cap = {send_depth, receive_depth, 2, 2, 0},
                          .qp_type = IBV_QPT_UD,
                          .sq_sig_all = 1};
  Verbs<ibv_qp> pair(ibv_create_qp(domain(), &wanted));
  if (!pair) return fail("cannot create a datagram queue pair: {}", errno_text());

  ibv_qp_attr attributes{};
  attributes.port_num = number_;
  attributes.pkey_index = partition_index_;
  attributes.qkey = roce::kQueueKey;
  for (const auto& [state, fields] :
       {std::pair<ibv_qp_state, int>{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN}}) {
    attributes.qp_state = state;
    if (const int error = ibv_modify_qp(pair.get(), &attributes, IBV_QP_STATE | fields)) {
      return fail("cannot ready a datagram queue pair: {}", errno_text(error));
    }
  }
  return pair;
}

std::optional<std::string> VerbsPort::read_events() {
  std::optional<std::string> cause;
  ibv_async_event event{};
  while (ibv_get_async_event(context(), &event) == 0) {
    if (invalidates(event, number_)) {
      cause = fmt::format("the device reported: {}", ibv_event_type_str(event.event_type));
    }
    ibv_ack_async_event(&event);
  }
  if (!cause && errno != EAGAIN) cause = fmt::format("the device is gone: {}", errno_text());
  return cause;
}

}  // namespace fabricscope::agent
