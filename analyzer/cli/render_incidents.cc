#include <fmt/core.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

// An open incident that has gone unseen for this long says so.
constexpr Duration kNoLongerSeen = 30s;

std::string ago(const google::protobuf::Timestamp& time, Time now) {
  return format_duration(now - from_timestamp(time)) + " ago";
}

std::string when(const google::protobuf::Timestamp& time, Time now) {
  return fmt::format("{} ({})", format_time(from_timestamp(time)), ago(time, now));
}

std::string confidence_of(const api::Suspect& suspect) {
  return fmt::format("{:.1f}%", suspect.confidence() * 100);
}

std::string times_of(const api::Incident& incident, Time now) {
  Table times({"", ""});
  times.add({"Began", when(incident.opened_at(), now)});
  times.add({"Detected", format_duration(from_timestamp(incident.detected_at()) -
                                         from_timestamp(incident.opened_at())) +
                             " later"});
  times.add({"Last seen", when(incident.last_seen_at(), now)});
  if (incident.has_resolved_at()) times.add({"Resolved", when(incident.resolved_at(), now)});
  std::string text = times.text("  ");
  if (incident.state() == "open" && now - from_timestamp(incident.last_seen_at()) > kNoLongerSeen) {
    text += "  It stays open until there is evidence that it is over.\n";
  }
  return text;
}

}  // namespace

std::string incident_table(const google::protobuf::RepeatedPtrField<api::Incident>& incidents,
                           Time now) {
  Table table({"ID", "STATE", "SEVERITY", "KIND", "BEGAN", ">CONFIDENCE", "SUMMARY"});
  for (const api::Incident& incident : incidents) {
    table.add({incident.id(), incident.state(), incident.severity(), incident.kind(),
               ago(incident.opened_at(), now),
               incident.suspects().empty() ? "" : confidence_of(incident.suspects(0)),
               incident.summary()});
  }
  return table.text();
}

std::string render_incidents(const api::Incidents& incidents, const std::string& state, Time now) {
  if (!incidents.incidents().empty()) return incident_table(incidents.incidents(), now);
  return state == "all" ? "No incidents.\n" : fmt::format("No {} incidents.\n", state);
}

std::string render_explanation(const api::Incident& incident, Time now) {
  std::string text = printable(incident.summary()) + "\n";
  text += wrap(fmt::format("{}: {}, {}, severity {}", incident.id(), incident.kind(),
                           incident.state(), incident.severity()),
               "  ");
  text += times_of(incident, now);

  Table suspects({">", "", ""});
  for (const api::Suspect& suspect : incident.suspects()) {
    suspects.add({confidence_of(suspect), suspect.type(), suspect.name()});
  }
  text += "\nSuspects\n" + suspects.text("  ") + "\nEvidence\n";
  for (const api::Evidence& evidence : incident.evidence()) text += wrap(evidence.text(), "  - ");

  if (!incident.ruled_out().empty()) {
    Table ruled_out({"", ""});
    for (const api::RuledOut& entry : incident.ruled_out())
      ruled_out.add({entry.name(), entry.reason()});
    text += "\nRuled out\n" + ruled_out.text("  ");
  }
  if (incident.state() == "open") text += "\nNext step\n" + wrap(incident.advice(), "  ");
  if (incident.timeline_size() > 1) {
    text += "\nTimeline\n";
    for (const api::Event& event : incident.timeline()) {
      text += wrap(event.text(), fmt::format("  {}  ", format_time(from_timestamp(event.at()))));
    }
  }
  return text;
}

}  // namespace fabricscope::cli
