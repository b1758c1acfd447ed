#pragma once

#include <array>
#include <deque>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "common/base/result.h"
#include "common/base/time.h"
#include "proto/agent.pb.h"

namespace fabricscope::agent {

struct SpoolLimits {
  // About two days of routine reports from eight NICs. A file counts in whole blocks of 4 KiB.
  size_t bytes = 64 << 20;
  size_t reports = 20'000;
  // While the disk cannot be written, reports wait in memory.
  size_t bytes_in_memory = 4 << 20;
  size_t batch_bytes = 1 << 20;
};

// Ties the clock of one run of the agent to the host's boot, so that a later run can place its
// times.
struct ClockMark {
  uint64_t boot = 0;
  // When the host booted, by the agent's clock and by the wall clock as it is now.
  Time clock_origin;
  Time wall_origin;
};

// Reports that the collector has not yet committed, oldest first. They wait in memory until
// `persist`, and then in a file each, which survives a restart. No failure of the disk stops it.
class Spool {
 public:
  // When it is full, the oldest report of the lowest worth goes.
  enum class Worth : uint8_t {
    kHealthy,
    // Loss is a rate only beside the healthy reports around it, and a peer's unanswered probes
    // count only once this agent has said that it was listening, which one report a minute does.
    kContext,
    kTrouble,
  };
  static constexpr std::array kWorthNames = {"healthy", "context", "trouble"};

  struct Counts {
    std::array<uint64_t, kWorthNames.size()> shed{};
    uint64_t damaged = 0;
    uint64_t refused = 0;
    uint64_t write_failures = 0;

    uint64_t dropped() const { return shed[0] + shed[1] + shed[2] + damaged + refused; }
  };

  explicit Spool(std::filesystem::path directory, SpoolLimits limits = {});

  // Its epoch is at least `last_epoch`.
  void push(const wire::Report& report, const ClockMark& mark);
  // Writes the reports in memory that ended by then.
  void persist(Time ended_by);
  // The oldest reports that fit one request, with their times on the clock of `now`. Damaged files
  // are dropped.
  wire::ReportBatch next_batch(const ClockMark& now, size_t most_reports = SIZE_MAX);
  // Forgets `report` and all before it.
  void acknowledge(const wire::Report& report);
  // The same, for reports that the collector will never take.
  void discard(const wire::Report& report);

  size_t size() const { return entries_.size(); }
  size_t bytes() const { return bytes_; }
  bool holds_trouble() const { return troubles_ > 0; }
  uint64_t last_epoch() const { return entries_.empty() ? 0 : entries_.back().key.first; }
  const Counts& counts() const { return counts_; }
  // Why the last write failed; empty if it did not.
  const std::string& problem() const { return problem_; }

 private:
  using Key = std::pair<uint64_t, uint64_t>;  // epoch and sequence

  enum class Kind : uint8_t { kHealthy, kTrouble, kUnsealed };

  struct Entry {
    Key key;
    Kind kind = Kind::kHealthy;
    size_t bytes = 0;
    std::string unwritten;
    Time end;  // of one that is unwritten
    Worth worth = Worth::kHealthy;
    // A report with trouble has gone from before it, and with that perhaps receipts.
    bool follows_loss = false;
    Time start;  // as it was last sent
  };

  struct Loaded {
    wire::Report report;
    std::optional<ClockMark> mark;
  };

  // By the last report of it.
  struct Boot {
    Time wall_origin;
    Duration lasted;
  };

  static std::optional<Entry> entry_named(const std::string& name);
  std::filesystem::path path_of(const Entry& entry) const;
  void read_directory();
  void add(Entry entry);
  void shed_to_fit();
  Result<Loaded> load(const Entry& entry) const;
  Duration shift_from(const ClockMark& then, const ClockMark& now) const;
  void lose(size_t position);
  void remove(size_t position);

  std::filesystem::path directory_;
  SpoolLimits limits_;
  std::deque<Entry> entries_;
  std::map<uint64_t, Boot> boots_;
  size_t bytes_ = 0;
  size_t bytes_in_memory_ = 0;
  size_t troubles_ = 0;
  size_t context_owed_ = 0;  // reports still to come that are neighbours of one with trouble
  bool next_follows_loss_ = false;
  // Having lost receipts, it must not say that it listened before this: the analyzer would take the
  // probes in them for lost on the way here.
  Time vouches_from_;
  bool is_full_ = false;  // since it was last empty
  Counts counts_;
  std::string problem_;
};

}  // namespace fabricscope::agent
