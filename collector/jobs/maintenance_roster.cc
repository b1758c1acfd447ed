#include "collector/jobs/maintenance_roster.h"

#include <algorithm>

#include "common/formats/scheduler_problems.h"

namespace fabricscope::collector {
namespace {

std::string maintenance_problem_start(const std::string& source) {
  return fmt::format("{}{} has in maintenance: ", kMaintenanceProblem, source);
}

wire::Maintenance maintenance_record(const std::string& source, const MaintainedHosts& hosts) {
  wire::Maintenance record;
  record.set_source(source);
  for (const auto& [name, reason] : hosts) {
    wire::Maintenance::Host& host = *record.add_hosts();
    host.set_name(name);
    host.set_reason(reason);
  }
  return record;
}

}  // namespace

void MaintenanceRoster::restore(const wire::Maintenance& list) {
  MaintainedHosts& hosts = lists_[list.source()];
  hosts.clear();
  for (const wire::Maintenance::Host& host : list.hosts()) hosts[host.name()] = host.reason();
}

void MaintenanceRoster::restore(Time at, const wire::Tick& tick) {
  const auto& told = tick.scheduler_problems();
  for (const auto& [source, hosts] : lists_) {
    const std::string start = maintenance_problem_start(source);
    const auto problem = std::find_if(told.begin(), told.end(),
                                      [&](const std::string& it) { return it.starts_with(start); });
    if (problem == told.end()) {
      confirmed_at_[source] = at;
      problems_.erase(source);
    } else {
      problems_[source] = *problem;
    }
  }
}

std::optional<wire::Maintenance> MaintenanceRoster::follow(Time now, const std::string& source,
                                                           MaintenancePoll poll) {
  MaintainedHosts hosts;
  if (poll.listed) {
    problems_.erase(source);
    confirmed_at_[source] = now;
    hosts = std::move(*poll.listed);
  } else {
    problems_[source] = maintenance_problem_start(source) + poll.listed.error().message;
    const auto last = lists_.find(source);
    if (last == lists_.end()) return std::nullopt;
    // If the failures began before all that was restored, the list is of no known age, and goes.
    if (now - confirmed_at_[source] < kKeepUnconfirmedFor) hosts = last->second;
  }
  std::erase_if(hosts, [&](const auto& host) { return poll.busy_hosts.contains(host.first); });
  return set(source, std::move(hosts));
}

std::optional<wire::Maintenance> MaintenanceRoster::clear(const std::string& source) {
  problems_.erase(source);
  if (!lists_.contains(source)) return std::nullopt;
  return set(source, {});
}

std::optional<wire::Maintenance> MaintenanceRoster::set(const std::string& source,
                                                        MaintainedHosts hosts) {
  const auto [list, is_first] = lists_.try_emplace(source);
  if (!is_first && list->second == hosts) return std::nullopt;
  list->second = std::move(hosts);
  return maintenance_record(source, list->second);
}

std::vector<wire::Maintenance> MaintenanceRoster::restate() const {
  std::vector<wire::Maintenance> records;
  records.reserve(lists_.size());
  for (const auto& [source, hosts] : lists_) records.push_back(maintenance_record(source, hosts));
  return records;
}

size_t MaintenanceRoster::count(const std::string& source) const {
  const auto list = lists_.find(source);
  return list == lists_.end() ? 0 : list->second.size();
}

}  // namespace fabricscope::collector
