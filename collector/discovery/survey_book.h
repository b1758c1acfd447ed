#pragma once

#include <map>
#include <optional>
#include <string>

#include "collector/discovery/stamps.h"
#include "proto/discovery.pb.h"

namespace fabricscope::collector {

// Why a survey is malformed; nothing when it is sound.
std::optional<std::string> survey_problem(const wire::Survey& survey);

// The latest survey of each device. A port whose link is down hears no neighbour, and is still
// cabled to the one that it heard last.
class SurveyBook {
 public:
  using Entry = stored::Sightings::Surveyed;

  SurveyBook() = default;
  explicit SurveyBook(const stored::Sightings& sightings);
  // Leaves out what has not been seen since `oldest`.
  void save(Stamp oldest, stored::Sightings& sightings) const;

  // Both return whether there is news.
  bool add(Stamp now, const wire::Survey& survey);
  // Its counters are read, so its ports' names must not be given up for their addresses.
  bool note_polled(Stamp now, const std::string& switch_name);

  // By device. Each has as many times as ports.
  const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  bool has_room_for(const std::string& device) const;
  std::map<std::string, Entry> entries_;
};

}  // namespace fabricscope::collector
