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
  std::vector<const Enrolment*> replaced;
  replaced.reserve(enrolments.size());
  for (const Enrolment& it : enrolments) replaced.push_back(find(topology, it.name));
  if (enrolments_.size() + std::ranges::count(replaced, nullptr) > kMostEnrolments)
    return fail("{} agents have enrolled, which is the limit", kMostEnrolments);
  FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
    for (size_t at = 0; at < enrolments.size(); ++at) {
      const Enrolment& it = enrolments[at];
      if (const Enrolment* known = replaced[at])
        FABRICSCOPE_TRY(database_.execute("DELETE FROM enrolments WHERE name = ?", {known->name}));
      FABRICSCOPE_TRY(
          database_.execute("INSERT INTO enrolments VALUES (?, ?, ?, ?, ?, ?)",
                            {it.name, static_cast<int64_t>(it.state), it.key, it.earlier_key,
                             to_micros(it.since), to_micros(it.until)}));
    }
    return {};
  }));
  for (size_t at = 0; at < enrolments.size(); ++at) {
    const std::string stem = stem_of_name(enrolments[at].name);
    const auto [first, end] = enrolments_.equal_range(stem);
    const auto known =
        std::find_if(first, end, [&](const auto& it) { return &it.second == replaced[at]; });
    if (known == end) {
      enrolments_.emplace(stem, enrolments[at]);
    } else {
      known->second = enrolments[at];
    }
  }
  return {};
}

}  // namespace fabricscope::collector
