#include "analyzer/job_paths/network_verdict.h"

#include <algorithm>

#include "analyzer/job_paths/error_paths.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// A job that runs on for this long has got over a failed connection.
constexpr Duration kTimeoutCountsFor = 5min;
// RDMA throughput collapses at about this much loss, so probes that could miss it clear nothing.
constexpr double kCoarsestClearingLoss = 0.01;

constexpr size_t kMostObstaclesTold = 8;
constexpr const char* kTransfersAsUsual = " Its own transfers are as fast as they have been.";

// What speaks against the network, and what only keeps it from being cleared. The first of each is
// the one that the summary gives.
struct NetworkCase {
  std::vector<std::string> charges;
  std::vector<std::string> doubts;
  std::vector<std::string> notes;
};

bool implicates(const JobState& job, const ObstacleInTheWay& it) {
  const bool shows = job.slow_transfers || job.timed_out;
  if (it.obstacle->harm == Harm::kUnseen || it.chance < kLeastChanceOfMeeting) return false;
  if (it.obstacle->harm == Harm::kPossible) return shows && it.chance >= kLikelyInTheWay;
  if (it.obstacle->only_slows && job.stopped && !job.timed_out) return false;
  if (it.chance == 1) return true;
  return !job.as_usual && (shows || it.chance >= kLikelyInTheWay);
}

const char* remark_on(const JobState& job, const Obstacle& obstacle) {
  if (job.as_usual) return kTransfersAsUsual;
  return obstacle.only_slows && job.stopped ? " That slows a job, and seldom stops one." : "";
}

void weigh_obstacles(const JobState& job, std::vector<ObstacleInTheWay> in_the_way,
                     NetworkCase& found, api::JobNetwork& network) {
  std::stable_sort(in_the_way.begin(), in_the_way.end(), [](const auto& a, const auto& b) {
    return std::pair(a.obstacle->harm, a.chance) > std::pair(b.obstacle->harm, b.chance);
  });
  for (const ObstacleInTheWay& it : in_the_way) {
    const Obstacle& obstacle = *it.obstacle;
    if (obstacle.harm == Harm::kNone) continue;
    const bool charged = implicates(job, it);
    if (charged) network.add_incidents(obstacle.id);
    const bool harmless = obstacle.harm == Harm::kPossible && job.as_usual;
    std::vector<std::string>& list = charged    ? found.charges
                                     : harmless ? found.notes
                                                : found.doubts;
    if (list.size() == kMostObstaclesTold) continue;
    if (obstacle.harm == Harm::kUnseen) {
      list.push_back(fmt::format("{} (incident {}).", obstacle.summary, obstacle.id));
      continue;
    }
    list.push_back(fmt::format(
        "Incident {} is {}: {}.{}", obstacle.id,
        it.chance == 1 ? "in its way" : "where its traffic may go, though that is not known",
        obstacle.summary, remark_on(job, obstacle)));
  }
}

void weigh_errors(const JobState& job, std::span<const api::JobErrorPath> errors,
                  NetworkCase& found, api::JobNetwork& network) {
  bool told = false;
  for (const api::JobErrorPath& it : errors) {
    *network.add_error_paths() = it;
    if (!job.timed_out) continue;
    for (const std::string& id : it.incidents()) {
      if (std::count(network.incidents().begin(), network.incidents().end(), id) == 0)
        network.add_incidents(id);
    }
    if (!it.incidents().empty() && !std::exchange(told, true)) found.charges.push_back(it.text());
  }
  if (job.timed_out && !told) {
    found.doubts.emplace_back(
        "A connection of the job ran out of retries, and no incident on its path explains that.");
  }
}

void weigh_signs(const JobState& job, const JobSurvey& survey, NetworkCase& found) {
  const LinkSurvey& links = survey.links;
  for (const std::string& it : survey.signs.troubled) {
    if (job.as_usual) {
      found.doubts.push_back(it + kTransfersAsUsual);
    } else {
      found.charges.push_back(it);
    }
  }
  if (!survey.loss().empty())
    (job.slow_transfers ? found.charges : found.doubts).push_back(survey.loss());
  // Any busy job builds queues, so one counts only beside transfers that have become slow.
  if (!links.queue.empty() && job.slow_transfers) found.charges.push_back(links.queue);
  found.doubts.insert(found.doubts.end(), survey.signs.restless.begin(),
                      survey.signs.restless.end());
}

void weigh_coverage(const JobSurvey& survey, NetworkCase& found) {
  const LinkSurvey& links = survey.links;
  if (!survey.unheard.empty()) {
    found.doubts.push_back(
        fmt::format("No recent probes are reported from {}.", list_of(survey.unheard)));
  }
  if (!survey.signs.unread.empty()) {
    found.doubts.push_back(
        fmt::format("The counters of {} cannot be read.", list_of(survey.signs.unread)));
  }
  const std::vector<std::string>& unprobed = links.unprobed_nics.empty() && survey.since
                                                 ? survey.since->unprobed_nics
                                                 : links.unprobed_nics;
  if (!unprobed.empty()) {
    found.doubts.push_back(fmt::format("Too few probes have crossed {}.", list_of(unprobed)));
  } else if (!links.has_coverage()) {
    found.doubts.push_back(fmt::format("Probes are known to cover only {} of its {}.",
                                       format_count(links.covered), count_of(links.links, "link")));
  } else if (survey.loss().empty() && links.median_limit.value_or(1) > kCoarsestClearingLoss) {
    found.doubts.push_back(fmt::format("Its links have had too few probes to show a loss of {}.",
                                       format_percent(kCoarsestClearingLoss)));
  }
}

void note_figures(const JobConnections& connections, const JobSurvey& survey, NetworkCase& found,
                  api::JobNetwork& network) {
  const LinkSurvey& links = survey.links;
  network.set_window_seconds(static_cast<uint32_t>(survey.window.length() / 1s));
  network.set_flows_probed(survey.flows_probed);
  network.set_links(links.links);
  network.set_links_covered(links.covered);
  network.set_probes_sent(links.probes.whole_sent());
  network.set_probes_lost(links.probes.whole_lost());
  network.set_nics_counted(survey.signs.counted);
  if (links.worst_limit) {
    network.set_faintest_loss(*links.worst_limit);
    found.notes.push_back(fmt::format(
        "Probes cover {} of its {}{}. In {}, {} of {} were lost. A loss of {} could hide on the "
        "link where that is highest, and of {} on the median one.",
        format_count(links.covered), count_of(links.links, "link"),
        links.counted < links.links ? fmt::format(", and were counted on {}", links.counted) : "",
        format_duration(survey.window.length()), format_count(links.probes.whole_lost()),
        format_count(links.probes.whole_sent()), format_percent(*links.worst_limit),
        format_percent(*links.median_limit)));
  }
  if (survey.age > survey.window.length()) {
    found.notes.push_back(
        fmt::format("The probes were counted {} earlier. Loss has been watched for since.",
                    format_duration(survey.age)));
  }
  found.notes.push_back(
      survey.signs.counted == 0
          ? "No counters of retransmissions, timeouts or pauses are read from its NICs, so fainter "
            "loss would not show."
          : fmt::format(
                "Counters of retransmissions, timeouts or pauses are read from {} of its {}.",
                format_count(survey.signs.counted), count_of(connections.nics.size(), "NIC")));
  if (connections.matched.empty() && connections.unmatched == 0) {
    found.notes.emplace_back(
        "Its queue pairs are not known, so its links are all those between its hosts.");
    return;
  }
  found.notes.push_back(fmt::format(
      "Of {} {}, {} are probed on their own paths.{}",
      count_of(connections.matched.size(), "connection"),
      connections.declared ? "that it has declared" : "found from its queue pairs",
      format_count(survey.flows_probed),
      connections.unmatched == 0 ? ""
                                 : fmt::format(" No single peer fits {}.",
                                               count_of(connections.unmatched, "queue pair"))));
}

std::string clearance(const JobSurvey& survey) {
  return fmt::format("Probes cover {} of its {}, and none of those loses more than {}{}.",
                     format_count(survey.links.covered), count_of(survey.links.links, "link"),
                     format_percent(*survey.links.worst_limit),
                     survey.signs.counted > 0 ? "; its NICs' counters are quiet" : "");
}

}  // namespace

JobState::JobState(const LiveJob& job, Time now)
    : slow_transfers(job.slow_hosts.size() > 1 ||
                     (job.slow_hosts.empty() && job.verdict() == jobs::Verdict::kSlowNetwork)),
      timed_out(std::any_of(job.errors.begin(), job.errors.end(),
                            [&](const LiveJob::Error& it) {
                              return is_a_timeout(it) && (job.verdict() >= jobs::Verdict::kHang ||
                                                          now - it.at <= kTimeoutCountsFor);
                            })),
      stopped(job.verdict() >= jobs::Verdict::kHang),
      as_usual(job.transfers_as_usual && !suffers()),
      troubled(suffers() || job.verdict() >= jobs::Verdict::kSlowNetwork) {}

api::JobNetwork judge_network(const JobState& job, const JobConnections& connections,
                              const JobSurvey* survey, std::vector<ObstacleInTheWay> in_the_way,
                              std::span<const api::JobErrorPath> errors) {
  api::JobNetwork network;
  network.set_flows(static_cast<uint32_t>(connections.matched.size()));
  network.set_nics(static_cast<uint32_t>(connections.nics.size()));
  NetworkCase found;
  if (!connections.nics.empty()) weigh_obstacles(job, std::move(in_the_way), found, network);
  weigh_errors(job, errors, found, network);
  if (survey != nullptr) weigh_signs(job, *survey, found);
  if (!connections.strangers.empty())
    found.doubts.push_back(fmt::format("The topology lacks {}.", list_of(connections.strangers)));
  if (connections.nics.empty()) {
    found.doubts.emplace_back("None of its traffic is known to cross the fabric.");
  } else if (survey == nullptr) {
    found.doubts.emplace_back("The probes of its links have not been looked at lately.");
  } else {
    weigh_coverage(*survey, found);
    note_figures(connections, *survey, found, network);
  }
  if (job.slow_transfers && found.charges.empty()) {
    found.doubts.emplace_back(
        "Its transfers are slow, and neither probes nor counters show why so far.");
  }

  network.set_verdict(!found.charges.empty()  ? "implicated"
                      : !found.doubts.empty() ? "unknown"
                                              : "cleared");
  std::vector<std::string> told = std::move(found.charges);
  told.insert(told.end(), found.doubts.begin(), found.doubts.end());
  if (told.empty() && survey != nullptr) told.push_back(clearance(*survey));
  told.insert(told.end(), found.notes.begin(), found.notes.end());
  network.set_summary(told.front());
  network.mutable_evidence()->Add(told.begin() + 1, told.end());
  return network;
}

}  // namespace fabricscope::analyzer
