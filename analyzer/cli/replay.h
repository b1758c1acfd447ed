#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/engine.h"

namespace fabricscope::cli {

// Reads a log through a fresh engine, to tell what was wrong in a period, as that stood at its end.
class Replay {
 public:
  Replay(Time from, Time to);

  // Batches come in order, from early enough before the period to warm the engine up.
  Result<> take(wire::LogBatch batch);
  // Whether the period's end has come, or the log's.
  bool done() const { return done_; }
  const analyzer::Evidence& evidence() const { return engine_.evidence(); }

  // The incidents that overlap the period, oldest first, with a verdict and a summary. Call it
  // once.
  api::Incidents conclude();

 private:
  // A stretch of the period with no report.
  struct Hole {
    Time from;
    Time to;
  };

  Result<> judge(wire::LogBatch& records);
  void note_silence_until(Time time);
  void look_at_loss();
  std::string describe_holes() const;

  Time from_;
  Time to_;
  analyzer::Engine engine_;
  bool done_ = false;
  std::vector<api::Incident> incidents_;

  uint64_t reports_ = 0;  // in the period
  Time reported_until_;
  std::vector<Hole> holes_;

  Time looked_at_;
  bool any_probes_ = false;
  std::optional<api::Status> lossiest_;  // of the looks that found unexplained loss
};

}  // namespace fabricscope::cli
