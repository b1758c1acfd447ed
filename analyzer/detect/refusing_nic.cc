#include "analyzer/detect/refusing_nic.h"

#include <boost/range/adaptor/reversed.hpp>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// Longer than a port takes to go down and be closed, or to get its routes back after coming up.
constexpr Duration kRefusingFor = 10s;
constexpr double kFewestRefusals = 20;

Finding describe(const Topology& topology, PortId port, const NicHistory& nic, Interval seen,
                 const Tally& tally, const LocalizerOptions& priors) {
  const Component component = Component::nic(port);
  const std::string name = component.name(topology);
  Finding finding{.seen = seen, .subjects = {component.subject(topology)}};
  api::Incident& incident = finding.description;
  incident.set_kind("black_hole");
  incident.set_base_severity("page");
  incident.set_loss_ratio(tally.ratio());
  finding.add_evidence(
      "nic",
      fmt::format("It refused {} of {} in {}: {}.", format_count(tally.whole_lost()),
                  count_of(tally.whole_sent(), "packet"), format_duration(seen.length()),
                  printable(nic.send_error)),
      tally);
  if (nic.unresolved) {
    const double odds = priors.cable_odds + priors.nic_odds;
    incident.set_summary(fmt::format("{} is up but cannot resolve its next hop", name));
    incident.set_advice(fmt::format(
        "ARP or neighbour discovery gets no reply. Check the cable and the switch port, then the "
        "address, routes and VLAN of {}.",
        name));
    finding.add_suspect("link", component.subject(topology), priors.cable_odds / odds);
    finding.add_suspect(component.type(), name, priors.nic_odds / odds);
  } else {
    incident.set_summary(fmt::format("{} is up but refuses to send", name));
    incident.set_advice(fmt::format(
        "Look at the host, not the cable: the routes and firewall rules for {}, and the driver's "
        "messages in the kernel log.",
        name));
    finding.add_suspect(component.type(), name, 1);
    finding.rule_out("link", component.subject(topology), "the packets never reached it");
  }
  return finding;
}

}  // namespace

std::vector<Finding> find_refusing_nics(const Evidence& evidence, const LocalizerOptions& priors,
                                        const LossAccountOptions& account) {
  std::vector<Finding> findings;
  for (const PortId port : evidence.troubled_nics()) {
    const NicHistory& nic = evidence.nic(port);
    if (nic.sends.empty()) continue;
    Interval seen{nic.sends.back().period.to, nic.sends.back().period.to};
    Tally tally;
    for (const NicHistory::Sends& sends : boost::adaptors::reverse(nic.sends)) {
      if (sends.tally.lost < sends.tally.sent * account.black_hole_ratio) break;
      if (sends.tally.sent > 0) seen.from = sends.period.from;
      tally += sends.tally;
    }
    if (seen.length() >= kRefusingFor && tally.lost >= kFewestRefusals &&
        evidence.now() - seen.to <= HotPlaces::kCurrentFor) {
      findings.push_back(describe(evidence.topology(), port, nic, seen, tally, priors));
    }
  }
  return findings;
}

}  // namespace fabricscope::analyzer
