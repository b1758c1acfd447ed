#include "collector/jobs/marked_table.h"

#include <random>

#include "common/base/text.h"

namespace fabricscope::collector {

std::string draw_mark() {
  std::random_device random;
  return fmt::format("|{:08x}{:08x}", random(), random());
}

Result<std::vector<MarkedRow>> read_marked_table(std::string_view text, std::string_view mark,
                                                 size_t columns) {
  std::vector<MarkedRow> rows;
  for (text = trim(text); !text.empty(); text = trim(text)) {
    const std::string_view row = text;
    MarkedRow& fields = rows.emplace_back();
    while (fields.size() < columns) {
      const size_t end = text.find(mark);
      if (end == std::string_view::npos) {
        return fail("its output is not in the format asked for, at '{}'",
                    tidy_name(row.substr(0, row.find(mark))));
      }
      fields.push_back(text.substr(0, end));
      text.remove_prefix(end + mark.size());
    }
  }
  return rows;
}

std::string tidy_name(std::string_view text) {
  constexpr size_t kLongestShown = 200;
  return printable(text.substr(0, kLongestShown));
}

}  // namespace fabricscope::collector
