#include "analyzer/ticket/text.h"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>

#include "analyzer/ticket/ends.h"
#include "analyzer/ticket/parts.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::ticket {
namespace {

// What mail and ticket systems leave unbroken.
constexpr size_t kTicketWidth = 78;
constexpr size_t kLabelWidth = 15;

std::string utc(const google::protobuf::Timestamp& time) {
  return format_time(from_timestamp(time));
}

std::string known(const std::string& text) { return text.empty() ? "not known" : text; }

class Sheet {
 public:
  void heading(std::string_view title) { text_ += fmt::format("\n{}\n", title); }
  void gap() { text_ += '\n'; }

  // Broken into lines, the first after `first` and the rest under it.
  void paragraph(std::string line, const std::string& text) {
    const size_t margin = line.size();
    std::istringstream words(text);
    for (std::string word; words >> word;) {
      if (line.size() > margin && line.size() + 1 + word.size() > kTicketWidth) {
        text_ += line + "\n";
        line.assign(margin, ' ');
      }
      line += (line.size() > margin ? " " : "") + word;
    }
    text_ += line + "\n";
  }

  void row(size_t indent, std::string_view label, const std::string& text) {
    if (!text.empty()) paragraph(fmt::format("{:{}}{:{}}", "", indent, label, kLabelWidth), text);
  }

  template <class Texts>
  void bullets(std::string_view title, const Texts& texts) {
    if (!texts.empty()) heading(title);
    for (const std::string& it : texts) paragraph("  - ", it);
  }

  std::string take() && { return std::move(text_); }

 private:
  std::string text_;
};

std::string location_of(const api::TicketEnd& end) {
  if (end.rack().empty() && end.position().empty()) return "not known";
  return fmt::format("rack {}, position {}", known(end.rack()), known(end.position()));
}

std::string when_read(const api::TicketEnd& end) {
  if (end.source() == "name") return "nothing was recorded of it";
  return end.source() == "recorded"
             ? utc(end.as_of())
             : utc(end.as_of()) + "; NOT recorded during the fault, and may have changed since";
}

std::string placement_of(const api::TicketEnd& end) {
  return fmt::format("{}", fmt::join(end.placement(), " / "));
}

// All on one line, where there are many.
std::string in_brief(const api::TicketEnd& end, bool with_placement) {
  std::vector<std::string> facts{name_of(end)};
  for (const auto& [label, text] :
       {std::pair("address", end.address()), std::pair("MAC", end.mac()),
        std::pair("GUID", end.guid()), std::pair("transceiver", end.transceiver()),
        std::pair("placed in", with_placement ? placement_of(end) : "")}) {
    if (!text.empty()) facts.push_back(fmt::format("{} {}", label, text));
  }
  if (end.source() == "present") facts.emplace_back("as it is now");
  return fmt::format("{}", fmt::join(facts, ", "));
}

void write_end(Sheet& sheet, std::string_view label, const api::TicketEnd& end) {
  if (is_unseen(end))
    return sheet.row(2, label, end.device() + ", which stands for switches that do not show");
  const std::string role = end.role() == "unknown" ? "" : end.role() + " ";
  sheet.row(2, label, role + end.device() + (end.port().empty() ? "" : ", port " + end.port()));
  const auto row = [&](std::string_view name, const std::string& text) {
    sheet.row(2, fmt::format("  {}", name), text);
  };
  row("Location", location_of(end));
  row("Placement", placement_of(end));
  row("Address", end.address());
  row("MAC", end.mac());
  row("GUID", end.guid());
  row("Model", end.model());
  row("Firmware", end.firmware());
  if (!end.port().empty()) row("Transceiver", "serial " + known(end.transceiver()));
  row("As of", when_read(end));
}

std::string told_module(const api::TicketModule& module) {
  const std::string links = list_of({module.links().begin(), module.links().end()}, 8);
  if (module.basis() == "unknown")
    return fmt::format("{}: not known. Look for a breakout or a twin port.", module.port());
  if (module.basis() == "names")
    return fmt::format("{}: probably {}, going by the ports' names.", module.port(), links);
  return links.empty() ? fmt::format("{}: no other fabric port gives its serial.", module.port())
                       : fmt::format("{}: pulling it also takes down {}.", module.port(), links);
}

std::string told_service(const api::TicketPart& part) {
  static const std::map<std::string, std::string> kStates = {
      {"in_service", "IN SERVICE."},
      {"draining", "IN SERVICE, but closed to new jobs."},
      {"out_of_service", "Out of service."},
      {"down", "Down, but not known to be out of service."},
      {"gone", "Not known: it is no longer cabled or named so. Treat it as in service."},
      {"unknown", "Not known. Treat it as in service."}};
  std::string text = kStates.at(part.service());
  for (const std::string& it : part.service_notes()) text += " " + it;
  return text;
}

void write_ends(Sheet& sheet, const api::TicketPart& part) {
  for (int at = 0; at < part.ends_size(); ++at) {
    const api::TicketEnd& end = part.ends(at);
    if (part.type() == "host" && at > 0) {
      sheet.row(2, "  NIC", in_brief(end, false));
    } else if (part.ends_size() != 2 || part.type() == "host") {
      write_end(sheet, "Device", end);
    } else if (part.one_way()) {
      write_end(sheet, at == 0 ? "Sending end" : "Receiving end", end);
    } else {
      write_end(sheet, at == 0 ? "One end" : "Other end", end);
    }
  }
}

void write_part(Sheet& sheet, const api::Ticket& ticket, const api::TicketPart& part) {
  static const std::map<std::string, std::string> kTypes = {
      {"cable", "Cable"}, {"nic", "NIC"}, {"switch", "Switch"},
      {"host", "Host"},   {"job", "Job"}, {"fabric", "Fabric"}};
  const auto type = kTypes.find(part.type());
  sheet.row(2, type == kTypes.end() ? "Part" : type->second, part.name());
  if (part.type() == "job") return;
  sheet.row(2, "Confidence", format_percent(part.confidence()));
  if (part.suspects_size() > 1)
    sheet.row(2, "Or", list_of({part.suspects().begin() + 1, part.suspects().end()}));
  if (is_cabled(part) && !is_unseen(part.ends(1))) sheet.row(2, "Cable label", known(part.label()));
  write_ends(sheet, part);
  for (const std::string& it : part.changes()) sheet.row(2, "Changed since", it);
  if (part.type() == "fabric") return;
  sheet.row(2, "State now", told_service(part));
  if (ticket.finding() == "not_hardware") return;
  for (const api::TicketModule& it : part.modules()) sheet.row(2, "Same module", told_module(it));
}

void write_where(Sheet& sheet, const api::Ticket& ticket) {
  sheet.heading(ticket.ambiguous() ? "WHERE: ONE OF THESE, LIKELIEST FIRST" : "WHERE");
  for (int at = 0; at < ticket.parts_size(); ++at) {
    if (at > 0) sheet.gap();
    write_part(sheet, ticket, ticket.parts(at));
  }
  if (ticket.suspects_left_out() > 0) {
    sheet.gap();
    sheet.paragraph("  ", fmt::format("Not listed: {}. The cluster's operator has them all.",
                                      count_of(ticket.suspects_left_out(), "more suspect")));
  }
}

void write_evidence(Sheet& sheet, const api::Ticket& ticket) {
  sheet.bullets(fmt::format("EVIDENCE, AS OF {}", utc(ticket.last_seen_at())), ticket.evidence());
  if (std::ranges::any_of(ticket.evidence(),
                          [](const auto& it) { return it.find("probe") != std::string::npos; }))
    sheet.paragraph("  ",
                    "Probes are test packets that the hosts send each other over the fabric.");
  if (!ticket.endpoints().empty()) sheet.heading("THE NICS OF THOSE FLOWS");
  for (const api::TicketEnd& it : ticket.endpoints()) sheet.paragraph("  - ", in_brief(it, true));
  sheet.bullets("RULED OUT", ticket.ruled_out());
  if (!ticket.timeline().empty()) sheet.heading("HISTORY");
  for (const api::Event& it : ticket.timeline())
    sheet.paragraph(fmt::format("  {}  ", utc(it.at())), it.text());
}

}  // namespace

std::string plain(std::string_view text) {
  std::string clean = printable(text);
  // U+2028 to U+202E, and U+2066 to U+2069.
  for (size_t at = 0; at + 2 < clean.size(); ++at) {
    const auto byte = [&](size_t offset) { return static_cast<uint8_t>(clean[at + offset]); };
    if (byte(0) == 0xe2 && ((byte(1) == 0x80 && byte(2) >= 0xa8 && byte(2) <= 0xae) ||
                            (byte(1) == 0x81 && byte(2) >= 0xa6 && byte(2) <= 0xa9)))
      clean.replace(at, 3, "?");
  }
  return clean;
}

std::string text_of(const api::Ticket& ticket) {
  Sheet sheet;
  sheet.paragraph(fmt::format("TICKET {}: ", ticket.incident()), ticket.summary());
  sheet.gap();
  sheet.paragraph("  ", ticket.request());
  sheet.gap();
  sheet.row(2, "Kind", fmt::format("{}, {}", ticket.kind(), ticket.state()));
  sheet.row(2, "Began", utc(ticket.opened_at()));
  sheet.row(2, "Detected", utc(ticket.detected_at()));
  sheet.row(2, "Last seen", utc(ticket.last_seen_at()));
  if (ticket.has_resolved_at()) sheet.row(2, "Resolved", utc(ticket.resolved_at()));
  sheet.row(2, "Written", utc(ticket.written_at()));
  sheet.row(2, "Warning", ticket.stale());
  write_where(sheet, ticket);
  if (!ticket.steps().empty()) {
    sheet.heading(ticket.has_resolved_at() ? "STEPS, IF IT COMES BACK"
                                           : "STEPS, IN ORDER; STOP ONCE THE CHECKS BELOW PASS");
  }
  for (int at = 0; at < ticket.steps_size(); ++at)
    sheet.paragraph(fmt::format("{:3}. ", at + 1), ticket.steps(at));
  sheet.bullets("HOW TO VERIFY", ticket.verification());
  write_evidence(sheet, ticket);
  sheet.bullets("NOT KNOWN", ticket.unknown());
  sheet.bullets("FOR THE CLUSTER'S OPERATOR", ticket.for_operator());
  return std::move(sheet).take();
}

}  // namespace fabricscope::ticket
