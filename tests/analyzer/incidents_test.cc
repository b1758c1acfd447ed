#include "analyzer/engine.h"
#include "analyzer/incidents/store.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using ::testing::SizeIs;

// Finds what the test says, and never sees a recovery.
class Scripted : public Detector {
 public:
  explicit Scripted(const std::vector<Finding>& findings) : findings_(findings) {}
  const char* name() const override { return "scripted"; }
  std::vector<Finding> detect(const Evidence& /*evidence*/) override { return findings_; }

  std::optional<std::string> recovered(const Evidence& /*evidence*/,
                                       stored::Tracked& /*tracked*/) const override {
    return std::nullopt;
  }

 private:
  const std::vector<Finding>& findings_;
};

class Tracking : public ::testing::Test {
 protected:
  static Finding finding(std::vector<std::string> subjects, std::vector<std::string> covers = {}) {
    Finding made{.subjects = std::move(subjects), .covers = std::move(covers), .confirm_for = 3s};
    made.add_suspect("link", made.subjects[0], 1);
    return made;
  }

  void find_for(int seconds, std::vector<Finding> found) {
    findings = std::move(found);
    for (int second = 0; second < seconds; ++second) {
      wire::Record tick;
      tick.mutable_tick();
      tick.set_at_us(to_micros(now += 1s));
      evidence.apply(tick);
      tracker.step(evidence);
    }
  }

  std::vector<std::unique_ptr<Detector>> detectors() const {
    std::vector<std::unique_ptr<Detector>> made;
    made.push_back(std::make_unique<Scripted>(findings));
    return made;
  }

  Time now = testing::kStart;
  Evidence evidence;
  std::vector<Finding> findings;
  IncidentTracker tracker{detectors(), {}};
};

TEST_F(Tracking, AFindingThatDoesNotPersistOpensNothing) {
  find_for(3, {finding({"a"})});
  find_for(5, {});
  find_for(3, {finding({"a"})});
  EXPECT_THAT(tracker.open(), IsEmpty());
  find_for(1, {finding({"a"})});
  EXPECT_THAT(tracker.open(), SizeIs(1));
}

TEST_F(Tracking, AnIncidentFollowsItsSuspectsAndOutlivesItsFinding) {
  find_for(5, {finding({"a", "b"})});
  const std::string id = tracker.open().at(0).id();
  find_for(5, {finding({"b"})});
  find_for(300, {});
  ASSERT_THAT(tracker.open(), SizeIs(1));
  EXPECT_EQ(tracker.open()[0].id(), id);
  EXPECT_EQ(tracker.open()[0].suspects(0).name(), "b");
  EXPECT_THAT(tracker.open()[0].timeline(), SizeIs(2));
}

TEST_F(Tracking, LinksThatTurnOutToBeOneSwitchBecomeOneIncident) {
  find_for(5, {finding({"a"}), finding({"b"}), finding({"elsewhere"})});
  const std::string first = tracker.open().at(0).id();
  find_for(1, {finding({"switch"}, {"a", "b"}), finding({"elsewhere"})});
  ASSERT_THAT(tracker.open(), SizeIs(2));
  EXPECT_EQ(tracker.open()[0].suspects(0).name(), "switch");
  EXPECT_THAT(tracker.take_resolved().at(0).timeline(1).text(), HasSubstr("part of " + first));
}

TEST_F(Tracking, TheStoreGivesBackWhatItWasGiven) {
  const testing::Scratch scratch;
  find_for(5, {finding({"a"})});
  stored::Progress progress;
  progress.set_cursor(7);
  *progress.add_tracked() = tracker.tracked().at(0);
  std::vector<api::Incident> resolved(2);
  resolved[0].set_id("inc-a1");
  resolved[1].set_id("inc-b2");
  resolved[1].mutable_opened_at()->set_seconds(5);
  must(must(IncidentStore::open(scratch.path() / "a.db")).save(progress, resolved));

  IncidentStore store = must(IncidentStore::open(scratch.path() / "a.db"));
  EXPECT_EQ(must(store.load()).DebugString(), progress.DebugString());
  const auto has_id = [](const char* id) { return ::testing::Property(&api::Incident::id, id); };
  EXPECT_THAT(must(store.resolved()), ElementsAre(has_id("inc-b2"), has_id("inc-a1")));
  EXPECT_THAT(must(store.resolved("inc-a")), ElementsAre(has_id("inc-a1")));
  EXPECT_THAT(must(store.resolved("%")), IsEmpty());
}

TEST(EngineLogs, AnotherLogOrAShorterOneIsReadFromItsBeginning) {
  stored::Progress progress;
  progress.set_log_id("first");
  progress.set_cursor(100);
  for (const auto& [log_id, head, continues] :
       {std::tuple("first", 100, true), {"first", 99, false}, {"second", 500, false}}) {
    Engine engine(progress);
    wire::LogBatch batch;
    batch.set_log_id(log_id);
    batch.set_head(head);
    EXPECT_EQ(engine.apply(batch), continues);
    EXPECT_EQ(engine.judged(), continues ? 100U : 0U);
  }
}

}  // namespace
}  // namespace fabricscope::analyzer
