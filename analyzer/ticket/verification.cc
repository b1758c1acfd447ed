#include <cmath>

#include "analyzer/detect/detector.h"
#include "analyzer/ticket/ends.h"
#include "analyzer/ticket/parts.h"
#include "analyzer/ticket/steps.h"
#include "common/base/text.h"

namespace fabricscope::ticket {
namespace {

// A fault that is still there lets this many losses' worth of packets through once in 22,000 tries.
constexpr double kLossesExpected = 10;
constexpr double kFewestTestPackets = 1000;

std::optional<std::string> loss_test(const api::Incident& incident, const api::TicketPart& part) {
  if (incident.loss_ratio() <= 0) return std::nullopt;
  const double packets =
      std::max(kFewestTestPackets, round_to_digits(kLossesExpected / incident.loss_ratio(), 2));
  const char* way = part.type() == "cable" ? "across the cable itself, each way"
                                           : "on the flows that lost packets";
  return fmt::format("Send {} full-sized packets or more {}. None may be lost; the fault lost {}.",
                     format_count(std::llround(packets)), way,
                     format_percent(incident.loss_ratio()));
}

Sentences cable_checks(Cause cause, const api::Incident& incident, const api::TicketPart& part) {
  const api::TicketEnd& end = part.ends(0);
  Sentences checks{
      fmt::format("The link is up at both ends, on all its lanes, at {}.",
                  end.has_speed_gbps() ? fmt::format("{:g} Gb/s", end.speed_gbps())
                                       : "the speed of the links beside it"),
      "Over 10 minutes with traffic, neither end counts a CRC error, a symbol error or an "
      "uncorrectable FEC block."};
  if (cause == Cause::kFlapping) {
    checks.emplace_back(
        "Neither end counts a link-down for an hour. A link that flaps looks sound in between.");
  }
  if (analyzer::has_evidence(incident, "light")) {
    checks.emplace_back(
        "Every lane receives more light than its transceiver's warning level, and within 3 dB of "
        "the best lane.");
  }
  if (std::ranges::any_of(part.modules(), [](const auto& it) { return !it.links().empty(); }))
    checks.emplace_back("The other links on the same transceivers are up again.");
  return checks;
}

const char* check_for(Cause cause) {
  switch (cause) {
    case Cause::kPcie:
      return "The NIC's PCIe link has the speed and width that card and slot allow (LnkSta and "
             "LnkCap in lspci -vv), and counts no errors over 10 minutes with traffic.";
    case Cause::kBondMember:
      return "Every member of the bond is up.";
    case Cause::kDeviceDown:
      return "All its links are up, and stay up for 10 minutes.";
    case Cause::kMiscabling:
      return "Each port that was touched is up, and LLDP or ibnetdiscover shows the neighbour "
             "that the plan gives it.";
    case Cause::kLatency:
      return "Under the same load, round trips across it are like those across its neighbours.";
    case Cause::kFullQueue:
    case Cause::kHashing:
      return "Under the same load, discards and pauses have stopped rising, and equal links carry "
             "like shares. An idle fabric shows nothing.";
    case Cause::kSlowReceiver:
    case Cause::kPauses:
    case Cause::kPauseRing:
      return "Over 10 minutes with traffic, it discards nothing, pauses its neighbours only "
             "briefly, and trips no PFC watchdog.";
    case Cause::kSettings:
      return "The setting is the same as on healthy peers, also after a restart, and full-sized "
             "packets pass unfragmented.";
    case Cause::kSilentAgent:
      return "The host is up, and the cluster's operator confirms that it reports again.";
    case Cause::kHostStall:
      return "For 10 minutes under its usual load, its kernel log shows no lock-up and no memory "
             "pressure.";
    case Cause::kJob:
      return "The job completes its steps at its usual pace.";
    default:
      return "Over 10 minutes with traffic, the error and drop counters on the way stand still.";
  }
}

}  // namespace

Sentences verification_for(Cause cause, const api::Incident& incident, const api::Ticket& ticket) {
  const api::TicketPart& part = ticket.parts(0);
  Sentences checks = may_be_the_cable(cause) && is_cabled(part) && !ticket.ambiguous()
                         ? cable_checks(cause, incident, part)
                         : Sentences{check_for(cause)};
  if (const auto test = loss_test(incident, part);
      test && finding_for(cause) != Finding::kNotHardware)
    checks.push_back(*test);
  checks.push_back(fmt::format(
      "Tell the cluster's operator what was done, and when in UTC, quoting {}.", incident.id()));
  return checks;
}

}  // namespace fabricscope::ticket
