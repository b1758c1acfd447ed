#pragma once

#include <filesystem>
#include <map>

#include "analyzer/archive/port_record.h"
#include "analyzer/evidence/tally.h"
#include "common/sqlite/database.h"

namespace fabricscope::archive {

using analyzer::Interval;

enum class Grain : uint8_t { kHour, kDay };
constexpr Duration length_of(Grain grain) { return grain == Grain::kHour ? 1h : 24h; }
constexpr Time start_of(Grain grain, Time time) {
  return time - time.time_since_epoch() % length_of(grain);
}

// The file of roll-ups: a row of ports for each device and hour, and for each device and day. It
// goes by names, so it outlasts topologies. It knows which minutes it has of each device, and takes
// none twice.
class RollupStore {
 public:
  // The name of a device with one port, which holds the whole fabric's probes.
  static constexpr const char* kWholeFabric = "";

  struct End {
    std::string port;
    std::string far_end;  // DEVICE:PORT

    auto operator<=>(const End&) const = default;
  };
  struct Device {
    int64_t id = 0;
    bool is_host = false;
    std::vector<End> ends;  // in the order of its records
  };
  struct Limits {
    // These count the periods that have a record, so a clock that jumps ages nothing.
    uint32_t hours = 0;
    uint32_t days = 0;
    uint64_t bytes = 0;
  };

  static Result<RollupStore> open(const std::filesystem::path& path);

  // `enter` and `add` belong in one.
  Result<> transaction(const std::function<Result<>()>& work) {
    return database_.transaction(work);
  }
  // Returns the device's id, and gives the position of each end in its records.
  Result<int64_t> enter(const std::string& name, bool is_host, const std::vector<End>& ends,
                        std::vector<uint32_t>& positions);
  Result<> add(int64_t device, Time minute, const PortRecords& records);
  Result<bool> has(const std::string& name, Time minute);
  // Changes when an id that `enter` gave may have been forgotten.
  uint64_t forgettings() const { return forgettings_; }

  Result<std::optional<Device>> find(const std::string& name);
  // By their starts, the periods that begin in the interval. A damaged row is left out.
  Result<std::map<Time, PortRecords>> read(int64_t device, Grain grain, Interval interval);
  uint64_t damaged_rows() const { return damaged_rows_; }

  // Drops a bounded number of the oldest rows, and returns how many. For size it gives up hours
  // before days, and keeps the last day of each.
  Result<int64_t> prune(const Limits& limits);
  Result<uint64_t> bytes();

 private:
  struct Row {
    int64_t period = 0;    // since 1970
    uint64_t minutes = 0;  // a bit for each of an hour
    PortRecords records;
  };

  explicit RollupStore(sqlite::Database database) : database_(std::move(database)) {}

  // `sql` gives the period, the minutes and the records.
  Result<std::optional<Row>> read_row(const std::string& sql, int64_t key);
  Result<std::optional<Row>> open_row(int64_t device);
  Result<Row> closed_row(Grain grain, int64_t period, int64_t device);
  Result<> close(int64_t device, const Row& hour);
  // The newest first.
  Result<std::vector<int64_t>> periods(Grain grain);
  Result<> choose_the_expired(const Limits& limits);

  sqlite::Database database_;
  uint64_t forgettings_ = 0;
  uint64_t damaged_rows_ = 0;
  std::array<int64_t, 2> expired_before_{};  // by grain, while rows of those periods are left
};

}  // namespace fabricscope::archive
