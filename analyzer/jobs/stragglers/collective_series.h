#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "common/base/time.h"

namespace fabricscope::jobs {

// One process's report of an operation. All ids are the caller's own.
struct CompletedOperation {
  uint32_t process = 0;
  uint32_t host = 0;  // 0 if it is not known
  uint32_t group = 0;
  uint32_t type = 0;
  // False for what need not end together, as a send or a broadcast: only its time is counted.
  bool synchronizing = true;
  uint32_t group_size = 0;
  uint32_t group_hosts = 0;  // 0 if it is not known
  uint64_t sequence = 0;     // within its group and type, the same for all members
  uint64_t bytes = 0;        // 0 if it is not known
  Duration duration{};
  bool point_to_point = false;
  // Its reporter has left out none, so numbers that every member skips were never timed, as
  // Inspector does not time small messages. Otherwise they are taken to be lost.
  bool unthinned = false;
};

struct TimingOptions {
  // Evidence is weighed a round at a time. One should hold a whole step, or a single long sequence
  // would look like lasting lateness. Rounds in which a group did nothing do not count for it.
  Duration round = 1s;
  size_t kept_rounds = 12;
  size_t least_rounds = 5;
  // Lateness lasts if it is in so many rounds up to the last, or in this share of those kept.
  size_t lasting_rounds = 6;
  double lasting_share = 0.75;
  // How long an operation's other reports are waited for.
  Duration patience = 2s;

  // In standard deviations. Six rounds in a row past this are rare even among 16,384 ranks.
  double significance = 2.5;
  // These are shares of the job's time. A job is slow from 1.1 times its ideal (ByteDance, OSDI
  // 2025), a rank or link is named from half of that, and its lateness may be split three ways.
  double slow_job = 1 - 1 / 1.1;
  double worth_mending = 0.05;
  double least_lateness = 0.015;
  // Over like groups or its own past. Less than sharing a link with one other flow costs.
  double slow_transfer = 1.5;

  // Bounds on memory.
  size_t most_open_operations = 1024;  // in one series
  size_t most_memberships = 1 << 20;   // of a process in a series
  Duration forget_after = 30min;
};

// What the kept rounds of a series show. Shares are of the time that has passed.
struct SeriesSummary {
  struct Member {
    uint32_t process = 0;
    uint32_t host = 0;
    double busy_share = 0;         // in these operations, waiting or not
    double latest_busy_share = 0;  // the same, by the last two rounds
    double late_share = 0;         // negative if it comes early
    bool lasting = false;
  };
  struct Transfer {
    uint64_t bytes = 0;
    double seconds = 0;  // the least in recent rounds
    double best_past_s = 0;
    double per_second = 0;
  };

  CompletedOperation first;  // says which series it is, with the largest size seen
  std::vector<Member> members;
  bool all_heard = false;  // of late
  // Its rate in the last rounds over that in all. Below 1, shares of late are overstated.
  double latest_pace = 1;
  std::vector<Transfer>
      transfers;  // none unless all are heard, as they may be waiting for the rest
  // Of the typical member.
  double usual_wait_share = 0;
  double mean_wait_share = 0;
};

// One group's operations of one type. They end together, so the member that came last took the
// least time, which is that of the transfer, and the rest of each other's time is waiting.
class CollectiveSeries {
 public:
  explicit CollectiveSeries(const CompletedOperation& first) : first_(first) {}

  void add(const CompletedOperation& operation, Time now, const TimingOptions& options);
  // Stops waiting for reports that are overdue.
  void settle(Time now, const TimingOptions& options);
  // It has no members if there are too few rounds, or none of late.
  SeriesSummary summarize(Time now, const TimingOptions& options) const;

  size_t members() const { return members_.size(); }
  bool has(uint32_t process) const { return slots_.contains(process); }
  Time last_heard() const { return last_heard_; }

 private:
  struct Open {
    Time at;
    uint64_t bytes = 0;
    uint32_t reports = 0;
    std::vector<float> seconds;  // by slot, 0 for none yet
    bool thinned = false;
  };
  struct Mean {
    float sum = 0;
    uint32_t count = 0;
    void add(double value) { sum += static_cast<float>(value), ++count; }
    double value() const { return static_cast<double>(sum) / count; }
  };
  struct Round {
    Time at;  // of its first operation
    uint64_t sequence = 0;
    Mean typical_s;
    Mean wait_s;
    std::vector<Mean> shorter_s;  // than the typical member's, by slot
    Mean reports;                 // of each operation, even those with too few to compare
    bool thinned = false;

    // The middle two of `shorter_s`, worked out only when the round has changed.
    const std::vector<double>& middle_s() const;
    mutable std::vector<double> known_middle_s;
  };
  struct Size {
    uint64_t operations = 0;
    Time last_round_at;
    std::vector<double> least_s;  // in each recent round
    double best_past_s = 0;
  };

  void close(uint64_t sequence, const Open& open, const TimingOptions& options);
  void note_transfer(const Open& open, double seconds, const TimingOptions& options);
  bool is_stale(const Size& size, const TimingOptions& options) const;
  double timed_share() const;
  bool has_heard_all(const TimingOptions& options) const;
  double mean_saving_s(size_t slot, const TimingOptions& options) const;
  void summarize_members(double per_second, const TimingOptions& options,
                         SeriesSummary& summary) const;

  CompletedOperation first_;
  std::unordered_map<uint32_t, uint32_t> slots_;        // by process
  std::vector<std::pair<uint32_t, uint32_t>> members_;  // process and host, by slot
  std::map<uint64_t, Open> open_;
  uint64_t next_sequence_ = 0;  // those before it are closed
  uint64_t transfers_ = 0;
  Time last_heard_;
  std::vector<Round> rounds_;
  std::map<uint64_t, Size> sizes_;
};

}  // namespace fabricscope::jobs
