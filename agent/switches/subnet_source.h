#pragma once

#include <map>
#include <memory>
#include <vector>

#include "agent/counters/source.h"
#include "agent/switches/table_reader.h"

namespace fabricscope::agent {

struct SubnetOptions {
  Duration sweep_interval = 5min;
  // However often routes change, a sweep is followed by a rest this many times as long.
  int rest_factor = 10;
  // Tables that one reading has no time for are left to the next.
  Duration table_time = 5s;
  // Blocks of 64 LIDs that each reading compares, shared among the switches. Each gets at least
  // one.
  size_t checked_blocks = 2048;
  // Surveys that have not changed are given this often.
  Duration repeat_interval = 1min;
};

// Surveys every switch of an InfiniBand subnet, and reads no counters.
//
// A subnet manager reroutes within seconds, and a stale table accuses healthy links. So between
// sweeps each reading checks part of every table, and any difference brings the next sweep forward.
// Once a route is known to have moved, no table is given until all have been read again.
class SubnetSource : public Source {
 public:
  // `adaptive` stands for what the switches would say of themselves.
  SubnetSource(std::shared_ptr<MadPort> port, std::optional<bool> adaptive,
               SubnetOptions options = {})
      : port_(std::move(port)), adaptive_(adaptive), options_(options) {}

  Result<Reading> read(const std::stop_token& stop) override;

 private:
  enum class Phase : uint8_t { kSweeping, kReadingTables, kWatching };
  struct Switch {
    uint64_t guid;
    wire::Survey survey;
    TableReader table;
  };

  Result<> sweep();
  void read_tables(const std::stop_token& stop);
  void check_tables(const std::stop_token& stop);
  Reading report(bool with_surveys) const;

  std::shared_ptr<MadPort> port_;
  std::optional<bool> adaptive_;
  SubnetOptions options_;
  Phase phase_ = Phase::kSweeping;
  std::vector<Switch> switches_;
  std::vector<std::string> gaps_;  // of the last sweep
  size_t tables_read_ = 0;         // since then
  bool rerouted_ = false;          // some of the tables may be from before routes moved
  Clock::time_point rested_at_;
  Clock::time_point sweep_at_;
  Clock::time_point repeat_at_;
};

}  // namespace fabricscope::agent
