#include "analyzer/jobs/stragglers/recording.h"

#include <array>
#include <tuple>

#include "analyzer/jobs/stragglers/collective_timings.h"
#include "analyzer/jobs/stragglers/quantile.h"
#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

// Where the files give no times, communication is taken to be this share of them. It is low for
// training, so that only gross lateness names a rank.
constexpr double kAssumedCommunicationShare = 0.1;
// In a long recording. Longer than nearly any step.
constexpr Duration kRecordedRound = 60s;
constexpr size_t kMostRecordedRounds = 240;

struct Playlist {
  // How far through the recording each operation is, from 0 to 1, and its index.
  std::vector<std::pair<double, size_t>> order;
  double reports = 0;
  double expected_reports = 0;
};

// Places operations by their sequence numbers, since the hosts' clocks cannot be compared.
Playlist make_playlist(std::vector<CompletedOperation>& operations) {
  const auto series = [](const CompletedOperation& it) {
    return std::tuple(it.synchronizing, it.synchronizing ? it.group : it.process, it.type);
  };
  const auto key = [&](const CompletedOperation& it) {
    return std::tuple(series(it), it.sequence, it.process, it.group);
  };
  std::sort(operations.begin(), operations.end(),
            [&](auto& a, auto& b) { return key(a) < key(b); });
  operations.erase(std::unique(operations.begin(), operations.end(),
                               [&](auto& a, auto& b) { return key(a) == key(b); }),
                   operations.end());
  Playlist list;
  list.order.reserve(operations.size());
  for (size_t from = 0, to = 0; from < operations.size(); from = to) {
    const CompletedOperation& first = operations[from];
    while (to < operations.size() && series(operations[to]) == series(first)) ++to;
    const auto place = [&](size_t at) {
      return static_cast<double>(first.synchronizing ? operations[at].sequence - first.sequence
                                                     : at - from);
    };
    const double length = place(to - 1) + 1;
    for (size_t at = from; at < to; ++at) list.order.emplace_back((place(at) + 0.5) / length, at);
    if (!first.synchronizing) continue;
    list.reports += static_cast<double>(to - from);
    list.expected_reports += length * first.group_size;
  }
  std::sort(list.order.begin(), list.order.end());
  return list;
}

Duration assumed_elapsed(const Recording& recording) {
  std::map<uint32_t, double> busy_s;
  for (const CompletedOperation& it : recording.operations)
    busy_s[it.process] += to_seconds(it.duration);
  double most_s = 0;
  for (const auto& [process, seconds] : busy_s) most_s = std::max(most_s, seconds);
  return from_seconds(std::min(most_s / kAssumedCommunicationShare, 1e9));
}

// The gravest verdict, and whether it still held at the end.
std::pair<TimingVerdict, bool> play(const Recording& recording, const Playlist& list) {
  const Duration elapsed =
      std::max<Duration>(recording.elapsed ? *recording.elapsed : assumed_elapsed(recording), 1ms);
  TimingOptions options{.patience = {}, .forget_after = elapsed};
  auto rounds =
      std::clamp<size_t>(elapsed / kRecordedRound, options.kept_rounds, kMostRecordedRounds);
  if (recording.steps > 0) {
    // A profile is a few steps long, and each is known to be a trial of its own.
    rounds = std::min(rounds, recording.steps);
    options.least_rounds = std::clamp<size_t>(rounds, 3, options.least_rounds);
  }
  options.round = elapsed / static_cast<int64_t>(rounds);
  CollectiveTimings timings(options);
  TimingVerdict gravest;
  bool lasted = true;
  auto next = list.order.begin();
  for (size_t round = std::min(rounds, options.lasting_rounds); round <= rounds; ++round) {
    const Time end(options.round * static_cast<int64_t>(round));
    for (; next != list.order.end(); ++next) {
      const Time at(
          from_seconds(next->first * to_seconds(options.round) * static_cast<double>(rounds)));
      if (at >= end) break;
      timings.add(recording.operations[next->second], at);
    }
    TimingVerdict verdict = timings.verdict(end);
    // A few rounds can show a slow rank or link, but not what is usual.
    if (round < std::min(rounds, options.kept_rounds) && verdict.cause < TimingCause::kSlowTransfer)
      continue;
    // That all was well earlier does not clear ranks that have since fallen silent.
    lasted = verdict.cause >= gravest.cause ||
             (gravest.cause == TimingCause::kNone && verdict.cause != TimingCause::kTooLittle);
    if (lasted) gravest = std::move(verdict);
  }
  return {gravest, lasted};
}

// Inspector gives the bytes of an all-gather or a reduce-scatter for one rank, and Kineto no hosts.
MeasuredRing slow_ring_of(const TimingVerdict::SlowTransfer& slow, const Recording& recording,
                          const NameNumbers& names) {
  const CompletedOperation& it = slow.operation;
  std::set<std::string> hosts;
  for (const uint32_t process : slow.processes) hosts.insert(recording.processes.at(process).host);
  if (hosts.contains("") || it.duration <= Duration()) return {.is_slow = true};
  const double ranks = it.group_size;
  const double sent = static_cast<double>(it.bytes) * (ranks - 1) *
                      (names.name(it.type) == "AllReduce" ? 2 / ranks : 1);
  return {{hosts.begin(), hosts.end()}, it.group_size, sent / to_seconds(it.duration) / 1e9, true};
}

// Summary and advice, by TimingCause.
constexpr std::array<std::pair<const char*, const char*>, 9> kTimingTexts = {{
    {"Too few collectives were recorded on two or more of their ranks to compare them.",
     "Do not drain anything on this evidence. Record every rank for several steps."},
    {"No rank that was recorded is late, but the record does not cover the whole job.",
     "Do not drain anything on this evidence. Record every rank, while the job runs."},
    {"Some ranks are always late, but may be waiting for something that was not recorded.",
     "Do not drain anything on this evidence. Record every rank, with its sends and receives."},
    {"No rank is late for long, and no group's transfers are slower than their like.",
     "Do not drain anything. What slows every rank alike from the start does not show here."},
    {"Ranks pause in passing, as they do to collect garbage, and the rest wait.",
     "Do not drain anything. Have all ranks collect garbage at the same step, and check the data "
     "loader."},
    {"Ranks wait for each other, but no rank is always the late one.",
     "Do not drain anything. Balance the work between ranks, beginning with sequence lengths."},
    {"One part of the job is always late, as a heavy pipeline stage is.",
     "Do not drain anything yet. Check whether those ranks have more work than the rest."},
    {"Transfers are slow even for the rank that comes last.",
     "Check the NICs and the paths between those ranks before draining anything."},
    {"The job waits for {}: late for collectives, and not from waiting in others.",
     "Check that host's GPU clocks, temperature and data loader, and that the rank has no more "
     "work "
     "than its peers. Drain the host if it stays slow."},
}};

}  // namespace

void describe_transfers(const TimingVerdict& verdict, const ProcessNamer& named,
                        const NameNumbers& names, JobFinding& finding) {
  constexpr size_t kMostListed = 5;
  constexpr size_t kMostNamed = 4;
  for (size_t i = 0; i < std::min(verdict.slow_transfers.size(), kMostListed); ++i) {
    const TimingVerdict::SlowTransfer& slow = verdict.slow_transfers[i];
    std::vector<std::string> members(slow.processes.size());
    for (size_t at = 0; at < std::min(members.size(), kMostNamed); ++at)
      members[at] = named(slow.processes[at]).name;
    finding.evidence.push_back(
        fmt::format("{} of size {} in group {} ({}) takes at least {:.3g} ms, against {:.3g} ms in "
                    "like groups or earlier.{}",
                    names.name(slow.operation.type), format_count(slow.operation.bytes),
                    names.name(slow.operation.group), list_of(members, kMostNamed),
                    to_seconds(slow.operation.duration) * 1e3, slow.usual_s * 1e3,
                    slow.operation.group_hosts == 1
                        ? " It is within one host: look at NVLink and PCIe, not the fabric."
                        : ""));
  }
}

uint32_t NameNumbers::number(std::string_view name) {
  if (const auto it = numbers_.find(name); it != numbers_.end()) return it->second;
  names_.emplace_back(name);
  return numbers_[names_.back()] = static_cast<uint32_t>(names_.size());
}

bool synchronizes(std::string_view operation) {
  return operation == "AllReduce" || operation == "AllGather" || operation == "ReduceScatter";
}

JobFinding explain_timings(const TimingVerdict& verdict, const ProcessNamer& named, bool timed) {
  JobFinding finding{.verdict = verdict.verdict()};
  if (timed && finding.verdict != Verdict::kInconclusive) finding.slowdown = verdict.slowdown;
  std::vector<std::string> late;
  late.reserve(verdict.late.size());
  for (const TimingVerdict::Late& it : verdict.late) {
    const Recording::Process process = named(it.process);
    late.push_back(process.name);
    if (finding.verdict != Verdict::kStraggler) continue;
    const std::string cost =
        timed ? " for " + format_percent(std::min(it.share, 0.99)) + " of the time" : "";
    finding.culprits.push_back({process.rank, process.host,
                                fmt::format("keeps its peers waiting{}{}", cost,
                                            process.rank ? "" : " (" + process.name + ")")});
  }
  const auto [summary, advice] = kTimingTexts[static_cast<size_t>(verdict.cause)];
  finding.summary = fmt::format(fmt::runtime(summary), list_of(late));
  finding.advice = advice;
  if (!late.empty())
    finding.evidence.push_back(fmt::format(
        "Collectives end together, and are the shortest round after round on {}: that is "
        "late arrival, not slow transfer.",
        list_of(late)));
  if (verdict.held_up > 0)
    finding.evidence.push_back(fmt::format("Late after waiting elsewhere, and not to blame: {}.",
                                           count_of(verdict.held_up, "rank")));
  return finding;
}

JobFinding explain_recording(Recording recording, const NameNumbers& names) {
  const Playlist list = make_playlist(recording.operations);
  auto [verdict, lasted] = play(recording, list);
  if (verdict.cause == TimingCause::kNone && !(recording.whole && recording.elapsed))
    verdict.cause = TimingCause::kUnseenRanks;
  const auto named = [&](uint32_t process) { return recording.processes.at(process); };
  JobFinding finding = explain_timings(verdict, named, recording.elapsed.has_value());
  describe_transfers(verdict, named, names, finding);
  for (const auto& slow : verdict.slow_transfers)
    finding.rings.push_back(slow_ring_of(slow, recording, names));
  if (!lasted && finding.verdict > Verdict::kHealthy)
    finding.evidence.emplace_back("It had passed by the end of the record.");
  if (list.reports < list.expected_reports)
    finding.coverage = fmt::format(" {} of the ranks' records of those collectives are present.",
                                   format_percent(list.reports / list.expected_reports));
  if (!recording.elapsed)
    finding.coverage += " The files do not say how much time passed, so no slowdown is given.";
  return finding;
}

}  // namespace fabricscope::jobs
