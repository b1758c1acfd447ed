#include "tests/support/segment_network.h"

namespace fabricscope::testing {
namespace {

Segment segment_at(const IpAddress& address, size_t position) {
  const size_t at = Topology::kSegmentBlockBytes + 2 * position;
  return at < address.octets.size() ? address.octets.at(at) << 8 | address.octets.at(at + 1) : 0;
}

}  // namespace

class SegmentNetwork::Socket : public agent::LoopSocket {
 public:
  Socket(SegmentNetwork& network, PortId nic) : network_(network), nic_(nic) {}

  uint16_t max_payload_bytes() const override { return 4096; }

  std::string send(const IpAddress& path, const agent::Header& header, uint16_t size) override {
    const auto routers = network_.carry(nic_, path, size);
    overran_ |= routers && queue_.size() >= network_.queue_depth;
    if (routers && !overran_) queue_.push_back({header, size, routers});
    return "";
  }

  bool receive(std::vector<Returned>& packets) override {
    packets.insert(packets.end(), queue_.begin(), queue_.end());
    queue_.clear();
    return !std::exchange(overran_, false);
  }

 private:
  SegmentNetwork& network_;
  PortId nic_;
  std::vector<Returned> queue_;
  bool overran_ = false;
};

Result<std::unique_ptr<agent::LoopSocket>> SegmentNetwork::open(PortId nic, const IpAddress& home) {
  if (homeless_nics.contains(nic)) return fail("cannot bind to {}", home.text());
  return std::make_unique<Socket>(*this, nic);
}

std::optional<PortId> SegmentNetwork::way_out(DeviceId here, Segment segment) {
  auto& routes = routes_[here];
  for (const PortId port : routes.empty() ? topology_.device(here).ports : std::vector<PortId>()) {
    const Port& far = topology_.port(far_end(port));
    routes[topology_.is_nic(far_end(port)) ? far.segment : topology_.device(far.device).segment] =
        port;
    routes[topology_.port(port).segment] = port;
  }
  const auto found = routes.find(segment);
  return segment == 0 || found == routes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<uint8_t> SegmentNetwork::carry(PortId nic, const IpAddress& path, size_t size) {
  PortId from = nic;
  for (uint8_t routers = 0; !drops_(link_from(from), size); ++routers) {
    const Segment segment = segment_at(path, routers);
    if (topology_.is_nic(far_end(from))) {
      if (far_end(from) != nic || segment != topology_.port(nic).segment) break;
      return routers;
    }
    const DeviceId here = topology_.owner(far_end(from));
    const bool is_its_own = segment == topology_.device(here).segment;
    const auto out = way_out(here, is_its_own ? segment_at(path, routers + 1) : segment);
    if (!out || (!is_its_own && topology_.port(*out).segment != segment)) break;
    from = *out;
  }
  return std::nullopt;
}

}  // namespace fabricscope::testing
