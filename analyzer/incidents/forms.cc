#include "analyzer/incidents/forms.h"

#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

constexpr int kMostEarlierForms = 8;
// A finding that began no later than this after the last is only a better view of the same fault.
constexpr Duration kSameOnsetWithin = 15s;

bool is_a_device(const api::Suspect& it) { return it.type() == "switch" || it.type() == "host"; }

}  // namespace

void keep_earlier_forms(const api::Incident& before, Time now, api::Incident& incident) {
  *incident.mutable_earlier() = before.earlier();
  const bool widened = is_a_device(incident.suspects(0)) && !is_a_device(before.suspects(0)) &&
                       before.suspects(0).type() != "job";
  const auto& since =
      before.earlier().empty() ? before.opened_at() : before.earlier().rbegin()->until();
  if ((!widened && incident.kind() == before.kind()) ||
      from_timestamp(incident.opened_at()) <= from_timestamp(since) + kSameOnsetWithin)
    return;
  // The first stays, and the one after the oldest that goes takes its time.
  if (incident.earlier_size() == kMostEarlierForms)
    incident.mutable_earlier()->DeleteSubrange(1, 1);
  api::EarlierForm& form = *incident.add_earlier();
  *form.mutable_until() = incident.opened_at();
  *form.mutable_replaced_at() = to_timestamp(now);
  form.set_kind(before.kind());
  form.set_summary(before.summary());
  form.set_base_severity(before.base_severity());
  *form.mutable_suspect() = before.suspects(0);
  form.set_widened(widened);
}

std::vector<api::Incident> forms_of(const api::Incident& incident) {
  std::vector<api::Incident> forms;
  google::protobuf::Timestamp since = incident.opened_at();
  for (const api::EarlierForm& it : incident.earlier()) {
    api::Incident& form = forms.emplace_back();
    form.set_id(incident.id());
    form.set_state("resolved");
    form.set_kind(it.kind());
    form.set_summary(it.summary());
    form.set_base_severity(it.base_severity());
    *form.add_suspects() = it.suspect();
    *form.mutable_affected_jobs() = incident.affected_jobs();
    *form.mutable_opened_at() = std::exchange(since, it.until());
    *form.mutable_last_seen_at() = it.until();
  }
  *forms.emplace_back(incident).mutable_opened_at() = since;
  return forms;
}

Time widened_at(const api::Incident& incident) {
  Time at;
  for (const api::EarlierForm& it : incident.earlier()) {
    if (it.widened()) at = from_timestamp(it.replaced_at());
  }
  return at;
}

}  // namespace fabricscope::analyzer
