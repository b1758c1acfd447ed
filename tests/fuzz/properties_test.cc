// What must hold for all values, tried on generated ones.

#include <ctime>

#include <fmt/chrono.h>
#include <gmock/gmock.h>

#include "agent/counters/ledger.h"
#include "agent/probe/flow_prober.h"
#include "agent/probe/responder.h"
#include "common/fabric/routes.h"
#include "common/formats/host_list.h"
#include "common/formats/time_text.h"
#include "common/formats/topology_file.h"
#include "common/import/topology_writer.h"
#include "proto/fabric.pb.h"
#include "tests/fuzz/seeded.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::fuzz {
namespace {

using testing::kStart;
using testing::must;

IpAddress any_address(Dice& dice) {
  return IpAddress::from_bytes(dice.bytes(dice.one_in(2) ? 4 : 16)).value_or(IpAddress());
}

agent::Packet any_packet(Dice& dice) {
  return {.kind = static_cast<agent::PacketKind>(1 + dice.below(4)),
          .size = static_cast<uint16_t>(agent::kHeaderBytes + dice.below(9000)),
          .flow = dice.any<FlowId>(),
          .sequence = dice.any<uint32_t>(),
          .sender = {any_address(dice), dice.any<uint16_t>(), dice.any<uint32_t>(),
                     dice.any<uint16_t>(), dice.any()},
          .traffic_class = dice.any<uint8_t>(),
          .answer_port = dice.any<uint16_t>(),
          .unheard = dice.one_in(2),
          .retrace = dice.one_in(2),
          .probe_epoch = dice.any(),
          .vouch = dice.any<uint32_t>(),
          .received = dice.any(),
          .turnaround_sequence = dice.any<uint32_t>(),
          .turnaround_ns = dice.any<uint32_t>(),
          .unpinned = dice.one_in(2),
          .scout = dice.one_in(2)};
}

agent::PacketCodec any_codec(Dice& dice) {
  wire::ProbeKey key;
  key.set_secret(dice.bytes(16));
  return agent::PacketCodec(key);
}

TEST(PacketProperty, ItIsReadAsWrittenAndOnlyWholeByItsOwnNicAndKey) {
  for_all(500, [](Dice& dice) {
    agent::PacketCodec codec = any_codec(dice);
    const agent::Packet packet = any_packet(dice);
    const IpAddress to = any_address(dice);
    agent::Header header = codec.encode(packet, to);
    EXPECT_TRUE(codec.decode(header, packet.size, to) == packet);
    EXPECT_EQ(agent::quoted_sequence(header), packet.sequence);
    EXPECT_FALSE(codec.decode(header, packet.size - 1, to));
    EXPECT_FALSE(codec.decode(header, packet.size, any_address(dice)));
    EXPECT_FALSE(any_codec(dice).decode(header, packet.size, to));
    uint8_t& spoilt = header[dice.below(header.size())];
    spoilt = static_cast<uint8_t>(spoilt ^ (1 << dice.below(8)));
    EXPECT_FALSE(codec.decode(header, packet.size, to));
  });
}

TEST(HostListProperty, CompressingKeepsTheHosts) {
  constexpr std::array kStems = {"gpu-", "n", "r1-n", "0", "a.b", "n0"};
  for_all(300, [&](Dice& dice) {
    std::set<std::string> hosts;
    for (uint64_t left = 1 + dice.below(40); left > 0; --left) {
      const char* stem = dice.one_of(kStems);
      const uint64_t number = dice.one_in(10) ? dice.any() : dice.below(14);
      const uint64_t width = 1 + dice.below(3);
      hosts.insert(fmt::format("{}{:0{}}{}", stem, number, width, dice.one_in(8) ? "x" : ""));
    }
    EXPECT_THAT(must(expand_host_list(compress_host_list({hosts.begin(), hosts.end()}))),
                ::testing::UnorderedElementsAreArray(hosts));
  });
}

TEST(TimeProperty, AMomentIsTheSameInEveryZone) {
  for_all(1000, [](Dice& dice) {
    const auto seconds = static_cast<time_t>(86'400 + dice.below(7'000'000'000));
    const auto micros = static_cast<int64_t>(dice.below(1'000'000));
    const int ahead_min = static_cast<int>(dice.below(28 * 60)) - 14 * 60;
    const std::string text =
        fmt::format("{:%FT%T}.{:06}{}{:02}:{:02}", fmt::gmtime(seconds + ahead_min * 60), micros,
                    ahead_min < 0 ? '-' : '+', std::abs(ahead_min) / 60, std::abs(ahead_min) % 60);
    EXPECT_EQ(to_micros(must(parse_time(text, kStart))), seconds * 1'000'000 + micros) << text;
  });
}

// Names that YAML would take for something else.
Topology any_topology(Dice& dice) {
  constexpr std::array kNames = {"no",  "null", "~",   "1e3",  "0x1f", "007", "#a",   "a#b", "ü",
                                 "a'b", "a\"b", "[a]", "{a},", "*a",   "&a",  "a\\n", "-",   "!t"};
  Topology topology;
  std::vector<DeviceId> switches;
  std::vector<DeviceId> all;
  for (const char* name : kNames) {
    if (device_name_problem(name) || (all.size() > 1 && dice.one_in(2))) continue;
    const bool is_host = all.size() > 1 && dice.one_in(2);
    all.push_back(topology.add_device(name, is_host, {.rack = dice.one_of(kNames)}));
    if (!is_host) switches.push_back(all.back());
  }
  for (const DeviceId device : all) {
    const DeviceId peer = dice.one_of(switches);
    if (peer == device) continue;
    const auto port = [&](DeviceId owner) {
      return Port{owner, fmt::format("{}:{}", dice.one_of(kNames), topology.link_count()),
                  dice.one_in(2) ? std::optional(any_address(dice)) : std::nullopt};
    };
    const Port near = port(device);
    const Port far = port(peer);
    const double speed = static_cast<double>(1 + dice.below(16'000)) / 10;
    topology.add_cable(near, far, speed, dice.one_of(kNames));
  }
  return topology;
}

TEST(TopologyProperty, ItIsReadAsWrittenInEachForm) {
  for_all(100, [](Dice& dice) {
    const Topology topology = any_topology(dice);
    const std::string expected = topology.to_message().DebugString();
    for (const std::string& text : {topology_as_yaml(topology), topology_as_json(topology)})
      EXPECT_EQ(must(parse_topology(text, "file")).to_message().DebugString(), expected) << text;
    EXPECT_EQ(must(Topology::from_message(topology.to_message())).to_message().DebugString(),
              expected);
  });
}

TEST(RoutesProperty, TheSharesOfEachHopAddUpToOne) {
  for_all(100, [](Dice& dice) {
    const auto up_to = [&](uint64_t most) { return static_cast<int>(1 + dice.below(most)); };
    const Topology topology = testing::make_topology({12, up_to(3), up_to(4), up_to(4), up_to(3)});
    const PortId from = dice.one_of(topology.nics());
    const PortId to = dice.one_of(topology.nics());
    if (from == to) return;
    const PathSet paths = Routes(topology).paths(from, to);
    const bool share_a_leaf = topology.owner(far_end(from)) == topology.owner(far_end(to));
    std::vector<double> sums(share_a_leaf ? 2 : 4);
    for (const LinkShare& it : paths.links) sums.at(it.hop) += it.share;
    EXPECT_THAT(sums, ::testing::Each(::testing::DoubleNear(1, 1e-5)));
  });
}

// What a ledger reports of one port's errors, and how many there were.
struct Errors {
  uint64_t happened = 0;
  uint64_t reported = 0;
};

void add_reported(const wire::CounterReport& report, Errors& errors) {
  for (const wire::PortPeriod& period : report.ports()) {
    for (int at = 0; at < period.keys_size(); ++at) {
      if (period.keys(at) == MetricKey(Metric::RX_ERRORS).code())
        errors.reported += period.counts(at);
    }
  }
}

// With `upsets`, the device is also cleared, restarted and out of reach at times.
Errors follow_errors(Dice& dice, bool upsets) {
  const agent::Register kept_in{.wraps = dice.one_in(2)};
  uint64_t value = (uint64_t{1} << 32) - 1 - dice.below(20'000);
  uint64_t cleared = 0;
  Duration uptime = 24h;
  Time now = kStart;
  agent::Ledger ledger("leaf-0", "snmp");
  Errors errors;
  // The last readings are quiet, so that all that is held back comes out.
  for (int step = 0; step < 80; ++step) {
    const bool is_busy = step > 0 && step < 60;
    now += 10s;
    uptime += 10s;
    const uint64_t upset = upsets && is_busy ? dice.below(20) : 20;
    if (upset < 2) value = 0;
    if (upset == 0) ++cleared;
    if (upset == 1) uptime = 1s;
    const uint64_t added = is_busy && dice.one_in(2) ? dice.below(2'000) : 0;
    value += added;
    errors.happened += added;
    Result<agent::Reading> reading = agent::Reading{.uptime = uptime};
    agent::PortReading& port =
        reading->ports.emplace_back(agent::PortReading{.port = "swp1", .cleared = cleared});
    port.add_count(Metric::RX_ERRORS, kept_in.wraps ? static_cast<uint32_t>(value) : value,
                   kept_in);
    port.add_level(Metric::SPEED_GBPS, 1);
    if (upset == 2) reading = fail("it does not answer");
    if (const auto news = ledger.add(now, std::move(reading))) add_reported(news->report, errors);
  }
  return errors;
}

TEST(LedgerProperty, EveryErrorIsReportedOnceThroughAWrap) {
  for_all(100, [](Dice& dice) {
    const Errors errors = follow_errors(dice, false);
    EXPECT_EQ(errors.reported, errors.happened);
  });
}

TEST(LedgerProperty, NoErrorIsInventedByClearsRestartsOrSilence) {
  for_all(100, [](Dice& dice) {
    const Errors errors = follow_errors(dice, true);
    EXPECT_LE(errors.reported, errors.happened);
    EXPECT_GT(errors.reported, 0);
  });
}

// A prober and a responder, and what truly became of each probe.
struct LossyFlow {
  enum class Truth : uint8_t { kAnswered, kLostOut, kLostBack, kOverrun };

  void probe(Truth truth) {
    prober.settle(now += 300ms, kStart);
    const agent::FlowProber::Probe next = prober.start_probe(now);
    truths[next.sequence] = truth;
    if (truth == Truth::kOverrun) responder.on_overrun();
    if (truth == Truth::kOverrun || truth == Truth::kLostOut) return;
    const agent::Packet packet{.flow = FlowId{1},
                               .sequence = next.sequence,
                               .sender = {.epoch = 9},
                               .unheard = next.unheard};
    const auto answer = responder.on_probe(now, packet, {}, true);
    if (answer && truth == Truth::kAnswered) prober.on_answer(now, *answer, {});
  }

  Time now = kStart;
  agent::FlowProber prober{500ms, 1};
  agent::Responder responder{100};
  std::map<uint32_t, Truth> truths;
};

TEST(LossProperty, EachProbeHasOneFateAndNoLossHasTheWrongDirection) {
  using Truth = LossyFlow::Truth;
  for_all(300, [](Dice& dice) {
    LossyFlow flow;
    const bool overruns = dice.one_in(2);
    const uint64_t rarity = 1 + dice.below(20);
    flow.probe(Truth::kAnswered);
    for (int probe = 0; probe < 150; ++probe) {
      const bool is_lost = dice.one_in(rarity);
      flow.probe(static_cast<Truth>(is_lost ? 1 + dice.below(overruns ? 3 : 2) : 0));
    }
    for (int probe = 0; probe < 10; ++probe) flow.probe(Truth::kAnswered);

    const agent::FlowResults results = flow.prober.take_results();
    std::set<uint32_t> lost;
    for (const agent::FlowResults::Lost& it : results.lost) {
      EXPECT_TRUE(lost.insert(it.sequence).second);
      const Truth truth = flow.truths.at(it.sequence);
      EXPECT_NE(truth, Truth::kAnswered);
      EXPECT_TRUE(it.fate != wire::LostProbe::FATE_PROBE_LOST || truth == Truth::kLostOut);
      EXPECT_TRUE(it.fate != wire::LostProbe::FATE_ANSWER_LOST || truth == Truth::kLostBack);
    }
    const auto is_answered = [](const auto& it) { return it.second == Truth::kAnswered; };
    EXPECT_EQ(results.delivered.at(0), std::ranges::count_if(flow.truths, is_answered));
    EXPECT_EQ(results.delivered.at(0) + lost.size() + results.excused, flow.truths.size());
    EXPECT_TRUE(overruns || results.excused == 0);
  });
}

}  // namespace
}  // namespace fabricscope::fuzz
