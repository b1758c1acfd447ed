#pragma once

#include <string>

#include "proto/report.pb.h"

namespace fabricscope::cli {

std::string render_report(const api::Report& report);

// One table, whose first column says what each row is. A spreadsheet takes no name for a formula.
std::string report_as_csv(const api::Report& report);

}  // namespace fabricscope::cli
