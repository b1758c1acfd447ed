#pragma once

#include <string>

#include "common/base/time.h"
#include "proto/api.pb.h"

// The analyzer's replies as text for people. Ages are counted back from `now`.
namespace fabricscope::cli {

struct StatusLists {
  bool nics = false;
  bool counters = false;
};

std::string render_status(const api::Status& status, StatusLists lists, Time now);
std::string render_incidents(const api::Incidents& incidents, const std::string& state, Time now);
std::string render_explanation(const api::Incident& incident, Time now);
std::string render_coverage(const api::Coverage& coverage, bool list_all);
std::string render_paths(const api::Paths& paths, Time now);
std::string render_port(const api::PortView& view, Time now);
std::string render_top(const api::Top& top);
std::string render_shape(const api::TopologyShape& shape);
std::string render_diff(const api::TopologyDiff& diff);
std::string render_history(const api::TopologyVersions& versions);
std::string render_check(const api::Check& check, Time now);

// The summary, and each incident in full. Offline evidence has no times, and a replay no ages.
std::string render_analysis(const api::Incidents& found);
std::string render_replay(const api::Incidents& found);

// "2 named switches, 4 known from traces and 1 group of NICs"
std::string makeup_text(const api::TopologyMakeup& makeup);
// Both ends of a cable, side by side and by the minute.
std::string counter_tables(const api::PortView& view, Time now);
std::string incident_table(const google::protobuf::RepeatedPtrField<api::Incident>& incidents,
                           Time now);

}  // namespace fabricscope::cli
