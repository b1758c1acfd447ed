#pragma once

#include "common/backup/backup.h"

namespace fabricscope::collector {

backup::Keeping keeping_of_data();

inline constexpr std::string_view kAdviceAfterRestore =
    "Revocations, pauses and key rotations since then are undone: make them again.";

}  // namespace fabricscope::collector
