// Every version of every stored file has a fixture, NAME.VERSION, and a listing, NAME.VERSION.txt,
// of what its program read from it then. This build must read the same. See docs/storage.md.

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include "agent/delivery/spool.h"
#include "agent/delivery/state_file.h"
#include "analyzer/archive/evidence_log.h"
#include "analyzer/archive/rollup_store.h"
#include "analyzer/incidents/store.h"
#include "analyzer/job_history/job_history.h"
#include "analyzer/on_call/watch_log.h"
#include "analyzer/recovery/journal.h"
#include "analyzer/ticket/hardware_log.h"
#include "collector/fleet/fleet_book.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "proto/alerts.pb.h"
#include "tests/store/records.h"

namespace fabricscope {
namespace {

namespace fs = std::filesystem;
using testing::must;

constexpr analyzer::Interval kAllTime{Time(), testing::kStart + 100 * 365 * 24h};
constexpr Duration kForEver = 50 * 365 * 24h;

// A line has the start of what was read, for people, and a digest of all of it.
class Listing {
 public:
  void add(std::string_view what, const std::string& text) {
    constexpr size_t kShown = 160;
    text_ += fmt::format("{} {:016x} {}\n", what, stable_hash(text), text.substr(0, kShown));
  }
  void add(std::string_view what, const google::protobuf::Message& it) { add(what, text_of(it)); }

  // By the fields' names, so that a number that has changed its meaning shows.
  static std::string text_of(const google::protobuf::Message& message) {
    google::protobuf::TextFormat::Printer printer;
    printer.SetSingleLineMode(true);
    std::string text;
    printer.PrintToString(message, &text);
    return text;
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

std::string version_of(const fs::path& database) {
  // The last byte of user_version, in SQLite's header.
  return std::to_string(must(read_file(database)).at(63));
}

void list_log(const fs::path& path, Listing& listing) {
  const auto store = must(collector::open_sqlite_store(path));
  const testing::WholeLog log = testing::read_whole(*store);
  std::map<std::string, std::pair<int, std::string>> kinds;
  for (const wire::Record& it : log.records) {
    auto& [count, text] =
        kinds[wire::Record::GetDescriptor()->FindFieldByNumber(it.body_case())->name()];
    ++count;
    text += Listing::text_of(it);
  }
  listing.add("log", fmt::format("{} to {}, {} gaps", store->log_id(), store->head(), log.gaps));
  for (const auto& [kind, all] : kinds)
    listing.add(fmt::format("{} {}", all.first, kind), all.second);
  listing.add("key", store->probe_key());
  for (const Time start : store->partition_starts())
    listing.add("partition", fmt::format("{} {}", to_micros(start), store->rewind_to(start)));
  for (const auto& it : must(store->topologies()))
    listing.add(format_time(it.since), must(store->topology(it.version)));
  listing.add("sightings", must(store->sightings()));
  // Its keys are whole if it takes none of its own reports again.
  const auto reports = log.report_keys().size();
  if (reports > 0) {
    EXPECT_EQ(must(store->append(log.records)).duplicates, reports);
  }
}

void list_fleet(const fs::path& path, Listing& listing) {
  const auto book = must(collector::FleetBook::open(path, {}, testing::kStart));
  listing.add("control", book.control());
  if (book.duty().has_holder()) listing.add("duty", book.duty());
  for (const auto& [stem, it] : book.enrolments()) {
    listing.add(it.name, fmt::format("{} {} {} {} {}", static_cast<int>(it.state), it.key,
                                     it.earlier_key, to_micros(it.since), to_micros(it.until)));
  }
}

void list_incidents(const fs::path& path, Listing& listing) {
  auto store = must(analyzer::IncidentStore::open(path));
  listing.add("progress", must(store.load()));
  must(store.each_resolved_during(kAllTime, {}, [&](api::Incident it) {
    listing.add("resolved", it);
    must(store.add_remarks(it));
    listing.add("acknowledged", it.acknowledged());
    return true;
  }));
  listing.add("watched", fmt::format("{}", must(store.watched(kAllTime)).host_seconds));
}

void list_journal(const fs::path& path, Listing& listing) {
  auto journal = must(recovery::Journal::open(path));
  for (const auto& [id, it] : journal.actions()) listing.add("live action", it);
  for (const auto& it : must(journal.find_actions("", 100))) listing.add("action", it);
  for (const auto& it : must(journal.find_silences("", 100))) listing.add("silence", it);
  listing.add("controls", journal.controls());
}

void list_jobs(const fs::path& path, Listing& listing) {
  auto history = must(analyzer::JobHistory::open(path, kForEver));
  for (const std::string& id : must(history.recent_ids())) {
    for (Time at; const auto entry = must(history.after(id, at));) {
      listing.add("entry", *entry);
      at = Time(entry->at().seconds() * 1s);
    }
  }
}

void list_spells(const fs::path& path, Listing& listing) {
  std::set<std::string> spells;
  must(must(analyzer::WatchLog::open(path, kForEver)).each_spell(kAllTime, [&](const auto& it) {
    spells.insert(fmt::format("{} {} {} {} {}", static_cast<int>(it.sign), it.name,
                              to_micros(it.interval.from), to_micros(it.interval.to), it.text));
  }));
  for (const std::string& it : spells) listing.add("spell", it);
}

// For files that cannot be asked what they hold.
std::set<std::string> incident_ids_in(const fs::path& path) {
  const std::string bytes = fs::exists(path) ? must(read_file(path)) : "";
  std::set<std::string> ids;
  for (size_t at = 0; (at = bytes.find("inc-", at)) != std::string::npos; ++at)
    ids.insert(bytes.substr(at, std::string_view("inc-01234567").size()));
  return ids;
}

void list_hardware(const fs::path& path, Listing& listing) {
  const auto ids = incident_ids_in(path);
  auto log = must(ticket::HardwareLog::open(path));
  for (const std::string& id : ids) {
    if (const auto record = must(log.of(id)); record.ByteSizeLong() > 0) listing.add(id, record);
  }
}

void list_evidence(const fs::path& path, Listing& listing) {
  const auto ids = incident_ids_in(path);
  auto log = must(archive::EvidenceLog::open(path));
  for (const std::string& id : ids) {
    if (const auto kept = must(log.of(id))) listing.add(id, *kept);
  }
}

void list_rollups(const fs::path& path, Listing& listing) {
  auto store = must(archive::RollupStore::open(path));
  for (const char* name : {archive::RollupStore::kWholeFabric, "gpu-01", "leaf-0", "spine-0"}) {
    const auto device = must(store.find(name));
    if (!device) continue;
    for (const auto& end : device->ends) listing.add(name, end.port + " " + end.far_end);
    // Reading goes through every period, and a century has too many hours.
    const auto days = must(store.read(device->id, archive::Grain::kDay, kAllTime));
    ASSERT_FALSE(days.empty());
    const analyzer::Interval recorded{days.begin()->first, days.rbegin()->first + 24h};
    for (const auto grain : {archive::Grain::kHour, archive::Grain::kDay}) {
      for (const auto& [start, ports] : must(store.read(device->id, grain, recorded))) {
        for (const auto& it : ports)
          listing.add(format_time(start), fmt::format("{}", fmt::join(it.values, " ")));
      }
    }
  }
}

void list_alerts(const fs::path& path, Listing& listing) {
  stored::Alerts alerts;
  ASSERT_TRUE(alerts.ParseFromString(must(read_file(path))));
  listing.add("alerts", alerts);
}

void list_duty(const fs::path& path, Listing& listing) {
  wire::DutyState state;
  ASSERT_TRUE(state.ParseFromString(must(read_file(path))));
  listing.add("duty", state);
}

void list_agent_state(const fs::path& path, Listing& listing) {
  const auto file = must(agent::StateFile::open(path, "gpu-01", Time()));
  listing.add("epoch", std::to_string(file.state().epoch()));
  listing.add("plan", file.state().plan());
}

void list_spool(const fs::path& path, Listing& listing) {
  // A boot of some later day.
  const Time booted = from_micros(1'900'000'000'000'000);
  const agent::ClockMark mark{1, booted, booted};
  const wire::ReportBatch batch = agent::Spool(path).next_batch(mark);
  for (const wire::Report& it : batch.reports()) listing.add("report", it);
}

using Lister = void (*)(const fs::path&, Listing&);

const std::map<std::string, Lister>& listers() {
  static const std::map<std::string, Lister> kListers = {
      {"agent.state", list_agent_state}, {"alerts.state", list_alerts},
      {"analyzer.db", list_incidents},   {"collector.db", list_log},
      {"duty.state", list_duty},         {"evidence.db", list_evidence},
      {"history.db", list_rollups},      {"fleet.db", list_fleet},
      {"hardware.db", list_hardware},    {"jobs.db", list_jobs},
      {"recovery.db", list_journal},     {"spool", list_spool},
      {"watch.db", list_spells}};
  return kListers;
}

TEST(Fixtures, EachIsReadAsItWasWhenItWasAdded) {
  for (const auto& entry : fs::directory_iterator(FABRICSCOPE_FIXTURES)) {
    const fs::path& fixture = entry.path();
    if (fixture.extension() == ".txt") continue;
    SCOPED_TRACE(fixture.filename());
    const testing::Scratch scratch;
    const fs::path copy = scratch.path() / fixture.stem();
    fs::copy(fixture, copy, fs::copy_options::recursive);
    Listing listing;
    ASSERT_TRUE(listers().contains(fixture.stem()));
    listers().at(fixture.stem())(copy, listing);
    EXPECT_NE(listing.text(), "");
    const fs::path expected = fixture.string() + ".txt";
    if (::secure_getenv("FABRICSCOPE_WRITE_LISTINGS") != nullptr && !fs::exists(expected))
      std::ofstream(expected) << listing.text();
    EXPECT_EQ(listing.text(), must(read_file(expected)));
  }
}

TEST(Fixtures, EveryVersionHasOne) {
  for (const auto& [name, list] : listers()) {
    const testing::Scratch scratch;
    int newest = 1;
    if (Listing ignored; name.ends_with(".db")) {
      list(scratch.path() / name, ignored);
      newest = std::stoi(version_of(scratch.path() / name));
    } else if (name == "agent.state") {
      const auto file = must(agent::StateFile::open(scratch.path() / name, "gpu-01", Time()));
      newest = static_cast<int>(file.state().format());
    }
    for (int version = 1; version <= newest; ++version) {
      const fs::path fixture = fmt::format("{}/{}.{}", FABRICSCOPE_FIXTURES, name, version);
      EXPECT_TRUE(fs::exists(fixture)) << fixture << " is missing; run tests/store/add_fixtures";
      if (fs::exists(fixture) && name.ends_with(".db")) {
        EXPECT_EQ(version_of(fixture), std::to_string(version)) << fixture;
      }
    }
  }
}

}  // namespace
}  // namespace fabricscope
