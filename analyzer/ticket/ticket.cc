#include "analyzer/ticket/ticket.h"

#include "analyzer/detect/suspects.h"
#include "analyzer/ticket/parts.h"
#include "analyzer/ticket/service_state.h"
#include "analyzer/ticket/steps.h"
#include "analyzer/ticket/text.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::ticket {
namespace {

// Every text in it, however deep. Its messages hold no maps, and none holds itself.
void make_plain(api::Ticket& ticket) {
  using google::protobuf::FieldDescriptor;
  std::vector<google::protobuf::Message*> waiting{&ticket};
  while (!waiting.empty()) {
    google::protobuf::Message* message = waiting.back();
    waiting.pop_back();
    const google::protobuf::Reflection& access = *message->GetReflection();
    std::vector<const FieldDescriptor*> fields;
    access.ListFields(*message, &fields);
    for (const FieldDescriptor* field : fields) {
      const bool is_text = field->type() == FieldDescriptor::TYPE_STRING;
      if (!field->is_repeated()) {
        if (is_text) access.SetString(message, field, plain(access.GetString(*message, field)));
        continue;
      }
      for (int at = 0; at < access.FieldSize(*message, field); ++at) {
        if (is_text) {
          access.SetRepeatedString(message, field, at,
                                   plain(access.GetRepeatedString(*message, field, at)));
        } else {
          waiting.push_back(access.MutableRepeatedMessage(message, field, at));
        }
      }
    }
  }
}

std::string request_while_open(Cause cause, const api::Incident& incident,
                               const api::Ticket& ticket) {
  if (cause == Cause::kJob) {
    const char* network = incident.network() == "cleared" ? "has been cleared"
                                                          : "has been neither blamed nor cleared";
    return fmt::format("No hardware fault has been found. This is about a job, and the network {}.",
                       incident.network() == "implicated" ? "is implicated" : network);
  }
  if (cause == Cause::kSilentAgent || cause == Cause::kHostStall)
    return "No fault has been found in the network. Please look at this host; replace nothing yet.";
  if (cause == Cause::kMiscabling) return "Please move the plugs below. Nothing needs replacing.";
  const Finding finding = finding_for(cause);
  if (finding == Finding::kNotHardware)
    return "This is not a hardware fault: it comes from traffic or settings. Replace nothing.";
  if (finding == Finding::kProvider) {
    return "For the provider, or whoever runs the switches: please find and repair this fault. It "
           "was measured from the hosts, which cannot see the switches or their cables.";
  }
  if (ticket.ambiguous()) {
    return fmt::format(
        "The evidence cannot tell {} apart. Please find out which is at fault before replacing "
        "anything.",
        count_of(ticket.parts_size() + ticket.suspects_left_out(), "suspect"));
  }
  return finding == Finding::kHardware
             ? "This is a hardware fault. Please repair it by the steps below."
             : "The place of the fault is known, but not whether hardware is to blame. Please "
               "follow the steps below, which find that out before anything is replaced.";
}

std::string request_of(Cause cause, const api::Incident& incident, const api::Ticket& ticket) {
  if (incident.has_part_of()) {
    return fmt::format(
        "Do nothing on this ticket. It turned out to be part of {}, whose ticket "
        "takes its place.",
        incident.part_of());
  }
  if (!incident.has_resolved_at()) return request_while_open(cause, incident, ticket);
  return fmt::format(
      "This incident is closed, and HISTORY says why. No work is asked for unless it comes back.{}",
      finding_for(cause) == Finding::kNotHardware ? " No hardware fault was found." : "");
}

void add_notes_for_operator(const api::Incident& incident, const Present& present,
                            api::Ticket& ticket) {
  for (const api::Action& it : present.actions) {
    if (it.incident().id() != incident.id() || it.dry_run() || !it.has_applied_at()) continue;
    ticket.add_for_operator(
        fmt::format("After the repair, `fabricscope repaired {}` brings on its trial.{}", it.id(),
                    it.needs_repair() ? "" : " Until then, a silence on it keeps the trials off."));
  }
  if (incident.has_silenced_by())
    ticket.add_for_operator(fmt::format("It is silenced by {}.", incident.silenced_by()));
  ticket.add_for_operator(fmt::format(
      "`fabricscope explain {}` shows {}.", incident.id(),
      incident.has_resolved_at() ? "the diagnosis"
                                 : "the diagnosis, and whether the incident has resolved"));
}

// Recovery gives an incident back its kind when a hook has disabled the link, but not its evidence.
api::Incident with_earlier_diagnosis(api::Incident incident, const api::TicketRecord& record) {
  if (!record.has_before_down()) return incident;
  const api::Incident& before = record.before_down();
  if (incident.kind() == "link_down") {
    incident.add_evidence()->set_text(
        fmt::format("Before it went down, as of {}: {}. What follows is from then.",
                    format_time(from_timestamp(before.last_seen_at())), before.summary()));
    for (const api::Evidence& it : before.evidence()) incident.add_evidence()->set_text(it.text());
    return incident;
  }
  incident.set_kind(before.kind());
  incident.set_summary(before.summary());
  incident.set_advice(before.advice());
  incident.set_loss_ratio(before.loss_ratio());
  *incident.mutable_last_seen_at() = before.last_seen_at();
  *incident.mutable_suspects() = before.suspects();
  *incident.mutable_evidence() = before.evidence();
  *incident.mutable_ruled_out() = before.ruled_out();
  return incident;
}

}  // namespace

api::Ticket write_ticket(const api::Incident& shown, const api::TicketRecord& record,
                         const Present& present) {
  const api::Incident incident = with_earlier_diagnosis(shown, record);
  const Cause cause = cause_of(incident);
  api::Ticket ticket;
  ticket.set_incident(incident.id());
  ticket.set_kind(incident.kind());
  ticket.set_state(incident.state());
  ticket.set_severity(incident.severity());
  ticket.set_summary(incident.summary());
  *ticket.mutable_written_at() = to_timestamp(present.now);
  *ticket.mutable_opened_at() = incident.opened_at();
  *ticket.mutable_detected_at() = incident.detected_at();
  *ticket.mutable_last_seen_at() = incident.last_seen_at();
  if (incident.has_resolved_at()) *ticket.mutable_resolved_at() = incident.resolved_at();
  if (present.stale) ticket.set_stale(*present.stale);

  add_parts(incident, record, present.evidence, ticket);
  for (api::TicketPart& it : *ticket.mutable_parts()) add_service_state(incident, present, it);
  ticket.set_ambiguous(!involves_all_suspects(cause) &&
                       ticket.parts_size() + ticket.suspects_left_out() > 1 &&
                       ticket.parts(0).confidence() < analyzer::SuspectOptions().clear_confidence);
  const bool is_in_doubt = ticket.ambiguous() && finding_for(cause) == Finding::kHardware;
  ticket.set_cause(word_for(cause));
  ticket.set_finding(word_for(is_in_doubt ? Finding::kUndecided : finding_for(cause)));
  ticket.set_request(request_of(cause, incident, ticket));

  for (const api::Evidence& it : incident.evidence()) ticket.add_evidence(it.text());
  for (const api::RuledOut& it : incident.ruled_out())
    ticket.add_ruled_out(fmt::format("{}: {}.", it.name(), it.reason()));
  *ticket.mutable_timeline() = incident.timeline();
  if (!incident.has_part_of()) {
    for (std::string& it : steps_for(cause, incident, ticket)) ticket.add_steps(std::move(it));
    for (std::string& it : verification_for(cause, incident, ticket))
      ticket.add_verification(std::move(it));
  }
  for (std::string& it : unknowns_of(cause, ticket)) ticket.add_unknown(std::move(it));
  add_notes_for_operator(incident, present, ticket);
  make_plain(ticket);
  ticket.set_text(text_of(ticket));
  return ticket;
}

}  // namespace fabricscope::ticket
