// An agent, under a script of plans, bursts, lookups, packets and switches' replies to its traces.

#include <algorithm>
#include <deque>

#include "agent/agent.h"
#include "collector/collector.h"
#include "tests/fuzz/targets.h"

namespace fabricscope::fuzz {
namespace {

using agent::Outgoing;
using agent::Packet;
using agent::PacketKind;
using agent::TransportEvents;

constexpr uint16_t kNicPayloadBytes = 1400;

IpAddress address_of_host(uint8_t host) {
  return IpAddress{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18, 0, host}};
}

// What lies between the agent's one NIC and the script.
struct Cable {
  std::deque<Outgoing> sent;
  std::deque<std::function<void(TransportEvents&)>> events;
  agent::SendOutcome::Status status = agent::SendOutcome::kSent;
  int64_t now_ns = 0;
  uint64_t answers = 0;
};

class ScriptedNic : public agent::Transport {
 public:
  explicit ScriptedNic(Cable& cable) : cable_(cable) {
    info_.endpoint = {.address = address_of_host(1), .udp_port = 7413};
    info_.max_payload_bytes = kNicPayloadBytes;
    info_.source_ports.set_rule(wire::SourcePorts::RULE_SOCKET);
  }

  const agent::TransportInfo& info() const override { return info_; }
  bool claim(uint16_t source_port) override { return source_port % 16 != 15; }

  agent::SendOutcome send(const Outgoing& packet) override {
    require(packet.size >= agent::kHeaderBytes && packet.size <= kNicPayloadBytes,
            "a packet holds its header and fits the NIC", std::to_string(packet.size));
    if (cable_.status != agent::SendOutcome::kSent) return {cable_.status, "it is scripted so"};
    cable_.answers += packet.tag.kind == PacketKind::kAnswer ? 1 : 0;
    cable_.sent.push_front(packet);
    cable_.sent.resize(std::min<size_t>(cable_.sent.size(), 16));
    cable_.events.emplace_back([tag = packet.tag, now = cable_.now_ns](TransportEvents& events) {
      events.on_sent(tag, {now, now});
    });
    return {};
  }

  void poll(TransportEvents& events) override {
    for (const auto& event : std::exchange(cable_.events, {})) event(events);
  }

 private:
  Cable& cable_;
  agent::TransportInfo info_;
};

// Flows 1 and 2 are probed, and 3 and 4 answered.
wire::Plan sound_plan() {
  wire::Plan plan;
  plan.set_version(1);
  plan.set_in_topology(true);
  plan.add_ports()->set_name("eth0");
  plan.add_sizes(96);
  plan.add_sizes(1024);
  plan.set_timeout_us(500'000);
  plan.set_trace_interval_us(40'000);
  plan.mutable_key()->set_secret("0123456789abcdef");
  for (uint8_t id = 1; id <= 4; ++id) {
    wire::Plan::Flow& flow = id <= 2 ? *plan.add_probed() : *plan.add_answered();
    flow.set_id(id);
    *flow.mutable_peer() =
        Endpoint{.address = address_of_host(2), .udp_port = 7413, .epoch = 1}.to_message();
    flow.set_source_port(61000 + id);
    flow.set_peer_source_port(62000 + id);
    flow.set_switches(3);
    flow.set_interval_us(40'000);
    flow.set_max_payload_bytes(kNicPayloadBytes);
  }
  return plan;
}

class AgentRun {
 public:
  explicit AgentRun(std::string_view input) : script_(input) { adopt(sound_plan()); }

  Reached run() {
    while (!script_.ended()) {
      step();
      agent_.run(now_);
      check_reports();
    }
    agent_.stop(now_);
    check_reports();
    require(cable_.answers <= signed_packets_, "only a signed packet is answered, and once");
    if (cable_.answers > 0) reached_.insert("probe");
    return reached_;
  }

 private:
  void step() {
    const uint8_t choice = script_.byte();
    switch (choice % 16) {
      case 0:
        return take_reply();
      case 1:
        return receive(std::string(script_.bytes()), script_.integer(agent::kHeaderBytes) % 10'000);
      case 2:
      case 3:
        return receive_signed(peers_probe());
      case 4:
      case 5:
      case 6:
      case 7:
        return respond_to_sent();
      case 8:
        cable_.status = static_cast<agent::SendOutcome::Status>(choice / 16 % 8 % 5);
        return;
      case 9:
        cable_.events.emplace_back([](TransportEvents& events) { events.on_overrun(); });
        return;
      case 10:
        return pass(1s * (choice / 16));
      default:
        for (int beats = 1 + choice / 16; beats > 0; --beats) pass(40ms);
    }
  }

  void pass(Duration time) {
    now_ += time;
    cable_.now_ns = (now_ - kNow) / 1ns;
    agent_.run(now_);
  }

  void adopt(const wire::Plan& plan) {
    if (agent::plan_problem(plan)) return;
    agent_.set_plan(now_, plan);
    agent_.set_nics(now_, {{.port = "eth0", .transport = wire::TRANSPORT_UDP}});
    codec_.set_keys(plan);
  }

  void take_reply() {
    wire::PlanReply reply;
    *reply.mutable_plan() = agent_.plan();
    reply.mutable_plan()->set_version(agent_.plan().version() + 1);
    reply.add_bursts()->set_flow(1);
    wire::Lookup& lookup = *reply.add_lookups();
    lookup.set_id(9);
    lookup.set_port("eth0");
    lookup.set_source_port(50'000);
    lookup.set_switches(3);
    lookup.mutable_peer()->set_address(address_of_host(2).bytes());
    script_.edit(reply, 6);
    if (!agent::plan_problem(reply.plan())) reached_.insert("plan");
    adopt(reply.plan());
    agent_.add_bursts(now_, {reply.bursts().begin(), reply.bursts().end()});
    agent_.add_lookups(now_, {reply.lookups().begin(), reply.lookups().end()});
  }

  Packet peers_probe() {
    const uint8_t flags = script_.byte();
    return {.flow = FlowId{3U + flags % 2},
            .sequence = ++peers_sequence_,
            .sender = {.address = address_of_host(2), .udp_port = 7413, .epoch = 1},
            .answer_port = 61003,
            .unheard = (flags & 2) != 0,
            .retrace = (flags & 4) != 0};
  }

  // A probe gets its answer, and a trace the reply of a switch.
  void respond_to_sent() {
    if (cable_.sent.empty()) return;
    const Outgoing sent = cable_.sent[script_.below(cable_.sent.size())];
    if (sent.tag.kind == PacketKind::kTrace) {
      std::vector<uint8_t> quote(sent.header.begin(), sent.header.begin() + script_.below(97));
      if (!quote.empty() && script_.below(4) == 3) ++quote[script_.below(quote.size())];
      cable_.events.emplace_back([=, from = address_of_host(script_.byte())](TransportEvents& it) {
        it.on_hop({from, sent.source_port, sent.to.address, quote});
      });
      return;
    }
    const auto probe = codec_.decode(sent.header, sent.size, sent.to.address);
    if (!probe) return;
    receive_signed({.kind = PacketKind::kAnswer,
                    .size = probe->size,
                    .flow = probe->flow,
                    .sequence = probe->sequence,
                    .sender = sent.to,
                    .probe_epoch = probe->sender.epoch,
                    .received = script_.integer() | 1,
                    .turnaround_sequence = probe->sequence - 1});
  }

  // As a peer with the key might send it, whatever its release and its bugs.
  void receive_signed(Packet packet) {
    const auto spoil = [&](auto& field) {
      field = static_cast<std::remove_reference_t<decltype(field)>>(
          script_.integer(static_cast<uint64_t>(field)));
    };
    const size_t choice = script_.below(24);
    if (choice == 1) spoil(packet.kind);
    if (choice == 2) spoil(packet.size);
    if (choice == 3) spoil(packet.flow);
    if (choice == 4) spoil(packet.sequence);
    if (choice == 5) spoil(packet.sender.epoch);
    if (choice == 6) spoil(packet.vouch);
    if (choice == 7) spoil(packet.turnaround_sequence);
    if (choice == 8) spoil(packet.turnaround_ns);
    if (choice == 9) spoil(packet.answer_port);
    if (choice == 10) spoil(packet.unpinned);
    if (choice == 11) spoil(packet.scout);
    // No NIC delivers more than it could send.
    packet.size = std::min(packet.size, kNicPayloadBytes);
    const agent::Header header = codec_.encode(packet, address_of_host(1));
    ++signed_packets_;
    receive({header.begin(), header.end()}, packet.size);
  }

  void receive(const std::string& start, size_t size) {
    const std::vector<uint8_t> bytes(start.data(), start.data() + std::min(start.size(), size));
    const agent::Arrival arrival{{cable_.now_ns + 9'000, cable_.now_ns + 20'000},
                                 agent::routers_passed(64 - script_.byte() % 20)};
    cable_.events.emplace_back(
        [=](TransportEvents& events) { events.on_received(bytes, size, arrival); });
  }

  void check_reports() {
    for (wire::Report& report : agent_.take_reports()) {
      require(report.sequence() == ++reports_, "reports are numbered without a gap");
      if (std::ranges::any_of(report.delivered(), [](uint32_t it) { return it > 0; }))
        reached_.insert("answer");
      if (!report.traces().empty()) reached_.insert("trace");
      wire::ReportBatch batch;
      *batch.add_reports() = std::move(report);
      require_sendable(batch);
      const auto problem = collector::batch_problem(batch);
      require(!problem, "the collector takes an agent's report", problem.value_or(""));
    }
  }

  Script script_;
  Reached reached_;
  Cable cable_;
  Time now_ = kNow;
  agent::PacketCodec codec_{wire::ProbeKey()};
  agent::Agent agent_{kNow, "gpu-01", 1, [this](const agent::NicChoice& /*choice*/) {
                        cable_.events.clear();
                        return std::make_unique<ScriptedNic>(cable_);
                      }};
  uint32_t peers_sequence_ = 0;
  uint64_t signed_packets_ = 0;
  uint64_t reports_ = 0;
};

}  // namespace

Reached fuzz_agent(std::string_view input) { return AgentRun(input).run(); }

}  // namespace fabricscope::fuzz
