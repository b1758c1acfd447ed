#pragma once

#include <cstddef>

namespace fabricscope::analyzer {

// What keeps the number of series from growing with the fabric.
struct SeriesLimits {
  // A side of the leaf map. More columns do not fit a screen.
  size_t leaf_blocks = 32;
  size_t leaves_per_block = 4;
  // Links, switches and hosts by each measure. As many again may be added for being suspects.
  size_t worst = 64;
  size_t incidents = 200;
  size_t jobs = 100;
  size_t per_job = 4;  // culprits, and incidents
  // Flows and ports that are looked at in one go: some milliseconds' worth.
  size_t work_at_once = 40'000;
};

}  // namespace fabricscope::analyzer
