#include "analyzer/metrics/fabric_metrics.h"

#include "analyzer/metrics/balance_series.h"
#include "analyzer/metrics/incident_series.h"
#include "analyzer/metrics/job_series.h"

namespace fabricscope::analyzer {
namespace {

// Balance is judged over this long.
constexpr Duration kBalanceEvery = 5min;

void describe_probing(const Evidence& evidence, Scrape& scrape) {
  const auto is_reporting = [&](const AgentHistory* agent) {
    return agent != nullptr && !agent->stopped && evidence.is_heard(*agent);
  };
  scrape.gauge("hosts", "Hosts in the topology.", evidence.topology().host_count());
  scrape.gauge(
      "hosts_reporting", "Hosts whose agent is reporting.",
      static_cast<double>(std::ranges::count_if(evidence.agents_by_device(), is_reporting)));
  scrape.gauge("links", "Directed links in the topology.", evidence.topology().link_count());

  const Time from = evidence.view_window().from;
  Tally probes{evidence.flows().totals(from).delivered, 0};
  for (const auto& [slot, losses] : evidence.flows().losses()) {
    for (const Loss& loss : losses.all()) {
      if (loss.sent_at >= from && loss.direction) probes += {1, 1};
    }
  }
  scrape.gauge("probes_per_second", "Probes whose fate is known, over the last minute.",
               probes.sent / to_seconds(Evidence::kViewWindow));
  if (probes.sent == 0) return;
  scrape.gauge("probe_loss_ratio", "The share of the last minute's probes that the fabric lost.",
               probes.ratio());
}

}  // namespace

void FabricMetrics::on_tick(const Engine& engine) {
  const Evidence& evidence = engine.evidence();
  if (is_small(evidence) || evidence.now() - scraped_at_ > kScrapesExpectedWithin) {
    under_way_.reset();
    balancing_.reset();
    return;
  }
  advance_census(engine);
  advance_balance(engine);
}

void FabricMetrics::advance_census(const Engine& engine) {
  const Evidence& evidence = engine.evidence();
  if (!under_way_ || under_way_->edition() != Edition::of(evidence)) {
    under_way_.emplace(evidence, limits_);
  } else if (!under_way_->has_seen_all()) {
    under_way_->advance(
        evidence, std::max(limits_.work_at_once / 4, Census::work_of(evidence) / kCensusTicks + 1));
  } else if (under_way_->conclude_further(engine)) {
    census_ = {evidence.now(), under_way_->take_gauges()};
    under_way_.reset();
  }
}

void FabricMetrics::advance_balance(const Engine& engine) {
  const Evidence& evidence = engine.evidence();
  if (std::chrono::abs(evidence.now() - balance_.at) < kBalanceEvery) return;
  if (!balancing_ || balancing_->edition() != Edition::of(evidence)) {
    balancing_.emplace(evidence, engine.tracker().open());
    return;
  }
  // A port takes about four times as long as a flow does in the census.
  balancing_->advance(evidence,
                      std::max<size_t>(limits_.work_at_once / 4,
                                       evidence.topology().link_count() / kCensusTicks + 1));
  if (!balancing_->has_seen_all()) return;
  balance_ = {evidence.now(), balance_series(balancing_->conclude(evidence))};
  balancing_.reset();
}

void FabricMetrics::describe(const Engine& engine, std::span<const api::Incident> open,
                             bool current, Scrape& scrape) {
  const Evidence& evidence = engine.evidence();
  describe_incidents(evidence.topology(), open, limits_.incidents, scrape);
  scrape.gauge("analyzer_evidence_current", "Whether the analyzer is level with the collector.",
               current ? 1 : 0);
  scrape.gauge("analyzer_log_cursor", "The last record of the evidence log that has been judged.",
               static_cast<double>(engine.judged()));
  if (!current) return;
  describe_probing(evidence, scrape);
  describe_jobs(engine, open, limits_, scrape);

  scraped_at_ = evidence.now();
  if (is_small(evidence)) {
    Census census(evidence, limits_);
    census.advance(evidence, std::numeric_limits<size_t>::max());
    while (!census.conclude_further(engine)) {
    }
    census_ = {scraped_at_, census.take_gauges()};
    const auto balance = describe_balance(evidence, engine.tracker().open(), "");
    balance_ = {scraped_at_, balance_series(balance.value_or(api::Balance()))};
  }
  const Duration age = std::chrono::abs(scraped_at_ - census_.at);
  if (age > kCensusKeptFor) return;
  scrape.gauge("analyzer_census_age_seconds", "How old the series of links, leaves and tiers are.",
               to_seconds(age));
  census_.gauges.describe(scrape);
  balance_.gauges.describe(scrape);
}

}  // namespace fabricscope::analyzer
