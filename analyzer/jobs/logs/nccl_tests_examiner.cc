#include <algorithm>
#include <functional>
#include <set>

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/logs/host_blame.h"
#include "analyzer/jobs/logs/run_speeds.h"
#include "common/base/text.h"
#include "common/jobs/log_text.h"
#include "common/jobs/nccl_tests.h"

namespace fabricscope::jobs {
namespace nccl_test_runs {
namespace {

constexpr size_t kShown = 3;

// For versions that do not name the test. These print rows that may look like another's.
std::string test_in_name(std::string_view name) {
  std::string letters;
  for (const char c : name) {
    if (log_text::is_letter(c)) letters += static_cast<char>(c | 0x20);
  }
  for (const char* test :
       {"alltoall", "allgather", "reducescatter", "sendrecv", "hypercube", "gather", "scatter"}) {
    if (log_text::has(letters, test)) return test;
  }
  return "";
}

struct Outcome {
  const NcclTestRun* run;
  std::string_view file;
  RunSpeed speed;

  bool failed() const {
    return run->end == NcclTestRun::End::kStopped || !run->error.empty() || run->wrong_values ||
           run->under_minimum;
  }
  bool slow() const { return !failed() && speed.slow; }
  bool bad() const { return failed() || speed.slow; }
  bool cut() const { return !failed() && run->end == NcclTestRun::End::kCut; }
  bool on(const std::string& host) const {
    return std::binary_search(run->hosts.begin(), run->hosts.end(), host);
  }

  MeasuredRing as_a_ring() const {
    // Old versions do not name the test, and only those that a ring does not carry go by their
    // files.
    const bool is_a_ring =
        run->last_group == 0 && !run->rows.empty() &&
        (run->test.empty() || run->test.starts_with("all_reduce") ||
         run->test.starts_with("all_gather") || run->test == "allgather" ||
         run->test.starts_with("reduce_scatter") || run->test == "reducescatter");
    if (!is_a_ring) return {.is_slow = slow()};
    return {run->hosts, run->gpus, slow() ? speed.gb_per_s : run->rows.front().bus_gb_per_s,
            slow()};
  }

  std::string what_happened() const {
    if (!run->error.empty()) return fmt::format("failed with \"{}\"", run->error);
    if (run->wrong_values) return "gave wrong values";
    if (run->under_minimum) return "missed the bandwidth that it was told to expect";
    if (failed()) return "has no footer: it died, hung or is still running";
    if (cut()) return "is cut short before its footer";
    if (speed.bytes > 0) {
      return fmt::format("reached {:.2f} GB/s at {} bytes, where {:.2f} is usual", speed.gb_per_s,
                         format_count(speed.bytes), speed.usual_gb_per_s);
    }
    if (run->rows.empty()) return "finished";
    return fmt::format("finished, with a bus bandwidth of {:.2f} GB/s at {} bytes",
                       run->rows.front().bus_gb_per_s, format_count(run->rows.front().bytes));
  }

  std::string describe() const {
    return fmt::format("The run{}{} ({}) {}.", run->test.empty() ? "" : " of " + run->test,
                       run->hosts.empty() ? "" : " on " + list_of(run->hosts), file,
                       what_happened());
  }
};
using Outcomes = std::vector<Outcome>;

template <class Test>
size_t count(const Outcomes& outcomes, Test test) {
  return std::count_if(outcomes.begin(), outcomes.end(),
                       [&test](const Outcome& it) { return std::invoke(test, it); });
}

template <class Test>
void show(const Outcomes& outcomes, Test test, JobFinding& finding) {
  size_t shown = 0;
  for (const Outcome& it : outcomes) {
    if (std::invoke(test, it) && shown++ < kShown) finding.evidence.push_back(it.describe());
  }
}

// The median over a host's slow runs.
std::optional<double> slowdown_of(const Outcomes& outcomes, const std::string& host) {
  std::vector<double> ratios;
  for (const Outcome& it : outcomes) {
    if (it.slow() && it.on(host) && it.speed.gb_per_s > 0) {
      ratios.push_back(it.speed.usual_gb_per_s / it.speed.gb_per_s);
    }
  }
  if (ratios.empty()) return std::nullopt;
  std::sort(ratios.begin(), ratios.end());
  return ratios[ratios.size() / 2];
}

void add_culprits(const Outcomes& outcomes, JobFinding& finding) {
  HostSets sets;
  for (const Outcome& it : outcomes) {
    if (it.cut() || it.run->hosts.empty()) continue;
    HostSetRuns& set = sets[it.run->hosts];
    ++set.runs;
    set.bad += it.bad() ? 1 : 0;
  }
  const HostBlame blame = blame_hosts(sets);
  Outcomes left = outcomes;
  std::vector<std::string> names;
  for (const HostTally& culprit : blame.culprits) {
    const auto on = [&culprit](const Outcome& it) { return it.on(culprit.host); };
    Outcomes own;
    std::copy_if(left.begin(), left.end(), std::back_inserter(own), on);
    std::erase_if(left, on);
    std::string reason =
        fmt::format("failed {} and was slow in {} of its {}", count(own, &Outcome::failed),
                    count(own, &Outcome::slow), count_of(own.size(), "run"));
    if (culprit.sets > 1)
      reason += fmt::format(", with {} of its {} sets of partners", culprit.bad, culprit.sets);
    finding.culprits.push_back({{}, culprit.host, std::move(reason)});
    names.push_back(culprit.host);
  }
  const size_t bad = count(outcomes, &Outcome::bad);
  const size_t unexplained = count(left, &Outcome::bad);
  if (names.empty()) {
    finding.summary += " No host stands out.";
    finding.advice =
        "Do not drain anything yet. Run the same hosts again, and each with other "
        "partners: trouble that stays with one pair is in the path between them.";
  } else {
    finding.slowdown = slowdown_of(outcomes, names.front());
    finding.summary +=
        fmt::format(" {} took part in {} of those {}.", list_of(names), bad - unexplained, bad);
    finding.advice = fmt::format(
        "Check the GPUs, adapters and links of {}, and run the tests again.", list_of(names));
    if (unexplained > 0) {
      finding.advice += fmt::format(
          " That leaves {} unexplained: look at the paths between their hosts, and at what all "
          "hosts share.",
          count_of(unexplained, "bad run"));
    }
  }
  if (blame.others.empty() || sets.size() == 1) return;
  std::vector<std::string> others;
  others.reserve(blame.others.size());
  for (const HostTally& it : blame.others)
    others.push_back(fmt::format("{} ({} of {})", it.host, it.bad, it.sets));
  finding.evidence.push_back(
      fmt::format("Also in bad sets of hosts, but not singled out by them: {}.", list_of(others)));
}

JobFinding explain_bad_runs(const Outcomes& outcomes) {
  JobFinding finding;
  const size_t failed = count(outcomes, &Outcome::failed);
  const bool crosses_network =
      count(outcomes, [](const Outcome& it) { return it.slow() && it.run->hosts.size() > 1; }) > 0;
  finding.verdict = crosses_network ? Verdict::kSlowNetwork : Verdict::kStraggler;
  if (failed > 0) finding.verdict = Verdict::kFailed;
  finding.summary = fmt::format("Of {} of nccl-tests, {} failed and {} ran slowly.",
                                count_of(outcomes.size(), "run"), format_count(failed),
                                format_count(count(outcomes, &Outcome::slow)));
  add_culprits(outcomes, finding);
  show(outcomes, &Outcome::failed, finding);
  show(outcomes, &Outcome::slow, finding);
  return finding;
}

// Healthy only if every host has been measured against others, closely enough to show a slow one.
JobFinding explain_good_runs(const Outcomes& outcomes, bool all_read) {
  std::map<std::string_view, bool> measured;
  double least = 1;
  for (const Outcome& it : outcomes) {
    for (const std::string& host : it.run->hosts) measured[host] |= it.speed.other_hosts;
    if (it.speed.bytes > 0) least = std::min(least, it.speed.gb_per_s / it.speed.usual_gb_per_s);
  }
  const bool compared = !measured.empty() && std::all_of(measured.begin(), measured.end(),
                                                         [](const auto& it) { return it.second; });
  JobFinding finding;
  finding.advice = "Do not drain anything on this evidence.";
  if (!all_read || count(outcomes, &Outcome::cut) > 0) {
    finding.summary =
        "No run of nccl-tests is known to have failed, but not all are known to have finished.";
    show(outcomes, &Outcome::cut, finding);
  } else if (!compared) {
    finding.summary = fmt::format(
        "{} of nccl-tests finished and reported no wrong values, but there "
        "are too few like runs on other hosts to judge the speed.",
        count_of(outcomes.size(), "run"));
    finding.advice += " Run the same test, with large messages, on three or more sets of hosts.";
    show(
        outcomes, [](const Outcome& it) { return !it.speed.other_hosts; }, finding);
  } else if (count(outcomes, [](const Outcome& it) { return it.speed.uneven; }) > 0) {
    finding.summary =
        "Every run of nccl-tests finished, but like runs differ too much to tell which speed is "
        "the right one.";
  } else {
    finding.verdict = Verdict::kHealthy;
    finding.summary = fmt::format(
        "All {} of nccl-tests finished, and none fell below {} of the usual bandwidth of its like.",
        count_of(outcomes.size(), "run"), format_percent(least));
    finding.evidence.emplace_back(
        "Hosts are compared with each other, so a fault that a whole cluster shares would not "
        "show.");
  }
  return finding;
}

class RunExaminer : public Examiner {
 public:
  Result<const char*> add(const JobFile& file) override {
    auto runs = read_nccl_tests(file);
    if (!runs) {
      ++unread_;
      return fail(runs.error());
    }
    if (runs->empty()) return nullptr;
    const std::string name = file.path.substr(file.path.rfind('/') + 1);
    for (NcclTestRun& run : *runs) {
      if (run.test.empty()) run.test = test_in_name(name);
      runs_.push_back(std::move(run));
      files_.push_back(name);
    }
    return "nccl_tests";
  }

  std::vector<JobFinding> conclude() override {
    if (runs_.empty()) return {};
    std::set<std::string> hosts;
    for (const NcclTestRun& run : runs_) hosts.insert(run.hosts.begin(), run.hosts.end());
    const std::vector<RunSpeed> speeds = compare_run_speeds(runs_);
    Outcomes outcomes;
    outcomes.reserve(runs_.size());
    size_t from_names = 0;
    for (size_t i = 0; i < runs_.size(); ++i) {
      outcomes.push_back({&runs_[i], files_[i], speeds[i]});
      if (!runs_[i].hosts.empty() || !outcomes.back().failed()) continue;
      runs_[i].hosts = hosts_in_name(files_[i], hosts);
      from_names += runs_[i].hosts.empty() ? 0 : 1;
    }
    JobFinding finding = count(outcomes, &Outcome::bad) > 0
                             ? explain_bad_runs(outcomes)
                             : explain_good_runs(outcomes, unread_ == 0);
    for (const Outcome& it : outcomes) {
      if (!it.failed()) finding.rings.push_back(it.as_a_ring());
    }
    finding.coverage = fmt::format(
        "{} on {}; {} could be compared for speed.", count_of(runs_.size(), "run"),
        count_of(hosts.size(), "host"),
        format_count(count(outcomes, [](const Outcome& it) { return it.speed.bytes > 0; })));
    const auto note = [&finding](size_t number, const char* noun, const char* what) {
      if (number > 0) finding.coverage += fmt::format(" {} {}.", count_of(number, noun), what);
    };
    note(count(outcomes, [](const Outcome& it) { return it.speed.uneven; }), "run",
         "had like runs so uneven that only a large loss would show");
    note(from_names, "run", "died before listing hosts, which are taken from the file's name");
    note(count(outcomes, [](const Outcome& it) { return it.run->hosts.empty(); }), "run",
         "named no hosts");
    note(count(outcomes, &Outcome::cut), "run", "cut short");
    note(unread_, "file", "could not be read");
    return {std::move(finding)};
  }

 private:
  std::vector<NcclTestRun> runs_;
  std::vector<std::string> files_;  // the name of each run's
  size_t unread_ = 0;
};

}  // namespace
}  // namespace nccl_test_runs

std::unique_ptr<Examiner> make_nccl_tests_examiner() {
  return std::make_unique<nccl_test_runs::RunExaminer>();
}

}  // namespace fabricscope::jobs
