#include "analyzer/report/report.h"

#include <map>
#include <numeric>
#include <set>

#include "analyzer/report/checkpoints.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostOffenders = 1000;
// A suspect that is less likely than not has not offended.
constexpr double kLikelierThanNot = 0.5;

struct Failure {
  struct Hurt {
    std::string job;
    JobRun during;
  };

  std::string type;
  std::string component;
  std::string cause;
  bool is_sure = false;
  bool interrupts = false;
  bool is_repaired = false;
  Interval span;  // to its repair, or the end of the period
  std::vector<Hurt> jobs;
};

using Failures = std::vector<const Failure*>;

double hours_in(Duration duration) { return to_seconds(duration) / 3600; }

// Both directions are one cable, whichever end the topology of the day listed first.
std::string component_of(const api::Suspect& suspect) {
  const std::string& name = suspect.name();
  const size_t arrow = std::min(name.find("<->"), name.find("->"));
  if (suspect.type() != "link" || arrow == std::string::npos) return name;
  const std::string one = name.substr(0, arrow);
  const std::string other = name.substr(name.find("->", arrow) + 2);
  return std::min(one, other) + "<->" + std::max(one, other);
}

// Whether it is of the sort that ends a job.
bool interrupts(const api::Incident& incident) {
  if (incident.kind() == "agent_silent") {
    return std::none_of(incident.evidence().begin(), incident.evidence().end(),
                        [](const api::Evidence& it) { return it.sent() > it.lost(); });
  }
  // A hang that the network caused has that cause's incident.
  return incident.base_severity() == "page" && incident.network() != "implicated";
}

Failure failure_of(const api::Incident& incident, Time until) {
  const api::Suspect& suspect = incident.suspects(0);
  const Time began = from_timestamp(incident.opened_at());
  const Time resolved = from_timestamp(incident.resolved_at());
  const bool is_repaired = incident.has_resolved_at() && resolved <= until;
  return {.type = suspect.type(),
          .component = component_of(suspect),
          .cause = incident.kind(),
          .is_sure = suspect.confidence() > kLikelierThanNot,
          .interrupts = interrupts(incident),
          .is_repaired = is_repaired,
          .span = {began, std::max(began, is_repaired ? resolved : until)}};
}

// A fault hurts a job while it is seen, and not while its link waits out of service.
Result<> add_jobs(const api::Incident& incident, const FindJobRun& find_run, Failure& failure,
                  std::set<std::string>& unknown) {
  const Time last_seen = std::min(failure.span.to, from_timestamp(incident.last_seen_at()));
  for (const std::string& id : incident.affected_jobs()) {
    const auto found = find_run(id, last_seen);
    FABRICSCOPE_TRY(found);
    const std::optional<JobRun>& run = *found;
    if (!run) unknown.insert(id);
    const Time from = run ? std::max(run->span.from, failure.span.from) : last_seen;
    const Time to = run ? std::min(run->span.to, last_seen) : last_seen;
    failure.jobs.push_back({id, {{from, std::max(from, to)}, run ? run->hosts : 0}});
  }
  return {};
}

// `visit(hours, hosts)` for the time that each adds to those before it.
template <class Visit>
void each_new_part(std::vector<JobRun> runs, Visit visit) {
  std::sort(runs.begin(), runs.end(),
            [](const JobRun& a, const JobRun& b) { return a.span.from < b.span.from; });
  Time reached = Time::min();
  for (const JobRun& it : runs) {
    if (it.span.to <= reached) continue;
    visit(hours_in(it.span.to - std::max(it.span.from, reached)), it.hosts);
    reached = it.span.to;
  }
}

// Between the two nearest, as spreadsheets have it.
double quantile_of(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - static_cast<double>(below));
}

api::FailureGroup sum_up(const Failures& failures) {
  api::FailureGroup group;
  std::vector<double> repairs_s;
  std::map<std::string_view, std::vector<JobRun>> by_component;
  std::map<std::string_view, std::vector<JobRun>> by_job;
  for (const Failure* it : failures) {
    if (it->is_repaired) repairs_s.push_back(to_seconds(it->span.length()));
    by_component[it->component].push_back({it->span});
    for (const Failure::Hurt& hurt : it->jobs) by_job[hurt.job].push_back(hurt.during);
    *group.mutable_last_failed_at() = to_timestamp(it->span.from);
  }
  group.set_failures(static_cast<uint32_t>(failures.size()));
  group.set_components(static_cast<uint32_t>(by_component.size()));
  group.set_unrepaired(static_cast<uint32_t>(failures.size() - repairs_s.size()));
  group.set_jobs(static_cast<uint32_t>(by_job.size()));
  for (const auto& [name, spans] : by_component) {
    each_new_part(spans, [&](double hours, uint32_t /*hosts*/) {
      group.set_faulty_hours(group.faulty_hours() + hours);
    });
  }
  for (const auto& [id, runs] : by_job) {
    each_new_part(runs, [&](double hours, uint32_t hosts) {
      group.set_job_hours(group.job_hours() + hours);
      group.set_job_host_hours(group.job_host_hours() + hours * hosts);
    });
  }
  if (repairs_s.empty()) return group;
  std::ranges::sort(repairs_s);
  group.set_mean_repair_seconds(std::reduce(repairs_s.begin(), repairs_s.end()) /
                                static_cast<double>(repairs_s.size()));
  group.set_median_repair_seconds(quantile_of(repairs_s, 0.5));
  group.set_p90_repair_seconds(quantile_of(repairs_s, 0.9));
  group.set_longest_repair_seconds(repairs_s.back());
  return group;
}

using GroupKey = std::pair<std::string, std::string>;

// The largest first.
template <class KeyOf>
std::vector<std::pair<GroupKey, Failures>> group_by(const Failures& failures, KeyOf key_of) {
  std::map<GroupKey, Failures> by_key;
  for (const Failure* it : failures) by_key[key_of(*it)].push_back(it);
  std::vector<std::pair<GroupKey, Failures>> groups(by_key.begin(), by_key.end());
  std::ranges::stable_sort(groups, std::greater(), [](const auto& it) { return it.second.size(); });
  return groups;
}

void add_offenders(Failures failures, api::Report& report) {
  std::erase_if(failures, [](const Failure* it) { return !it->is_sure; });
  for (const auto& [key, own] :
       group_by(failures, [](const Failure& it) { return GroupKey(it.type, it.component); })) {
    if (own.size() < 2) break;
    if (static_cast<size_t>(report.repeat_offenders_size()) == kMostOffenders) {
      report.add_warnings(fmt::format("Only the first {} repeat offenders are listed.",
                                      format_count(kMostOffenders)));
      break;
    }
    api::FailureGroup& group = *report.add_repeat_offenders() = sum_up(own);
    group.set_type(key.first);
    group.set_component(key.second);
    for (const auto& it : group_by(own, [](const Failure& one) { return GroupKey(one.cause, ""); }))
      group.add_causes(it.first.first);
  }
}

// What is already broken cannot interrupt a job again.
uint32_t count_interruptions(const Failures& failures) {
  std::map<std::string_view, Time> broken_until;
  uint32_t count = 0;
  for (const Failure* it : failures) {
    if (!it->interrupts) continue;
    const auto [until, is_first] = broken_until.try_emplace(it->component, it->span.to);
    if (is_first || it->span.from >= until->second) ++count;
    until->second = std::max(until->second, it->span.to);
  }
  return count;
}

void add_groups(const Failures& failures, api::Report& report) {
  *report.mutable_total() = sum_up(failures);
  for (const auto& [key, own] :
       group_by(failures, [](const Failure& it) { return GroupKey(it.type, ""); }))
    (*report.add_by_type() = sum_up(own)).set_type(key.first);
  for (const auto& [key, own] :
       group_by(failures, [](const Failure& it) { return GroupKey(it.type, it.cause); })) {
    api::FailureGroup& group = *report.add_by_cause() = sum_up(own);
    group.set_type(key.first);
    group.set_cause(key.second);
  }
  add_offenders(failures, report);
}

}  // namespace

Result<api::Report> make_report(std::span<const api::Incident> incidents, const ReportTerms& terms,
                                const FindJobRun& find_run) {
  api::Report report;
  *report.mutable_since() = to_timestamp(terms.period.from);
  *report.mutable_until() = to_timestamp(terms.period.to);
  report.set_watched_hours(terms.watched_hours);
  std::vector<Failure> found;
  std::set<std::string> unknown_jobs;
  for (const api::Incident& it : incidents) {
    if (!terms.period.contains(from_timestamp(it.opened_at())) || it.suspects().empty() ||
        it.has_part_of())
      continue;
    if (it.has_silenced_by()) report.set_in_maintenance(report.in_maintenance() + 1);
    if (it.has_silenced_by() || it.base_severity() == "info") continue;
    Failure& failure = found.emplace_back(failure_of(it, terms.period.to));
    FABRICSCOPE_TRY(add_jobs(it, find_run, failure, unknown_jobs));
  }
  Failures failures;
  for (const Failure& it : found) failures.push_back(&it);
  std::ranges::stable_sort(failures, {}, [](const Failure* it) { return it->span.from; });

  add_groups(failures, report);
  *report.mutable_checkpoint() = advise_on_checkpoints(
      count_interruptions(failures), terms.host_hours, terms.job_hosts, terms.checkpoint_cost);
  if (terms.watched_hours == 0) report.add_warnings("There is no evidence of this period.");
  if (!unknown_jobs.empty()) {
    report.add_warnings(fmt::format("The job hours leave out {} no longer on record.",
                                    count_of(unknown_jobs.size(), "job")));
  }
  if (report.checkpoint().lost_share() >= 0.5) {
    report.add_warnings(
        "A checkpoint takes so much of the time between failures that the interval is only a "
        "rough one.");
  }
  return report;
}

}  // namespace fabricscope::analyzer
