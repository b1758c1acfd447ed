#include "analyzer/jobs/hangs/hang_diagnosis.h"

#include <algorithm>
#include <set>

#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

using RankList = std::vector<uint32_t>;

// Dumps are overwritten in place, so a rank that wrote none leaves that of an earlier attempt.
// Clocks are trusted only once the counts have shown that the dumps are not of one moment.
RankList remove_earlier_attempts(RankDumps& dumps, const HangOptions& options) {
  std::vector<int64_t> times;
  for (const auto& [rank, dump] : dumps) {
    if (dump.newest_ns > 0) times.push_back(dump.newest_ns);
  }
  RankList removed;
  if (times.empty()) return removed;
  std::sort(times.begin(), times.end());
  for (const auto& [rank, dump] : dumps) {
    const int64_t timeout_ms = dump.timeout_ms > 0 ? dump.timeout_ms : options.default_timeout_ms;
    const int64_t older_ms = (times[times.size() / 2] - dump.newest_ns) / 1'000'000;
    if (dump.newest_ns > 0 && older_ms > timeout_ms) removed.push_back(rank);
  }
  for (const uint32_t rank : removed) dumps.erase(rank);
  return removed;
}

RankList blockers_of(const Wait& wait) {
  RankList all = wait.outside;
  for (const RankList* it : {&wait.stalled, &wait.unstarted, &wait.queued, &wait.absent}) {
    all.insert(all.end(), it->begin(), it->end());
  }
  return all;
}

class HangDiagnosis {
 public:
  HangDiagnosis(const RankDumps& dumps, const ProcessGroups& groups, const WaitGraph& graph,
                const HangOptions& options)
      : dumps_(dumps), groups_(groups), graph_(graph), options_(options) {
    for (const auto& [rank, dump] : dumps) {
      if (dump.busy) busy_.push_back(rank);
      if (dump.timed_out) timed_out_.push_back(rank);
      moving_ += dump.moving ? 1 : 0;
      recorded_ |= !dump.progress.empty() || !dump.counters.empty();
    }
    for (uint32_t rank = 0; rank < graph.world_size; ++rank) {
      if (!dumps.contains(rank)) absent_.push_back(rank);
    }
  }

  JobFinding make() {
    out_.coverage = fmt::format("Flight recorder dumps of {} of {}{}.", format_count(dumps_.size()),
                                count_of(graph_.world_size, "rank"),
                                absent_.empty() ? "" : "; none of " + ranks_text(absent_));
    if (busy_.empty()) {
      explain_rest();
    } else if (timed_out_.empty() && (!graph_.outdated.empty() || 2 * moving_ > dumps_.size())) {
      out_.summary = "The job was still running when these dumps were taken: they show no hang.";
      out_.advice = "Do not drain anything. If it hangs, take the dumps of all ranks again.";
      out_.evidence.push_back(
          graph_.outdated.empty()
              ? "Most ranks had finished an operation since their watchdogs last looked."
              : fmt::format("Others finished collectives that {} had not entered, so the job moved "
                            "between one dump and the next.",
                            ranks_text(graph_.outdated)));
    } else {
      explain_hang();
    }
    return std::move(out_);
  }

 private:
  void explain_rest() {
    out_.advice = "Do not drain anything.";
    if (!recorded_) {
      out_.summary = "The flight recorder recorded nothing.";
      out_.advice += " Set TORCH_NCCL_TRACE_BUFFER_SIZE=2000 to turn it on.";
      return;
    }
    const bool all_there = absent_.empty() && graph_.size_is_stated;
    if (all_there) out_.verdict = Verdict::kHealthy;
    if (!graph_.size_is_stated) out_.coverage += " They do not say how many ranks the job has.";
    out_.summary = fmt::format("No rank{} was waiting in a collective, a send or a receive.",
                               all_there ? "" : " that left a dump");
    out_.evidence.emplace_back(
        "Every recorded operation finished. A job that is slow, or stuck on all ranks outside "
        "communication, looks the same.");
  }

  void explain_hang() {
    out_.verdict = Verdict::kHang;
    blame_mismatches();
    blame_stalled();
    blame_idle();
    blame_absent();
    const std::string stuck = note_stuck();
    if (!out_.summary.empty()) {
      out_.advice =
          "Do not drain anything: the ranks took different paths through the program. Compare "
          "their code, settings and input.";
    } else if (!out_.culprits.empty()) {
      explain_culprits();
    } else if (!stuck.empty()) {
      out_.summary = fmt::format("The job hangs in {}, which every party entered.", stuck);
      out_.advice =
          "No rank is to blame on this evidence, so do not drain anything yet. It points to the "
          "network or to a GPU: look for NCCL completion errors and Xid errors on their hosts.";
    } else if (!explain_cycle()) {
      out_.troubling = timed_out_.empty();
      if (out_.troubling) out_.verdict = Verdict::kInconclusive;
      out_.summary = fmt::format(
          "Operations are unfinished on {}, but these dumps do not show why.", ranks_text(busy_));
      out_.advice = "Do not drain anything. Collect the dumps of all ranks, taken at one time.";
    }
    trace_chain();
    if (timed_out_.empty()) {
      out_.coverage +=
          " They do not say how long the waits had lasted, and are taken to have been "
          "written at a timeout.";
    } else {
      out_.evidence.push_back(
          fmt::format("An operation was given up unfinished on {}.", ranks_text(timed_out_)));
    }
  }

  std::string group_text(uint32_t id) const {
    const ProcessGroup& group = groups_[id];
    const bool described = !group.description.empty() && group.description != "undefined";
    return "group " + group.name + (described ? " (" + group.description + ")" : "");
  }

  std::string wait_text(const Wait& wait) const {
    return wait.transfer ? fmt::format("a {} of {}", wait.name, group_text(wait.group))
                         : fmt::format("{} {} of {}", wait.name, wait.seq, group_text(wait.group));
  }

  void blame(uint32_t rank, std::string reason) {
    if (blamed_.insert(rank).second) out_.culprits.push_back({rank, "", std::move(reason)});
  }

  void note(std::string line) {
    if (out_.evidence.size() < options_.most_evidence) out_.evidence.push_back(std::move(line));
  }

  void blame_mismatches() {
    for (const Wait& wait : graph_.waits) {
      if (wait.calls.empty()) continue;
      const std::string where =
          fmt::format("collective {} of {}", wait.seq, group_text(wait.group));
      if (out_.summary.empty())
        out_.summary = "The job hangs: its ranks disagree on " + where + ".";
      size_t callers = 0;
      for (const auto& [call, ranks] : wait.calls) callers += ranks.size();
      const auto usual = std::find_if(wait.calls.begin(), wait.calls.end(), [&](const auto& it) {
        return 2 * it.second.size() > callers;
      });
      for (const auto& [call, ranks] : wait.calls) {
        note(fmt::format("As {}, {} called {}.", where, ranks_text(ranks), call));
        if (usual == wait.calls.end() || usual->first == call) continue;
        for (const uint32_t rank : ranks) {
          blame(rank,
                fmt::format("called {} as {}, where most called {}", call, where, usual->first));
        }
      }
    }
  }

  void blame_stalled() {
    for (const auto& [rank, stall] : graph_.stalled) {
      blame(rank, fmt::format("never saw the end of collective {} of {}, which others finished",
                              stall.seq, group_text(stall.group)));
      // Peers cannot finish the next one without it, so its data did arrive.
      (stall.behind > 1 ? gpu_stopped_ : last_step_lost_) = true;
    }
    for (const Wait& wait : graph_.waits) {
      for (const uint32_t rank : wait.unstarted) {
        blame(rank, fmt::format("enqueued {}, but its GPU never began it", wait_text(wait)));
        gpu_stopped_ = true;
      }
    }
  }

  // A rank that is waited for, and itself waits for nothing.
  void blame_idle() {
    std::map<uint32_t, const Wait*> idle;
    for (const Wait& wait : graph_.waits) {
      for (const uint32_t rank : wait.outside) {
        if (dumps_.at(rank).busy) continue;
        const Wait*& best = idle[rank];
        if (best == nullptr || (best->inside.empty() && !wait.inside.empty())) best = &wait;
      }
    }
    if (out_.summary.empty() && blamed_.empty() &&
        idle.size() >= options_.odd_one_out * busy_.size()) {
      const std::string where = wait_text(*idle.begin()->second);
      out_.summary =
          fmt::format("The job hangs in {}, which only {} entered.", where, ranks_text(busy_));
      for (const uint32_t rank : busy_) blame(rank, "entered an operation that most ranks did not");
      return;
    }
    for (const auto& [rank, wait] : idle) blame(rank, "never entered " + wait_text(*wait));
    host_stopped_ = !idle.empty();
  }

  void blame_absent() {
    // An operation that is queued behind another is explained without them, and so may be a
    // transfer with a rank that waits, unseen, for a culprit already found.
    std::map<uint32_t, const Wait*> suspects;
    const auto suspect = [&](const auto& counts) {
      for (const Wait& wait : graph_.waits) {
        if (!counts(wait)) continue;
        for (const uint32_t rank : wait.absent) suspects.try_emplace(rank, &wait);
      }
    };
    const auto held_up = [&](const Wait& wait) {
      return !wait.queued.empty() || !wait.calls.empty() ||
             std::any_of(wait.outside.begin(), wait.outside.end(),
                         [&](uint32_t rank) { return !blamed_.contains(rank); });
    };
    suspect([&](const Wait& it) { return !it.transfer && !it.inside.empty() && !held_up(it); });
    const bool explained = !blamed_.empty() || !out_.summary.empty() ||
                           std::any_of(graph_.waits.begin(), graph_.waits.end(), is_stuck);
    if (!explained && suspects.empty()) suspect([](const Wait& it) { return !it.inside.empty(); });
    if (!explained && suspects.empty()) suspect([](const Wait&) { return true; });
    if ((absent_.size() > 1 &&
         static_cast<double>(absent_.size()) >= options_.too_absent_share * graph_.world_size) ||
        suspects.size() > options_.most_absent_suspects) {
      out_.warnings.emplace_back(
          "Too many dumps are missing to suspect a rank for that. Any of those ranks may be at the "
          "root.");
      return;
    }
    for (const auto& [rank, wait] : suspects) {
      blame(rank,
            fmt::format("left no readable dump and is a party to {}: a suspect, cause unknown",
                        wait_text(*wait)));
    }
    if (suspects.size() < absent_.size()) {
      out_.warnings.emplace_back(
          "The waits are explained without some ranks that left no dump, which does not clear "
          "them.");
    }
  }

  static bool is_stuck(const Wait& wait) {
    return wait.calls.empty() && wait.unknown == 0 && blockers_of(wait).empty();
  }

  // Returns the first of the operations that lack nobody.
  std::string note_stuck() {
    std::string first;
    for (const Wait& wait : graph_.waits) {
      if (!is_stuck(wait)) continue;
      if (first.empty()) first = wait_text(wait);
      note(fmt::format("Every party entered {}, and it did not finish on {}.", wait_text(wait),
                       ranks_text(wait.inside)));
    }
    return first;
  }

  void explain_culprits() {
    out_.summary = fmt::format("The job hangs, and the waits lead to {}.",
                               ranks_text({blamed_.begin(), blamed_.end()}));
    out_.advice = "Restart the job. The other ranks only wait, so leave their hosts alone.";
    if (gpu_stopped_) {
      out_.advice +=
          " A rank whose GPU stopped answering points away from the network: look for "
          "CUDA errors in its log and Xid errors on its host, and drain it for an Xid.";
    }
    if (last_step_lost_) {
      out_.advice +=
          " A rank that is behind by a single collective may have lost its GPU or the "
          "last of the data: look for Xid errors and NCCL completion errors.";
    }
    if (host_stopped_) {
      out_.advice +=
          " A rank that never entered an operation stopped in its own code, which points "
          "away from the network: read its stack (py-spy dump) before draining anything.";
    }
    if (std::any_of(blamed_.begin(), blamed_.end(),
                    [&](auto it) { return !dumps_.contains(it); })) {
      out_.summary += " A rank that left no dump is only a suspect.";
      out_.advice +=
          " A missing dump is no sign of a network fault: see first that it was "
          "collected, then how that rank's log ends.";
    }
  }

  // Walks from a rank to one that it waits for until it comes round.
  bool explain_cycle() {
    std::map<uint32_t, std::pair<const Wait*, uint32_t>> next;
    for (const Wait& wait : graph_.waits) {
      if (wait.outside.empty() && wait.queued.empty()) continue;
      const uint32_t blocker = (wait.outside.empty() ? wait.queued : wait.outside).front();
      for (const uint32_t rank : wait.inside) next.try_emplace(rank, &wait, blocker);
    }
    std::map<uint32_t, uint32_t> walk_of;
    for (const auto& [start, step] : next) {
      uint32_t at = start;
      while (next.contains(at) && walk_of.try_emplace(at, start).second) at = next.at(at).second;
      if (!next.contains(at) || walk_of.at(at) != start) continue;
      RankList cycle;
      for (; cycle.empty() || at != cycle.front(); at = next.at(at).second) {
        cycle.push_back(at);
        note(fmt::format("Rank {} waits in {} for rank {}.", at, wait_text(*next.at(at).first),
                         next.at(at).second));
      }
      out_.summary =
          fmt::format("The job is deadlocked: {} wait for each other.", ranks_text(cycle));
      out_.advice =
          "Do not drain anything: make the ranks issue these operations in one order. If they are "
          "asynchronous and the program has run before, read these ranks' logs for another cause.";
      return true;
    }
    return false;
  }

  // Outwards from the culprits, with one line for the like waits at each remove.
  void trace_chain() {
    std::multimap<uint32_t, const Wait*> holds_up;
    for (const Wait& wait : graph_.waits) {
      for (const uint32_t rank : blockers_of(wait)) holds_up.emplace(rank, &wait);
    }
    std::set<uint32_t> reached = blamed_;
    for (RankList front(blamed_.begin(), blamed_.end()); !front.empty();) {
      std::map<const Wait*, RankList> held;
      for (const uint32_t rank : front) {
        const auto [begin, end] = holds_up.equal_range(rank);
        for (auto it = begin; it != end; ++it) held[it->second].push_back(rank);
      }
      front = note_remove(held, reached);
    }
  }

  // Returns the ranks that these waits add to those reached.
  RankList note_remove(const std::map<const Wait*, RankList>& held, std::set<uint32_t>& reached) {
    struct Line {
      std::vector<const Wait*> waits;
      RankList waiting;
      std::set<uint32_t> awaited;
    };
    std::map<std::string, Line> lines;
    RankList added;
    for (const auto& [wait, awaited] : held) {
      const size_t before = added.size();
      std::copy_if(wait->inside.begin(), wait->inside.end(), std::back_inserter(added),
                   [&](uint32_t rank) { return reached.insert(rank).second; });
      if (added.size() == before) continue;
      Line& line = lines[wait->name];
      line.waits.push_back(wait);
      line.waiting.insert(line.waiting.end(), added.begin() + static_cast<ptrdiff_t>(before),
                          added.end());
      line.awaited.insert(awaited.begin(), awaited.end());
    }
    for (const auto& [name, line] : lines) {
      const size_t more = line.waits.size() - 1;
      note(fmt::format("In {}{}, {} {} for {}.", wait_text(*line.waits[0]),
                       more == 0 ? "" : fmt::format(" and {} like it", format_count(more)),
                       ranks_text(line.waiting), line.waiting.size() == 1 ? "waits" : "wait",
                       ranks_text({line.awaited.begin(), line.awaited.end()})));
    }
    return added;
  }

  const RankDumps& dumps_;
  const ProcessGroups& groups_;
  const WaitGraph& graph_;
  const HangOptions& options_;
  RankList busy_, timed_out_, absent_;
  std::set<uint32_t> blamed_;
  size_t moving_ = 0;
  bool recorded_ = false;
  bool gpu_stopped_ = false;
  bool last_step_lost_ = false;
  bool host_stopped_ = false;
  JobFinding out_;
};

}  // namespace

JobFinding diagnose_hang(RankDumps dumps, const ProcessGroups& groups, const HangOptions& options) {
  WaitGraph graph = find_waits(dumps, groups);
  const RankList earlier =
      graph.outdated.empty() ? RankList() : remove_earlier_attempts(dumps, options);
  if (!earlier.empty()) graph = find_waits(dumps, groups);
  JobFinding finding = HangDiagnosis(dumps, groups, graph, options).make();
  if (!earlier.empty()) {
    finding.coverage +=
        fmt::format(" Left out as from an earlier attempt: {}.", ranks_text(earlier));
  }
  return finding;
}

}  // namespace fabricscope::jobs
