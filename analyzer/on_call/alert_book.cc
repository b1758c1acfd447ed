#include "analyzer/on_call/alert_book.h"

#include <algorithm>

#include "analyzer/incidents/forms.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostNamedInAnAlert = 5;

std::string text_at(const google::protobuf::Map<std::string, std::string>& map,
                    const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? "" : found->second;
}

bool have_the_same_labels(const stored::Alert& a, const stored::Alert& b) {
  return a.labels_size() == b.labels_size() && std::ranges::all_of(a.labels(), [&](const auto& it) {
           return text_at(b.labels(), it.first) == it.second;
         });
}

std::string location_text(const api::Suspect& suspect) {
  std::vector<std::string> places;
  for (const api::Place& it : suspect.places()) {
    if (it.rack().empty() && it.position().empty()) continue;
    places.push_back(fmt::format("{} at {}{}{}", it.device(), it.rack(),
                                 it.rack().empty() || it.position().empty() ? "" : " ",
                                 it.position()));
  }
  if (suspect.has_label()) places.push_back("cable " + suspect.label());
  return list_of(places);
}

}  // namespace

AlertBook::AlertBook(AlertSettings settings, const stored::Alerts& saved)
    : settings_(std::move(settings)), resolved_(saved.resolved().begin(), saved.resolved().end()) {
  for (const stored::Alert& it : saved.firing()) firing_[text_at(it.labels(), "incident")] = it;
}

void AlertBook::describe(const api::Incident& incident, stored::Alert& alert) const {
  const auto annotate = [&](const char* name, const std::string& text) {
    if (!text.empty()) (*alert.mutable_annotations())[name] = printable(text);
  };
  std::vector<std::string> suspects;
  for (const api::Suspect& it : incident.suspects())
    suspects.push_back(fmt::format("{} ({:.2f}%)", it.name(), 100 * it.confidence()));
  annotate("summary", incident.summary());
  annotate("description", incident.advice());
  annotate("impact", incident.impact().reason());
  annotate("suspects", list_of(suspects, kMostNamedInAnAlert));
  annotate("present_kind", incident.kind());
  annotate("jobs", list_of({incident.affected_jobs().begin(), incident.affected_jobs().end()},
                           kMostNamedInAnAlert));
  annotate("acknowledged_by", incident.acknowledged().by());
  if (!incident.suspects().empty()) annotate("location", location_text(incident.suspects(0)));
  if (!incident.evidence().empty()) annotate("evidence", incident.evidence(0).text());
  if (!settings_.runbook_url.empty())
    annotate("runbook_url", settings_.runbook_url + "#" + incident.kind());
  if (!settings_.page_url.empty())
    alert.set_generatorurl(settings_.page_url + "/#incident=" + incident.id());
}

void AlertBook::resolve(Time now, stored::Alert alert) {
  *alert.mutable_endsat() = to_timestamp(std::max(now, from_timestamp(alert.startsat())));
  const std::string summary = text_at(alert.annotations(), "summary");
  alert.clear_annotations();
  (*alert.mutable_annotations())["summary"] = summary;
  resolved_.push_back(std::move(alert));
  ++revision_;
}

void AlertBook::step(Time now, std::span<const api::Incident> open, bool is_behind) {
  std::vector<const api::Incident*> wanted;
  for (const api::Incident& it : open) {
    if (!it.has_silenced_by() && settings_.severities.contains(it.severity()))
      wanted.push_back(&it);
  }
  std::ranges::stable_sort(wanted, std::greater(), [&](const api::Incident* it) {
    return std::pair(it->severity() == "page", firing_.contains(it->id()));
  });
  left_out_ = wanted.size() - std::min(wanted.size(), kMostFiring);
  wanted.resize(wanted.size() - left_out_);

  std::map<std::string, stored::Alert> before = std::exchange(firing_, {});
  const std::map<std::string, Time> waited = std::exchange(waiting_, {});
  for (const api::Incident* incident : wanted) {
    const auto known = before.find(incident->id());
    if (known == before.end() && is_behind) {
      const auto since = waited.find(incident->id());
      const Time first = waiting_[incident->id()] = since == waited.end() ? now : since->second;
      if (now - first < kWaitWhileBehind) continue;
    }
    stored::Alert& alert = firing_[incident->id()];
    auto& labels = *alert.mutable_labels();
    labels.insert(settings_.labels.begin(), settings_.labels.end());
    labels["alertname"] = "FabricscopeIncident";
    labels["incident"] = incident->id();
    labels["severity"] = incident->severity();
    if (const Time at = widened_at(*incident); at != Time()) labels["widened"] = format_time(at);
    labels["kind"] =
        known == before.end() ? incident->kind() : text_at(known->second.labels(), "kind");
    describe(*incident, alert);
    if (known != before.end() && have_the_same_labels(alert, known->second)) {
      *alert.mutable_startsat() = known->second.startsat();
      if (text_at(known->second.annotations(), "acknowledged_by") != incident->acknowledged().by())
        ++revision_;
      before.erase(known);
      continue;
    }
    labels["kind"] = incident->kind();
    std::erase_if(resolved_, [&](const stored::Alert& it) {
      return text_at(it.labels(), "incident") == incident->id() && have_the_same_labels(it, alert);
    });
    *alert.mutable_startsat() = to_timestamp(std::min(now, from_timestamp(incident->opened_at())));
    ++revision_;
  }
  for (auto& [id, alert] : before) resolve(now, std::move(alert));
  std::erase_if(resolved_, [&](const stored::Alert& it) {
    return now - from_timestamp(it.endsat()) > kResolvedKept;
  });
  if (resolved_.size() > kMostResolved)
    resolved_.erase(resolved_.begin(), resolved_.end() - kMostResolved);
}

void AlertBook::forget_what_all_have(Time told_at) {
  std::erase_if(resolved_, [&](const stored::Alert& it) {
    return from_timestamp(it.endsat()) + kResolvedResent < told_at;
  });
}

stored::Alerts AlertBook::to_save() const {
  stored::Alerts saved;
  for (const auto& [id, alert] : firing_) *saved.add_firing() = alert;
  saved.mutable_resolved()->Add(resolved_.begin(), resolved_.end());
  return saved;
}

std::vector<stored::Alert> AlertBook::to_send(Time now, Time told_at) const {
  std::vector<stored::Alert> alerts;
  for (const auto& [id, alert] : firing_)
    *alerts.emplace_back(alert).mutable_endsat() = to_timestamp(now + kHoldsFor);
  for (const stored::Alert& it : resolved_) {
    if (from_timestamp(it.endsat()) + kResolvedResent >= told_at) alerts.push_back(it);
  }
  return alerts;
}

}  // namespace fabricscope::analyzer
