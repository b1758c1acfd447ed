#include <optional>

#include <fmt/core.h>
#include <fmt/format.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

// An open incident that has gone unseen for this long says so.
constexpr Duration kNoLongerSeen = 30s;
constexpr int kSuspectsShown = 12;
constexpr size_t kJobsShown = 20;
constexpr const char* kBetweenIncidents = "\n----\n";

std::string ago(const google::protobuf::Timestamp& time, Time now) {
  return format_duration(now - from_timestamp(time)) + " ago";
}

std::string when(const google::protobuf::Timestamp& time, std::optional<Time> now) {
  const std::string text = format_time(from_timestamp(time));
  return now ? fmt::format("{} ({})", text, ago(time, *now)) : text;
}

// Every digit that the API gives, so that 0.9999 does not read as certainty.
std::string confidence_text(double confidence) {
  return confidence < 0.00005 ? "<0.01%" : fmt::format("{:.2f}%", confidence * 100);
}

std::string heading_of(const api::Incident& incident, bool with_state) {
  return printable(incident.summary()) + "\n" +
         wrap(fmt::format("{}: {}, {}severity {}", incident.id(), incident.kind(),
                          with_state ? incident.state() + ", " : "", incident.severity()),
              "  ") +
         (incident.impact().reason().empty() ? "" : wrap(incident.impact().reason(), "  "));
}

std::string times_of(const api::Incident& incident, std::optional<Time> now) {
  Table times({"", ""});
  times.add({"Began", when(incident.opened_at(), now)});
  times.add({"Detected", incident.in_hindsight()
                             ? "in hindsight, from reports that waited out an outage"
                             : format_duration(from_timestamp(incident.detected_at()) -
                                               from_timestamp(incident.opened_at())) +
                                   " later"});
  times.add({"Last seen", when(incident.last_seen_at(), now)});
  if (incident.has_resolved_at()) times.add({"Resolved", when(incident.resolved_at(), now)});
  if (incident.has_silenced_by()) times.add({"Silenced by", incident.silenced_by()});
  if (!incident.actions().empty())
    times.add({"Actions", list_of({incident.actions().begin(), incident.actions().end()})});
  if (const api::Impact& impact = incident.impact();
      impact.capacity_left() < 1 && impact.has_capacity_left()) {
    times.add({"Capacity", fmt::format("{} has {} of its uplinks left", impact.capacity_at(),
                                       format_percent(impact.capacity_left()))});
  }
  if (incident.has_acknowledged()) {
    const api::Remark& it = incident.acknowledged();
    times.add({"Acknowledged", fmt::format("{} by {}{}{}", when(it.at(), now), it.by(),
                                           it.text().empty() ? "" : ": ", it.text())});
  }
  std::string text = times.text("  ");
  if (now && incident.state() == "open" &&
      *now - from_timestamp(incident.last_seen_at()) > kNoLongerSeen) {
    text += "  It stays open until there is evidence that it is over.\n";
  }
  return text;
}

std::string suspects_of(const api::Incident& incident) {
  Table shown({">", "", ""});
  double rest = 0;
  for (int at = 0; at < incident.suspects_size(); ++at) {
    const api::Suspect& suspect = incident.suspects(at);
    if (at < kSuspectsShown) {
      shown.add({confidence_text(suspect.confidence()), suspect.type(), suspect.name()});
    } else {
      rest += suspect.confidence();
    }
  }
  if (incident.suspects_size() <= kSuspectsShown) return shown.text("  ");
  return shown.text("  ") + fmt::format("  and {} more, with {} in all; --json lists them\n",
                                        format_count(incident.suspects_size() - kSuspectsShown),
                                        confidence_text(std::min(rest, 1.0)));
}

// For the first suspect.
std::string places_of(const api::Incident& incident) {
  if (incident.suspects().empty()) return "";
  const api::Suspect& suspect = incident.suspects(0);
  Table places({"", ""});
  for (const api::Place& it : suspect.places()) {
    std::vector<std::string> parts;
    if (!it.rack().empty()) parts.push_back("rack " + it.rack());
    if (!it.position().empty()) parts.push_back("position " + it.position());
    places.add({it.port().empty() ? it.device() : it.device() + ":" + it.port(),
                parts.empty() ? "not known" : fmt::format("{}", fmt::join(parts, ", "))});
  }
  if (suspect.has_label()) places.add({"Cable label", suspect.label()});
  return suspect.places().empty() && !suspect.has_label() ? "" : "\nWhere\n" + places.text("  ");
}

std::string jobs_of(const api::Incident& incident) {
  if (incident.affected_jobs().empty()) return "";
  const auto& ids = incident.affected_jobs();
  std::string text =
      "\nJobs affected\n" + wrap(list_of({ids.begin(), ids.end()}, kJobsShown), "  ");
  if (incident.has_slowdown())
    text += fmt::format("  Slowdown  {:.2f} times\n", incident.slowdown());
  return text + (incident.has_network() ? wrap(incident.network(), "  Network   ") : "");
}

std::string reasoning_of(const api::Incident& incident) {
  std::string text = "\nSuspects\n" + suspects_of(incident) + places_of(incident) +
                     jobs_of(incident) + "\nEvidence\n";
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
  if (!incident.notes().empty()) text += "\nNotes\n";
  for (const api::Remark& it : incident.notes()) {
    text += wrap(fmt::format("{}: {}", it.by(), it.text()),
                 fmt::format("  {}  ", format_time(from_timestamp(it.at()))));
  }
  return text;
}

}  // namespace

std::string incident_table(const google::protobuf::RepeatedPtrField<api::Incident>& incidents,
                           Time now) {
  Table table({"ID", "STATE", "SEVERITY", "KIND", "BEGAN", ">CONFIDENCE", "SUMMARY"});
  for (const api::Incident& incident : incidents) {
    table.add(
        {incident.id(),
         incident.state() == "open" && incident.has_acknowledged() ? "acked" : incident.state(),
         incident.has_silenced_by() ? "silenced" : incident.severity(), incident.kind(),
         ago(incident.opened_at(), now),
         incident.suspects().empty() ? "" : confidence_text(incident.suspects(0).confidence()),
         incident.summary() + (incident.in_hindsight() ? " (found in hindsight)" : "")});
  }
  return table.text();
}

std::string render_incidents(const api::Incidents& incidents, const std::string& state, Time now) {
  std::string text = state == "all" ? "No incidents.\n" : fmt::format("No {} incidents.\n", state);
  if (!incidents.incidents().empty()) text = incident_table(incidents.incidents(), now);
  if (incidents.has_next())
    text += fmt::format("There may be more: add --after {}\n", printable(incidents.next()));
  for (const std::string& warning : incidents.warnings()) text += wrap(warning, "Warning: ");
  return text;
}

std::string render_explanation(const api::Incident& incident, Time now) {
  return heading_of(incident, true) + times_of(incident, now) + reasoning_of(incident);
}

std::string render_analysis(const api::Incidents& found) {
  std::string text = wrap(found.summary(), "");
  for (const api::Incident& incident : found.incidents()) {
    text += kBetweenIncidents + heading_of(incident, false) + reasoning_of(incident);
  }
  return text;
}

std::string render_replay(const api::Incidents& found) {
  std::string text = wrap(found.summary(), "");
  for (const api::Incident& incident : found.incidents()) {
    text += kBetweenIncidents + heading_of(incident, true) + times_of(incident, std::nullopt) +
            reasoning_of(incident);
  }
  return text;
}

}  // namespace fabricscope::cli
