#include "collector/fleet/fleet_book.h"

#include <array>

#include <boost/algorithm/string/predicate.hpp>

#include "common/fabric/naming.h"
#include "common/sqlite/database.h"
#include "common/sqlite/faults.h"

namespace fabricscope::collector {
namespace {

constexpr std::array kFleetSteps = {R"sql(
  CREATE TABLE control (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), message BLOB NOT NULL);
  CREATE TABLE enrolments (name TEXT PRIMARY KEY, state INTEGER NOT NULL, key TEXT NOT NULL,
                           earlier_key TEXT NOT NULL, since_us INTEGER NOT NULL,
                           until_us INTEGER NOT NULL);
)sql",
                                    R"sql(
  CREATE TABLE duty (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), message BLOB NOT NULL);
)sql"};
constexpr sqlite::Schema kFleetSchema{"fleet", 0x46534631, kFleetSteps};  // "FSF1"

// Four times the hosts of the largest fabric.
constexpr size_t kMostEnrolments = 1 << 19;

Result<stored::Fleet> read_fleet(sqlite::Database& database) {
  stored::Fleet fleet;
  fleet.set_whole(true);
  bool sound = true;
  FABRICSCOPE_TRY(database.query("SELECT message FROM control", {}, [&](const sqlite::Row& row) {
    return sound = fleet.mutable_control()->ParseFromString(std::string(row.bytes(0)));
  }));
  if (!sound)
    return fail(sqlite::note_fault(database.path(), sqlite::Fault::kDamaged, "in the probe key"));
  FABRICSCOPE_TRY(database.query("SELECT message FROM duty", {}, [&](const sqlite::Row& row) {
    return sound = fleet.mutable_duty()->ParseFromString(std::string(row.bytes(0)));
  }));
  if (!sound)
    return fail(sqlite::note_fault(database.path(), sqlite::Fault::kDamaged,
                                   "in the record of which analyzer acts"));
  FABRICSCOPE_TRY(database.query("SELECT * FROM enrolments", {}, [&](const sqlite::Row& row) {
    stored::Fleet::Enrolment& it = (*fleet.mutable_enrolments())[std::string(row.bytes(0))];
    it.set_state(static_cast<uint32_t>(row.integer(1)));
    it.set_key(std::string(row.bytes(2)));
    it.set_earlier_key(std::string(row.bytes(3)));
    it.set_since_us(row.integer(4));
    it.set_until_us(row.integer(5));
    return true;
  }));
  return fleet;
}

Result<> write_fleet_change(sqlite::Database& database, const stored::Fleet& change) {
  if (change.has_control()) {
    FABRICSCOPE_TRY(database.execute("INSERT OR REPLACE INTO control VALUES (1, ?)",
                                     {sqlite::Blob{change.control().SerializeAsString()}}));
  }
  if (change.has_duty()) {
    FABRICSCOPE_TRY(database.execute("INSERT OR REPLACE INTO duty VALUES (1, ?)",
                                     {sqlite::Blob{change.duty().SerializeAsString()}}));
  }
  for (const std::string& name : change.removed())
    FABRICSCOPE_TRY(database.execute("DELETE FROM enrolments WHERE name = ?", {name}));
  for (const auto& [name, it] : change.enrolments()) {
    FABRICSCOPE_TRY(database.execute(
        "INSERT INTO enrolments VALUES (?, ?, ?, ?, ?, ?)",
        {name, int64_t{it.state()}, it.key(), it.earlier_key(), it.since_us(), it.until_us()}));
  }
  return {};
}

}  // namespace

Result<FleetBook> FleetBook::open(const stored::Fleet& kept, Keeper keeper,
                                  const wire::ProbeKey& first_key, Time now) {
  FleetBook book;
  book.follow(kept);
  book.keeper_ = std::move(keeper);
  if (!book.control_.has_key()) {
    stored::ProbeControl first;
    *first.mutable_key() = first_key;
    first.set_key_since_us(to_micros(now));
    FABRICSCOPE_TRY(book.keep(first));
  }
  return book;
}

Result<stored::Fleet> FleetBook::read(const std::filesystem::path& path) {
  auto database = sqlite::Database::open(path, kFleetSchema);
  FABRICSCOPE_TRY(database);
  return read_fleet(*database);
}

Result<FleetBook> FleetBook::open(const std::filesystem::path& path,
                                  const wire::ProbeKey& first_key, Time now) {
  auto opened = sqlite::Database::open(path, kFleetSchema);
  FABRICSCOPE_TRY(opened);
  const auto database = std::make_shared<sqlite::Database>(std::move(*opened));
  const auto kept = read_fleet(*database);
  FABRICSCOPE_TRY(kept);
  const auto keeper = [database](const stored::Fleet& change) {
    return database->transaction([&] { return write_fleet_change(*database, change); });
  };
  return open(*kept, keeper, first_key, now);
}

void FleetBook::remove(const std::string& name) {
  const auto [first, end] = enrolments_.equal_range(stem_of_name(name));
  const auto known =
      std::find_if(first, end, [&](const auto& it) { return it.second.name == name; });
  if (known != end) enrolments_.erase(known);
}

void FleetBook::follow(const stored::Fleet& change) {
  if (change.whole()) enrolments_.clear();
  if (change.has_control()) control_ = change.control();
  if (change.has_duty()) duty_ = change.duty();
  for (const std::string& name : change.removed()) remove(name);
  // In a steady order, since `find` may take the last of several.
  std::vector<Enrolment> added;
  for (const auto& [name, it] : change.enrolments()) {
    added.push_back({name, static_cast<Enrolment::State>(it.state()), it.key(), it.earlier_key(),
                     from_micros(it.since_us()), from_micros(it.until_us())});
  }
  std::ranges::sort(added, {}, [](const Enrolment& it) { return std::tie(it.since, it.name); });
  for (const Enrolment& it : added) {
    remove(it.name);
    enrolments_.emplace(stem_of_name(it.name), it);
  }
}

Result<> FleetBook::make(const stored::Fleet& change) {
  return keeper_(change).map([&] { follow(change); });
}

Result<> FleetBook::keep(const stored::ProbeControl& control) {
  stored::Fleet change;
  *change.mutable_control() = control;
  return make(change);
}

Result<> FleetBook::keep(const wire::Duty& duty) {
  stored::Fleet change;
  *change.mutable_duty() = duty;
  return make(change);
}

std::vector<const FleetBook::Enrolment*> FleetBook::find_all(const Topology& topology,
                                                             const std::string& name) const {
  const std::string stem = stem_of_name(name);
  std::vector<const Enrolment*> alike;
  for (auto [it, end] = enrolments_.equal_range(stem); it != end; ++it) {
    const std::string& known = it->second.name;
    // Two domains make two hosts, unless the topology has one for both.
    if (known.size() == stem.size() || name.size() == stem.size() || boost::iequals(known, name) ||
        topology.host_name(known) == topology.host_name(name))
      alike.push_back(&it->second);
  }
  return alike;
}

const FleetBook::Enrolment* FleetBook::find(const Topology& topology,
                                            const std::string& name) const {
  const auto alike = find_all(topology, name);
  const auto exact = std::ranges::find(alike, name, &Enrolment::name);
  if (exact != alike.end()) return *exact;
  return alike.empty() ? nullptr : alike.back();
}

Result<> FleetBook::keep(const Topology& topology, const std::vector<Enrolment>& enrolments) {
  stored::Fleet change;
  for (const Enrolment& it : enrolments) {
    if (const Enrolment* known = find(topology, it.name)) change.add_removed(known->name);
    stored::Fleet::Enrolment& entry = (*change.mutable_enrolments())[it.name];
    entry.set_state(static_cast<uint32_t>(it.state));
    entry.set_key(it.key);
    entry.set_earlier_key(it.earlier_key);
    entry.set_since_us(to_micros(it.since));
    entry.set_until_us(to_micros(it.until));
  }
  if (enrolments_.size() + enrolments.size() - change.removed_size() > kMostEnrolments)
    return fail("{} agents have enrolled, which is the limit", kMostEnrolments);
  return make(change);
}

}  // namespace fabricscope::collector
