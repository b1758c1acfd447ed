#include "agent/jobs/standing_events.h"

namespace fabricscope::agent {

bool StandingEvents::add(wire::LogEvent event) {
  const int64_t at_us = event.at_us();
  event.clear_at_us();
  const bool is_call = event.has_call_count();
  const std::string content = is_call ? "" : event.SerializeAsString();
  auto& places = places_[event.body_case()];
  auto place = places.find(content);
  if (place == places.end()) {
    size_t& bytes = bytes_[event.body_case()];
    if (places.size() == kMostOfKind || bytes + content.size() > kMostBytesOfKind) return false;
    bytes += content.size();
    place = places.emplace(content, entries_.size()).first;
    entries_.push_back({event});
    entries_.back().event.set_at_us(at_us);
  }
  Entry& entry = entries_[place->second];
  entry.changed = true;
  if (entry.event.count() < UINT32_MAX) entry.event.set_count(entry.event.count() + 1);
  if (is_call) entry.event.set_call_count(std::max(entry.event.call_count(), event.call_count()));
  return true;
}

void StandingEvents::report(const std::string& job, bool all, wire::JobReport& report) {
  for (Entry& entry : entries_) {
    if (!std::exchange(entry.changed, false) && !all) continue;
    wire::LogEvent& event = *report.add_events();
    event = entry.event;
    event.set_job(job);
  }
}

}  // namespace fabricscope::agent
