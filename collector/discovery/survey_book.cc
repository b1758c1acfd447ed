#include "collector/discovery/survey_book.h"

#include <fmt/core.h>

#include "common/fabric/topology.h"

namespace fabricscope::collector {
namespace {

// Far above a chassis switch with every port split and every VLAN routed.
constexpr int kMostSurveyedPorts = 16384;
constexpr size_t kMostSurveyBytes = 1 << 20;
// Ten times the hosts and switches of the largest fabric.
constexpr size_t kMostSurveyedDevices = 1 << 18;

void add_port(SurveyBook::Entry& entry, const wire::Survey::Port& port, Stamp since, Stamp listed) {
  *entry.mutable_survey()->add_ports() = port;
  entry.add_since_s(since);
  entry.add_listed_s(listed);
}

SurveyBook::Entry without_ports(const wire::Survey& survey, Stamp seen) {
  SurveyBook::Entry entry;
  entry.mutable_survey()->set_device(survey.device());
  entry.mutable_survey()->set_is_host(survey.is_host());
  entry.mutable_survey()->set_infiniband(survey.infiniband());
  entry.set_seen_s(seen);
  return entry;
}

}  // namespace

std::optional<std::string> survey_problem(const wire::Survey& survey) {
  if (const auto problem = device_name_problem(survey.device())) return "its name " + *problem;
  if (survey.ports_size() > kMostSurveyedPorts)
    return fmt::format("it has over {} ports", kMostSurveyedPorts);
  if (survey.ByteSizeLong() > kMostSurveyBytes)
    return fmt::format("it is over {} bytes", kMostSurveyBytes);
  return std::nullopt;
}

SurveyBook::SurveyBook(const stored::Sightings& sightings) {
  for (const Entry& it : sightings.surveys()) {
    const int ports = it.survey().ports_size();
    if (it.since_s_size() == ports && it.listed_s_size() == ports)
      entries_[it.survey().device()] = it;
  }
}

void SurveyBook::save(Stamp oldest, stored::Sightings& sightings) const {
  for (const auto& [device, entry] : entries_) {
    if (entry.seen_s() < oldest) continue;
    Entry& kept = *sightings.add_surveys() = without_ports(entry.survey(), entry.seen_s());
    for (int at = 0; at < entry.survey().ports_size(); ++at) {
      if (entry.listed_s(at) >= oldest)
        add_port(kept, entry.survey().ports(at), entry.since_s(at), entry.listed_s(at));
    }
  }
}

bool SurveyBook::has_room_for(const std::string& device) const {
  return entries_.size() < kMostSurveyedDevices || entries_.contains(device);
}

bool SurveyBook::add(Stamp now, const wire::Survey& survey) {
  if (!has_room_for(survey.device())) return false;
  Entry& old = entries_[survey.device()];
  std::map<std::string, int> earlier;
  for (int at = 0; at < old.survey().ports_size(); ++at)
    earlier[old.survey().ports(at).name()] = at;
  // A port that is listed now is told from one that is remembered by this time.
  now = std::max(now, old.seen_s() + 1);
  Entry next = without_ports(survey, now);
  std::map<std::string, wire::Survey::Port> ports;
  for (const wire::Survey::Port& port : survey.ports()) {
    if (!port_name_problem(port.name())) ports[port.name()] = port;
  }
  if (old.ByteSizeLong() <= kMostSurveyBytes) {
    for (const auto& [name, at] : earlier) ports.try_emplace(name);
  }
  bool news = false;
  for (auto& [name, port] : ports) {
    const auto known = earlier.find(name);
    if (known == earlier.end()) {
      add_port(next, port, now, now);
      continue;
    }
    const int at = known->second;
    const wire::Survey::Port& was = old.survey().ports(at);
    const bool remembered = port.name().empty() || (was.has_neighbour() && !port.has_neighbour());
    if (port.name().empty()) port = was;
    if (remembered && was.has_neighbour()) *port.mutable_neighbour() = was.neighbour();
    const bool unbroken =
        old.listed_s(at) == old.seen_s() &&
        port.neighbour().SerializeAsString() == was.neighbour().SerializeAsString();
    news |= !remembered && !unbroken;
    add_port(next, port, remembered || unbroken ? old.since_s(at) : now,
             remembered ? old.listed_s(at) : now);
  }
  news |= next.survey().SerializeAsString() != old.survey().SerializeAsString();
  old = std::move(next);
  return news;
}

bool SurveyBook::note_polled(Stamp now, const std::string& switch_name) {
  if (!has_room_for(switch_name)) return false;
  Entry& entry = entries_[switch_name];
  const bool fresh = !entry.has_survey();
  entry.mutable_survey()->set_device(switch_name);
  if (entry.survey().ports().empty()) entry.set_seen_s(now);
  return fresh;
}

}  // namespace fabricscope::collector
