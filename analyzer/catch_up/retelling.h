#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "analyzer/catch_up/late_shelf.h"
#include "analyzer/catch_up/path_doubts.h"

namespace fabricscope::analyzer {

// Tells the log around a period as it would have been if every report had come on time, with ticks
// where the collector was away. It reads the log twice: first for the late records, which go on a
// shelf, and then for the rest. A log with nothing late comes out as it is.
class Retelling {
 public:
  // It looks for late reports until they have ceased, and at least as far as the cursor.
  Retelling(Interval period, uint64_t cursor, std::unique_ptr<LateShelf> shelf)
      : period_(period), least_cursor_(cursor), shelf_(std::move(shelf)) {}

  // The query of the GET /v1/log whose reply it needs next, if it does.
  std::optional<std::string> wanted() const;
  Result<> take(wire::LogBatch batch);

  // The next record, as a batch of one for the engine that has `evidence`, which must be given them
  // all. Null when it wants a batch, or has told the whole log.
  Result<const wire::LogBatch*> next(const Evidence& evidence);
  bool has_ended() const { return has_ended_; }
  // The time of the first record. What happened before it cannot be told.
  Time begins_at() const { return begins_at_; }

 private:
  // What the log lacks of an agent that could not reach a collector.
  struct Absentee {
    std::vector<Interval> away;
    std::deque<wire::Record> plans_not_had;
    std::optional<wire::Registration> registration;
    Time registered_at;

    bool was_away(Time time) const;
  };

  Result<> gather(wire::LogBatch& batch);
  void note_late_report(const wire::Record& record, Time made);
  bool is_shelved(const wire::Record& record) const;
  // Returns whether it has moved on.
  Result<bool> advance(const Evidence& evidence);
  void tick_until(Time time);
  void tell(const Evidence& evidence, wire::Record record);
  void tell_before_report(const Evidence& evidence, const wire::Record& record, Absentee& agent);
  Absentee* absentee(const Evidence& evidence, const std::string& name);

  Interval period_;
  uint64_t least_cursor_;
  std::unique_ptr<LateShelf> shelf_;
  std::string log_id_;
  uint64_t cursor_ = 0;
  bool is_at_head_ = false;

  bool is_gathering_ = true;
  Time begins_at_;
  Time stirred_at_;  // when a late report last came, or could not have
  Time last_at_;
  uint64_t gathered_to_ = 0;
  std::map<std::string, Absentee> absentees_;  // by their own names

  wire::LogBatch batch_;
  int position_ = 0;
  wire::Record last_tick_;
  PathDoubts doubts_;
  std::deque<wire::Record> ready_;
  wire::LogBatch told_;
  uint64_t count_ = 0;
  bool has_ended_ = false;
};

}  // namespace fabricscope::analyzer
