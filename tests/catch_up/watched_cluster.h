#pragma once

#include "analyzer/catch_up/late_spells.h"
#include "analyzer/catch_up/reconcile.h"
#include "analyzer/catch_up/review.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {

// The reply to a query of the log. `since` goes back to its beginning.
inline wire::LogBatch read_log(const wire::LogBatch& log, const std::string& query) {
  constexpr int kRecordsPerBatch = 211;
  wire::LogBatch batch;
  batch.set_head(log.head());
  const int first = query.starts_with("after=") ? std::stoi(query.substr(6)) : 0;
  for (int at = first; at < std::min(first + kRecordsPerBatch, log.records_size()); ++at)
    *batch.add_records() = log.records(at);
  return batch;
}

// A cluster whose log is read as the analyzer's service reads it, going back over late reports.
class WatchedCluster {
 public:
  explicit WatchedCluster(const ClusterOptions& options = {}) : cluster(options) {}

  void run_for(Duration duration) {
    for (; duration > Duration(); duration -= 1s) {
      cluster.run_for(1s);
      read_on();
      if (const auto spell = spells_.due()) go_back(*spell);
    }
  }

  void restart_analyzer() {
    stored::Progress progress = live_->progress();
    spells_.store_in(progress);
    live_ = std::make_unique<analyzer::Engine>(progress);
    spells_ = analyzer::LateSpells(progress);
    read_on();
  }

  // By when they began.
  std::vector<api::Incident> incidents() const {
    std::vector<api::Incident> all = live_->tracker().open();
    for (const auto& [id, incident] : resolved_) all.push_back(incident);
    std::ranges::stable_sort(all, {}, [](const auto& it) { return it.opened_at().seconds(); });
    return all;
  }

  // "resolved packet_loss leaf-0:swp49->spine-0:swp1"
  std::vector<std::string> verdicts() const {
    std::vector<std::string> verdicts;
    for (const api::Incident& it : incidents())
      verdicts.push_back(it.state() + " " + it.kind() + " " + it.suspects(0).name());
    return verdicts;
  }

  Cluster cluster;
  int reviews = 0;

 private:
  void read_on() {
    const wire::LogBatch& log = cluster.log();
    const int first = static_cast<int>(live_->applied());
    live_->apply(log, first, log.records_size());
    for (int at = first; at < log.records_size(); ++at) spells_.note(log.records(at));
    keep(live_->take_resolved());
  }

  void go_back(const stored::LateSpell& spell) {
    analyzer::Review review(spell, must(analyzer::LateShelf::create(scratch_.path() / "late")));
    while (!review.is_done()) {
      const auto query = review.wanted();
      must(query ? review.take(read_log(cluster.log(), *query)) : review.work(100));
    }
    std::vector<api::Incident> known;
    for (const auto& [id, incident] : resolved_) known.push_back(incident);
    keep(analyzer::reconcile(*live_, known, review.conclude()));
    spells_.finish();
    ++reviews;
  }

  void keep(const std::vector<api::Incident>& resolved) {
    for (const api::Incident& it : resolved) resolved_[it.id()] = it;
  }

  Scratch scratch_;
  std::unique_ptr<analyzer::Engine> live_ = std::make_unique<analyzer::Engine>();
  analyzer::LateSpells spells_;
  std::map<std::string, api::Incident> resolved_;
};

}  // namespace fabricscope::testing
