#include <algorithm>
#include <numeric>
#include <set>

#include "analyzer/jobs/stragglers/quantile.h"
#include "analyzer/jobs/stragglers/recording.h"
#include "common/base/text.h"
#include "common/jobs/inspector_line.h"

namespace fabricscope::jobs {
namespace {

class InspectorExaminer : public Examiner {
 public:
  Result<const char*> add(const JobFile& file) override {
    if (!is_inspector_output(file.content)) return nullptr;
    size_t read = 0;
    size_t unread = 0;
    std::string first_error;
    for (size_t at = 0, number = 1; at < file.content.size(); ++number) {
      const size_t end = std::min(file.content.find('\n', at), file.content.size());
      const std::string_view line = trim(file.content.substr(at, end - at));
      at = end + 1;
      if (line.empty()) continue;
      if (const auto record = parser_.parse(line)) {
        keep(*record);
        ++read;
      } else if (unread++ == 0) {
        first_error = fmt::format("line {}: {}", number, record.error().message);
      }
    }
    if (read == 0) return fail("{}", first_error);
    unread_lines_ += unread;
    return "nccl_inspector";
  }

  std::vector<JobFinding> conclude() override {
    std::vector<Recording> runs;
    const std::vector<size_t> run_of = split_runs();
    for (uint32_t id = 0; id < processes_.size(); ++id) {
      runs.resize(std::max(runs.size(), run_of[id] + 1));
      runs[run_of[id]].processes[id].host = names_.name(processes_[id].host);
    }
    if (runs.size() == 1) runs[0].operations.swap(operations_);
    for (const CompletedOperation& it : operations_)
      runs[run_of[it.process]].operations.push_back(it);
    std::vector<JobFinding> findings;
    findings.reserve(runs.size());
    for (Recording& run : runs) findings.push_back(explain(std::move(run)));
    return findings;
  }

 private:
  // At 64 bytes each.
  static constexpr size_t kMostOperations = 16 << 20;
  // Generous, since the hosts' clocks may differ.
  static constexpr Duration kBetweenRuns = 10min;

  struct Membership {
    uint32_t rank = 0;
    uint32_t ranks = 0;
    uint32_t hosts = 0;
    Duration busy{};
  };
  struct Process {
    uint32_t host = 0;
    uint64_t pid = 0;
    Time first = Time::max();
    Time last = Time::min();
    std::map<uint32_t, Membership> communicators;
  };

  // A process that drives several GPUs has several ranks in a communicator, and counts as several.
  uint32_t identify(const InspectorRecord& record, uint32_t host, uint32_t communicator) {
    const auto find = [&](uint32_t other_rank) {
      const auto [it, fresh] = ids_.try_emplace({host, record.pid, other_rank},
                                                static_cast<uint32_t>(processes_.size()));
      if (fresh) processes_.push_back({host, record.pid});
      processes_[it->second].communicators.try_emplace(
          communicator, Membership{record.rank, record.ranks, record.hosts});
      return it->second;
    };
    const uint32_t id = find(0);
    return processes_[id].communicators[communicator].rank == record.rank ? id
                                                                          : find(record.rank + 1);
  }

  void keep(const InspectorRecord& record) {
    if (operations_.size() == kMostOperations) {
      ++unread_lines_;
      return;
    }
    const uint32_t host = names_.number(record.host);
    const uint32_t communicator = names_.number(record.communicator);
    const uint32_t id = identify(record, host, communicator);
    Process& process = processes_[id];
    process.first = std::min(process.first, record.time);
    process.last = std::max(process.last, record.time);
    process.communicators[communicator].busy += record.duration;
    operations_.push_back({id, host, communicator, names_.number(record.operation),
                           !record.point_to_point && synchronizes(record.operation), record.ranks,
                           record.hosts, record.sequence, record.bytes, record.duration,
                           record.point_to_point});
  }

  // Processes are of one run if they share a communicator or, as stages need not, ran together.
  std::vector<size_t> split_runs() const {
    std::vector<size_t> order(processes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](size_t a, size_t b) { return processes_[a].first < processes_[b].first; });
    std::map<uint32_t, size_t> last_member;
    for (size_t at = 0; at < order.size(); ++at) {
      for (const auto& [communicator, member] : processes_[order[at]].communicators)
        last_member[communicator] = at;
    }
    std::vector<size_t> run_of(order.size());
    size_t run = 0;
    size_t reach = 0;
    Time until;
    for (size_t at = 0; at < order.size(); ++at) {
      const Process& process = processes_[order[at]];
      if (at > reach && process.first > until + kBetweenRuns) ++run;
      run_of[order[at]] = run;
      until = std::max(until, process.last);
      for (const auto& [communicator, member] : process.communicators)
        reach = std::max(reach, last_member[communicator]);
    }
    return run_of;
  }

  // Communicators that hold every process seen, and than which none is larger or more spread out.
  std::set<uint32_t> worlds(const Recording& run) const {
    std::map<uint32_t, size_t> members;
    Membership largest;
    for (const auto& [id, named] : run.processes) {
      for (const auto& [communicator, member] : processes_[id].communicators) {
        ++members[communicator];
        largest.ranks = std::max(largest.ranks, member.ranks);
        largest.hosts = std::max(largest.hosts, member.hosts);
      }
    }
    std::set<uint32_t> found;
    for (const auto& [communicator, member] :
         processes_[run.processes.begin()->first].communicators) {
      if (members[communicator] == run.processes.size() && member.ranks == largest.ranks &&
          member.hosts == largest.hosts)
        found.insert(communicator);
    }
    return found;
  }

  JobFinding explain(Recording run) const {
    const std::set<uint32_t> world = worlds(run);
    std::set<uint32_t> hosts;
    std::vector<double> spans_s;
    uint32_t least_ranks = 0;
    for (auto& [id, named] : run.processes) {
      const Process& process = processes_[id];
      hosts.insert(process.host);
      std::set<uint32_t> ranks;
      Duration busiest{};
      for (const auto& [communicator, member] : process.communicators) {
        if (world.contains(communicator)) ranks.insert(member.rank);
        busiest = std::max(busiest, member.busy);
        least_ranks = std::max(least_ranks, member.ranks);
      }
      if (ranks.size() == 1) named.rank = *ranks.begin();
      named.name = named.rank ? fmt::format("rank {}", *named.rank)
                              : fmt::format("pid {} on {}", process.pid, named.host);
      // By default all is written at the end, in less time than the operations took.
      const Duration span = process.last - process.first;
      spans_s.push_back(span > busiest / 2 ? to_seconds(span) : 0);
    }
    if (const double span_s = median_of(spans_s); span_s > 0) run.elapsed = from_seconds(span_s);
    run.whole = run.processes.size() >= least_ranks;
    std::string coverage =
        fmt::format("Inspector records of {} on {}, from {} of at least {}.",
                    count_of(run.operations.size(), "operation"), count_of(hosts.size(), "host"),
                    format_count(run.processes.size()),
                    count_of(std::max<size_t>(least_ranks, run.processes.size()), "rank"));
    if (world.empty())
      coverage += " No communicator holds them all, so their ranks in the job are unknown.";
    if (unread_lines_ > 0)
      coverage += fmt::format(" Left out {}.", count_of(unread_lines_, "line"));
    JobFinding finding = explain_recording(std::move(run), names_);
    finding.coverage.insert(0, coverage);
    return finding;
  }

  InspectorLineParser parser_;
  NameNumbers names_;
  std::map<std::tuple<uint32_t, uint64_t, uint32_t>, uint32_t> ids_;
  std::vector<Process> processes_;
  std::vector<CompletedOperation> operations_;
  size_t unread_lines_ = 0;
};

}  // namespace

std::unique_ptr<Examiner> make_inspector_examiner() {
  return std::make_unique<InspectorExaminer>();
}

}  // namespace fabricscope::jobs
