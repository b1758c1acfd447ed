#include "collector/jobs/job_roster.h"

#include <algorithm>
#include <set>

#include "common/base/text.h"
#include "common/fabric/topology.h"
#include "common/formats/host_list.h"
#include "proto/jobs.pb.h"

namespace fabricscope::collector {
namespace {

constexpr int kMostDeclaredFlows = 65'536;

size_t names_in_job(const wire::Job& job) {
  return static_cast<size_t>(job.hosts_size()) + static_cast<size_t>(job.aliases_size()) +
         static_cast<size_t>(job.flows_size());
}

bool has_only_flows(const api::JobDeclaration& declaration) {
  return !declaration.ended() && declaration.hosts().empty() &&
         (!declaration.flows().empty() || declaration.forget_flows());
}

std::optional<std::string> declared_flows_problem(const api::JobDeclaration& declaration) {
  if (declaration.forget_flows() && !declaration.flows().empty())
    return "it has both flows and forget_flows";
  if (declaration.flows_size() > kMostDeclaredFlows)
    return "it has more than " + count_of(kMostDeclaredFlows, "flow");
  for (int at = 0; at < declaration.flows_size(); ++at) {
    const uint32_t port = declaration.flows(at).source_port();
    if (port > UINT16_MAX) return fmt::format("flow {}: there is no UDP port {}", at + 1, port);
  }
  return std::nullopt;
}

void set_declared_flows(const api::JobDeclaration& declaration, wire::Job& job) {
  job.clear_flows();
  for (const api::JobDeclaration::Flow& it : declaration.flows()) {
    wire::Job::Flow& flow = *job.add_flows();
    flow.set_src(it.src());
    flow.set_dst(it.dst());
    flow.set_source_port(it.source_port());
  }
}

// Schedulers list things in any order, which is no change.
void sort_job_names(google::protobuf::RepeatedPtrField<std::string>& names) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
}

Result<std::vector<std::string>> declared_hosts(const api::JobDeclaration& declaration) {
  std::string list;
  for (const std::string& entry : declaration.hosts()) {
    if (!list.empty()) list += ',';
    list += entry;
  }
  if (list.empty()) return fail("it names no host");
  auto hosts = expand_host_list(list);
  FABRICSCOPE_TRY(hosts);
  for (const std::string& host : *hosts) {
    if (const auto problem = device_name_problem(host)) {
      return fail("the host '{}' {}", printable(host), *problem);
    }
  }
  return hosts;
}

// Slurm starts a requeued job afresh. In Kubernetes a run lasts while any of its pods does.
bool is_another_run(const wire::Job& known, const wire::Job& listed) {
  if (known.source() != listed.source()) return true;
  if (listed.source() != kKubernetesSource) return known.started_us() != listed.started_us();
  return std::none_of(listed.aliases().begin(), listed.aliases().end(), [&](const auto& pod) {
    return std::binary_search(known.aliases().begin(), known.aliases().end(), pod);
  });
}

}  // namespace

std::optional<std::string> declaration_problem(const api::JobDeclaration& declaration) {
  if (declaration.id().empty()) return "it has no id";
  if (const auto problem = free_text_problem(declaration.id())) return "its id " + *problem;
  if (const auto problem = free_text_problem(declaration.name())) return "its name " + *problem;
  if (const auto problem = free_text_problem(declaration.user())) return "its user " + *problem;
  if (declaration.ended()) return std::nullopt;
  if (auto problem = declared_flows_problem(declaration)) return problem;
  if (has_only_flows(declaration)) return std::nullopt;
  const auto hosts = declared_hosts(declaration);
  return hosts ? std::nullopt : std::optional(hosts.error().message);
}

void JobRoster::restore(const wire::Job& job) {
  remove(job.id());
  if (job.ended_us() != 0) {
    keep_ended(job);
    return;
  }
  running_names_ += names_in_job(job);
  running_[job.id()] = job;
}

Result<> JobRoster::declare(Time now, const api::JobDeclaration& declaration) {
  const std::string& id = declaration.id();
  const auto known = running_.find(id);
  if (has_only_flows(declaration)) {
    if (known == running_.end()) return fail("no job {} is running; give its hosts too", id);
    return set_declared(known->second, declaration);
  }
  if (known != running_.end() && known->second.source() != kApiSource) {
    return fail("job {} is listed by {}, which alone can change it", id, known->second.source());
  }
  if (declaration.ended()) {
    const auto is_it = [&](const wire::Job& it) { return it.id() == id; };
    if (known != running_.end()) {
      end(now, id);
    } else if (std::none_of(ended_.begin(), ended_.end(), is_it)) {
      return fail("there is no job {} to end", id);
    }
    return {};
  }
  const auto hosts = declared_hosts(declaration);
  FABRICSCOPE_TRY(hosts);
  wire::Job job;
  job.set_id(id);
  job.set_name(declaration.name());
  job.set_user(declaration.user());
  job.set_source(kApiSource);
  job.mutable_hosts()->Assign(hosts->begin(), hosts->end());
  sort_job_names(*job.mutable_hosts());
  job.set_started_us(known == running_.end() ? to_micros(now) : known->second.started_us());
  return set_declared(std::move(job), declaration);
}

Result<> JobRoster::set_declared(wire::Job job, const api::JobDeclaration& declaration) {
  set_declared_flows(declaration, job);
  if (!has_room_for(job)) {
    return fail("at most {} on {} in all are followed{}; end those that are over",
                count_of(options_.most_jobs, "job"), count_of(options_.most_names, "host"),
                job.flows().empty() ? "" : ", and each flow counts as a host");
  }
  set(std::move(job));
  return {};
}

void JobRoster::follow(Time now, const std::string& source, Result<std::vector<wire::Job>> listed) {
  if (!listed) {
    problems_[source] =
        fmt::format("cannot list the jobs of {}: {}", source, listed.error().message);
    return;
  }
  problems_.erase(source);
  std::set<std::string> gone;
  for (const auto& [id, job] : running_) {
    if (job.source() == source) gone.insert(id);
  }
  for (const wire::Job& job : *listed) gone.erase(job.id());
  for (const std::string& id : gone) end(now, id);

  const bool has_pods = source == kKubernetesSource;
  const auto taken = has_pods ? newly_taken_hosts(*listed) : std::set<std::string>();
  size_t left_out = 0;
  for (wire::Job& job : *listed) {
    job.set_source(source);
    sort_job_names(*job.mutable_hosts());
    sort_job_names(*job.mutable_aliases());
    if (const auto known = running_.find(job.id()); known != running_.end()) {
      if (is_another_run(known->second, job)) {
        end(now, job.id());
      } else {
        job.set_started_us(known->second.started_us());
        *job.mutable_flows() = known->second.flows();
        if (has_pods) keep_gone_pods(now, known->second, taken, job);
      }
    }
    if (has_room_for(job)) {
      set(std::move(job));
    } else {
      ++left_out;
    }
  }
  if (left_out > 0) {
    problems_[source] = fmt::format("there is no room to follow {} of those that {} lists",
                                    count_of(left_out, "job"), source);
  }
}

std::set<std::string> JobRoster::newly_taken_hosts(const std::vector<wire::Job>& listed) const {
  std::set<std::string> taken;
  for (const wire::Job& job : listed) {
    const auto known = running_.find(job.id());
    const auto& had =
        known == running_.end() ? wire::Job::default_instance().hosts() : known->second.hosts();
    for (const std::string& host : job.hosts()) {
      if (!std::binary_search(had.begin(), had.end(), host)) taken.insert(host);
    }
  }
  return taken;
}

// A host that another job has taken goes at once, or that job's signals could pass for this one's.
void JobRoster::keep_gone_pods(Time now, const wire::Job& known, const std::set<std::string>& taken,
                               wire::Job& listed) {
  std::map<std::string, Time> before = std::move(gone_since_[known.id()]);
  std::map<std::string, Time> gone;
  const auto keep = [&](const auto& had, auto& names) {
    const int listed_names = names.size();
    for (const std::string& name : had) {
      if (std::binary_search(names.begin(), names.begin() + listed_names, name)) continue;
      const Time since = before.try_emplace(name, now).first->second;
      if (now - since >= options_.keep_gone_pods_for || taken.contains(name)) continue;
      gone[name] = since;
      *names.Add() = name;
    }
    sort_job_names(names);
  };
  keep(known.hosts(), *listed.mutable_hosts());
  keep(known.aliases(), *listed.mutable_aliases());
  gone_since_[known.id()] = std::move(gone);
}

std::vector<wire::Job> JobRoster::restate(Time now) {
  std::vector<wire::Job> jobs;
  for (const wire::Job& job : ended_) {
    // The end of an earlier run would cost a reader what it knows of this one.
    if (now - from_micros(job.ended_us()) < options_.keep_ended_for && !running_.contains(job.id()))
      jobs.push_back(job);
  }
  for (const auto& [id, job] : running_) jobs.push_back(job);
  return jobs;
}

bool JobRoster::has_room_for(const wire::Job& job) const {
  const auto known = running_.find(job.id());
  if (known == running_.end() && running_.size() >= options_.most_jobs) return false;
  const size_t freed = known == running_.end() ? 0 : names_in_job(known->second);
  return running_names_ - freed + names_in_job(job) <= options_.most_names;
}

void JobRoster::set(wire::Job job) {
  const auto known = running_.find(job.id());
  if (known != running_.end() && known->second.SerializeAsString() == job.SerializeAsString())
    return;
  restore(job);
  changes_.push_back(std::move(job));
}

void JobRoster::end(Time now, const std::string& id) {
  wire::Job job = running_.at(id);
  gone_since_.erase(id);
  // The scheduler's clock may be ahead of ours.
  job.set_ended_us(std::max(to_micros(now), job.started_us()));
  restore(job);
  changes_.push_back(std::move(job));
}

void JobRoster::remove(const std::string& id) {
  if (const auto entry = running_.extract(id)) running_names_ -= names_in_job(entry.mapped());
}

void JobRoster::keep_ended(wire::Job job) {
  const Time oldest = from_micros(job.ended_us()) - options_.keep_ended_for;
  ended_names_ += names_in_job(job);
  ended_.push_back(std::move(job));
  while (!ended_.empty() &&
         (ended_.size() > options_.most_ended || ended_names_ > options_.most_names ||
          from_micros(ended_.front().ended_us()) < oldest)) {
    ended_names_ -= names_in_job(ended_.front());
    ended_.pop_front();
  }
}

}  // namespace fabricscope::collector
