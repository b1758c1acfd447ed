#include "analyzer/report/report.h"

#include <simdjson.h>

#include "analyzer/cli/render_report.h"
#include "analyzer/incidents/store.h"
#include "common/base/timestamp.h"
#include "tests/recovery/matchers.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using testing::kStart;
using testing::must;

class Report : public ::testing::Test {
 protected:
  api::Incident& add(const std::string& kind, const std::string& type, const std::string& name,
                     Duration from, std::optional<Duration> until) {
    api::Incident& incident = incidents.emplace_back();
    incident.set_kind(kind);
    incident.set_base_severity("page");
    api::Suspect& suspect = *incident.add_suspects();
    suspect.set_type(type);
    suspect.set_name(name);
    suspect.set_confidence(0.99);
    *incident.mutable_opened_at() = to_timestamp(kStart + from);
    *incident.mutable_last_seen_at() = to_timestamp(kStart + until.value_or(100h));
    if (until) *incident.mutable_resolved_at() = to_timestamp(kStart + *until);
    return incident;
  }

  api::Report report() const {
    return must(make_report(incidents, terms, [&](const std::string& id, Time) {
      const auto found = runs.find(id);
      return found == runs.end() ? std::nullopt : std::optional(found->second);
    }));
  }

  std::vector<api::Incident> incidents;
  std::map<std::string, JobRun> runs;
  ReportTerms terms{{kStart, kStart + 100h}, 100, 1000, 5, 50s};
};

TEST_F(Report, CountsACableOnceWhicheverWayItFails) {
  add("packet_loss", "link", "a:1->b:1", 1h, 2h);
  add("packet_loss", "link", "b:1->a:1", 10h, 13h);
  add("link_flap", "link", "b:1<->a:1", 12h, 20h);
  add("link_down", "switch", "b", 90h, std::nullopt);
  const api::Report found = report();
  EXPECT_EQ(found.total().failures(), 4);
  EXPECT_EQ(found.total().unrepaired(), 1);
  EXPECT_DOUBLE_EQ(found.total().mean_repair_seconds(), 4 * 3600);
  EXPECT_DOUBLE_EQ(found.total().median_repair_seconds(), 3 * 3600);
  EXPECT_DOUBLE_EQ(found.total().faulty_hours(), 1 + 10 + 10);
  EXPECT_FALSE(found.by_type(1).has_mean_repair_seconds());
  ASSERT_THAT(found.repeat_offenders(), SizeIs(1));
  EXPECT_EQ(found.repeat_offenders(0).component(), "a:1<->b:1");
  EXPECT_THAT(found.repeat_offenders(0).causes(), ElementsAre("packet_loss", "link_flap"));
  // The flap began on a cable that was already broken.
  EXPECT_EQ(found.checkpoint().interruptions(), 3);
}

TEST_F(Report, LeavesOutWhatIsNoFailure) {
  add("link_down", "host", "a", 1h, 2h).set_silenced_by("sil-1");
  add("link_down", "host", "a", 3h, 4h).set_part_of("inc-1");
  add("congestion", "host", "a", 5h, 6h).set_base_severity("info");
  add("link_down", "host", "a", -1h, 6h);
  for (const Duration from : {7h, 9h}) {
    api::Incident& unsure = add("latency", "host", "a", from, from + 1h);
    unsure.set_base_severity("ticket");
    unsure.mutable_suspects(0)->set_confidence(0.3);
  }
  const api::Report found = report();
  EXPECT_EQ(found.total().failures(), 2);
  EXPECT_EQ(found.in_maintenance(), 1);
  EXPECT_THAT(found.repeat_offenders(), IsEmpty());
  EXPECT_FALSE(found.checkpoint().has_interval_seconds());
  // With none in 200 job hours, the mean count is below -ln 0.025.
  EXPECT_NEAR(found.checkpoint().least_interval_seconds(), std::sqrt(100 * 200 * 3600 / 3.68888),
              1);
}

TEST_F(Report, JobHoursAreThoseInWhichAJobRanAndAFaultWasSeen) {
  runs["1"] = {{kStart + 2h, kStart + 7h}, 4};
  api::Incident& first = add("packet_loss", "link", "a:1->b:1", 1h, 50h);
  *first.mutable_last_seen_at() = to_timestamp(kStart + 5h);
  first.add_affected_jobs("1");
  first.add_affected_jobs("forgotten");
  add("latency", "switch", "b", 4h, 9h).add_affected_jobs("1");
  const api::Report found = report();
  EXPECT_EQ(found.total().jobs(), 2);
  EXPECT_DOUBLE_EQ(found.total().job_hours(), 5);
  EXPECT_DOUBLE_EQ(found.total().job_host_hours(), 20);
  EXPECT_DOUBLE_EQ(found.by_type(0).job_hours(), 3);
  EXPECT_THAT(found.warnings(), ElementsAre(HasSubstr("1 job no longer on record")));
}

TEST_F(Report, NamesStayTextInCsv) {
  for (const char* name : {"=cmd|'/c calc'!A1", "a\",b\nc", "@SUM(1)", "1-2"}) {
    for (const Duration from : {1h, 3h}) add("link_down", "host", name, from, from + 1h);
  }
  const std::string csv = cli::report_as_csv(report());
  for (const char* cell :
       {R"(,"'=cmd|'/c calc'!A1",2,)", R"(,"a"",b?c",2,)", R"~(,"'@SUM(1)",2,)~", R"(,"'1-2",2,)"})
    EXPECT_THAT(csv, HasSubstr(cell));
  EXPECT_EQ(std::ranges::count(csv, '\n'), 9);
}

TEST(WatchedTime, LeavesOutGapsAndFollowsTheHosts) {
  const testing::Scratch scratch;
  const auto watch = [&](Duration from, Duration until, uint32_t hosts, uint32_t hosts_later) {
    IncidentStore store = must(IncidentStore::open(scratch.path() / "analyzer.db"));
    for (Duration at = from; at <= until; at += 1s)
      store.note_tick(kStart + at, at <= from + 50s ? hosts : hosts_later);
    must(store.save({}, {}));
    return must(store.watched({kStart + 10s, kStart + 1h}));
  };
  watch(0s, 100s, 4, 6);
  // The same ticks again, as after a crash, and then some after an outage.
  watch(90s, 100s, 6, 6);
  const IncidentStore::Watched watched = watch(1000s, 1020s, 6, 6);
  EXPECT_EQ(watched.seconds, 90 + 20);
  EXPECT_EQ(watched.host_seconds, 40 * 4 + 70 * 6);
}

// StepFun's InfiniteHBD trace: 584 faults on 400 servers. The counts by class are its authors'. The
// other figures were worked out apart from this code, with Python's statistics module.
TEST_F(Report, AgreesWithARealFaultTrace) {
  const char* samples = std::getenv("FABRICSCOPE_SAMPLES");  // NOLINT(concurrency-mt-unsafe)
  if (samples == nullptr) GTEST_SKIP() << "FABRICSCOPE_SAMPLES is not set";
  const std::string folder = std::string(samples) + "/jobs/fault-traces/infinitehbd/";
  simdjson::dom::parser parser;
  std::multimap<std::string, Duration> begun;
  for (const simdjson::dom::element event : parser.load(folder + "fault_trace.json").get_array()) {
    const std::string host(event["node_id"].get_string().value());
    const std::string key = host + simdjson::minify(event["fault_type"].value());
    const Duration at = std::llround(event["event_time"].get_double().value() * 86'400) * 1s;
    if (event["event_type"].get_string().value() == "fault_start") {
      begun.emplace(key, at);
    } else {
      add(std::string(event["fault_type"]["Class"].get_string().value()), "host", host,
          begun.extract(begun.lower_bound(key)).mapped(), at);
    }
  }
  terms = {{kStart, kStart + 349 * 24h}, 349 * 24, 400 * 349 * 24, 256, 60s};
  const api::Report found = report();

  std::map<std::string, int64_t> published;
  for (const auto level : parser.load(folder + "fault_statistics.json").get_object()) {
    for (const auto group : level.value.get_object()) {
      if (group.value.is_object())
        published[std::string(group.key)] += group.value["ClassTotal"].get_int64().value();
    }
  }
  std::map<std::string, int64_t> counted;
  for (const api::FailureGroup& it : found.by_cause()) counted[it.cause()] = it.failures();
  EXPECT_EQ(counted, published);

  const api::FailureGroup& total = found.total();
  EXPECT_EQ(total.failures(), 584);
  EXPECT_EQ(total.components(), 231);
  EXPECT_NEAR(total.mean_repair_seconds(), 478'224.553, 0.001);
  EXPECT_DOUBLE_EQ(total.median_repair_seconds(), 73'401);
  EXPECT_NEAR(total.p90_repair_seconds(), 1'120'830.9, 0.001);
  EXPECT_DOUBLE_EQ(total.longest_repair_seconds(), 11'315'255);
  EXPECT_NEAR(total.faulty_hours(), 77'551.732, 0.001);
  EXPECT_EQ(found.by_cause(3).cause(), "Parameter Plane Cable");
  EXPECT_DOUBLE_EQ(found.by_cause(3).median_repair_seconds(), 170'610);
  ASSERT_THAT(found.repeat_offenders(), SizeIs(135));
  EXPECT_THAT(found.repeat_offenders(0).component(), HasSubstr("e7b02619"));
  EXPECT_EQ(found.repeat_offenders(0).failures(), 14);

  // 3,350,400 host hours over 582 is 5,756.7 h, and over 256 hosts 22.487 h.
  const api::CheckpointAdvice& advice = found.checkpoint();
  EXPECT_EQ(advice.interruptions(), 582);
  EXPECT_NEAR(advice.job_mtbf_hours(), 22.487, 0.001);
  EXPECT_NEAR(advice.interval_seconds(), 3116.8, 0.1);
  EXPECT_NEAR(advice.lost_share(), 0.0385, 0.0001);
  // A count of 582 is 535.7 to 631.3 at 95%.
  EXPECT_NEAR(advice.least_interval_seconds(), 3116.8 * std::sqrt(582 / 631.3), 0.5);
  EXPECT_NEAR(advice.most_interval_seconds(), 3116.8 * std::sqrt(582 / 535.7), 0.5);
  EXPECT_THAT(cli::render_report(found), HasSubstr("51 min 57 s"));
}

}  // namespace
}  // namespace fabricscope::analyzer
