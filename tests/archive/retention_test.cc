#include "analyzer/archive/retention.h"

#include "analyzer/archive/archive.h"
#include "analyzer/job_history/job_history.h"
#include "common/base/timestamp.h"
#include "tests/support/scratch.h"

namespace fabricscope::archive {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::kStart;
using testing::must;
using ::testing::SizeIs;

constexpr std::array kRowSteps = {"CREATE TABLE rows (incident TEXT PRIMARY KEY, bulk BLOB)"};

class Retained : public ::testing::Test {
 protected:
  void watch_for(Duration length) {
    for (const Time end = now + length; now < end;) store.note_tick(now += 10s, 1);
    must(store.save({}, {}));
  }
  void add_row(const std::string& id) {
    must(others.execute("INSERT INTO rows VALUES (?, zeroblob(20000))", {id}));
  }
  void resolve(const std::string& id, Duration lasted = 1min) {
    api::Incident incident;
    incident.set_id(id);
    *incident.mutable_opened_at() = *incident.mutable_last_seen_at() = to_timestamp(now - lasted);
    *incident.mutable_resolved_at() = to_timestamp(now);
    incident.add_notes()->set_text("seen to");
    must(store.save({}, {incident}));
    must(store.save_remarks(incident));
    add_row(id);
  }
  void add_action(const std::string& id, bool is_retired) {
    stored::Action& action = journal.actions()[id];
    action.mutable_shown()->set_id(id);
    *action.mutable_shown()->mutable_created_at() = to_timestamp(now);
    if (is_retired) *action.mutable_shown()->mutable_ended_at() = to_timestamp(now);
    action.set_offered(std::string(20000, 'x'));
    action.set_retired(is_retired);
    must(journal.commit());
  }
  void add_silence(const std::string& id, bool is_retired) {
    stored::Silence& silence = journal.silences()[id];
    silence.mutable_shown()->set_id(id);
    *silence.mutable_shown()->mutable_starts_at() = to_timestamp(now);
    *silence.mutable_shown()->mutable_ends_at() = to_timestamp(now);
    silence.set_retired(is_retired);
    must(journal.commit());
  }
  void prune(const RetentionSettings& settings, uint64_t steps = 10) {
    Retention retention(settings, store, {rows}, journal);
    for (uint64_t step = 0; step < steps; ++step) {
      must(retention.prune_incidents({"open"}));
      must(retention.prune_journal());
    }
  }
  std::vector<std::string> incidents() {
    std::vector<std::string> ids;
    for (const api::Incident& it : must(store.resolved())) ids.push_back(it.id());
    std::ranges::sort(ids);
    return ids;
  }
  // As the file has them.
  std::vector<std::string> journal_entries() {
    auto reopened = must(recovery::Journal::open(scratch.path() / "recovery.db"));
    std::vector<std::string> ids;
    for (const api::Action& it : must(reopened.find_actions("", 1000))) ids.push_back(it.id());
    for (const api::Silence& it : must(reopened.find_silences("", 1000))) ids.push_back(it.id());
    std::ranges::sort(ids);
    return ids;
  }

  testing::Scratch scratch;
  analyzer::IncidentStore store =
      must(analyzer::IncidentStore::open(scratch.path() / "analyzer.db"));
  recovery::Journal journal = must(recovery::Journal::open(scratch.path() / "recovery.db"));
  sqlite::Database others =
      must(sqlite::Database::open(scratch.path() / "rows.db", {"test", 1, kRowSteps}));
  analyzer::IncidentRows rows{others, "rows"};
  Time now = kStart;
};

TEST_F(Retained, WhatEndedLongAgoGoesWithAllThatIsKeptOfItAndWhatIsInForceStays) {
  watch_for(1h);
  resolve("old");
  add_action("act-done", true);
  add_action("act-held", false);
  add_silence("sil-in-force", false);
  add_silence("sil-over", true);
  watch_for(25h);
  resolve("long", 25h);
  resolve("new");
  add_action("act-new", true);
  prune({.incidents = 24h});
  EXPECT_THAT(incidents(), ElementsAre("long", "new"));
  EXPECT_THAT(must(rows.ids_after("", 10)), ElementsAre("long", "new"));
  api::Incident old;
  old.set_id("old");
  must(store.add_remarks(old));
  EXPECT_EQ(old.notes_size(), 0);
  EXPECT_THAT(journal_entries(), ElementsAre("act-held", "act-new", "sil-in-force"));
  // The report must not take the time of what was dropped for a time without faults.
  watch_for(1min);
  EXPECT_NEAR(must(store.watched({kStart, now})).seconds, 25 * 3600 + 120, 1);
}

TEST_F(Retained, AClockThatJumpsAgesNothing) {
  watch_for(1h);
  resolve("before");
  add_action("act-before", true);
  now += 3650 * 24h;
  watch_for(23h);
  prune({.incidents = 24h});
  EXPECT_THAT(incidents(), SizeIs(1));
  EXPECT_THAT(journal_entries(), SizeIs(1));
  watch_for(61min);
  prune({.incidents = 24h});
  EXPECT_THAT(incidents(), SizeIs(0));
  EXPECT_THAT(journal_entries(), SizeIs(0));
}

TEST_F(Retained, ForSizeTheOldestGo) {
  add_action("act-held", false);
  for (int count = 100; count < 160; ++count) {
    now += 1min;
    resolve(std::to_string(count));
    add_action(fmt::format("act-{}", count), true);
  }
  prune({.incident_bytes = 1'000'000, .recovery_bytes = 1'000'000});
  EXPECT_LE(must(store.bytes()) + must(rows.bytes()), 1'000'000);
  EXPECT_LE(must(journal.bytes()), 1'000'000);
  ASSERT_THAT(incidents(), SizeIs(40));
  EXPECT_EQ(incidents().front(), "120");
  ASSERT_THAT(journal_entries(), SizeIs(41));
  EXPECT_EQ(journal_entries().front(), "act-120");
  EXPECT_EQ(journal_entries().back(), "act-held");
}

TEST_F(Retained, ARowThatNeverGetsItsIncidentGoesAfterAWhile) {
  resolve("resolved");
  add_row("open");
  add_row("stray");
  prune({}, kStepsOfGrace);
  EXPECT_THAT(must(rows.ids_after("", 10)), SizeIs(3));
  prune({}, kStepsOfGrace + 1);
  EXPECT_THAT(must(rows.ids_after("", 10)), ElementsAre("open", "resolved"));
}

TEST_F(Retained, JobsAreNotAgedByAClockThatJumpsEither) {
  auto history = must(analyzer::JobHistory::open(scratch.path() / "jobs.db", 1h));
  analyzer::LiveJob job;
  job.declared.set_id("4711");
  history.begin_tick(now);
  history.record(job, {});
  now += 3650 * 24h;
  for (const bool is_kept : {true, false}) {
    for (const Time end = now + 40min; now < end;) history.begin_tick(now += 10s);
    must(history.save());
    EXPECT_EQ(must(history.until("4711", now)).has_value(), is_kept);
  }
}

TEST_F(Retained, WhatWaitsForADiskIsBoundedAndItsFailuresAreCounted) {
  Archive archive({}, must(Archive::Files::open(scratch.path())), store, rows, journal);
  std::vector<api::Incident> unsaved(5003);
  unsaved.back().set_id("newest");
  EXPECT_FALSE(archive.count_write("analyzer.db", fail("the disk is full")));
  archive.bound(unsaved);
  ASSERT_THAT(unsaved, SizeIs(5000));
  EXPECT_EQ(unsaved.back().id(), "newest");
  Scrape scrape;
  archive.describe(scrape);
  EXPECT_THAT(scrape.text(), AllOf(HasSubstr(R"(missed_total{what="resolved_incidents"} 3)"),
                                   HasSubstr(R"(failed_writes_total{file="analyzer.db"} 1)")));
}

TEST(ArchiveFiles, OneThatIsDamagedIsNamedWithTheRemedy) {
  const testing::Scratch scratch;
  scratch.write("history.db", std::string(8192, 'x'));
  EXPECT_THAT(testing::error_of(Archive::Files::open(scratch.path())),
              AllOf(HasSubstr("history.db is damaged"), HasSubstr("move this file")));
}

TEST(RetentionSettings, AreReadStrictly) {
  RetentionSettings settings;
  const auto read = [&](const std::string& text) {
    return read_yaml(text, "config", [&](const YamlValue& it) { settings = read_retention(it); });
  };
  must(read("{incident_days: 30, history_gigabytes: 0.5}"));
  EXPECT_EQ(settings.incidents, 30 * 24h);
  EXPECT_EQ(settings.history_bytes, 500'000'000);
  EXPECT_THAT(testing::error_of(read("{daily_days: 0}")), HasSubstr("daily_days"));
  EXPECT_THAT(testing::error_of(read("{incidents_days: 3}")), HasSubstr("incident_days"));
}

}  // namespace
}  // namespace fabricscope::archive
