#pragma once

#include <sstream>

#include "analyzer/ticket/hardware_log.h"
#include "analyzer/ticket/ticket.h"
#include "tests/sim/simulation.h"
#include "tests/support/scratch.h"

namespace fabricscope::ticket {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using ::testing::Not;
using ::testing::StartsWith;

inline constexpr const char* kUplink = "leaf-0:swp9";
inline constexpr const char* kUplinksEnd = "spine-0:swp1";

// 16 NICs on 4 hosts, under two leaves whose swp9 and up lead to spines. All is racked and
// labelled.
inline wire::Topology racked_fabric() {
  wire::Topology fabric = sim::build({sim::Shape::kTwoTier, 16, 1, 4}).to_message();
  for (int at = 0; at < fabric.cables_size(); ++at)
    fabric.mutable_cables(at)->set_label(fmt::format("C-{}", at));
  for (wire::Topology::Device& it : *fabric.mutable_devices()) {
    it.set_rack("R-" + it.name());
    it.set_position("U7");
  }
  return fabric;
}

// An analyzer's evidence that has seen nothing but a topology.
inline std::unique_ptr<analyzer::Evidence> evidence_of(const wire::Topology& fabric, Time now) {
  auto evidence = std::make_unique<analyzer::Evidence>();
  wire::Record record;
  record.set_at_us(to_micros(now));
  *record.mutable_topology() = must(Topology::from_message(fabric)).to_message();
  evidence->apply(record);
  record.mutable_tick();
  evidence->apply(record);
  return evidence;
}

// Without its line breaks and columns.
inline std::string words_of(const api::Ticket& ticket) {
  std::istringstream text(ticket.text());
  std::string words;
  for (std::string word; text >> word;) words += word + " ";
  return words;
}

// Whether the ticket's steps say these things, in this order.
inline ::testing::AssertionResult has_steps(const api::Ticket& ticket,
                                            const std::vector<std::string>& phrases) {
  std::string steps;
  for (const std::string& it : ticket.steps()) steps += it + "\n";
  size_t at = 0;
  for (const std::string& it : phrases) {
    at = steps.find(it, at);
    if (at == std::string::npos)
      return ::testing::AssertionFailure() << "no '" << it << "' in its place:\n" << ticket.text();
  }
  return ::testing::AssertionSuccess();
}

// A simulated fabric whose analyzer keeps a hardware log, as the daemon does.
class Ticketed {
 public:
  explicit Ticketed(const wire::Topology& fabric = racked_fabric(),
                    const sim::Options& options = {.noise = sim::Noise::none(),
                                                   .counters = sim::CounterOptions()},
                    Duration warm_up = 70s)
      : sim(must(Topology::from_message(fabric)), options) {
    restart();
    sim.engine().after_each_tick(
        [this] { log->note(sim.engine().evidence(), sim.engine().tracker().tracked()); });
    sim.run_for(warm_up);
  }

  void restart() {
    if (log) must(log->save());
    log.reset();
    log = std::make_unique<HardwareLog>(must(HardwareLog::open(scratch.path() / "hardware.db")));
  }

  sim::PortModel& port(const std::string& name) {
    return sim.counters().port(sim.port_named(name));
  }
  LinkId link(const std::string& from) const { return link_from(sim.port_named(from)); }
  void damage(const std::string& receiver, double per_second = 50) {
    port(receiver).per_second[Metric::RX_CRC_ERRORS] =
        port(receiver).per_second[Metric::FEC_UNCORRECTABLE_BLOCKS] = per_second;
  }

  api::Ticket ticket_in(const analyzer::Evidence& evidence) {
    const api::Incident incident = sim.all().at(0);
    return write_ticket(incident, must(log->of(incident.id())),
                        {sim.now(), evidence, actions, stale});
  }
  api::Ticket ticket() { return ticket_in(sim.engine().evidence()); }

  // Runs until the first incident's ticket has this kind and cause.
  api::Ticket await(const std::string& kind, const std::string& cause) {
    const auto is_it = [&] {
      return !sim.all().empty() && sim.all()[0].kind() == kind && ticket().cause() == cause;
    };
    sim.run_until(is_it, 4min);
    api::Ticket found = ticket();
    ::testing::Test::RecordProperty(cause, found.text());  // to read, with --gtest_output=json
    EXPECT_EQ(found.kind() + " " + found.cause(), kind + " " + cause) << found.text();
    EXPECT_THAT(found.steps(), AllOf(Not(IsEmpty()), Each(AllOf(Not(""), Not(HasSubstr("`"))))));
    EXPECT_GT(found.verification_size(), 1);
    return found;
  }

  testing::Scratch scratch;
  std::unique_ptr<HardwareLog> log;
  sim::Simulation sim;
  std::vector<api::Action> actions;
  std::optional<std::string> stale;
};

}  // namespace fabricscope::ticket
