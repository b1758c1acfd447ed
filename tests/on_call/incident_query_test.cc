#include "analyzer/on_call/incident_query.h"

#include <fmt/core.h>

#include "common/base/timestamp.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using testing::kStart;
using testing::must;

class IncidentQueries : public ::testing::Test {
 protected:
  static api::Incident incident(const std::string& id, Duration from, std::optional<Duration> to,
                                const std::string& suspect = "gpu-01") {
    api::Incident it;
    it.set_id(id);
    it.set_kind("packet_loss");
    it.set_severity("page");
    it.set_state(to ? "resolved" : "open");
    *it.mutable_opened_at() = to_timestamp(kStart + from);
    *it.mutable_last_seen_at() = to_timestamp(kStart + to.value_or(from));
    it.add_suspects()->set_name(suspect);
    return it;
  }
  // Of every page.
  std::vector<std::string> ids(IncidentQuery query) {
    std::vector<std::string> found;
    for (pages = 1;; ++pages) {
      const api::Incidents page = must(query_incidents(query, at_hand, store));
      EXPECT_LE(static_cast<size_t>(page.incidents_size()), query.limit);
      for (const api::Incident& it : page.incidents()) found.push_back(it.id());
      if (!page.has_next()) return found;
      query.after = page.next();
    }
  }

  testing::Scratch scratch;
  IncidentStore store = must(IncidentStore::open(scratch.path() / "analyzer.db"));
  std::vector<api::Incident> at_hand;
  int pages = 0;
};

TEST_F(IncidentQueries, APeriodTakesWhatWasSeenInItAndWhatIsStillOpen) {
  must(store.save({}, {incident("before", 0h, 1h), incident("into", 1h, 3h),
                       incident("over", 0h, 9h), incident("after", 5h, 6h)}));
  at_hand = {incident("open", 0h, std::nullopt), incident("later", 5h, std::nullopt),
             incident("unsaved", 3h, 3h)};
  EXPECT_THAT(ids({.resolved = true, .period = {kStart + 2h, kStart + 4h}}),
              ElementsAre("open", "unsaved", "into", "over"));
  EXPECT_THAT(ids({}), ElementsAre("later", "open"));
}

TEST_F(IncidentQueries, AComponentIsMatchedWholeAtEitherEnd) {
  at_hand = {incident("a", 0s, std::nullopt, "leaf-1:swp1->spine-0:swp2"),
             incident("b", 0s, std::nullopt, "leaf-10:swp1<->spine-0:swp20"),
             incident("c", 0s, std::nullopt, "leaf-1"),
             incident("d", 0s, std::nullopt, "gpu-01:mlx5_0:1")};
  EXPECT_THAT(ids({.devices = {"leaf-1"}}), ElementsAre("a", "c"));
  EXPECT_THAT(ids({.devices = {"spine-0", "gpu-01"}}), ElementsAre("a", "b", "d"));
  EXPECT_THAT(ids({.port = "spine-0:swp2"}), ElementsAre("a"));
  EXPECT_THAT(ids({.port = "leaf-10:swp1"}), ElementsAre("b"));
  EXPECT_THAT(ids({.devices = {"leaf"}}), IsEmpty());
  at_hand[1].set_kind("latency");
  at_hand[2].set_severity("info");
  at_hand[3].add_affected_jobs("7");
  EXPECT_THAT(ids({.kinds = {"latency"}}), ElementsAre("b"));
  EXPECT_THAT(ids({.severities = {"info", "ticket"}}), ElementsAre("c"));
  EXPECT_THAT(ids({.job = "7"}), ElementsAre("d"));
}

TEST_F(IncidentQueries, AnAcknowledgementLapsesIntoANoteWhenItsIncidentWidens) {
  api::Incident taken = incident("a", 0s, std::nullopt);
  taken.mutable_acknowledged()->set_by("night");
  *taken.mutable_acknowledged()->mutable_at() = to_timestamp(kStart + 1min);
  must(store.save_remarks(taken));
  for (const Duration widened : {30s, 90s}) {
    api::Incident shown = incident("a", 0s, std::nullopt);
    shown.add_earlier()->set_widened(true);
    *shown.mutable_earlier(0)->mutable_replaced_at() = to_timestamp(kStart + widened);
    must(store.add_remarks(shown));
    EXPECT_EQ(shown.has_acknowledged(), widened < 1min);
    EXPECT_EQ(shown.notes_size(), widened < 1min ? 0 : 1);
  }
}

TEST_F(IncidentQueries, PagesOfAnySizeGiveEachOnceThoughManyBeganTogether) {
  std::vector<api::Incident> stored;
  for (int at = 0; at < 30; ++at) {
    const auto to = at % 5 == 0 ? std::nullopt : std::optional<Duration>(1h);
    (to && at % 3 != 0 ? stored : at_hand)
        .push_back(incident(fmt::format("inc-{}", at), at % 4 * 1s, to));
  }
  must(store.save({}, stored));
  const std::vector<std::string> all = ids({.resolved = true});
  ASSERT_EQ(all.size(), 30);
  for (const size_t limit : {1, 2, 6, 7, 30}) {
    EXPECT_EQ(ids({.resolved = true, .limit = limit}), all) << limit;
    EXPECT_EQ(pages, (30 + limit - 1) / limit);
  }
}

TEST_F(IncidentQueries, ARareMatchFarBackTakesSeveralBoundedPages) {
  std::vector<api::Incident> stored{incident("rare", 0s, 1s, "gpu-02")};
  for (int at = 1; at <= 20'500; ++at)
    stored.push_back(incident(std::to_string(at), at * 1s, at * 1s));
  must(store.save({}, stored));
  at_hand = {incident("unsaved", 2s, 3s, "gpu-02")};
  EXPECT_THAT(ids({.resolved = true, .devices = {"gpu-02"}, .limit = 10}),
              ElementsAre("unsaved", "rare"));
  EXPECT_EQ(pages, 2);
}

}  // namespace
}  // namespace fabricscope::analyzer
