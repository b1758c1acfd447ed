#include <numeric>

#include "agent/transport/address_handles.h"
#include "agent/transport/completion_queue.h"
#include "agent/transport/roce.h"
#include "agent/transport/source_sockets.h"
#include "agent/transport/transports.h"
#include "agent/transport/verbs_port.h"

namespace fabricscope::agent {
namespace {

using roce::kRoutingHeaderBytes;

// Over two seconds of packets at the default rate, and an eighth of a second of bursts.
constexpr uint32_t kReceiveDepth = 256;
constexpr uint32_t kSendDepth = 128;
// The answers owed after a stall can fill the send queue, but not for this long.
constexpr Duration kLongestSend = 1s;
// Where each queue pair has one source port, this many give the planner a choice of paths.
constexpr size_t kPoolSize = 32;
constexpr uint32_t kLargestMtu = 4096;

// Only headers have buffers of their own. All padding comes from one place and lands in another,
// which keeps the locked memory near 60 KiB a NIC.
struct Buffers {
  std::array<std::array<uint8_t, kRoutingHeaderBytes + kHeaderBytes>, kReceiveDepth> received;
  std::array<Header, kSendDepth> sending;
  std::array<uint8_t, kLargestMtu> zeros;
  std::array<uint8_t, kLargestMtu> discarded;
};

AddressHandles::Kind addressing_of(const NicChoice& choice, const VerbsPort& port) {
  if (choice.transport == wire::TRANSPORT_ROCE) return AddressHandles::Kind::kRoce;
  return port.needs_routing_header() ? AddressHandles::Kind::kInfiniBandWithRoutingHeader
                                     : AddressHandles::Kind::kInfiniBand;
}

// A request's id is its receive slot, or kReceiveDepth plus its send slot.
class VerbsTransport : public Transport {
 public:
  VerbsTransport(const NicChoice& choice, Poller& poller, VerbsPort port, CompletionQueue queue)
      : poller_(poller),
        port_(std::move(port)),
        queue_(std::move(queue)),
        handles_(port_.domain(), choice.rdma_port, static_cast<uint8_t>(choice.gid_index),
                 addressing_of(choice, port_)),
        trace_sockets_(poller, choice.address, choice.interface, roce::kTransportHeaderBytes),
        is_roce_(choice.transport == wire::TRANSPORT_ROCE),
        free_slots_(kSendDepth) {
    std::iota(free_slots_.begin(), free_slots_.end(), 0);
    info_.endpoint = {.address = choice.address, .lid = port_.lid()};
    info_.max_payload_bytes = port_.mtu_bytes();
    if (queue_.has_timestamps()) info_.timestamps = wire::NicReport::TIMESTAMPS_NIC;
    if (is_roce_) {
      info_.source_ports.set_rule(roce::source_port_rule(choice.driver));
    }
  }

  Result<> start() {
    region_.reset(
        ibv_reg_mr(port_.domain(), buffers_.get(), sizeof(Buffers), IBV_ACCESS_LOCAL_WRITE));
    if (!region_) {
      return fail("cannot register memory: {}; raise the limit on locked memory", errno_text());
    }
    const bool pooled = rule() == wire::SourcePorts::RULE_QUEUE_PAIR;
    while (pairs_.size() < (pooled ? kPoolSize : 1)) {
      auto pair =
          port_.create_queue_pair(queue_.get(), kSendDepth, pairs_.empty() ? kReceiveDepth : 1);
      FABRICSCOPE_TRY(pair);
      if (pooled) pool_[roce::soft_roce_port((*pair)->qp_num)] = pair->get();
      pairs_.push_back(std::move(*pair));
    }
    info_.endpoint.queue_pair = pairs_.front()->qp_num;
    for (const auto& [source_port, pair] : pool_) info_.source_ports.add_pool(source_port);
    if (rule() == wire::SourcePorts::RULE_FLOW_LABEL) {
      info_.source_ports.set_first(kFirstSourcePort);
      info_.source_ports.set_last(kLastSourcePort);
    }
    for (uint32_t slot = 0; slot < kReceiveDepth; ++slot) FABRICSCOPE_TRY(post_receive(slot));
    FABRICSCOPE_TRY(poller_.watch(queue_.fd()));
    return poller_.watch(port_.context()->async_fd);
  }

  const TransportInfo& info() const override { return info_; }

  bool claim(uint16_t source_port) override {
    if (rule() == wire::SourcePorts::RULE_FLOW_LABEL) return source_port >= roce::kFirstPort;
    return pool_.contains(source_port);
  }

  SendOutcome send(const Outgoing& packet) override {
    if (packet.hop_limit == 0) return post_send(packet);
    if (!trace_sockets_.claim(packet.source_port)) {
      return {SendOutcome::kRefused, "another program holds the source port"};
    }
    // Where the driver fills in the address handle itself, the probe's own kind of packet traces.
    if (rule() == wire::SourcePorts::RULE_FLOW_LABEL) return post_send(packet);
    // The kernel overwrites the hop limit of the handles that it keeps, as it does for Soft-RoCE.
    const auto payload =
        roce::look_alike(sender(packet.source_port)->qp_num, packet.to.queue_pair, packet.header);
    return trace_sockets_.send(packet.source_port,
                               {packet.to.address, roce::kUdpPort, payload, payload.size(),
                                packet.traffic_class, packet.hop_limit},
                               std::nullopt);
  }

  void poll(TransportEvents& events) override {
    trace_sockets_.poll(events);
    if (const auto polled = poll_device(events); !polled) events.on_broken(polled.error().message);
  }

 private:
  struct Sending {
    SendTag tag;
    int64_t host_ns = 0;
  };

  wire::SourcePorts::Rule rule() const { return info_.source_ports.rule(); }

  ibv_qp* sender(uint16_t source_port) const {
    const auto pooled = pool_.find(source_port);
    return pooled == pool_.end() ? pairs_.front().get() : pooled->second;
  }

  ibv_sge part(const uint8_t* data, size_t bytes) const {
    return {reinterpret_cast<uintptr_t>(data), static_cast<uint32_t>(bytes), region_->lkey};
  }

  Result<> post_receive(uint64_t slot) {
    std::array parts = {part(buffers_->received[slot].data(), buffers_->received[slot].size()),
                        part(buffers_->discarded.data(), kLargestMtu)};
    ibv_recv_wr request{.wr_id = slot, .sg_list = parts.data(), .num_sge = 2};
    ibv_recv_wr* refused = nullptr;
    if (const int error = ibv_post_recv(pairs_.front().get(), &request, &refused)) {
      return fail("cannot post a receive buffer: {}", errno_text(error));
    }
    return {};
  }

  SendOutcome post_send(const Outgoing& packet) {
    if (packet.size > info_.max_payload_bytes) {
      return {SendOutcome::kRefused, "the packet is larger than this port's MTU"};
    }
    if (free_slots_.empty()) {
      if (std::chrono::steady_clock::now() - last_posted_ < kLongestSend)
        return {SendOutcome::kNotYet};
      return {SendOutcome::kRefused, "the NIC has stopped completing sends"};
    }
    const bool labelled = rule() == wire::SourcePorts::RULE_FLOW_LABEL && claim(packet.source_port);
    const auto handle = handles_.find(
        {packet.to.address, packet.to.lid, labelled ? roce::flow_label_for(packet.source_port) : 0,
         packet.traffic_class, packet.hop_limit == 0 ? kFullHopLimit : packet.hop_limit});
    if (!handle) return handle.error();

    const uint32_t slot = free_slots_.back();
    buffers_->sending[slot] = packet.header;
    std::array parts = {part(buffers_->sending[slot].data(), kHeaderBytes),
                        part(buffers_->zeros.data(), packet.size - kHeaderBytes)};
    ibv_send_wr request{};
    request.wr_id = kReceiveDepth + slot;
    request.sg_list = parts.data();
    // Some NICs read a part of length 0 as 2 GiB.
    request.num_sge = packet.size > kHeaderBytes ? 2 : 1;
    request.opcode = IBV_WR_SEND;
    request.send_flags = IBV_SEND_SOLICITED;
    request.wr.ud = {*handle, packet.to.queue_pair, roce::kQueueKey};
    last_posted_ = std::chrono::steady_clock::now();
    sending_[slot] = {packet.tag, realtime_ns()};
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(sender(packet.source_port), &request, &refused)) {
      return {SendOutcome::kRefused, errno_text(error)};
    }
    free_slots_.pop_back();
    return {};
  }

  Result<> poll_device(TransportEvents& events) {
    for (const Poller::Ready& ready : poller_.ready()) {
      if (ready.fd == queue_.fd()) FABRICSCOPE_TRY(queue_.rearm());
      if (ready.fd != port_.context()->async_fd) continue;
      if (const auto cause = port_.read_events()) return fail("{}", *cause);
    }
    FABRICSCOPE_TRY(queue_.drain(completions_));
    const int64_t now_ns = realtime_ns();

    // A datagram that finds no buffer vanishes without a word. The queue can have run dry only if
    // this batch and the last, whose buffers went back while this one came in, could fill it.
    const auto received = std::count_if(completions_.begin(), completions_.end(),
                                        [](const Completion& it) { return it.id < kReceiveDepth; });
    if (received + std::exchange(last_received_, received) >= kReceiveDepth) events.on_overrun();

    for (const Completion& completion : completions_) {
      FABRICSCOPE_TRY(complete(completion, now_ns, events));
    }
    return {};
  }

  std::optional<uint8_t> routers_before(uint64_t slot) const {
    if (!is_roce_) return std::nullopt;
    const auto header = std::span(buffers_->received[slot]).first<kRoutingHeaderBytes>();
    return routers_passed(roce::hop_limit_in(header, info_.endpoint.address.is_v4()));
  }

  // After a failed completion the queue pair is in an error state, and only a new one helps.
  Result<> complete(const Completion& completion, int64_t now_ns, TransportEvents& events) {
    const bool failed = completion.status != IBV_WC_SUCCESS;
    const char* status = ibv_wc_status_str(completion.status);
    if (completion.id < kReceiveDepth) {
      if (failed) return fail("a receive failed: {}", status);
      const size_t size = completion.bytes - std::min(completion.bytes, kRoutingHeaderBytes);
      const uint8_t* start = &buffers_->received[completion.id][kRoutingHeaderBytes];
      events.on_received(
          {start, std::min(size, kHeaderBytes)}, size,
          {{completion.nic_ns.value_or(now_ns), now_ns}, routers_before(completion.id)});
      return post_receive(completion.id);
    }
    const auto slot = static_cast<uint32_t>(completion.id - kReceiveDepth);
    const auto [tag, host_ns] = sending_[slot];
    free_slots_.push_back(slot);
    if (failed) {
      events.on_send_failed(tag, status);
      return fail("a send failed: {}", status);
    }
    events.on_sent(tag, {completion.nic_ns.value_or(host_ns), host_ns});
    return {};
  }

  Poller& poller_;
  VerbsPort port_;
  std::unique_ptr<Buffers> buffers_ = std::make_unique<Buffers>();
  Verbs<ibv_mr> region_;
  CompletionQueue queue_;
  AddressHandles handles_;
  std::vector<Verbs<ibv_qp>> pairs_;  // the first one receives
  std::map<uint16_t, ibv_qp*> pool_;
  SourceSockets trace_sockets_;
  TransportInfo info_;
  bool is_roce_;

  std::array<Sending, kSendDepth> sending_;
  std::vector<uint32_t> free_slots_;
  std::chrono::steady_clock::time_point last_posted_;
  std::vector<Completion> completions_;
  std::ptrdiff_t last_received_ = 0;
};

}  // namespace

Result<std::unique_ptr<Transport>> open_verbs(const NicChoice& choice, Poller& poller) {
  auto port = VerbsPort::open(choice);
  FABRICSCOPE_TRY(port);
  auto queue = CompletionQueue::create(port->context(), kReceiveDepth + kSendDepth);
  FABRICSCOPE_TRY(queue);
  auto transport =
      std::make_unique<VerbsTransport>(choice, poller, std::move(*port), std::move(*queue));
  FABRICSCOPE_TRY(transport->start());
  return transport;
}

}  // namespace fabricscope::agent
