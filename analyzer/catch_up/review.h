#pragma once

#include <vector>

#include "analyzer/catch_up/retelling.h"
#include "analyzer/engine.h"

namespace fabricscope::analyzer {

// Goes back over a spell of late reports with an engine of its own, so that the diagnosis of the
// present does not wait for it.
class Review {
 public:
  Review(const stored::LateSpell& spell, std::unique_ptr<LateShelf> shelf);

  // As Retelling's.
  std::optional<std::string> wanted() const { return retelling_.wanted(); }
  Result<> take(wire::LogBatch batch) { return retelling_.take(std::move(batch)); }
  // Judges one tick at most, and so many records.
  Result<> work(int records);
  bool is_done() const;

  Engine& engine() { return engine_; }
  // The time in which a known incident may be one of its findings.
  Interval scope() const;
  // The part of the spell that is older than the log, whose plans and paths are gone.
  std::optional<Interval> beyond_the_log() const;
  // The incidents of the spell, open or resolved. Call it once.
  std::vector<stored::Tracked> conclude();

 private:
  bool is_of_the_spell(const api::Incident& incident) const;

  stored::LateSpell spell_;
  Retelling retelling_;
  Engine engine_;
  std::vector<stored::Tracked> found_;
};

}  // namespace fabricscope::analyzer
