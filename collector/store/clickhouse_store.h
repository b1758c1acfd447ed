#pragma once

#include <deque>
#include <map>

#include "collector/store/clickhouse_log.h"
#include "collector/store/report_keys.h"
#include "collector/store/store.h"

namespace fabricscope::collector {

// The last block of each writer's that is in the log.
using InboxPlaces = std::map<uint64_t, uint64_t>;

// The log in ClickHouse, for the owner of one term. It decides everything in memory, and then
// writes that down. Reads of the newest records come from memory too.
class ClickHouseStore : public Store {
 public:
  // Requires that the term has been claimed. With `writes_behind`, calls return before their work
  // is durable, and the caller is to send `next_write` and to tell nobody of that work until then.
  static Result<std::unique_ptr<ClickHouseStore>> open(ClickHouse server, uint64_t term,
                                                       bool writes_behind);

  const std::string& log_id() const override { return marks_.log_id(); }
  const wire::ProbeKey& probe_key() const override { return marks_.probe_key(); }
  uint64_t head() const override { return marks_.head(); }
  StoreState state() const override;
  std::vector<Time> partition_starts() const override;
  Result<> begin_partition(Time now, std::vector<wire::Record> first) override;
  Result<> complete_partition() override;
  Result<Appended> append(std::vector<wire::Record> records) override;
  Result<bool> drop_oldest() override;
  Result<std::string> read_serialized(uint64_t after, size_t max_bytes) override;
  uint64_t rewind(uint64_t cursor, Duration warm_up) const override;
  uint64_t rewind_to(Time time) const override;
  Result<std::vector<TopologySpell>> topologies() override;
  Result<wire::Topology> topology(uint64_t version) override;
  Result<> keep_sightings(const stored::Sightings& sightings) override;
  Result<stored::Sightings> sightings() override;

  // These two are written together with the records that came before them.
  const stored::Fleet& fleet() const { return fleet_; }
  Result<> keep_fleet(const stored::Fleet& change);
  InboxPlaces inbox_places() const { return {marks_.inbox().begin(), marks_.inbox().end()}; }
  Result<> keep_inbox_places(const InboxPlaces& places);
  // For each tick from now on.
  void set_warnings(std::vector<std::string> warnings) { warnings_ = std::move(warnings); }

  // The same one until `on_written`; null if all is written.
  std::shared_ptr<const LogWrite> next_write();
  void on_written();
  // Counts of the changes that have been made, and of those that are written.
  uint64_t changes() const { return changes_; }
  uint64_t written() const { return written_; }
  void on_change(std::function<void()> listener) { listener_ = std::move(listener); }
  // A read that is not of the newest records blocks for this long at most. After one has failed,
  // the next ones fail at once for a while.
  void set_read_limit(Duration limit) { server_.set_limit(limit); }

 private:
  // What the next write will hold.
  struct Draft {
    LogWrite write;
    bool opens_segment = false;
    bool drops = false;
    size_t blocks = 0;  // the last of `recent_`
    ReportKeys keys;
    stored::Fleet fleet;
  };
  struct Sealed {
    std::shared_ptr<const LogWrite> write;
    uint64_t changes;
    uint64_t head;
  };

  ClickHouseStore(ClickHouse server, uint64_t term, bool writes_behind)
      : server_(std::move(server)), term_(term), writes_behind_(writes_behind) {}

  Result<> load();
  void take_marks(const stored::LogMarks& marks);
  void begin_segment(Time now, bool begins_partition);
  Appended add(std::vector<wire::Record>& records);
  void keep_topology(Time now, const wire::Topology& message);
  Result<> changed();
  stored::LogMarks marks_of(const Draft& draft) const;
  void seal();
  std::vector<const stored::Segment*> partitions() const;
  Result<> ask(const std::function<Result<>()>& question);
  Result<std::vector<LogBlock>> read_stored(uint64_t& after, size_t max_bytes);

  ClickHouse server_;
  uint64_t term_;
  bool writes_behind_;
  stored::LogMarks marks_;  // but for the keys and the segments
  std::deque<stored::Segment> segments_;
  ReportKeys keys_;
  stored::Fleet fleet_;
  std::vector<std::string> warnings_;
  std::set<uint64_t> damaged_;  // first cursors

  std::deque<LogBlock> recent_;  // as frames, up to the head
  size_t recent_bytes_ = 0;
  Draft draft_;
  std::deque<Sealed> sealed_;
  uint64_t serial_ = 0;
  uint64_t changes_ = 0;
  uint64_t written_ = 0;
  std::function<void()> listener_;

  SmoothClock clock_;
  std::optional<std::pair<Time, Error>> failed_read_;
};

// Takes the log over from whoever has it. Its calls return once their work is durable.
Result<std::unique_ptr<ClickHouseStore>> open_clickhouse_store(const ClickHouseSettings& settings);

}  // namespace fabricscope::collector
