#include "analyzer/archive/rollup_store.h"

#include <array>

#include <spdlog/spdlog.h>

#include "common/fabric/ids.h"
#include "common/sqlite/size.h"

namespace fabricscope::archive {
namespace {

// `ends` has a line for each port: its name, a tab and its far end. A device's latest hour is in
// `open_hours`, and joins `hours` and `days` when a minute of another comes. Their `key` is the
// period's number times 2^32 plus the device's id, so that a period's rows lie together.
constexpr std::array kRollupSteps = {R"sql(
  CREATE TABLE devices (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,
                        is_host INTEGER NOT NULL, ends TEXT NOT NULL);
  CREATE TABLE open_hours (device INTEGER PRIMARY KEY, hour INTEGER NOT NULL,
                           minutes INTEGER NOT NULL, ports BLOB NOT NULL);
  CREATE TABLE hours (key INTEGER PRIMARY KEY, minutes INTEGER NOT NULL, ports BLOB NOT NULL);
  CREATE TABLE days (key INTEGER PRIMARY KEY, minutes INTEGER NOT NULL, ports BLOB NOT NULL);
)sql"};
constexpr sqlite::Schema kRollupSchema{"history", 0x46534831, kRollupSteps};  // "FSH1"

constexpr int64_t kHoursInADay = 24;
// Some milliseconds' worth.
constexpr int64_t kMostRowsDropped = 2000;

constexpr int64_t key_of(int64_t period, int64_t device) { return period << 32 | device; }
const char* table_of(Grain grain) { return grain == Grain::kHour ? "hours" : "days"; }
int64_t period_of(Grain grain, Time time) { return time.time_since_epoch() / length_of(grain); }
uint64_t bit_of_minute(Time minute) { return uint64_t{1} << minute.time_since_epoch() / 1min % 60; }

std::vector<RollupStore::End> parse_ends(std::string_view text) {
  std::vector<RollupStore::End> ends;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::string_view port = line.substr(0, line.find('\t'));
    ends.push_back(
        {std::string(port), std::string(line.substr(std::min(line.size(), port.size() + 1)))});
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return ends;
}

}  // namespace

Result<RollupStore> RollupStore::open(const std::filesystem::path& path) {
  auto database = sqlite::Database::open(path, kRollupSchema);
  FABRICSCOPE_TRY(database);
  return RollupStore(std::move(*database));
}

Result<std::optional<RollupStore::Device>> RollupStore::find(const std::string& name) {
  std::optional<Device> found;
  FABRICSCOPE_TRY(database_.query(
      "SELECT id, is_host, ends FROM devices WHERE name = ?", {name}, [&](const sqlite::Row& row) {
        found = Device{row.integer(0), row.integer(1) != 0, parse_ends(row.bytes(2))};
        return false;
      }));
  return found;
}

Result<int64_t> RollupStore::enter(const std::string& name, bool is_host,
                                   const std::vector<End>& ends, std::vector<uint32_t>& positions) {
  auto found = find(name);
  FABRICSCOPE_TRY(found);
  Device device = std::move(*found).value_or(Device());
  const size_t known = device.ends.size();
  positions.clear();
  for (const End& end : ends) {
    // Mostly nothing has changed.
    size_t at = positions.size();
    if (at >= known || device.ends[at] != end) {
      const auto first = device.ends.begin();
      at = std::find(first, first + static_cast<ptrdiff_t>(known), end) - first;
      if (at == known) at = device.ends.size();
    }
    if (at == device.ends.size() && at < kMostPorts) device.ends.push_back(end);
    positions.push_back(static_cast<uint32_t>(at));
  }
  if (device.ends.size() == known && device.id != 0 && device.is_host == is_host) return device.id;
  std::string text;
  for (const End& it : device.ends) text.append(it.port).append("\t").append(it.far_end) += '\n';
  return database_.integer(
      "INSERT INTO devices (name, is_host, ends) VALUES (?1, ?2, ?3) "
      "ON CONFLICT (name) DO UPDATE SET is_host = ?2, ends = ?3 RETURNING id",
      {name, int64_t{is_host ? 1 : 0}, text});
}

Result<std::optional<RollupStore::Row>> RollupStore::read_row(const std::string& sql, int64_t key) {
  std::optional<Row> found;
  FABRICSCOPE_TRY(database_.query(sql, {key}, [&](const sqlite::Row& row) {
    auto records = unpack_ports(row.bytes(2));
    if (!records && damaged_rows_++ == 0)
      spdlog::error("{}: a row of history is damaged, and is passed over", database_.path());
    found = Row{row.integer(0), static_cast<uint64_t>(row.integer(1)),
                std::move(records).value_or(PortRecords())};
    return false;
  }));
  return found;
}

Result<std::optional<RollupStore::Row>> RollupStore::open_row(int64_t device) {
  static const std::string kSql = "SELECT hour, minutes, ports FROM open_hours WHERE device = ?";
  return read_row(kSql, device);
}

Result<RollupStore::Row> RollupStore::closed_row(Grain grain, int64_t period, int64_t device) {
  auto row = read_row(
      fmt::format("SELECT key >> 32, minutes, ports FROM {} WHERE key = ?", table_of(grain)),
      key_of(period, device));
  FABRICSCOPE_TRY(row);
  return std::move(*row).value_or(Row{period});
}

Result<> RollupStore::close(int64_t device, const Row& hour) {
  for (const Grain grain : {Grain::kHour, Grain::kDay}) {
    auto row = closed_row(grain, period_of(grain, Time(hour.period * 1h)), device);
    FABRICSCOPE_TRY(row);
    add_records(row->records, hour.records);
    FABRICSCOPE_TRY(database_.execute(
        fmt::format("INSERT OR REPLACE INTO {} VALUES (?, ?, ?)", table_of(grain)),
        {key_of(row->period, device),
         grain == Grain::kHour ? static_cast<int64_t>(hour.minutes) : 0,
         sqlite::Blob{pack_ports(row->records)}}));
  }
  return {};
}

Result<> RollupStore::add(int64_t device, Time minute, const PortRecords& records) {
  const int64_t hour = period_of(Grain::kHour, minute);
  auto found = open_row(device);
  FABRICSCOPE_TRY(found);
  Row open = std::move(*found).value_or(Row{-1});
  if (open.period != hour) {
    const auto earlier = closed_row(Grain::kHour, hour, device);
    FABRICSCOPE_TRY(earlier);
    if ((earlier->minutes & bit_of_minute(minute)) != 0) return {};
    if (open.period >= 0) FABRICSCOPE_TRY(close(device, open));
    open = {hour, earlier->minutes};
  }
  if ((open.minutes & bit_of_minute(minute)) != 0) return {};
  add_records(open.records, records);
  static const std::string kSql = "INSERT OR REPLACE INTO open_hours VALUES (?, ?, ?, ?)";
  return database_.execute(
      kSql, {device, hour, static_cast<int64_t>(open.minutes | bit_of_minute(minute)),
             sqlite::Blob{pack_ports(open.records)}});
}

Result<bool> RollupStore::has(const std::string& name, Time minute) {
  const auto minutes = database_.integer(
      "SELECT coalesce((SELECT minutes FROM open_hours WHERE device = id AND hour = ?2), "
      "                (SELECT minutes FROM hours WHERE key = ?2 << 32 | id), 0) "
      "FROM devices WHERE name = ?1",
      {name, period_of(Grain::kHour, minute)});
  FABRICSCOPE_TRY(minutes);
  return (static_cast<uint64_t>(*minutes) & bit_of_minute(minute)) != 0;
}

Result<std::map<Time, PortRecords>> RollupStore::read(int64_t device, Grain grain,
                                                      Interval interval) {
  std::map<Time, PortRecords> periods;
  for (Time start = start_of(grain, interval.from); start <= interval.to;
       start += length_of(grain)) {
    auto row = closed_row(grain, period_of(grain, start), device);
    FABRICSCOPE_TRY(row);
    if (!row->records.empty()) periods[start] = std::move(row->records);
  }
  const auto found = open_row(device);
  FABRICSCOPE_TRY(found);
  if (const std::optional<Row>& open = *found; open && !open->records.empty()) {
    const Time start = start_of(grain, Time(open->period * 1h));
    if (start >= start_of(grain, interval.from) && start <= interval.to)
      add_records(periods[start], open->records);
  }
  return periods;
}

Result<std::vector<int64_t>> RollupStore::periods(Grain grain) {
  const std::string sql =
      fmt::format("SELECT max(key) >> 32 FROM {} WHERE key < ?", table_of(grain));
  std::vector<int64_t> found;
  for (;;) {
    const auto next = database_.integer(sql, {found.empty() ? INT64_MAX : key_of(found.back(), 0)});
    FABRICSCOPE_TRY(next);
    if (*next <= 0) return found;
    found.push_back(*next);
  }
}

Result<> RollupStore::choose_the_expired(const Limits& limits) {
  const auto hours = periods(Grain::kHour);
  const auto days = periods(Grain::kDay);
  const auto size = bytes();
  FABRICSCOPE_TRY(hours);
  FABRICSCOPE_TRY(days);
  FABRICSCOPE_TRY(size);
  size_t hours_kept = std::min<size_t>(hours->size(), limits.hours);
  size_t days_kept = std::min<size_t>(days->size(), limits.days);
  if (*size > limits.bytes && hours_kept == hours->size() && days_kept == days->size()) {
    if (hours_kept > kHoursInADay) {
      --hours_kept;
    } else if (days_kept > 1) {
      --days_kept;
    }
  }
  if (hours_kept < hours->size()) expired_before_[index(Grain::kHour)] = (*hours)[hours_kept] + 1;
  if (days_kept < days->size()) expired_before_[index(Grain::kDay)] = (*days)[days_kept] + 1;
  return {};
}

Result<int64_t> RollupStore::prune(const Limits& limits) {
  if (expired_before_ == std::array<int64_t, 2>{}) FABRICSCOPE_TRY(choose_the_expired(limits));
  int64_t dropped = 0;
  for (const Grain grain : {Grain::kHour, Grain::kDay}) {
    int64_t& before = expired_before_[index(grain)];
    if (before == 0) continue;
    FABRICSCOPE_TRY(database_.execute(
        fmt::format("DELETE FROM {0} WHERE key IN (SELECT key FROM {0} WHERE key < ? LIMIT ?)",
                    table_of(grain)),
        {key_of(before, 0), kMostRowsDropped}));
    dropped += database_.rows_changed();
    if (database_.rows_changed() == kMostRowsDropped) continue;
    const int64_t hour = std::exchange(before, 0) * kHoursInADay;
    if (grain == Grain::kHour) continue;
    // Devices of which nothing has been heard since.
    FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
      FABRICSCOPE_TRY(database_.execute(
          "DELETE FROM devices WHERE id IN (SELECT device FROM open_hours WHERE hour < ?)",
          {hour}));
      if (database_.rows_changed() > 0) ++forgettings_;
      return database_.execute("DELETE FROM open_hours WHERE hour < ?", {hour});
    }));
  }
  return dropped;
}

Result<uint64_t> RollupStore::bytes() { return sqlite::bytes_in_use(database_); }

}  // namespace fabricscope::archive
