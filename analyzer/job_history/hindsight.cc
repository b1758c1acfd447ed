#include "analyzer/job_history/hindsight.h"

#include "analyzer/job_history/job_view.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// After an incident opens, the job's paths are probed and the history records the result.
constexpr Duration kConclusionSettles = 15s;

template <class Texts>
bool names(const Texts& texts, const std::string& wanted) {
  return std::find(texts.begin(), texts.end(), wanted) != texts.end();
}

bool affected_during(const api::Incident& incident, const std::string& id, Time from, Time to) {
  return names(incident.affected_jobs(), id) && from_timestamp(incident.opened_at()) <= to &&
         (incident.state() == "open" || from_timestamp(incident.last_seen_at()) >= from);
}

bool tells_of(const api::JobView& view, const api::Incident& incident) {
  if (incident.kind() == "job_hang") return view.verdict() == "hang";
  if (incident.kind() == "straggler")
    return view.verdict() == "straggler" || view.verdict() == "slow_network";
  return names(view.fabric().incidents(), incident.id());
}

// Until when an entry may come that tells what `view` does not of the incidents of that time.
Time settled_after(Time time, const api::JobView& view, std::span<const api::Incident> incidents) {
  Time settled = time;
  for (const api::Incident& it : incidents) {
    if (!affected_during(it, view.id(), time, time) || tells_of(view, it)) continue;
    const Time detected = from_timestamp(it.detected_at());
    settled = std::max(settled, std::clamp(from_timestamp(it.last_seen_at()),
                                           detected + JobHistory::kShortestEntry + 1s,
                                           detected + kConclusionSettles));
  }
  return settled;
}

// The first entry that has caught up with that time, and no later one, which may be of other
// trouble.
Result<api::JobView> catch_up(JobHistory& history, api::JobView view, Time time,
                              std::span<const api::Incident> incidents) {
  for (Time after = time;; after = from_timestamp(view.at())) {
    auto next = history.after(view.id(), after);
    FABRICSCOPE_TRY(next);
    if (!*next || from_timestamp((*next)->at()) > settled_after(time, view, incidents) ||
        (*next)->started_at().seconds() != view.started_at().seconds())
      return view;
    view = std::move(**next);
  }
}

// For a time before the job's first entry.
api::JobView before_the_record(api::JobView first, Time time) {
  const Time started = from_timestamp(first.started_at());
  forget_diagnosis(first, time < started ? fmt::format("The job had not started; it started at {}.",
                                                       format_time(started))
                                         : fmt::format("Nothing is on record of the job before {}.",
                                                       format_time(from_timestamp(first.at()))));
  return first;
}

}  // namespace

Result<std::optional<api::JobView>> look_back(JobHistory& history, const std::string& id, Time time,
                                              std::span<const api::Incident> incidents) {
  const auto then = history.until(id, time);
  FABRICSCOPE_TRY(then);
  std::optional<api::JobView> view = *then;
  if (!view) {
    const auto first = history.after(id, time);
    FABRICSCOPE_TRY(first);
    view = *first;
    if (view) view = before_the_record(*view, time);
    return view;
  }
  if (view->has_ended_at()) {
    const Time ended = from_timestamp(view->ended_at());
    if (time > ended) view->add_warnings(fmt::format("It had ended at {}.", format_time(ended)));
    time = std::min(time, ended);
  }

  const auto with_hindsight = catch_up(history, *view, time, incidents);
  const auto in_gap = history.is_in_gap(time);
  FABRICSCOPE_TRY(with_hindsight);
  FABRICSCOPE_TRY(in_gap);
  // A job that is still followed would have had another entry by then.
  const bool lost_track =
      time - from_timestamp(view->at()) > JobHistory::kRestateEvery + JobHistory::kLongestTickGap;
  if (*in_gap || lost_track) {
    forget_diagnosis(*view, "There is no evidence of that time.");
  } else if (with_hindsight->at().seconds() > view->at().seconds()) {
    view = *with_hindsight;
  }
  for (const api::Incident& it : incidents) {
    if (affected_during(it, id, time, time) || names(view->fabric().incidents(), it.id()))
      *view->add_incidents() = it;
  }
  return view;
}

void add_incidents_of_run(std::span<const api::Incident> incidents, api::JobView& view) {
  // An id may be used again, by a later run.
  const Time ended = view.has_ended_at() ? from_timestamp(view.ended_at()) : Time::max();
  for (const api::Incident& it : incidents) {
    if (affected_during(it, view.id(), from_timestamp(view.started_at()), ended) ||
        names(view.fabric().incidents(), it.id())) {
      *view.add_incidents() = it;
    }
  }
}

}  // namespace fabricscope::analyzer
