#include "analyzer/metrics/fabric_metrics.h"

#include <sstream>

#include <gmock/gmock.h>

#include "analyzer/api/status.h"
#include "proto/jobs.pb.h"
#include "tests/sim/simulation.h"

namespace fabricscope::sim {
namespace {

using analyzer::FabricMetrics;
using analyzer::SeriesLimits;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Pair;
using ::testing::SizeIs;

// Values by series, without "fabricscope_".
using Samples = std::map<std::string, double>;

// Those of a metric whose labels have all of `parts`.
Samples pick(const Samples& all, const std::string& name,
             std::initializer_list<std::string> parts = {}) {
  Samples found;
  for (const auto& sample : all) {
    const std::string& series = sample.first;
    const auto has = [&](const std::string& it) { return series.find(it) != std::string::npos; };
    if (series.substr(0, series.find('{')) == name && std::ranges::all_of(parts, has))
      found.insert(sample);
  }
  return found;
}

std::string worst_of(const Samples& samples) {
  const auto worst = std::ranges::max_element(samples, {}, &Samples::value_type::second);
  return worst == samples.end() ? "" : worst->first;
}

auto is_one(double value, double within = 0) {
  return ElementsAre(Pair(::testing::_, DoubleNear(value, within)));
}

class Scraped {
 public:
  explicit Scraped(const Options& options, const SeriesLimits& limits = {})
      : sim(options), metrics_(limits) {
    sim.engine().after_each_tick([this] { metrics_.on_tick(sim.engine()); });
    sim.run_for(80s);
  }

  Samples scrape(const std::vector<api::Incident>& open, bool current = true) {
    Scrape scrape;
    metrics_.describe(sim.engine(), open, current, scrape);
    Samples samples;
    std::istringstream lines(scrape.text());
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with('#')) continue;
      line.erase(0, line.find('_') + 1);
      const size_t space = line.rfind(' ');
      EXPECT_TRUE(samples.emplace(line.substr(0, space), std::stod(line.substr(space))).second)
          << "repeated: " << line;
    }
    return samples;
  }
  Samples scrape() { return scrape(sim.open()); }

  Simulation sim;

 private:
  FabricMetrics metrics_;
};

// Four leaves, each with two hosts and eight uplinks from swp9.
constexpr Fabric kFourLeaves{Shape::kTwoTier, 32, 1, 4};

TEST(FabricMetrics, ALossyLinkShowsInItsDirectionOnlyAndTheTotalsAreThoseOfStatus) {
  Scraped fabric({.fabric = kFourLeaves});
  Samples all = fabric.scrape();
  EXPECT_THAT(pick(all, "leaf_flows"), SizeIs(16));
  EXPECT_THAT(pick(all, "incident_info"), IsEmpty());
  // No counter is read, which is not the same as no errors.
  EXPECT_THAT(pick(all, "worst_link_errors_per_second"), IsEmpty());
  EXPECT_THAT(pick(all, "tier_load_ratio"), IsEmpty());

  const Place link = fabric.sim.link("leaf-0:swp9");
  fabric.sim.inject({.at = link, .loss = 0.1});
  fabric.sim.stop_agent("gpu-08");
  fabric.sim.run_for(70s);
  all = fabric.scrape();
  const Samples links = pick(all, "worst_link_loss_ratio");
  EXPECT_EQ(worst_of(links),
            "worst_link_loss_ratio{link=\"leaf-0:swp9->spine-0:swp1\",switch=\"leaf-0\","
            "port=\"swp9\",far_switch=\"spine-0\",far_port=\"swp1\"}");
  EXPECT_NEAR(links.at(worst_of(links)), 0.1, 0.03);
  EXPECT_THAT(worst_of(pick(all, "leaf_loss_ratio")), HasSubstr("from=\"leaf-0\""));
  EXPECT_THAT(pick(all, "leaf_loss_ratio", {"from=\"leaf-1\"", "to=\"leaf-0\""}), is_one(0, 1e-3));
  EXPECT_THAT(pick(all, "incident_info",
                   {"kind=\"packet_loss\"", "suspect=\"" + fabric.sim.name(link), "port=\"swp9\""}),
              is_one(1));
  EXPECT_THAT(pick(all, "incident_info", {"agent_silent", "host=\"gpu-08\""}), is_one(1));

  const api::Status status =
      analyzer::describe_status(fabric.sim.engine().evidence(), fabric.sim.open(), std::nullopt);
  EXPECT_EQ(all.at("hosts_reporting"), status.hosts_reporting());
  EXPECT_EQ(all.at("links_covered"), status.links_covered());
  EXPECT_LT(all.at("links_covered"), all.at("links"));
  EXPECT_NEAR(all.at("probe_loss_ratio"), 1.0 * status.probes_lost() / status.probes_sent(), 1e-6);

  all = fabric.scrape(fabric.sim.open(), false);
  EXPECT_THAT(pick(all, "incident_info"), SizeIs(2));
  for (const char* name : {"hosts", "links_covered", "leaf_loss_ratio", "jobs_running"})
    EXPECT_THAT(pick(all, name), IsEmpty());
}

TEST(FabricMetrics, CountersAndDelaysShowOnTheirOwnLinks) {
  Scraped fabric({.fabric = kFourLeaves, .counters = CounterOptions()});
  Counters& counters = fabric.sim.counters();
  const auto link = [&](const char* from) { return link_from(fabric.sim.port_named(from)); };
  counters.set_load(link("leaf-1:swp10"), 0.95);
  counters.set_paused(link("leaf-2:swp11"), 0.05);
  counters.port(to_port(link("leaf-3:swp12"))).per_second[Metric::RX_CRC_ERRORS] = 50;
  counters.port(from_port(link("leaf-3:swp13"))).per_second[Metric::TX_DISCARDS] = 20;
  counters.port(from_port(link("gpu-03:eth1"))).per_second[Metric::RETRANSMITS] = 7;
  fabric.sim.inject(
      {.kind = FaultKind::kLatency, .at = fabric.sim.cable("gpu-05:eth0"), .delay = 100us});
  fabric.sim.run_for(135s);
  const Samples all = fabric.scrape();
  const auto expect_worst = [&](const char* name, const char* label, double value, double within) {
    const std::string series = worst_of(pick(all, name));
    ASSERT_THAT(series, HasSubstr(label));
    EXPECT_NEAR(all.at(series), value, within) << series;
  };
  expect_worst("worst_link_load_ratio", "\"leaf-1:swp10->", 0.95, 0.02);
  expect_worst("worst_link_errors_per_second", "\"leaf-3:swp12->", 50, 2);
  expect_worst("worst_link_discards_per_second", "\"leaf-3:swp13->", 20, 1);
  // A tenth of the flows are new each minute, and take the delay for their baseline.
  expect_worst("worst_link_added_delay_seconds", "gpu-05:eth0", 170e-6, 30e-6);
  expect_worst("worst_host_retransmits_per_second", "gpu-03", 7, 1);
  expect_worst("worst_switch_uplink_spread_ratio", "leaf-1", 0.95 - Counters::kUsualLoad, 0.02);
  expect_worst("tier_links_full", R"(from_tier="1",to_tier="2")", 1, 0);
  EXPECT_THAT(worst_of(pick(all, "worst_link_pauses_per_second")), HasSubstr("\"leaf-2:swp11->"));
  EXPECT_THAT(worst_of(pick(all, "leaf_added_delay_seconds")), HasSubstr("leaf-2"));
  EXPECT_EQ(all.at("ports_counted"), all.at("links"));
}

constexpr SeriesLimits kTightLimits{
    .leaf_blocks = 4, .leaves_per_block = 1, .worst = 4, .incidents = 5, .jobs = 2};

// Twice as many of each as the fabric has NICs, with the only page and the only job that it affects
// last.
Samples scrape_crowded(Scraped& fabric) {
  const Topology& topology = fabric.sim.topology();
  std::vector<api::Incident> open(2 * topology.nics().size());
  for (uint32_t at = 0; at < open.size(); ++at) {
    api::JobDeclaration job;
    job.set_id(fmt::format("job-{}", at));
    job.add_hosts("gpu-01");
    EXPECT_TRUE(fabric.sim.declare(job));
    open[at].set_id(fmt::format("inc-{}", at));
    open[at].set_kind("latency");
    open[at].set_severity("ticket");
    open[at].add_suspects()->set_name(topology.link_name(LinkId{at}));
  }
  open.back().set_severity("page");
  open.back().add_affected_jobs("job-9");
  fabric.sim.run_for(2s);
  return fabric.scrape(open);
}

TEST(FabricMetrics, SeriesDoNotGrowWithTheFabricAndTheGravestAreKept) {
  Scraped small({.fabric = kFourLeaves}, kTightLimits);
  Scraped large({.fabric = {Shape::kTwoTier, 128, 1, 4, 32}}, kTightLimits);
  const Samples few = scrape_crowded(small);
  const Samples many = scrape_crowded(large);
  // Only the list of groups, which ends at 20, is not yet full in the smaller.
  const char* groups = "worst_group_links_out_of_use";
  EXPECT_EQ(many.size() - pick(many, groups).size(), few.size() - pick(few, groups).size());
  EXPECT_THAT(
      pick(many, "leaf_flows", {R"(from="leaf-6..leaf-7",to="leaf-0..leaf-1",cell="0012")"}),
      SizeIs(1));
  EXPECT_THAT(pick(many, "incident_info", {"severity=\"page\""}), SizeIs(1));
  EXPECT_EQ(many.at("incidents_unlisted"), 256 - 5);
  EXPECT_EQ(many.at("incidents_open{kind=\"latency\"}"), 256);
  EXPECT_THAT(pick(many, "job_incident_info"), ElementsAre(Key(HasSubstr("job-9"))));
  EXPECT_EQ(many.at("jobs_unlisted"), 256 - 2);
}

TEST(FabricMetrics, ALargeFabricIsLookedAtOverManyTicksAndOnlyWhileItIsScraped) {
  Scraped fabric({.fabric = kFourLeaves}, {.worst = 2, .work_at_once = 10});
  fabric.sim.inject({.at = fabric.sim.link("leaf-0:swp9"), .loss = 0.1});
  fabric.sim.run_for(1min);
  Samples all = fabric.scrape();
  EXPECT_THAT(pick(all, "links_covered"), IsEmpty());
  EXPECT_THAT(pick(all, "incident_info"), SizeIs(1));

  fabric.sim.run_for(1min);
  all = fabric.scrape();
  EXPECT_EQ(all.at("links_covered"), all.at("links"));
  EXPECT_LT(all.at("analyzer_census_age_seconds"), 60);
  EXPECT_THAT(pick(all, "balance_groups"), ::testing::Not(IsEmpty()));
  const Samples links = pick(all, "worst_link_loss_ratio");
  EXPECT_THAT(worst_of(links), HasSubstr("\"leaf-0:swp9->"));
  // The other direction is not among the worst, but it is the suspect's cable.
  EXPECT_THAT(pick(links, "worst_link_loss_ratio", {"->leaf-0:swp9\""}), is_one(0, 1e-3));
  EXPECT_THAT(links, SizeIs(3));

  fabric.sim.run_for(FabricMetrics::kScrapesExpectedWithin + FabricMetrics::kCensusKeptFor + 5s);
  EXPECT_THAT(pick(fabric.scrape(), "worst_link_loss_ratio"), IsEmpty());
}

}  // namespace
}  // namespace fabricscope::sim
