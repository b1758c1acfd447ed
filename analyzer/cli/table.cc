#include "analyzer/cli/table.h"

#include <algorithm>
#include <sstream>

#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

constexpr size_t kLineWidth = 96;

size_t width_of(std::string_view text) {
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  return static_cast<size_t>(std::count_if(text.begin(), text.end(), starts_character));
}

}  // namespace

Table::Table(std::vector<std::string> headings) {
  bool any = false;
  for (std::string& heading : headings) {
    to_the_right_.push_back(heading.starts_with('>'));
    if (to_the_right_.back()) heading.erase(0, 1);
    any = any || !heading.empty();
  }
  if (any) add(std::move(headings));
}

void Table::add(std::vector<std::string> cells) {
  cells.resize(to_the_right_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text(std::string_view indent) const {
  std::vector<size_t> widths(to_the_right_.size());
  for (const auto& row : rows_) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      line += (to_the_right_[column] ? padding + row[column] : row[column] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string wrap(std::string_view text, std::string_view first) {
  std::istringstream words(printable(text));
  std::string wrapped;
  std::string line(first);
  bool fresh = true;
  for (std::string word; words >> word; fresh = false) {
    if (!fresh && width_of(line) + 1 + width_of(word) > kLineWidth) {
      wrapped += line + "\n";
      line.assign(first.size(), ' ');
    } else if (!fresh) {
      line += ' ';
    }
    line += word;
  }
  return wrapped + line + "\n";
}

}  // namespace fabricscope::cli
