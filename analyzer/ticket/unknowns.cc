#include <algorithm>
#include <functional>

#include "analyzer/ticket/ends.h"
#include "analyzer/ticket/parts.h"
#include "analyzer/ticket/steps.h"
#include "common/base/text.h"

namespace fabricscope::ticket {
namespace {

using End = api::TicketEnd;

// Of the ticket's ends that are hardware, those that match, or their devices.
std::vector<std::string> ends_that(const api::Ticket& ticket, bool by_device,
                                   const std::function<bool(const End&)>& match) {
  std::vector<std::string> names;
  for (const api::TicketPart& part : ticket.parts()) {
    for (const End& end : part.ends()) {
      const std::string name = by_device ? end.device() : name_of(end);
      if (!is_unseen(end) && match(end) && std::ranges::count(names, name) == 0)
        names.push_back(name);
    }
  }
  return names;
}

}  // namespace

Sentences unknowns_of(Cause cause, const api::Ticket& ticket) {
  Sentences unknowns;
  const auto say = [&](const char* what, const char* why, const std::vector<std::string>& names) {
    if (!names.empty()) unknowns.push_back(fmt::format("{} {}: {}.", what, list_of(names), why));
  };
  say("What was in", "nothing was recorded while the fault lasted",
      ends_that(ticket, false, [](const End& it) { return it.source() != "recorded"; }));
  say("The rack of", "the cabling records do not give it",
      ends_that(ticket, true, [](const End& it) { return it.rack().empty(); }));
  say("The real name of", "it goes by an address or a number, so look it up on the device",
      ends_that(ticket, false, [](const End& it) { return it.made_up_name(); }));
  const Finding finding = finding_for(cause);
  if (finding == Finding::kNotHardware) return unknowns;

  std::vector<std::string> unlabelled;
  for (const api::TicketPart& it : ticket.parts()) {
    if (is_cabled(it) && it.label().empty() && !is_unseen(it.ends(1)))
      unlabelled.push_back(it.name());
  }
  say("The label on the cable of", "the cabling records do not give it", unlabelled);
  say("The transceiver's serial in", "the port is not read, or gives none",
      ends_that(ticket, false,
                [](const End& it) { return !it.port().empty() && it.transceiver().empty(); }));
  say("The MAC address or GUID of", "its host has not told it",
      ends_that(ticket, false, [](const End& it) {
        return it.role() == "host" && !it.port().empty() && it.mac().empty() && it.guid().empty();
      }));
  say("The chassis serial of", "such serials are not collected, so read it off the device",
      ends_that(ticket, true, [](const End&) { return true; }));
  if (finding == Finding::kProvider) {
    unknowns.emplace_back(
        "The switches, ports and cables on the way: they do not show from the hosts.");
    unknowns.emplace_back(
        "The provider's instance ids: they are not collected, so go by host names and addresses.");
  }
  return unknowns;
}

}  // namespace fabricscope::ticket
