#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace fabricscope::collector {

// Schedulers print users' text as it is, line breaks and all. So they are asked to end each field
// with a mark that is drawn anew each time, and that no name can hold.
std::string draw_mark();

using MarkedRow = std::vector<std::string_view>;

// White space between rows is left out. Refuses a text that does not end with a whole row.
Result<std::vector<MarkedRow>> read_marked_table(std::string_view text, std::string_view mark,
                                                 size_t columns);

// Any text as a name that can be stored and shown.
std::string tidy_name(std::string_view text);

}  // namespace fabricscope::collector
