#include "analyzer/jobs/logs/completion_errors.h"

#include <algorithm>

#include "common/base/text.h"

namespace fabricscope::jobs {
namespace completion_errors {
namespace {

constexpr size_t kErrorsShown = 5;

// A failed connection, with its far end as a host's name where the logs give one.
struct Failure {
  const LoggedError* logged;
  std::string peer;

  const CompletionError& error() const { return logged->error; }
  bool timed_out() const { return error().status == CompletionError::kRetriesExceeded; }
  // Timeouts are told first, and flushes last.
  int order() const {
    return timed_out() ? 0 : error().status == CompletionError::kFlushed ? 2 : 1;
  }
};

std::vector<Failure> failures_of(const LoggedJob& job) {
  std::map<std::string, std::string> owners;  // of addresses and GIDs; empty if there are several
  const auto own = [&owners](const std::string& address, const std::string& host) {
    if (address.empty() || host.empty()) return;
    std::string& owner = owners.try_emplace(address, host).first->second;
    if (owner != host) owner.clear();
  };
  for (const auto& [name, host] : job.hosts) {
    for (const std::string& address : host.addresses) own(address, name);
  }
  std::set<std::pair<std::string, uint16_t>> reported;  // by a named host
  for (const LoggedError& it : job.errors) {
    own(it.error.local_gid, it.error.host);
    if (!it.error.host.empty()) reported.emplace(it.error.peer, it.error.peer_port);
  }
  for (const LoggedError& it : job.errors) {
    if (!owners.contains(it.error.peer)) own(it.error.peer, owners[it.error.remote_gid]);
  }
  std::vector<Failure> failures;
  failures.reserve(job.errors.size());
  for (const LoggedError& it : job.errors) {
    // PyTorch repeats NCCL's last error, without the host.
    if (it.error.host.empty() && reported.contains({it.error.peer, it.error.peer_port})) continue;
    const std::string& owner = owners[it.error.peer];
    failures.push_back({&it, owner.empty() ? it.error.peer : owner});
  }
  std::stable_sort(failures.begin(), failures.end(),
                   [](const Failure& a, const Failure& b) { return a.order() < b.order(); });
  return failures;
}

const char* meaning(uint32_t status) {
  switch (status) {
    case CompletionError::kLocalProtection:
      return "a local protection error, which is no link fault";
    case CompletionError::kFlushed:
      return "flushed after an earlier error, which is no link fault";
    case 9:
    case 10:
    case 11:
      return "the peer refused the request, so the path carried it";
    case CompletionError::kRetriesExceeded:
      return "no answer after every retry";
    case 13:
      return "the peer answered that it was not ready, so the path works";
    default:
      return "not a timeout";
  }
}

std::string ends_of(const Failure& it) {
  return fmt::format("from {} to {}", it.error().host.empty() ? "an unnamed host" : it.error().host,
                     it.peer.empty() ? "an unnamed peer" : it.peer);
}

std::string describe(const Failure& it) {
  const CompletionError& error = it.error();
  std::string text = fmt::format("Status {} {}", error.status, ends_of(it));
  if (it.peer != error.peer) text += " at " + error.peer;
  if (!error.hca.empty()) text += ", on " + error.hca;
  if (!error.remote_gid.empty()) {
    text += fmt::format(", GID {} to {}", error.local_gid, error.remote_gid);
  }
  if (error.vendor_error) text += fmt::format(", vendor error {}", *error.vendor_error);
  return fmt::format("{}: {}.", text, meaning(error.status));
}

// The one host that the timeouts have in common, if there is one.
std::optional<Culprit> common_host(const LoggedJob& job, const std::vector<Failure>& failures,
                                   const CompletionErrorOptions& options) {
  std::map<std::string, std::set<std::string>> peers;
  size_t pairs = 0;
  for (const Failure& it : failures) {
    const std::string& host = it.error().host;
    if (!it.timed_out() || host.empty() || it.peer.empty() || it.peer == host) continue;
    pairs += peers[host].insert(it.peer).second ? 1 : 0;
    peers[it.peer].insert(host);
  }
  std::vector<Culprit> found;
  for (const auto& [name, others] : peers) {
    if (static_cast<double>(others.size()) < options.least_share * static_cast<double>(pairs)) {
      continue;
    }
    // A bare address may be one of the named hosts again.
    const auto named = static_cast<size_t>(std::count_if(
        others.begin(), others.end(), [&job](const auto& it) { return job.hosts.contains(it); }));
    const size_t distinct = std::max(named, others.size() - named);
    const auto host = job.hosts.find(name);
    if (host != job.hosts.end() && !host->second.port_fault.empty()) {
      found.push_back(
          {{}, name, "is one end of the timeouts, and logged " + host->second.port_fault});
    } else if (distinct >= options.least_peers && job.hosts.size() > 1) {
      // In the log of a single host, that host is an end of everything.
      found.push_back(
          {{},
           name,
           fmt::format("is in {} of the {} pairs of hosts that timed out", others.size(), pairs)});
    }
  }
  if (found.size() != 1) return std::nullopt;
  return found.front();
}

// A peer whose process has died answers no more than a cut cable does.
std::string peer_state(const LoggedJob& job, const std::vector<Failure>& failures,
                       const std::string& peer) {
  const auto host = job.hosts.find(peer);
  if (host == job.hosts.end()) {
    return fmt::format("No log is known to be of {}, so it may have died first.", peer);
  }
  if (!host->second.fatal.empty()) {
    return fmt::format("{} had a failure of its own, which can explain its silence.", peer);
  }
  const bool alive = std::any_of(failures.begin(), failures.end(), [&peer](const Failure& it) {
    return it.timed_out() && it.error().host == peer;
  });
  return alive ? fmt::format("{} was alive, for it timed out too: that points to a port or a path.",
                             peer)
               : fmt::format("{} logged no timeout itself, so it may have died first.", peer);
}

// Adds what is known of when the timeouts came, and returns the advice that follows from it.
const char* add_timing(const LoggedJob& job, const LoggedError& first,
                       const CompletionErrorOptions& options, JobFinding& finding) {
  const auto delay = first.after_set_up;
  if (job.operations >= options.operations_under_way || (delay && *delay > options.first_traffic)) {
    finding.evidence.emplace_back(
        "The job was well under way, which points away from configuration.");
    return "Check that the peer was alive, then the counters of both ports and of the path.";
  }
  if (delay || first.follows_set_up) {
    finding.evidence.emplace_back(
        "The timeout follows the set-up of connections, so it may have "
        "come at first traffic, which suggests configuration.");
    return "Check the configuration first: NCCL_IB_GID_INDEX, NCCL_IB_HCA, routes and MTU.";
  }
  finding.evidence.emplace_back("The logs do not show whether traffic had passed before.");
  return "If it failed at first traffic, check the configuration (NCCL_IB_GID_INDEX, routes, MTU). "
         "If later, check that the peer was alive, then the counters of both ports and of the "
         "path.";
}

}  // namespace
}  // namespace completion_errors

std::map<size_t, std::string> failed_peers(const LoggedJob& job) {
  std::map<size_t, std::string> peers;
  for (const completion_errors::Failure& it : completion_errors::failures_of(job))
    peers[it.logged - job.errors.data()] = it.peer == it.error().peer ? "" : it.peer;
  return peers;
}

JobFinding explain_completion_errors(const LoggedJob& job, const CompletionErrorOptions& options) {
  namespace here = completion_errors;
  const std::vector<here::Failure> failures = here::failures_of(job);
  JobFinding finding;
  if (failures.empty()) return finding;
  const here::Failure& first = failures.front();
  const uint32_t status = first.error().status;
  finding.verdict = Verdict::kFailed;
  finding.summary = fmt::format("RDMA failed on {}, {}{} with status {}: {}.",
                                count_of(failures.size(), "connection"),
                                failures.size() > 1 ? "such as that " : "", here::ends_of(first),
                                status, here::meaning(status));
  for (size_t i = 0; i < std::min(failures.size(), here::kErrorsShown); ++i) {
    finding.evidence.push_back(here::describe(failures[i]));
  }
  const auto local = std::find_if(failures.begin(), failures.end(), [](const here::Failure& it) {
    return it.error().status == CompletionError::kLocalProtection;
  });
  if (local != failures.end()) {  // its peers time out as a result
    finding.advice = fmt::format(
        "Do not drain anything for a link fault. Check PCIe ACS, the IOMMU and the GPUDirect "
        "driver "
        "of the host that got status 4, {}.",
        here::ends_of(*local));
    return finding;
  }
  if (!first.timed_out()) {
    finding.advice =
        "Do not drain anything on this evidence. Look for an earlier error in the "
        "logs of both ends.";
    return finding;
  }
  const std::optional<Culprit> culprit = here::common_host(job, failures, options);
  const std::string& peer = culprit ? culprit->host : first.peer;
  if (!peer.empty()) finding.evidence.push_back(here::peer_state(job, failures, peer));
  finding.advice = fmt::format("A timeout is no proof of a bad cable. {} ",
                               here::add_timing(job, *first.logged, options, finding));
  if (culprit) {
    finding.culprits.push_back(*culprit);
    finding.summary += fmt::format(" The timeouts converge on {}.", culprit->host);
    finding.advice += fmt::format("Start with {}.", culprit->host);
  } else {
    finding.advice += "No host stands out, so do not drain anything yet.";
  }
  return finding;
}

}  // namespace fabricscope::jobs
