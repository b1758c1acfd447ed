#include "collector/fleet/fleet_book.h"

#include <array>

#include <boost/algorithm/string/predicate.hpp>

#include "common/fabric/naming.h"

namespace fabricscope::collector {
namespace {

constexpr std::array kFleetSteps = {R"sql(
  CREATE TABLE control (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), message BLOB NOT NULL);
  CREATE TABLE enrolments (name TEXT PRIMARY KEY, state INTEGER NOT NULL, key TEXT NOT NULL,
                           earlier_key TEXT NOT NULL, since_us INTEGER NOT NULL,
                           until_us INTEGER NOT NULL);
)sql"};
constexpr sqlite::Schema kFleetSchema{"fleet", 0x46534631, kFleetSteps};  // "FSF1"

// Four times the hosts of the largest fabric.
constexpr size_t kMostEnrolments = 1 << 19;

}  // namespace

Result<FleetBook> FleetBook::open(const std::filesystem::path& path,
                                  const wire::ProbeKey& first_key, Time now) {
  auto database = sqlite::Database::open(path, kFleetSchema);
  FABRICSCOPE_TRY(database);
  FleetBook book(std::move(*database));
  bool sound = true;
  FABRICSCOPE_TRY(
      book.database_.query("SELECT message FROM control", {}, [&](const sqlite::Row& row) {
        return sound = book.control_.ParseFromString(std::string(row.bytes(0)));
      }));
  if (!sound) return fail("{}: the probe key is damaged", path.string());
  if (!book.control_.has_key()) {
    stored::ProbeControl first;
    *first.mutable_key() = first_key;
    first.set_key_since_us(to_micros(now));
    FABRICSCOPE_TRY(book.keep(first));
  }
  FABRICSCOPE_TRY(book.database_.query("SELECT * FROM enrolments", {}, [&](const sqlite::Row& row) {
    book.enrolments_.emplace(
        stem_of_name(row.bytes(0)),
        Enrolment{std::string(row.bytes(0)), static_cast<Enrolment::State>(row.integer(1)),
                  std::string(row.bytes(2)), std::string(row.bytes(3)), from_micros(row.integer(4)),
                  from_micros(row.integer(5))});
    return true;
  }));
  return book;
}

Result<> FleetBook::keep(const stored::ProbeControl& control) {
  FABRICSCOPE_TRY(database_.execute("INSERT OR REPLACE INTO control VALUES (1, ?)",
                                    {sqlite::Blob{control.SerializeAsString()}}));
  control_ = control;
  return {};
}

const FleetBook::Enrolment* FleetBook::find(const Topology& topology,
                                            const std::string& name) const {
  const std::string stem = stem_of_name(name);
  const Enrolment* alike = nullptr;
  for (auto [it, end] = enrolments_.equal_range(stem); it != end; ++it) {
    const std::string& known = it->second.name;
    if (known == name) return &it->second;
    // Two domains make two hosts, unless the topology has one for both.
    if (known.size() == stem.size() || name.size() == stem.size() || boost::iequals(known, name) ||
        topology.host_name(known) == topology.host_name(name))
      alike = &it->second;
  }
  return alike;
}

Result<> FleetBook::keep(const Topology& topology, const Enrolment& enrolment) {
  const Enrolment* known = find(topology, enrolment.name);
  if (known == nullptr && enrolments_.size() >= kMostEnrolments)
    return fail("{} agents have enrolled, which is the limit", kMostEnrolments);
  FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
    if (known != nullptr)
      FABRICSCOPE_TRY(database_.execute("DELETE FROM enrolments WHERE name = ?", {known->name}));
    return database_.execute(
        "INSERT INTO enrolments VALUES (?, ?, ?, ?, ?, ?)",
        {enrolment.name, static_cast<int64_t>(enrolment.state), enrolment.key,
         enrolment.earlier_key, to_micros(enrolment.since), to_micros(enrolment.until)});
  }));
  const std::string stem = stem_of_name(enrolment.name);
  for (auto [it, end] = enrolments_.equal_range(stem); it != end; ++it) {
    if (&it->second != known) continue;
    it->second = enrolment;
    return {};
  }
  enrolments_.emplace(stem, enrolment);
  return {};
}

}  // namespace fabricscope::collector
