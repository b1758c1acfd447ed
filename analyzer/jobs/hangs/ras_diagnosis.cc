#include "analyzer/jobs/hangs/ras_diagnosis.h"

#include <algorithm>

#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

bool counts_differ(const RasCommunicator& communicator) {
  return std::any_of(communicator.tallies.begin(), communicator.tallies.end(),
                     [](const auto& it) { return it.size() > 1; });
}

// Text has only the tallies that differ, so it is compared with JSON on those.
bool counts_moved(const RasCommunicator& before, const RasCommunicator& now) {
  for (size_t i = 0; i < now.tallies.size(); ++i) {
    const auto& then = before.tallies[i];
    const bool both = !then.empty() && !now.tallies[i].empty();
    if ((both || then.size() > 1 || now.tallies[i].size() > 1) && then != now.tallies[i])
      return true;
  }
  return false;
}

std::string ras_process_text(const RasProcess& process) {
  return fmt::format("process {} on {}", process.pid, process.host);
}

class RasDiagnosis {
 public:
  RasDiagnosis(const RasHistory& history, const RasOptions& options)
      : history_(history),
        options_(options),
        last_(history.snapshots.empty() ? none_ : history.snapshots.back()) {
    find_job_ranks();
    find_earlier();
  }

  JobFinding make() {
    out_.coverage =
        fmt::format("NCCL RAS: {} and {}.", count_of(history_.snapshots.size(), "snapshot"),
                    count_of(history_.events, "monitor event"));
    if (history_.damaged > 0) {
      out_.coverage += fmt::format(" {} more could not be read.", history_.damaged);
    }
    const bool errors = note_errors();
    if (!explain_lost()) {
      if (errors) {
        conclude(Verdict::kFailed, "NCCL reports errors in a communicator.",
                 "Do not drain anything yet: ranks report the errors of their peers too. Find the "
                 "first NCCL WARN line in the logs.");
      } else {
        explain_counts();
      }
    }
    return std::move(out_);
  }

 private:
  void conclude(Verdict verdict, std::string summary, std::string advice) {
    out_.verdict = verdict;
    out_.summary = std::move(summary);
    out_.advice = std::move(advice);
  }

  void note(std::string line) {
    if (out_.evidence.size() < options_.most_evidence) out_.evidence.push_back(std::move(line));
  }

  // A communicator of every GPU numbers them as the job does, unless another such disagrees.
  void find_job_ranks() {
    for (const RasSnapshot& snapshot : history_.snapshots) {
      for (const RasCommunicator& communicator : snapshot.communicators) {
        if (communicator.size != snapshot.gpus || snapshot.gpus == 0) continue;
        for (const RasRank& it : communicator.ranks) job_ranks_[it.process].insert(it.rank);
      }
    }
  }

  void blame(const RasProcess& process, const std::string& what) {
    if (process.host.empty()) return;
    const std::set<uint32_t>& ranks = job_ranks_[process];
    out_.culprits.push_back({ranks.size() == 1 ? std::optional(*ranks.begin()) : std::nullopt,
                             process.host, fmt::format("process {} {}", process.pid, what)});
  }

  // The latest snapshot that is old enough to compare the last with.
  void find_earlier() {
    for (const RasSnapshot& it : history_.snapshots) {
      if (&it == &last_) break;
      if (it.time_s && last_.time_s) {
        if (*last_.time_s - *it.time_s < options_.least_frozen_s) continue;
        interval_ = fmt::format("in {} s", *last_.time_s - *it.time_s);
      } else {
        interval_ = "between two snapshots, an unknown time apart";
      }
      earlier_ = &it;
    }
  }

  bool note_errors() {
    for (const RasCommunicator& it : last_.communicators) {
      if (it.errors == 0) continue;
      note(
          fmt::format("Communicator {} has an error on {}.", it.hash, count_of(it.errors, "rank")));
    }
    return !out_.evidence.empty();
  }

  bool explain_lost() {
    std::map<RasProcess, bool> lost = last_.lost;
    for (const RasProcess& it : history_.deaths) lost[it] = true;
    const size_t count = std::max<size_t>(lost.size(), last_.lost_count);
    if (count == 0) return false;
    const bool dead =
        std::any_of(lost.begin(), lost.end(), [](const auto& it) { return it.second; });
    conclude(dead ? Verdict::kFailed : Verdict::kHang,
             fmt::format("RAS lost touch with {} of the job's processes.", format_count(count)),
             "See whether they are alive and how their logs end before draining anything. RAS "
             "uses the bootstrap TCP network, so this says nothing of the RDMA fabric.");
    if (last_.gpus > 0 && static_cast<double>(count) > options_.most_blamed_share * last_.gpus) {
      note(
          "That is most of the job: it was ending, or the host that was asked is the one cut off.");
      return true;
    }
    for (const auto& [process, is_dead] : lost) {
      const std::string what = is_dead ? "is considered dead" : "did not answer";
      note(fmt::format("RAS says that {} {}.", ras_process_text(process), what));
      blame(process, what);
    }
    return true;
  }

  void note_tallies(const RasCommunicator& communicator) {
    for (size_t i = 0; i < kRasCollectives.size(); ++i) {
      const auto& tally = communicator.tallies[i];
      if (tally.size() < 2) continue;
      note(fmt::format("In communicator {}, {} launched {} {} operations and {} launched {}.",
                       communicator.hash, count_of(tally.begin()->second, "rank"),
                       tally.begin()->first, kRasCollectives[i],
                       count_of(tally.rbegin()->second, "rank"), tally.rbegin()->first));
    }
  }

  // Sorts the last snapshot's communicators into those that moved and those frozen out of step.
  void compare() {
    std::multimap<std::string_view, const RasCommunicator*> before;
    for (const RasCommunicator& it : earlier_->communicators) before.emplace(it.hash, &it);
    for (const RasCommunicator& now : last_.communicators) {
      const auto [begin, end] = before.equal_range(now.hash);
      // Text lists a communicator once for each thing amiss, and only one of those has counts.
      const auto then = std::find_if(begin, end, [&](const auto& it) {
        const RasCommunicator& old = *it.second;
        if (!old.secondary.empty() && !now.secondary.empty()) return old.secondary == now.secondary;
        return counts_differ(old) && counts_differ(now);
      });
      if (then == end) continue;
      if (counts_moved(*then->second, now)) {
        moved_ = true;
        note_movers(*then->second, now);
      } else if (counts_differ(now)) {
        frozen_.push_back(&now);
      }
    }
  }

  void note_movers(const RasCommunicator& before, const RasCommunicator& now) {
    std::map<uint32_t, const RasRank*> ranks;
    for (const RasRank& it : before.ranks) ranks[it.rank] = &it;
    for (const RasRank& it : now.ranks) {
      const RasRank* then = ranks[it.rank];
      if (then == nullptr || then->launched != it.launched) movers_.insert(it.process);
    }
  }

  void explain_counts() {
    const std::string again = fmt::format(
        "Do not drain anything. Save another snapshot at least {} s later, and pass both.",
        options_.least_frozen_s);
    if (earlier_ != nullptr) compare();
    if (explain_frozen()) return;
    for (const RasCommunicator& it : last_.communicators) note_tallies(it);
    const auto all_moved = [&](const RasCommunicator& communicator) {
      return std::all_of(communicator.ranks.begin(), communicator.ranks.end(), [&](const auto& it) {
        return communicator.secondary.empty() || movers_.contains(it.process);
      });
    };
    if (earlier_ == nullptr) {
      conclude(Verdict::kInconclusive,
               history_.snapshots.empty()
                   ? "RAS reported no dead process, which does not show that the job moved."
                   : "RAS at one moment cannot tell a hang from a running job, whose counts often "
                     "differ.",
               again);
    } else if (moved_ && frozen_.empty() && history_.damaged == 0 &&
               std::all_of(last_.communicators.begin(), last_.communicators.end(), all_moved)) {
      conclude(Verdict::kHealthy,
               fmt::format("The job is not hung: its ranks launched collectives {}.", interval_),
               "Do not drain anything. RAS does not show how fast the job is.");
    } else if (history_.damaged > 0) {
      conclude(Verdict::kInconclusive, "The snapshots of RAS that can be read show no hang.",
               again);
    } else {
      out_.troubling = true;
      conclude(
          Verdict::kInconclusive,
          fmt::format("A hang is possible: RAS shows no progress{} {}.",
                      moved_ ? " on some ranks" : "", interval_),
          "Do not drain anything. RAS counts launches, and no sends or receives, so a job "
          "that is stuck inside a collective looks like an idle one. Take flight recorder dumps.");
    }
  }

  // Ranks that are ahead are waiting. Of those behind, the ones that wait nowhere are the root.
  bool explain_frozen() {
    std::set<RasProcess> waiting;
    std::map<RasProcess, std::string> behind;
    bool stuck = false;
    for (const RasCommunicator* communicator : frozen_) {
      const auto& ranks = communicator->ranks;
      if (!ranks.empty() && std::all_of(ranks.begin(), ranks.end(), [&](const RasRank& it) {
            return movers_.contains(it.process);
          })) {
        continue;
      }
      stuck = true;
      note_tallies(*communicator);
      for (size_t i = 0; i < kRasCollectives.size(); ++i)
        sort_ranks(*communicator, i, waiting, behind);
    }
    if (!stuck) return false;
    for (const auto& [process, what] : behind) {
      if (!waiting.contains(process) && !movers_.contains(process)) blame(process, what);
    }
    conclude(
        Verdict::kHang,
        fmt::format("The job hangs: counts of collectives differ and did not change {}.",
                    interval_),
        out_.culprits.empty()
            ? "Do not drain anything: no small set of ranks is at the root, as when ranks take "
              "different paths through the program. Take flight recorder dumps."
            : "A rank that launches nothing points away from the network, unless it waits in a "
              "send or receive, which RAS does not count. Read its stack before draining it: a "
              "long pause, as for a checkpoint, looks the same.");
    return true;
  }

  void sort_ranks(const RasCommunicator& communicator, size_t collective,
                  std::set<RasProcess>& waiting, std::map<RasProcess, std::string>& behind) const {
    const auto& tally = communicator.tallies[collective];
    if (tally.size() < 2) return;
    double all = 0;
    for (const auto& [launched, ranks] : tally) all += ranks;
    const auto [least, slowest] = *tally.begin();
    for (const RasRank& it : communicator.ranks) {
      if (it.launched[collective] > least) waiting.insert(it.process);
      if (it.launched[collective] != least || slowest > options_.most_blamed_share * all) continue;
      behind[it.process] =
          fmt::format("stays at {} {} of communicator {}, where others are at {}",
                      kRasCollectives[collective], least, communicator.hash, tally.rbegin()->first);
    }
  }

  const RasHistory& history_;
  const RasOptions& options_;
  const RasSnapshot none_;
  const RasSnapshot& last_;
  const RasSnapshot* earlier_ = nullptr;
  std::string interval_;
  std::map<RasProcess, std::set<uint32_t>> job_ranks_;
  std::vector<const RasCommunicator*> frozen_;
  std::set<RasProcess> movers_;
  bool moved_ = false;
  JobFinding out_;
};

}  // namespace

JobFinding diagnose_ras(const RasHistory& history, const RasOptions& options) {
  return RasDiagnosis(history, options).make();
}

}  // namespace fabricscope::jobs
