#include "tests/support/network.h"

#include <boost/container_hash/hash.hpp>

namespace fabricscope::testing {

class Network::Nic : public agent::Transport {
 public:
  using Event = std::function<void(agent::TransportEvents&)>;

  Nic(Network& network, PortId port) : network_(network), port_(port) {
    network_.nics_[port_] = this;
    info_.endpoint.address = network.topology_.port(port).address.value();
    info_.max_payload_bytes = 4096;
    info_.timestamps = network.timestamps;
    info_.source_ports.set_rule(network.rule);
    if (network.rule == wire::SourcePorts::RULE_SOCKET) {
      info_.source_ports.set_first(61000);
      info_.source_ports.set_last(65535);
    } else if (network.rule == wire::SourcePorts::RULE_FLOW_LABEL) {
      info_.source_ports.set_first(0xC000);
      info_.source_ports.set_last(0xFFFF);
    } else if (network.rule == wire::SourcePorts::RULE_QUEUE_PAIR) {
      info_.endpoint.queue_pair = ++network.openings_;
      for (uint32_t i = 0; i < 32; ++i)
        info_.source_ports.add_pool(49152 + network.openings_ * 32 + i);
    }
  }
  Nic(const Nic&) = delete;
  Nic& operator=(const Nic&) = delete;
  ~Nic() override { network_.nics_.erase(port_); }

  const agent::TransportInfo& info() const override { return info_; }

  bool claim(uint16_t port) override {
    const auto& pool = info_.source_ports.pool();
    return pool.empty() || std::count(pool.begin(), pool.end(), port) > 0;
  }

  agent::SendOutcome send(const agent::Outgoing& packet) override {
    if (network_.refusing_nics.contains(port_)) return network_.refusing_nics.at(port_);
    if (packet.hop_limit == 0) ++network_.packets_from[port_];
    const int64_t sent_ns = clock_ns_ + kTurnaroundNs;
    mail.emplace_back([tag = packet.tag, sent_ns](auto& to) {
      to.on_sent(tag, {sent_ns, sent_ns});
    });
    // A driver that picks its own port keeps to one for each flow.
    const bool chosen = packet.source_port != 0 && claim(packet.source_port);
    const auto own_choice = static_cast<uint16_t>(number(packet.tag.flow) % 1000);
    network_.carry(port_, chosen ? packet.source_port : own_choice, packet, sent_ns);
    return {};
  }

  void poll(agent::TransportEvents& events) override {
    for (const Event& event : std::exchange(mail, {})) event(events);
  }

  void receive(const agent::Outgoing& packet, int64_t ns, uint8_t routers) {
    if (packet.to.queue_pair != info_.endpoint.queue_pair) return;
    if (mail.size() >= network_.queue_depth) {
      overran_ = true;
      return;
    }
    mail.emplace_back(
        [this, packet, ns, routers, overran = std::exchange(overran_, false)](auto& to) {
          if (overran) to.on_overrun();
          clock_ns_ = ns;
          to.on_received(packet.header, packet.size, {{ns, ns}, routers});
        });
  }

  std::deque<Event> mail;

 private:
  Network& network_;
  PortId port_;
  agent::TransportInfo info_;
  int64_t clock_ns_ = 0;
  bool overran_ = false;
};

Result<std::unique_ptr<agent::Transport>> Network::open(PortId nic) {
  return std::make_unique<Nic>(*this, nic);
}

bool Network::has_mail(DeviceId host) const {
  const auto& ports = topology_.device(host).ports;
  return std::any_of(ports.begin(), ports.end(), [&](PortId port) {
    return nics_.contains(port) && !nics_.at(port)->mail.empty();
  });
}

std::optional<LinkId> Network::next_link(DeviceId here, PortId from, PortId to,
                                         uint16_t source_port) {
  const DeviceId last = topology_.owner(far_end(to));
  if (here == last) return link_into(to);
  std::vector<LinkId> ways;
  for (const PortId port : topology_.device(here).ports) {
    if (routes_.distance(topology_.owner(far_end(port)), last) < routes_.distance(here, last) &&
        !drained.contains(fabricscope::link_from(port))) {
      ways.push_back(fabricscope::link_from(port));
    }
  }
  if (ways.empty()) return std::nullopt;
  if (spraying) return ways[random_() % ways.size()];
  const std::array<uint64_t, 5> fields = {hash_seed, index(here), index(from), index(to),
                                          source_port};
  // By ranges of the hash, so that losing one way moves the flows of its neighbours too.
  return ways[boost::hash_range(fields.begin(), fields.end()) % 4096 * ways.size() / 4096];
}

std::vector<LinkId> Network::links_taken(PortId from, PortId to, uint16_t source_port) {
  std::vector<LinkId> links{fabricscope::link_from(from)};
  while (to_port(links.back()) != to)
    links.push_back(next_link(topology_.to_device(links.back()), from, to, source_port).value());
  return links;
}

IpAddress Network::answering_address(LinkId arrived_by, PortId from, PortId to,
                                     uint16_t source_port) {
  const DeviceId here = topology_.to_device(arrived_by);
  if (const auto loopback = loopbacks.find(here); loopback != loopbacks.end())
    return loopback->second;
  const auto back = answers_from_egress ? next_link(here, to, from, source_port) : std::nullopt;
  return topology_.port(back ? from_port(*back) : to_port(arrived_by))
      .address.value_or(IpAddress{});
}

bool Network::drops(LinkId link, const Packet& packet) {
  const auto loss = losses.find(link);
  const double chance = background + (loss == losses.end() ? 0 : loss->second(packet));
  return chance > 0 && std::uniform_real_distribution()(random_) < chance;
}

void Network::carry(PortId from, uint16_t source_port, const agent::Outgoing& packet,
                    int64_t sent_ns) {
  const auto to = topology_.find_address(packet.to.address);
  if (!to) return;
  std::optional<LinkId> link = fabricscope::link_from(from);
  int64_t now_ns = sent_ns;
  for (int hop = 1; link; ++hop) {
    if (drops(*link, {from, source_port, packet.size, packet.traffic_class})) return;
    const auto extra = extra_ns.find(*link);
    now_ns += kLinkNs + (extra == extra_ns.end() ? 0 : extra->second);
    if (to_port(*link) == *to) {
      const auto routers = static_cast<uint8_t>(hides_hops ? 0 : hop - 1);
      if (nics_.contains(*to)) nics_.at(*to)->receive(packet, now_ns, routers);
      return;
    }
    const DeviceId here = topology_.to_device(*link);
    if (hop == packet.hop_limit && !hides_hops) {
      if (silent_switches.contains(here)) return;
      ++replies_from[here];
      const IpAddress answering = answering_address(*link, from, *to, source_port);
      nics_.at(from)->mail.emplace_back([=](auto& events) {
        events.on_hop({answering, source_port, packet.to.address, {}});
      });
      return;
    }
    link = next_link(here, from, *to, source_port);
  }
}

}  // namespace fabricscope::testing
