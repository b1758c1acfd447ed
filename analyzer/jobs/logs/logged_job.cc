#include "analyzer/jobs/logs/logged_job.h"

#include <algorithm>

#include "analyzer/jobs/logs/disjoint_sets.h"

namespace fabricscope::jobs {
namespace {

constexpr size_t kMostLogged = 1 << 18;   // of processes, communicators, errors or ranks
constexpr size_t kMostLoggedOfHost = 64;  // of addresses, devices, ranks or communicators

void keep_first_text(std::string& kept, const std::string& text) {
  if (kept.empty()) kept = text;
}

void add_logged_trouble(const NcclMessage::Event& event, LoggedHost& host) {
  if (const auto* it = std::get_if<NcclAsyncEvent>(&event)) {
    const std::string text = it->port.empty() ? it->text : it->text + " on " + it->port;
    // As ibv_event_type_str words IBV_EVENT_PORT_ERR and IBV_EVENT_DEVICE_FATAL. The likes of "port
    // active" and "client reregistration" are routine.
    if (it->text == "port error" || it->text == "local catastrophic error") {
      keep_first_text(host.port_fault, text);
    }
    if (it->fatal) keep_first_text(host.fatal, text);
  } else if (const auto* warning = std::get_if<NcclWarning>(&event)) {
    const bool fatal = warning->text.starts_with("Cuda failure");
    keep_first_text(fatal ? host.fatal : host.warning, warning->text);
  }
}

// The parts of a rotated log come in any order.
void merge_logged_process(LoggedProcess& kept, LoggedProcess& other) {
  keep_first_text(kept.network, other.network);
  if (kept.ports.empty()) kept.ports = std::move(other.ports);
  kept.devices_used.merge(other.devices_used);
  // Two starts are two copies of the same lines, or have no connection between them.
  kept.connections = kept.started && other.started ? std::max(kept.connections, other.connections)
                                                   : kept.connections + other.connections;
  kept.directions |= other.directions;
  kept.gpu_direct |= other.gpu_direct;
  if (other.size > kept.size) kept.ranks.clear();
  kept.size = std::max(kept.size, other.size);
  if (other.size == kept.size) kept.ranks.merge(other.ranks);
  kept.communicators.merge(other.communicators);
  kept.started |= other.started;
  kept.initialized |= other.initialized;
  kept.nodes = std::max(kept.nodes, other.nodes);
  kept.set_up_at = std::max(kept.set_up_at, other.set_up_at);
}

}  // namespace

void LoggedJob::add(const NcclMessage& message) {
  if (const auto* it = std::get_if<WatchdogTimeout>(&message.event)) {
    if (!first_timeout) first_timeout = *it;
    if (it->rank && timed_out_ranks.size() < kMostLogged) timed_out_ranks.insert(*it->rank);
    operations = std::max(operations, it->sequence);
    return;
  }
  const auto* error = std::get_if<CompletionError>(&message.event);
  if (message.host.empty()) {
    if (error != nullptr) add_error({*error, std::nullopt, false});
    return;
  }
  if (processes_ >= kMostLogged) {
    overflowed = true;
    return;
  }
  LoggedHost& host = hosts[message.host];
  const auto [place, is_new] = host.processes.try_emplace(message.pid);
  processes_ += is_new ? 1 : 0;
  LoggedProcess& process = place->second;
  if (error != nullptr) {
    LoggedError logged{*error, std::nullopt, just_set_up_};
    if (message.time && process.set_up_at) logged.after_set_up = *message.time - *process.set_up_at;
    add_error(std::move(logged));
  } else if (const auto* call = std::get_if<NcclCall>(&message.event)) {
    operations = std::max(operations, call->count);
  } else {
    add_set_up(message, host, process);
    add_logged_trouble(message.event, host);
  }
}

void LoggedJob::add_set_up(const NcclMessage& message, LoggedHost& host, LoggedProcess& process) {
  const auto add_address = [&host](const std::string& it) {
    if (!it.empty() && host.addresses.size() < kMostLoggedOfHost) host.addresses.insert(it);
  };
  if (const auto* bootstrap = std::get_if<NcclBootstrap>(&message.event)) {
    process.started = true;
    for (const std::string& address : bootstrap->addresses) add_address(address);
  } else if (const auto* devices = std::get_if<NcclDevices>(&message.event)) {
    process.started = true;
    process.ports = devices->ports;
    add_address(devices->address);
  } else if (const auto* network = std::get_if<NcclNetwork>(&message.event)) {
    process.network = network->name;
  } else if (const auto* identity = std::get_if<NcclIdentity>(&message.event)) {
    if (identity->ranks > process.size) process.ranks.clear();
    process.size = std::max(process.size, identity->ranks);
    if (identity->ranks == process.size && process.ranks.size() < kMostLoggedOfHost) {
      process.ranks.insert(identity->rank);
    }
    process.initialized |= identity->complete;
    process.nodes = std::max(process.nodes, identity->nodes);
    if (!identity->id.empty() && communicators.size() < kMostLogged) {
      communicators.insert(identity->id);
    }
    if (!identity->id.empty() && process.communicators.size() < kMostLoggedOfHost) {
      process.communicators.insert(std::hash<std::string>()(identity->id));
    }
  } else if (const auto* it = std::get_if<NcclConnection>(&message.event)) {
    const unsigned direction = it->sends ? LoggedProcess::kSend : LoggedProcess::kReceive;
    process.network = it->network;
    ++process.connections;
    process.directions |= direction;
    if (it->gpu_direct) process.gpu_direct |= direction;
    if (it->device < kMostLoggedOfHost) process.devices_used.insert(it->device);
  } else {
    return;
  }
  process.set_up_at = message.time;
  just_set_up_ = true;
}

void LoggedJob::add_error(LoggedError error) {
  if (errors.size() >= kMostLogged) {
    overflowed = true;
    return;
  }
  const ConnectionKey key{error.error.peer, error.error.peer_port, error.error.host};
  if (failed_connections_.insert(key).second) errors.push_back(std::move(error));
}

void LoggedJob::forget_failures() {
  errors.clear();
  failed_connections_.clear();
  first_timeout.reset();
  timed_out_ranks.clear();
  for (auto& [name, host] : hosts) host.fatal.clear();
}

void LoggedJob::merge(LoggedJob&& other) {
  for (auto& [name, theirs] : other.hosts) {
    LoggedHost& host = hosts[name];
    for (auto& [pid, it] : theirs.processes) merge_logged_process(host.processes[pid], it);
    host.addresses.merge(theirs.addresses);
    keep_first_text(host.port_fault, theirs.port_fault);
    keep_first_text(host.fatal, theirs.fatal);
    keep_first_text(host.warning, theirs.warning);
  }
  communicators.merge(other.communicators);
  for (LoggedError& error : other.errors) add_error(std::move(error));
  if (!first_timeout) first_timeout = other.first_timeout;
  timed_out_ranks.merge(other.timed_out_ranks);
  operations = std::max(operations, other.operations);
  cut_files += other.cut_files;
  overflowed |= other.overflowed;
}

LoggedJob::Ranks LoggedJob::ranks() const {
  std::vector<const LoggedHost*> all;
  all.reserve(hosts.size());
  for (const auto& [name, host] : hosts) all.push_back(&host);
  return ranks_of(all);
}

LoggedJob::Ranks LoggedJob::ranks_of(const std::vector<const LoggedHost*>& hosts) {
  uint32_t size = 0;
  std::set<uint32_t> seen;
  for (const LoggedHost* host : hosts) {
    for (const auto& [pid, process] : host->processes) {
      if (process.size > size) seen.clear();
      size = std::max(size, process.size);
      if (process.size == size) seen.insert(process.ranks.begin(), process.ranks.end());
    }
  }
  return {size, seen.size()};
}

bool LoggedJob::may_be_several_jobs() const {
  DisjointSets<size_t> linked;
  std::set<uint32_t> sizes;
  std::map<uint32_t, const LoggedHost*> host_of_rank;
  bool shared_rank = false;
  for (const auto& [name, host] : hosts) {
    for (const auto& [pid, process] : host.processes) {
      if (process.size < 2) continue;
      linked.add(process.communicators);
      sizes.insert(process.size);
      for (const uint32_t rank : process.ranks) {
        shared_rank |= host_of_rank.try_emplace(rank, &host).first->second != &host;
      }
    }
  }
  // A job need not have a communicator of all its ranks, and then its groups repeat ranks too.
  return (shared_rank || sizes.size() > 1) && linked.groups() > 1;
}

}  // namespace fabricscope::jobs
