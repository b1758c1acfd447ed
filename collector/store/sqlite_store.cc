#include <array>
#include <deque>

#include <fmt/format.h>
#include <openssl/rand.h>
#include <spdlog/spdlog.h>

#include "collector/store/block.h"
#include "collector/store/delivered_keys.h"
#include "collector/store/disk_room.h"
#include "collector/store/row_upgrade.h"
#include "collector/store/store.h"
#include "common/fabric/topology.h"
#include "common/sqlite/faults.h"

namespace fabricscope::collector {
namespace {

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
)sql",
                                     R"sql(
  -- In place of a table log_N(cursor, record) for each partition, which pack_old_rows empties.
  CREATE TABLE blocks (
    last_cursor INTEGER PRIMARY KEY, first_cursor INTEGER NOT NULL, bytes_before INTEGER NOT NULL,
    reports INTEGER NOT NULL, block BLOB NOT NULL);
  ALTER TABLE partitions ADD COLUMN bytes_before INTEGER;
  CREATE TABLE delivered_until (only INTEGER PRIMARY KEY CHECK (only = 1), cursor INTEGER NOT NULL);
  -- Whether the message is a block of one record, and not a bare Topology.
  ALTER TABLE topologies ADD COLUMN packed INTEGER NOT NULL DEFAULT 0;
)sql"};
constexpr sqlite::Schema kSchema{"collector", 0x46534331, kSchemaSteps};  // "FSC1"

// Longer than any spool reaches back.
constexpr Duration kRememberDeliveriesFor = 30 * 24h;

// What one write deletes of dropped partitions, beyond twice its own size: some milliseconds' work.
constexpr uint64_t kSweepBytes = 2 << 20;
constexpr uint64_t kKeptFreeMebibytes = DiskRoom::kLeastFreeBytes >> 20;
constexpr uint64_t kLeastRoomBytes = 64 << 10;

class SqliteStore : public Store {
 public:
  explicit SqliteStore(sqlite::Database database) : database_(std::move(database)) {}

  Result<> load() {
    // Debian's SQLite would write zeros over all that retention drops.
    FABRICSCOPE_TRY(database_.execute("PRAGMA secure_delete = FAST"));
    FABRICSCOPE_TRY(load_identity());
    if (log_id_.empty()) FABRICSCOPE_TRY(create_identity());
    FABRICSCOPE_TRY(blocks_.load());
    FABRICSCOPE_TRY(pack_old_rows(database_, blocks_));
    FABRICSCOPE_TRY(database_.query(
        "SELECT first_cursor, bytes_before, started_us FROM partitions ORDER BY 1", {},
        [&](const sqlite::Row& row) {
          partitions_.push_back(
              {{static_cast<uint64_t>(row.integer(0)), static_cast<uint64_t>(row.integer(1))},
               from_micros(row.integer(2))});
          return true;
        }));
    FABRICSCOPE_TRY(recall_deliveries());
    disk_.measure();
    return count_pages();
  }

  Result<> skip_to(uint64_t cursor) {
    return insert({{.first = cursor, .last = cursor, .packed = pack_frames("")}},
                  [] { return Result<>(); });
  }

  const std::string& log_id() const override { return log_id_; }
  const wire::ProbeKey& probe_key() const override { return key_; }
  uint64_t head() const override { return blocks_.head(); }

  StoreState state() const override {
    const uint64_t spare =
        std::min(file_bytes_, free_bytes_ + blocks_.unswept_before(first_kept()));
    const uint64_t room = std::max(file_bytes_, disk_.easy_size()) - file_bytes_ + spare;
    StoreState state{.bytes = file_bytes_ - spare,
                     .disk_bytes = file_bytes_,
                     .partitions = partitions_.size(),
                     .damaged_blocks = blocks_.damaged(),
                     .wants_room = room < kLeastRoomBytes + 2 * largest_write_};
    if (partitions_.empty()) return state;
    state.newest_bytes = blocks_.end().offset - partitions_.back().start.offset;
    state.oldest = partitions_.front().started_at;
    return state;
  }

  Result<> begin_partition(Time now, std::vector<wire::Record> first) override {
    const Partition partition{blocks_.end(), now};
    begun_.reset();
    FABRICSCOPE_TRY(add(first, [&]() -> Result<> {
      for (const wire::Record& record : first) {
        if (record.has_topology()) FABRICSCOPE_TRY(keep_topology(now, record));
      }
      return {};
    }));
    begun_ = partition;
    return {};
  }

  Result<> complete_partition() override {
    if (!begun_) return fail("{}: no partition has begun", database_.path());
    const Partition partition = *begun_;
    // The checkpoint lets all before the partition be dropped.
    FABRICSCOPE_TRY(write([&]() -> Result<> {
      FABRICSCOPE_TRY(delivered_.write_checkpoint(head()));
      return database_.execute(
          "INSERT INTO partitions VALUES (?, ?, ?)",
          {static_cast<int64_t>(partition.start.cursor), to_micros(partition.started_at),
           static_cast<int64_t>(partition.start.offset)});
    }));
    delivered_.on_checkpoint();
    partitions_.push_back(partition);
    begun_.reset();
    return {};
  }

  Result<Appended> append(std::vector<wire::Record> records) override {
    if (!begun_ && partitions_.empty())
      return fail("{}: the log has no partition", database_.path());
    if (delivered_.wants_checkpoint()) {
      FABRICSCOPE_TRY(write([&] { return delivered_.write_checkpoint(head()); }));
      delivered_.on_checkpoint();
    }
    return add(records, [] { return Result<>(); });
  }

  std::vector<Time> partition_starts() const override {
    std::vector<Time> starts;
    starts.reserve(partitions_.size());
    for (const Partition& it : partitions_) starts.push_back(it.started_at);
    return starts;
  }

  // Its blocks are deleted by later writes.
  Result<bool> drop_oldest() override {
    if (partitions_.size() < 2) return false;
    const Partition& kept = partitions_[1];
    FABRICSCOPE_TRY(write([&]() -> Result<> {
      FABRICSCOPE_TRY(delivered_.forget_before(partitions_[0].started_at - kRememberDeliveriesFor));
      return database_.execute("DELETE FROM partitions WHERE first_cursor < ?",
                               {static_cast<int64_t>(kept.start.cursor)});
    }));
    partitions_.pop_front();
    return true;
  }

  Result<std::string> read_serialized(uint64_t after, size_t max_bytes) override {
    wire::LogBatch batch;
    batch.set_log_id(log_id_);
    batch.set_head(head());
    uint64_t cursor = std::max(after, first_kept().cursor - 1);
    batch.set_has_gap(after != 0 && cursor > after);
    std::string frames;
    while (cursor < head() && (frames.empty() || frames.size() < max_bytes)) {
      const auto run = blocks_.run_after(cursor);
      FABRICSCOPE_TRY(run);
      if (*run == nullptr || (*run)->first > cursor + 1) {
        // A gap is always at the start of a batch.
        if (!frames.empty()) break;
        batch.set_has_gap(after != 0);
        if (*run == nullptr) break;
      }
      frames += first_frames(frames_after((*run)->frames, cursor),
                             std::max<size_t>(max_bytes - frames.size(), 1));
      cursor = (*run)->last;
    }
    return batch.SerializeAsString() + frames;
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
    std::optional<wire::Topology> message;
    FABRICSCOPE_TRY(database_.query("SELECT message, packed FROM topologies WHERE version = ?",
                                    {static_cast<int64_t>(version)}, [&](const sqlite::Row& row) {
                                      message = parse_topology(row.bytes(0), row.integer(1) != 0);
                                      return !message;
                                    }));
    if (!message)
      return fail("{}: topology {} is damaged", database_.path(), topology_version_text(version));
    return std::move(*message);
  }

  Result<> keep_sightings(const stored::Sightings& sightings) override {
    if (sightings.ByteSizeLong() == 0) return database_.execute("DELETE FROM sightings");
    return write([&] {
      return database_.execute("REPLACE INTO sightings VALUES (1, ?)",
                               {sqlite::Blob{sightings.SerializeAsString()}});
    });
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
  using Work = std::function<Result<>()>;

  struct Partition {
    LogPlace start;
    Time started_at;
  };

  LogPlace first_kept() const {
    return partitions_.empty() ? LogPlace() : partitions_.front().start;
  }

  // Of the partition that holds the cursor, or the nearest to it.
  size_t position_of(uint64_t cursor) const {
    size_t at = partitions_.size() - 1;
    while (at > 0 && partitions_[at].start.cursor > cursor) --at;
    return at;
  }

  uint64_t start_at(Time time, size_t latest) const {
    while (latest > 0 && partitions_[latest].started_at > time) --latest;
    return partitions_[latest].start.cursor - 1;
  }

  // Numbers the records that are new, and packs them.
  Result<std::vector<FrameRun>> prepare(std::vector<wire::Record>& records, Appended& appended) {
    std::vector<FrameRun> runs;
    uint64_t cursor = head();
    for (wire::Record& record : records) {
      if (record.has_report()) {
        const auto fresh = delivered_.admit(record);
        FABRICSCOPE_TRY(fresh);
        ++(*fresh ? appended.reports : appended.duplicates);
        if (!*fresh) continue;
        coarsen_delays(record);
      }
      record.set_cursor(++cursor);
      if (runs.empty() || runs.back().frames.size() >= kUsualBlockBytes)
        runs.push_back({.first = cursor});
      runs.back().last = cursor;
      runs.back().reports += record.has_report() ? 1 : 0;
      add_frame(record, runs.back().frames);
    }
    for (FrameRun& run : runs) run.packed = pack_frames(run.frames);
    return runs;
  }

  Result<Appended> add(std::vector<wire::Record>& records, const Work& also) {
    Appended appended;
    const Result<> added = prepare(records, appended).and_then([&](std::vector<FrameRun> runs) {
      return runs.empty() ? Result<>() : insert(std::move(runs), also);
    });
    delivered_.settle(added.has_value());
    FABRICSCOPE_TRY(added);
    return appended;
  }

  Result<> insert(std::vector<FrameRun> runs, const Work& also) {
    uint64_t bytes = 0;
    for (const FrameRun& run : runs) bytes += run.packed.size();
    largest_write_ = std::max(largest_write_, bytes);
    // First, so that the new blocks take the old ones' pages.
    FABRICSCOPE_TRY(
        despite_full_disk([&] { return blocks_.sweep(first_kept(), kSweepBytes + 2 * bytes); }));
    FABRICSCOPE_TRY(write([&] { return blocks_.insert(runs).and_then(also); }));
    blocks_.on_stored(std::move(runs));
    return {};
  }

  // A transaction that may grow the file only as far as the disk has room to spare.
  Result<> write(const Work& work) {
    disk_.measure();
    const uint64_t most_bytes = std::max(file_bytes_, disk_.largest_size());
    bool fits = true;
    Result<> written = despite_full_disk([&] {
      return database_.transaction([&]() -> Result<> {
        FABRICSCOPE_TRY(work());
        FABRICSCOPE_TRY(count_pages());
        fits = file_bytes_ <= most_bytes;
        return fits ? Result<>() : fail("the log leaves the last {} MiB", kKeptFreeMebibytes);
      });
    });
    if (!fits) {
      written =
          fail(sqlite::note_fault(database_.path(), sqlite::Fault::kFull, written.error().message));
    }
    // They were counted before the rollback. If this fails too, the next write counts them.
    if (!written) std::ignore = count_pages();
    return written;
  }

  // A write-ahead log that cannot grow is used again from its start once it has been emptied.
  Result<> despite_full_disk(const Work& work) {
    Result<> result = work();
    if (result || sqlite::fault_of(result.error()) != sqlite::Fault::kFull) return result;
    disk_.give_up_reserve();
    return database_.execute("PRAGMA wal_checkpoint(PASSIVE)").and_then(work);
  }

  Result<> count_pages() {
    return database_.query(
        "SELECT page_count * page_size, freelist_count * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
        {}, [&](const sqlite::Row& row) {
          file_bytes_ = static_cast<uint64_t>(row.integer(0));
          free_bytes_ = static_cast<uint64_t>(row.integer(1));
          return false;
        });
  }

  Result<> recall_deliveries() {
    const auto checkpoint = delivered_.checkpoint_cursor();
    FABRICSCOPE_TRY(checkpoint);
    for (uint64_t cursor = *checkpoint;;) {
      const auto run = blocks_.reports_after(cursor);
      FABRICSCOPE_TRY(run);
      if (*run == nullptr) return {};
      wire::LogBatch batch;
      if (!batch.ParseFromString((*run)->frames))
        spdlog::error("{}: the block after record {} is malformed", database_.path(), cursor);
      for (const wire::Record& record : batch.records()) {
        if (record.has_report()) FABRICSCOPE_TRY(delivered_.admit(record));
      }
      delivered_.settle(true);
      cursor = (*run)->last;
    }
  }

  static std::optional<wire::Topology> parse_topology(std::string_view bytes, bool packed) {
    if (packed) {
      auto records = unpack_records(bytes);
      if (!records || records->empty()) return std::nullopt;
      return std::move(*records->front().mutable_topology());
    }
    wire::Topology message;
    if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return std::nullopt;
    return message;
  }

  Result<> keep_topology(Time now, const wire::Record& record) {
    const wire::Topology& message = record.topology();
    const auto version = static_cast<int64_t>(message.version());
    const auto last = database_.integer("SELECT version FROM topologies ORDER BY spell DESC");
    FABRICSCOPE_TRY(last);
    if (*last == version) return {};
    FABRICSCOPE_TRY(database_.execute(
        "INSERT INTO topologies VALUES (NULL, ?, ?, ?, ?, ?, 1)",
        {version, to_micros(now), int64_t{message.devices_size()}, int64_t{count_cables(message)},
         sqlite::Blob{pack_records({&record, 1})}}));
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
    if (sound) return {};
    return fail(sqlite::note_fault(database_.path(), sqlite::Fault::kDamaged, "in the probe key"));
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

  sqlite::Database database_;
  BlockTable blocks_{database_};
  DeliveredKeys delivered_{database_};
  DiskRoom disk_{database_.path()};
  std::string log_id_;
  wire::ProbeKey key_;
  std::deque<Partition> partitions_;  // complete ones
  std::optional<Partition> begun_;
  uint64_t file_bytes_ = 0;
  uint64_t free_bytes_ = 0;  // within the file
  uint64_t largest_write_ = 0;
};

}  // namespace

Result<std::unique_ptr<Store>> open_sqlite_store(const std::filesystem::path& path,
                                                 uint64_t least_head) {
  // Even opening takes some room, which the reserve may have to give.
  DiskRoom(path).measure();
  auto database = sqlite::Database::open(path, kSchema);
  FABRICSCOPE_TRY(database);
  auto store = std::make_unique<SqliteStore>(std::move(*database));
  FABRICSCOPE_TRY(store->load());
  if (store->head() < least_head) FABRICSCOPE_TRY(store->skip_to(least_head));
  return store;
}

}  // namespace fabricscope::collector
