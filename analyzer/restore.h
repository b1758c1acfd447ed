#pragma once

#include "common/backup/backup.h"

namespace fabricscope::analyzer {

backup::Keeping keeping_of_data();

inline constexpr std::string_view kAdviceAfterRestore =
    "Recovery is paused, as it does not know what hooks have done since then. Compare `fabricscope "
    "actions` with what is drained or disabled, and then run `fabricscope recovery resume`.";

}  // namespace fabricscope::analyzer
