#include <array>
#include <deque>

#include <fmt/format.h>
#include <openssl/rand.h>

#include "collector/store/store.h"
#include "common/fabric/topology.h"
#include "common/sqlite/database.h"

namespace fabricscope::collector {
namespace {

// Each partition is also a table log_N(cursor, record), where N is its first cursor.
constexpr std::array kSchemaSteps = {R"sql(
  CREATE TABLE identity (log_id TEXT NOT NULL, probe_key BLOB NOT NULL);
  CREATE TABLE partitions (first_cursor INTEGER PRIMARY KEY, started_us INTEGER NOT NULL);
  -- An agent delivers in order, so the highest sequence number stands for all before it.
  CREATE TABLE delivered (
    agent TEXT NOT NULL, epoch INTEGER NOT NULL, sequence INTEGER NOT NULL, at_us INTEGER NOT NULL,
    PRIMARY KEY (agent, epoch)) WITHOUT ROWID;
)sql",
                                     R"sql(
  CREATE TABLE topologies (
    spell INTEGER PRIMARY KEY, version INTEGER NOT NULL, since_us INTEGER NOT NULL,
    devices INTEGER NOT NULL, cables INTEGER NOT NULL, message BLOB NOT NULL);
)sql",
                                     R"sql(
  CREATE TABLE sightings (only INTEGER PRIMARY KEY CHECK (only = 1), message BLOB NOT NULL);
)sql"};
constexpr sqlite::Schema kSchema{"collector", 0x46534331, kSchemaSteps};  // "FSC1"

// Longer than any spool reaches back.
constexpr Duration kRememberDeliveriesFor = 30 * 24h;

class SqliteStore : public Store {
 public:
  explicit SqliteStore(sqlite::Database database) : database_(std::move(database)) {}

  Result<> load() {
    FABRICSCOPE_TRY(load_identity());
    if (log_id_.empty()) FABRICSCOPE_TRY(create_identity());
    FABRICSCOPE_TRY(database_.query("SELECT first_cursor, started_us FROM partitions ORDER BY 1",
                                    {}, [&](const sqlite::Row& row) {
                                      partitions_.push_back({static_cast<uint64_t>(row.integer(0)),
                                                             from_micros(row.integer(1))});
                                      return true;
                                    }));
    if (partitions_.empty()) return {};
    return database_.integer("SELECT max(cursor) FROM " + partitions_.back().table())
        .map([&](int64_t head) { head_ = static_cast<uint64_t>(head); });
  }

  const std::string& log_id() const override { return log_id_; }
  const wire::ProbeKey& probe_key() const override { return key_; }
  uint64_t head() const override { return head_; }

  Result<> begin_partition(Time now, std::vector<wire::Record> restatement) override {
    const Partition partition{head_ + 1, now};
    uint64_t cursor = head_;
    FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
      FABRICSCOPE_TRY(database_.execute(
          fmt::format("CREATE TABLE {} (cursor INTEGER PRIMARY KEY, record BLOB NOT NULL)",
                      partition.table())));
      for (wire::Record& record : restatement) {
        FABRICSCOPE_TRY(insert(partition, ++cursor, record));
        if (record.has_topology()) FABRICSCOPE_TRY(keep_topology(now, record.topology()));
      }
      return database_.execute("INSERT INTO partitions VALUES (?, ?)",
                               {static_cast<int64_t>(partition.first_cursor), to_micros(now)});
    }));
    partitions_.push_back(partition);
    head_ = cursor;
    return {};
  }

  Result<Appended> append(std::vector<wire::Record> records) override {
    if (partitions_.empty()) return fail("{}: the log has no partition", database_.path());
    Appended appended;
    uint64_t cursor = head_;
    FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
      for (wire::Record& record : records) {
        if (record.has_report()) {
          const auto fresh = mark_delivered(record);
          FABRICSCOPE_TRY(fresh);
          ++(*fresh ? appended.reports : appended.duplicates);
          if (!*fresh) continue;
        }
        FABRICSCOPE_TRY(insert(partitions_.back(), ++cursor, record));
      }
      return {};
    }));
    head_ = cursor;
    return appended;
  }

  Result<> drop_before(Time time) override {
    while (partitions_.size() > 1 && partitions_[1].started_at < time) {
      const Partition& oldest = partitions_.front();
      FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
        FABRICSCOPE_TRY(database_.execute("DROP TABLE " + oldest.table()));
        FABRICSCOPE_TRY(database_.execute("DELETE FROM delivered WHERE at_us < ?",
                                          {to_micros(time - kRememberDeliveriesFor)}));
        return database_.execute("DELETE FROM partitions WHERE first_cursor = ?",
                                 {static_cast<int64_t>(oldest.first_cursor)});
      }));
      partitions_.pop_front();
    }
    return {};
  }

  Result<wire::LogBatch> read(uint64_t after, size_t max_bytes) override {
    wire::LogBatch batch;
    batch.set_log_id(log_id_);
    batch.set_head(head_);
    if (after >= head_) return batch;
    size_t bytes = 0;
    int64_t damaged = 0;
    const auto take = [&](const sqlite::Row& row) {
      const std::string_view record = row.bytes(1);
      if (!batch.add_records()->ParseFromArray(record.data(), static_cast<int>(record.size()))) {
        damaged = row.integer(0);
      }
      bytes += record.size();
      return damaged == 0 && bytes < max_bytes;
    };
    for (size_t at = position_of(after + 1); at < partitions_.size() && bytes < max_bytes; ++at) {
      FABRICSCOPE_TRY(
          database_.query(fmt::format("SELECT cursor, record FROM {} WHERE cursor > ? ORDER BY 1",
                                      partitions_[at].table()),
                          {static_cast<int64_t>(after)}, take));
      if (damaged != 0) return fail("{}: record {} is damaged", database_.path(), damaged);
    }
    return batch;
  }

  uint64_t rewind(uint64_t cursor, Duration warm_up) const override {
    if (partitions_.empty()) return 0;
    return start_at(partitions_[position_of(cursor)].started_at - warm_up, position_of(cursor));
  }

  uint64_t rewind_to(Time time) const override {
    return partitions_.empty() ? 0 : start_at(time, partitions_.size() - 1);
  }

  Result<std::vector<TopologySpell>> topologies() override {
    std::vector<TopologySpell> spells;
    FABRICSCOPE_TRY(database_.query(
        "SELECT version, since_us, devices, cables FROM topologies ORDER BY spell DESC", {},
        [&](const sqlite::Row& row) {
          spells.push_back({static_cast<uint64_t>(row.integer(0)), from_micros(row.integer(1)),
                            static_cast<uint32_t>(row.integer(2)),
                            static_cast<uint32_t>(row.integer(3))});
          return true;
        }));
    return spells;
  }

  Result<wire::Topology> topology(uint64_t version) override {
    wire::Topology message;
    bool sound = false;
    FABRICSCOPE_TRY(database_.query("SELECT message FROM topologies WHERE version = ?",
                                    {static_cast<int64_t>(version)}, [&](const sqlite::Row& row) {
                                      sound = message.ParseFromArray(
                                          row.bytes(0).data(),
                                          static_cast<int>(row.bytes(0).size()));
                                      return false;
                                    }));
    if (!sound)
      return fail("{}: topology {} is damaged", database_.path(), topology_version_text(version));
    return message;
  }

  Result<> keep_sightings(const stored::Sightings& sightings) override {
    if (sightings.ByteSizeLong() == 0) return database_.execute("DELETE FROM sightings");
    return database_.execute("REPLACE INTO sightings VALUES (1, ?)",
                             {sqlite::Blob{sightings.SerializeAsString()}});
  }

  Result<stored::Sightings> sightings() override {
    stored::Sightings sightings;
    bool sound = true;
    FABRICSCOPE_TRY(
        database_.query("SELECT message FROM sightings", {}, [&](const sqlite::Row& row) {
          sound =
              sightings.ParseFromArray(row.bytes(0).data(), static_cast<int>(row.bytes(0).size()));
          return false;
        }));
    if (!sound) return fail("{}: what discovery had seen is damaged", database_.path());
    return sightings;
  }

 private:
  struct Partition {
    uint64_t first_cursor;
    Time started_at;

    std::string table() const { return fmt::format("log_{}", first_cursor); }
  };

  // Of the partition that holds the cursor, or the nearest to it.
  size_t position_of(uint64_t cursor) const {
    size_t at = partitions_.size() - 1;
    while (at > 0 && partitions_[at].first_cursor > cursor) --at;
    return at;
  }

  uint64_t start_at(Time time, size_t latest) const {
    while (latest > 0 && partitions_[latest].started_at > time) --latest;
    return partitions_[latest].first_cursor - 1;
  }

  Result<> keep_topology(Time now, const wire::Topology& message) {
    const auto version = static_cast<int64_t>(message.version());
    const auto last = database_.integer("SELECT version FROM topologies ORDER BY spell DESC");
    FABRICSCOPE_TRY(last);
    if (*last == version) return {};
    FABRICSCOPE_TRY(database_.execute(
        "INSERT INTO topologies VALUES (NULL, ?, ?, ?, ?, ?)",
        {version, to_micros(now), int64_t{message.devices_size()}, int64_t{message.cables_size()},
         sqlite::Blob{message.SerializeAsString()}}));
    return database_.execute("DELETE FROM topologies WHERE spell <= last_insert_rowid() - ?",
                             {kMostTopologies});
  }

  Result<> load_identity() {
    bool sound = true;
    FABRICSCOPE_TRY(
        database_.query("SELECT log_id, probe_key FROM identity", {}, [&](const sqlite::Row& row) {
          log_id_ = row.bytes(0);
          sound = key_.ParseFromString(std::string(row.bytes(1)));
          return false;
        }));
    if (!sound) return fail("{}: the probe key is damaged", database_.path());
    return {};
  }

  Result<> create_identity() {
    struct {
      uint64_t log_id;
      uint32_t key_id;
      std::array<char, 16> secret;
    } random{};
    if (RAND_bytes(reinterpret_cast<unsigned char*>(&random), sizeof random) != 1) {
      return fail("OpenSSL has no random numbers for the probe key");
    }
    log_id_ = fmt::format("{:016x}", random.log_id);
    key_.set_id(random.key_id);
    key_.set_secret(random.secret.data(), random.secret.size());
    return database_.execute("INSERT INTO identity VALUES (?, ?)",
                             {log_id_, sqlite::Blob{key_.SerializeAsString()}});
  }

  // Returns whether the report is new.
  Result<bool> mark_delivered(const wire::Record& record) {
    const wire::Report& report = record.report().report();
    FABRICSCOPE_TRY(
        database_.execute("INSERT INTO delivered VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE "
                          "SET sequence = excluded.sequence, at_us = excluded.at_us WHERE sequence "
                          "< excluded.sequence",
                          {report.agent(), static_cast<int64_t>(report.epoch()),
                           static_cast<int64_t>(report.sequence()), record.at_us()}));
    return database_.rows_changed() > 0;
  }

  Result<> insert(const Partition& partition, uint64_t cursor, wire::Record& record) {
    record.set_cursor(cursor);
    return database_.execute(
        fmt::format("INSERT INTO {} VALUES (?, ?)", partition.table()),
        {static_cast<int64_t>(cursor), sqlite::Blob{record.SerializeAsString()}});
  }

  sqlite::Database database_;
  std::string log_id_;
  wire::ProbeKey key_;
  std::deque<Partition> partitions_;
  uint64_t head_ = 0;
};

}  // namespace

Result<std::unique_ptr<Store>> open_sqlite_store(const std::filesystem::path& path) {
  auto database = sqlite::Database::open(path, kSchema);
  FABRICSCOPE_TRY(database);
  auto store = std::make_unique<SqliteStore>(std::move(*database));
  FABRICSCOPE_TRY(store->load());
  return store;
}

}  // namespace fabricscope::collector
