#include "analyzer/engine.h"

#include <spdlog/spdlog.h>

namespace fabricscope::analyzer {

Engine::Engine(const stored::Progress& progress)
    : log_id_(progress.log_id()),
      judged_(progress.cursor()),
      tracker_(make_detectors(), {progress.tracked().begin(), progress.tracked().end()}) {}

bool Engine::apply(const wire::LogBatch& batch) {
  const bool same_log = std::exchange(log_id_, batch.log_id()) == batch.log_id();
  if (judged_ > 0 && (!same_log || batch.head() < judged_)) {
    spdlog::warn("the collector's log is not the one read so far; reading it from its beginning");
    applied_ = judged_ = 0;
    evidence_ = Evidence();
    return false;
  }
  for (const wire::Record& record : batch.records()) {
    if (judged_ > 0 && record.cursor() > judged_ + 1) {
      spdlog::warn("the collector dropped {} records before they were read",
                   record.cursor() - judged_ - 1);
    }
    evidence_.apply(record);
    applied_ = record.cursor();
    if (applied_ <= judged_) continue;
    judged_ = applied_;
    if (record.has_tick()) tracker_.step(evidence_);
  }
  return true;
}

stored::Progress Engine::progress() const {
  stored::Progress progress;
  progress.set_log_id(log_id_);
  progress.set_cursor(judged_);
  progress.mutable_tracked()->Add(tracker_.tracked().begin(), tracker_.tracked().end());
  return progress;
}

}  // namespace fabricscope::analyzer
