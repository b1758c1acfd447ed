#pragma once

#include "collector/discovery/draft.h"
#include "collector/discovery/plug_names.h"

namespace fabricscope::collector {

// Puts in the cables that LLDP and InfiniBand discovery have seen. With a file, only those that
// take a port of the file, and only where the difference cannot be one of naming. Without one, all
// between switches and those of placed NICs, but not the management network's.
void add_neighbours(const SurveyBook& surveys, const NicBook& nics, const PlugNames& names,
                    Draft& draft);

}  // namespace fabricscope::collector
