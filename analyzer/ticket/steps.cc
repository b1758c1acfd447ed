#include "analyzer/ticket/steps.h"

#include <algorithm>

#include "analyzer/ticket/ends.h"
#include "analyzer/ticket/parts.h"
#include "common/base/text.h"

namespace fabricscope::ticket {
namespace {

constexpr const char* kCleanBothEnds =
    "Inspect and clean the connectors at both ends and at any patch panel, and reseat them.";

void append(Sentences& steps, const Sentences& more) {
  steps.insert(steps.end(), more.begin(), more.end());
}

// The detector's advice, up to where it turns to fabricscope's own commands and files.
std::string advice_for_anyone(const api::Incident& incident) {
  const std::string& advice = incident.advice();
  size_t stop = advice.size();
  for (const char* turn : {" Or, if the cables are to stay", " If it is meant to be so",
                           " With a poller", " To have it named"})
    stop = std::min(stop, advice.find(turn));
  if (const size_t command = advice.find("`fabricscope "); command < stop) {
    size_t sentence = advice.rfind("; and so on", command);
    if (sentence == std::string::npos) sentence = advice.rfind(". ", command);
    return sentence == std::string::npos ? "" : advice.substr(0, sentence) + ".";
  }
  return advice.substr(0, stop);
}

std::string replace_transceiver(const api::TicketEnd& end) {
  const bool is_known = end.source() == "recorded" && !end.transceiver().empty();
  return fmt::format("Replace the transceiver in {}{}.", name_of(end),
                     is_known ? fmt::format(" (serial {})", end.transceiver()) : "");
}

// A copper or an active optical cable gives one serial number at both ends.
bool is_one_piece(const api::TicketPart& part) {
  return !part.ends(0).transceiver().empty() &&
         part.ends(0).transceiver() == part.ends(1).transceiver();
}

// What comes before anything is unplugged or restarted.
Sentences make_safe(const api::TicketPart& part, bool for_a_restart = false) {
  std::vector<std::string> others;
  for (const api::TicketModule& it : part.modules())
    others.insert(others.end(), it.links().begin(), it.links().end());
  const auto host = std::ranges::find(part.ends(), "host", &api::TicketEnd::role);
  Sentences steps;
  // One port that is out does not keep jobs off the rest of its host.
  if (part.service() == "out_of_service" && !for_a_restart) {
    steps.emplace_back("Have the cluster's operator confirm that it stays out of service.");
  } else if (host != part.ends().end()) {
    steps.push_back(
        fmt::format("Have the cluster's operator drain {} and confirm that no job runs on it.",
                    host->device()));
  } else if (is_cabled(part)) {
    steps.emplace_back("Have the cluster's operator route traffic off this cable, and confirm it.");
  } else {
    steps.push_back(
        fmt::format("Have the cluster's operator route traffic off {}, drain any host that is "
                    "cabled to it, and confirm both.",
                    part.name()));
  }
  if (!others.empty()) {
    steps.push_back(
        fmt::format("Before pulling a transceiver, have these taken out of service "
                    "too, since they go down with it: {}.",
                    list_of(others, others.size())));
  }
  if (is_cabled(part)) {
    steps.push_back(fmt::format(
        "Check {} before unplugging, and note the serial of each part that you take out or put in.",
        part.label().empty() ? "the port numbers at both ends"
                             : fmt::format("the ports and the cable's label, {},", part.label())));
  }
  return steps;
}

// The parts of a link in the order in which to try them.
Sentences swap_parts(Cause cause, const api::TicketPart& part) {
  const std::string sender = replace_transceiver(part.ends(0));
  const std::string receiver = replace_transceiver(part.ends(1));
  const std::string cable = "Replace the cable.";
  Sentences steps{kCleanBothEnds, cable, receiver, sender};
  if (is_one_piece(part)) {
    steps = {"Reseat both ends, and look for a tight bend or a crushed stretch.",
             "Replace the cable as a whole: both ends give one serial, so it is one piece."};
  } else if (cause == Cause::kWeakSender) {
    steps = {sender + " Its light is already weak where it is sent.", kCleanBothEnds, cable};
  } else if (cause == Cause::kDimLight) {
    steps = {std::string(kCleanBothEnds) + " Too little light arrives.",
             "Follow the fibre, and ease any tight bend.", "Replace the fibre.", sender};
  } else if (cause == Cause::kDamageInGoodLight) {
    steps = {kCleanBothEnds, receiver + " Enough light reaches it.", sender, cable};
  }
  steps.emplace_back(
      "If the fault stays with new parts, it is in a port: report that, so that the switch or the "
      "NIC can be replaced or the cable given another port.");
  return steps;
}

// What tells whether the cable is to blame at all.
Sentences look_first(Cause cause, const api::TicketPart& part) {
  const std::string a = name_of(part.ends(0));
  const std::string b = name_of(part.ends(1));
  switch (cause) {
    case Cause::kNoLink:
      return {
          fmt::format("Read the state and the log of {} and {}. If either was disabled or "
                      "drained on purpose, stop: there is nothing to repair.",
                      a, b)};
    case Cause::kFlapping:
      return {
          fmt::format("Read the logs of {} and {} for the reason that each gives for the "
                      "link-downs, and the transceivers' temperatures.",
                      a, b)};
    case Cause::kSlowLink:
      return {
          fmt::format("Compare the speed, lanes and FEC that are set on {} and {}. If they "
                      "differ, or are set too low, correct that and stop.",
                      a, b)};
    case Cause::kTotalLoss:
      return {fmt::format("Compare the packets that {} sends with those that {} receives{}. If "
                          "they arrive, stop and leave the cable alone: look for a filter, a "
                          "wrong VLAN or a missing route.",
                          a, b, part.one_way() ? "" : ", and the other way round"),
              "If none are sent, check the sender's neighbour entry and its routes, and stop."};
    case Cause::kLossOnCable:
      return {fmt::format("Read the CRC, symbol and FEC errors on {} and the output discards on "
                          "{}, twice, a minute apart.",
                          part.one_way() ? b : a + " and " + b, part.one_way() ? a : "both"),
              "Go on only if the errors rise. Discards mean congestion; with neither, compare the "
              "two ports' MTU and read the devices' drop reasons. Report either, and replace "
              "nothing."};
    default:
      return {};
  }
}

Sentences cable_steps(Cause cause, const api::TicketPart& part) {
  Sentences steps = look_first(cause, part);
  append(steps, make_safe(part));
  append(steps, swap_parts(cause, part));
  return steps;
}

Sentences shared_transceiver_steps(const api::Incident& incident, const api::TicketPart& part) {
  const auto note = std::ranges::find(incident.evidence(), "transceiver", &api::Evidence::type);
  const auto holder = std::ranges::find_if(part.ends(), [&](const api::TicketEnd& it) {
    return note->text().find(fmt::format(" {} in {}:", it.transceiver(), it.device())) !=
           std::string::npos;
  });
  Sentences steps = make_safe(part);
  const bool is_known = holder != part.ends().end();
  steps.push_back(fmt::format(
      "Reseat {}, and clean its connectors. Several of its links failed together, so begin with "
      "it and not with a cable.",
      is_known ? "the transceiver in " + name_of(*holder) : "the transceiver in the evidence"));
  steps.push_back(is_known ? replace_transceiver(*holder) : "Replace that transceiver.");
  steps.emplace_back("If its links still fail, report that: the cage or the switch is at fault.");
  return steps;
}

Sentences steps_among_alternatives() {
  return {
      "Replace nothing yet: any one of the parts above may be at fault, and the rest are sound.",
      "Read the error, discard and pause counters, the light levels and the log of each, "
      "likeliest first. Read them again a minute later.",
      "If one alone counts errors, have it taken out of service. Then clean it, and replace "
      "its cable and its transceivers one at a time.",
      "If none stands out, have the cluster's operator take them out of service one at a "
      "time. The one whose absence ends the fault is at fault."};
}

Sentences around_a_restart(const api::TicketPart& part, Sentences before, const Sentences& after) {
  append(before, make_safe(part, true));
  append(before, after);
  return before;
}

Sentences device_steps(Cause cause, const api::TicketPart& part) {
  const api::TicketEnd& end = part.ends(part.one_way() ? 1 : 0);
  const std::string& device = end.device();
  const std::string name = name_of(end);
  switch (cause) {
    case Cause::kPcie:
      return around_a_restart(
          part, {"Leave the network cable alone: the fault is between the NIC and its host."},
          {"Power the host off and on.", "Reseat the NIC's card and its riser.",
           "Try the card in another slot. Replace the card if the fault follows it, and else the "
           "riser."});
    case Cause::kBondMember:
      return {"Leave the members that are up alone: they carry all of the bond's traffic.",
              "Find the member that the evidence names, and read the state of its switch port.",
              "Clean and reseat that member's cable; then replace it; then its transceivers."};
    case Cause::kSwitch:
      return around_a_restart(
          part,
          {"Leave the cables alone: the loss is spread over the switch's ports.",
           fmt::format("Save the drop counters and reasons, the forwarding table and the log of "
                       "{}. Look for parity errors, a failed line card or fan, and changes to "
                       "its settings at the time that the fault began.",
                       name)},
          {"Restart the switch.", "Replace the switch, or the line card that its log names."});
    case Cause::kDeviceDown:
      return {fmt::format("Leave the cables alone: no one of them explains it. Ask whether {} is "
                          "being restarted or upgraded; if so, stop.",
                          name),
              "Check its power feeds, power supplies, fans and status lights.",
              "Read its console and its log for a crash, overheating or a failed card.",
              "With the agreement of the cluster's operator, power it off and on.",
              "Replace it, or the part that its log names."};
    case Cause::kSlowReceiver:
      return around_a_restart(
          part,
          {fmt::format("Leave the cables and switches alone: {} does not take in what arrives.",
                       name),
           fmt::format("On {}, read the NIC's PCIe speed and width, and the kernel log. Look for "
                       "a hung host, memory or IOMMU errors, and stuck firmware.",
                       device)},
          {"Reset the NIC, or power the host off and on.",
           "If the PCIe link is narrow or slow, reseat the card. If it recurs, replace the NIC."});
    default:
      return around_a_restart(
          part,
          {fmt::format("Look at {} before any cable: its firewall, its routes, and its NIC "
                       "driver's messages in the kernel log.",
                       device)},
          {"Reload the NIC's driver, or restart the host.",
           "If the fault stays and the settings match a healthy host's, replace the NIC."});
  }
}

Sentences provider_steps(Cause cause, const api::Ticket& ticket) {
  const api::TicketPart& part = ticket.parts(0);
  if (cause == Cause::kUnseenFabric || ticket.ambiguous()) {
    return {
        "Trace the flows under EVIDENCE through the fabric, by their addresses and UDP source "
        "ports. Other source ports take other paths, and may lose nothing.",
        "On those paths, read the errors, discards and link-downs for the times above.",
        ticket.ambiguous()
            ? "Take what they show to be at fault out of use, and repair it."
            : "Take the faulty link or switch out of routing, and repair it. Replacing a host or "
              "an instance will not help: no one of them explains it.",
        "Say what was found, and when it was taken out."};
  }
  return {fmt::format("Find the NIC {} by its addresses, and the switch port that it is cabled to.",
                      part.name()),
          "Read the errors, discards, link-downs and light levels at both, for the times above.",
          fmt::format("Have the cluster's operator drain {} before any work on it.",
                      part.ends(0).device()),
          "Clean or replace the cable and its transceivers, then the NIC; or replace the instance "
          "with one on another machine."};
}

Sentences settings_steps(Cause cause, const api::Incident& incident) {
  const std::string advice = advice_for_anyone(incident);
  switch (cause) {
    case Cause::kSilentAgent:
      return {"Check that the host has power and answers on its management network.",
              "If it does not, read its console and its BMC's log, and start it.",
              "If it does, hand this back to the cluster's operator: only the monitoring on it has "
              "stopped, or cannot reach its server."};
    case Cause::kJob:
      if (incident.suspects(0).type() == "job") {
        return {"Replace nothing: no host has been named.",
                "Hand this to the job's owner, with the evidence below."};
      }
      return {"Replace nothing on this evidence: it shows whom the job waits for, and not why.",
              "On the hosts above, look at the GPUs' clocks, temperatures and Xid errors, at the "
              "kernel log, and for other processes that compete with the job.",
              "If all is well there, hand this to the job's owner: its work may be uneven, or its "
              "code stuck."};
    case Cause::kHashing:
      if (incident.kind() != "flow_collision") return {advice};
      return {
          "Leave the hardware alone: the switch's hash has put several large flows on one link.",
          "Hand this to the job's owner. Other UDP source ports, or more queue pairs for each "
          "connection, spread the flows."};
    case Cause::kMiscabling:
      return {
          "Have the cluster's operator confirm that the plan is right, and take every cable "
          "above out of service. Moving a plug takes its link down.",
          advice.empty() ? "Compare each cable above with the plan, and move those that differ."
                         : advice,
          "Clean each connector before it goes back in, and correct any label that is wrong."};
    default:
      return {advice};
  }
}

}  // namespace

Sentences steps_for(Cause cause, const api::Incident& incident, const api::Ticket& ticket) {
  const api::TicketPart& part = ticket.parts(0);
  if (part.ends().empty()) return settings_steps(Cause::kJob, incident);
  if (finding_for(cause) == Finding::kNotHardware || cause == Cause::kMiscabling)
    return settings_steps(cause, incident);
  if (finding_for(cause) == Finding::kProvider) return provider_steps(cause, ticket);
  switch (cause) {
    case Cause::kPassedOnDamage:
      return {
          "Leave the cables of the ports under EVIDENCE alone: the frames were damaged before "
          "them, and passed on.",
          "On the switches above, find the port that receives CRC errors. Follow those "
          "upstream, to the port that also counts symbol or FEC errors.",
          "Have that port's cable taken out of service. Clean it, and replace the cable and "
          "its transceivers one at a time.",
          "If no port receives errors, the switch itself damages frames: replace it."};
    case Cause::kPauses:
    case Cause::kInsideDevice:
    case Cause::kLatency:
      if (ticket.ambiguous() && cause == Cause::kInsideDevice) break;
      return {advice_for_anyone(incident), "Report what was found before replacing anything."};
    default:
      break;
  }
  if (ticket.ambiguous()) return steps_among_alternatives();
  if (cause == Cause::kSharedTransceiver) return shared_transceiver_steps(incident, part);
  if (may_be_the_cable(cause) && is_cabled(part)) return cable_steps(cause, part);
  Sentences steps;
  if (incident.kind() == "pfc_storm" && is_cabled(part)) {
    steps.push_back(fmt::format("To free the rest of the fabric at once, have {} disabled.",
                                name_of(part.ends(1))));
  }
  append(steps, device_steps(cause, part));
  return steps;
}

}  // namespace fabricscope::ticket
