#include "tests/load/ledger.h"

#include <numeric>
#include <sstream>

#include <fmt/format.h>

namespace fabricscope::load {
namespace {

constexpr size_t kMostExamples = 10;

}  // namespace

uint64_t delivered_probes(const wire::Report& report) {
  return std::accumulate(report.delivered().begin(), report.delivered().end(), uint64_t{0});
}

std::string to_text(const Ledger& ledger) {
  std::string text;
  for (const auto& [run, it] : ledger)
    text += fmt::format("{} {} {} {}\n", run.first, run.second, it.sequence, it.probes);
  return text;
}

Result<Ledger> parse_ledger(const std::string& text) {
  Ledger ledger;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    Ledger::key_type run;
    Acknowledged it;
    if (!(std::istringstream(line) >> run.first >> run.second >> it.sequence >> it.probes))
      return fail("'{}' is no line of a ledger", line);
    ledger[run] = it;
  }
  return ledger;
}

void Audit::take(const wire::Record& record) {
  if (!record.has_report()) return;
  const wire::Report& report = record.report().report();
  const Ledger::key_type key{report.agent(), report.epoch()};
  Run& run = runs_[key];
  flows_ += report.network_rtt_ns_size();
  const auto known = ledger_.find(key);
  if (++run.copies[report.sequence()] == 1 && known != ledger_.end() &&
      report.sequence() <= known->second.sequence)
    run.probes += delivered_probes(report);
}

Audit::Outcome Audit::outcome() const {
  Outcome outcome{.flows = flows_};
  const auto note = [&](uint64_t& count, const Ledger::key_type& key, const std::string& what) {
    ++count;
    if (outcome.examples.size() < kMostExamples)
      outcome.examples.push_back(fmt::format("{}, epoch {}: {}", key.first, key.second, what));
  };
  Ledger expected = ledger_;
  for (const auto& [key, run] : runs_) {
    if (expected.try_emplace(key, Acknowledged{run.copies.rbegin()->first}).second)
      outcome.of_other_agents += run.copies.size();
    for (const auto& [sequence, copies] : run.copies) {
      outcome.reports += copies;
      if (copies > 1) note(outcome.twice, key, fmt::format("report {} is stored twice", sequence));
    }
  }
  const Run none;
  for (const auto& [key, it] : expected) {
    const Run& run = runs_.contains(key) ? runs_.at(key) : none;
    const uint64_t lost_before = outcome.lost;
    outcome.acknowledged += it.sequence;
    for (uint64_t sequence = 1; sequence <= it.sequence; ++sequence) {
      if (!run.copies.contains(sequence))
        note(outcome.lost, key, fmt::format("report {} is lost", sequence));
    }
    if (outcome.lost == lost_before && run.probes != it.probes)
      note(outcome.altered, key, fmt::format("{} probes in place of {}", run.probes, it.probes));
  }
  return outcome;
}

}  // namespace fabricscope::load
