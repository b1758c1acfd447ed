#include "analyzer/ticket/parts.h"

#include <algorithm>

#include "analyzer/detect/detector.h"
#include "analyzer/ticket/ends.h"
#include "common/base/timestamp.h"

namespace fabricscope::ticket {
namespace {

class PartReader {
 public:
  PartReader(const api::TicketRecord& record, const analyzer::Evidence& evidence)
      : record_(record), evidence_(evidence) {}

  api::TicketEnd end_named(const std::string& name) const {
    const auto kept = record_.ends().find(name);
    if (kept != record_.ends().end()) return kept->second;
    return read_end(evidence_, name).value_or(end_known_by_name(name));
  }

  api::TicketPart part_for(const api::Suspect& suspect) const {
    api::TicketPart part;
    part.set_type(suspect.type() == "link" ? "cable" : suspect.type());
    part.set_name(suspect.name());
    part.add_suspects(suspect.name());
    part.set_confidence(suspect.confidence());
    part.set_one_way(suspect.type() == "link" && suspect.name().find("<->") == std::string::npos);
    for (const std::string& name : names_in(suspect)) *part.add_ends() = end_named(name);
    if (suspect.type() != "nic" && std::ranges::any_of(part.ends(), is_unseen))
      part.set_type("fabric");
    part.set_label(suspect.label());
    if (part.label().empty() && is_cabled(part) && part.ends(0).source() == "recorded")
      part.set_label(part.ends(0).cable_label());
    for (api::TicketEnd& end : *part.mutable_ends()) {
      place_as_then(suspect, end);
      add_changes(end, part);
    }
    return part;
  }

 private:
  std::vector<std::string> names_in(const api::Suspect& suspect) const {
    const auto kept = record_.ends().find(suspect.name());
    if (kept == record_.ends().end()) return ends_around(evidence_.topology(), suspect);
    std::vector<std::string> names{suspect.name()};
    if (suspect.type() == "nic") names.push_back(kept->second.far_end());
    for (const auto& [name, end] : record_.ends()) {
      if (suspect.type() == "host" && end.device() == suspect.name() && !end.port().empty())
        names.push_back(name);
    }
    if (suspect.type() == "host") std::sort(names.begin(), names.end());
    return names;
  }

  // An incident keeps its places, and may have learnt them after its hardware was recorded.
  static void place_as_then(const api::Suspect& suspect, api::TicketEnd& end) {
    const bool has_own =
        end.source() == "recorded" && !(end.rack().empty() && end.position().empty());
    for (const api::Place& it : suspect.places()) {
      if (has_own || it.device() != end.device()) continue;
      end.set_rack(it.rack());
      end.set_position(it.position());
    }
  }

  void add_changes(const api::TicketEnd& then, api::TicketPart& part) const {
    // Before its first topology, the analyzer knows nothing of the present.
    if (evidence_.now() == Time()) return;
    const std::string name = name_of(then);
    const auto say = [&](const std::string& text) {
      if (std::ranges::count(part.changes(), text) == 0) part.add_changes(text);
    };
    const auto now = read_end(evidence_, name);
    if (!now) {
      const bool has_device = evidence_.topology().find_device(then.device()).has_value();
      return say(fmt::format("{} is not in the cabling records any more.",
                             has_device ? name : then.device()));
    }
    if (now->rack() != then.rack() || now->position() != then.position()) {
      say(fmt::format("{} is now recorded in rack {}, position {}.", then.device(),
                      now->rack().empty() ? "(none)" : now->rack(),
                      now->position().empty() ? "(none)" : now->position()));
    }
    if (is_unseen(then)) return;
    const std::string far =
        is_cabled(part) ? name_of(part.ends(&then == &part.ends(0) ? 1 : 0)) : then.far_end();
    if (now->far_end() != far) say(fmt::format("{} now leads to {}.", name, now->far_end()));
    if (!now->cable_label().empty() && now->cable_label() != then.cable_label())
      say(fmt::format("The cable in {} is now labelled {}.", name, now->cable_label()));
    for (const auto& [what, field] : {std::pair("transceiver serial", &api::TicketEnd::transceiver),
                                      std::pair("MAC address", &api::TicketEnd::mac),
                                      std::pair("GUID", &api::TicketEnd::guid)}) {
      const std::string& was = (then.*field)();
      const std::string& is = (*now.*field)();
      if (is.empty() || is == was) continue;
      say(fmt::format("At {}, {} has the {} {}{}.", format_time(from_timestamp(now->as_of())), name,
                      what, is,
                      was.empty() ? ", which may not be the one that it had during the fault"
                                  : " in place of " + was));
    }
  }

  const api::TicketRecord& record_;
  const analyzer::Evidence& evidence_;
};

bool are_on_one_cable(const api::TicketPart& a, const api::TicketPart& b) {
  if (!is_cabled(a) || !is_cabled(b)) return false;
  const auto ends = [](const api::TicketPart& it) {
    return std::set{name_of(it.ends(0)), name_of(it.ends(1))};
  };
  return ends(a) == ends(b);
}

}  // namespace

bool is_cabled(const api::TicketPart& part) {
  return (part.type() == "cable" || part.type() == "nic") && part.ends_size() == 2;
}

void add_parts(const api::Incident& incident, const api::TicketRecord& record,
               const analyzer::Evidence& evidence, api::Ticket& ticket) {
  const PartReader reader(record, evidence);
  auto& parts = *ticket.mutable_parts();
  const int told = std::min(incident.suspects_size(), kMostSuspects);
  for (int at = 0; at < told; ++at) {
    api::TicketPart part = reader.part_for(incident.suspects(at));
    const auto same = std::ranges::find_if(
        parts, [&](const api::TicketPart& it) { return are_on_one_cable(it, part); });
    if (same == parts.end()) {
      *parts.Add() = std::move(part);
    } else {
      same->add_suspects(part.name());
      same->set_confidence(analyzer::stated_confidence(same->confidence() + part.confidence()));
    }
  }
  ticket.set_suspects_left_out(incident.suspects_size() - told);
  for (const std::string& name : flow_ends(incident))
    *ticket.add_endpoints() = reader.end_named(name);
}

}  // namespace fabricscope::ticket
