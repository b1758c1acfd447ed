#pragma once

#include <string>
#include <string_view>

#include "analyzer/localize/observations.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// Diagnoses any prober's results with the localization that live evidence gets. The counts have no
// times and no follow-up, so a fault must stand out in them as they are.
class OfflineAnalysis : private Observations {
 public:
  explicit OfflineAnalysis(const Routes& routes) : legs_(routes) {}

  // One flow in one direction. Requires a path, and no more lost than sent.
  void add(const Path& path, uint64_t sent, uint64_t lost, std::string_view source, uint64_t line);
  // Every time in the incidents is `at`.
  api::Incidents diagnose(Time at);

 private:
  class Search;

  const LegTable& legs() const override { return legs_; }
  Tally tally(LegId leg) const override {
    return explained_[index(leg)] ? Tally() : rows_[index(leg)].counts;
  }
  bool may_be_lossy(LegId leg) const override { return is_lossy_[index(leg)]; }
  // "evidence.jsonl:12, from gpu-01 to gpu-09"
  std::string origin_of(LegId leg) const;

  struct Line {
    Tally counts;
    uint32_t source;
    uint32_t number;
  };

  LegTable legs_;
  Blocks<Line> rows_;
  std::vector<std::string> sources_;
  std::vector<bool> is_lossy_;
  std::vector<bool> explained_;
};

}  // namespace fabricscope::analyzer
