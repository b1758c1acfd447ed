#pragma once

#include "analyzer/probing/follow_up.h"
#include "analyzer/recovery/journal.h"
#include "analyzer/recovery/situation.h"

// Maintenance: what has been announced, or what a scheduler is working on, is no news.
namespace fabricscope::recovery {

// The `source` of a silence that is no scheduler's.
inline constexpr const char* kOperatorSource = "operator";

namespace silence_state {
inline constexpr const char* kPending = "pending";
inline constexpr const char* kActive = "active";
inline constexpr const char* kSettling = "settling";
inline constexpr const char* kEnded = "ended";
}  // namespace silence_state

// Returns its id. The same request again, within the second, is the same silence.
Result<std::string> add_silence(const Situation& situation, const api::SilenceRequest& request,
                                Silences& silences);
Result<> end_silence(Time now, const std::string& by, stored::Silence& silence);

// Begins, ends and retires them, follows the schedulers' lists, and makes the comparisons.
void follow_silences(const Situation& situation, Silences& silences);

// Those that the topology still has.
std::vector<Component> components_of(const Topology& topology, const stored::Silence& silence);
std::vector<LinkId> cables_in_maintenance(const Topology& topology, const Silences& silences);
// What is being compared needs fresh paths.
std::vector<analyzer::Comeback> comebacks_of(const Topology& topology, const Silences& silences);

}  // namespace fabricscope::recovery
