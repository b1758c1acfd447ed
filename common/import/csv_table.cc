#include "common/import/csv_table.h"

#include <algorithm>
#include <array>

#include "common/base/text.h"
#include "common/import/document.h"

namespace fabricscope::import {
namespace {

constexpr size_t kMostColumns = 16384;  // those of an Excel sheet
constexpr size_t kLongestCellBytes = 128 << 10;
constexpr size_t kHeaderWithinBytes = 64 << 10;

// Text pasted from the web brings no-break and zero-width spaces, and joined files bring marks.
std::string_view without_padding(std::string_view text) {
  constexpr std::array<std::string_view, 5> kBlanks = {"\u00a0", "\u202f", "\u200b", "\u3000",
                                                       "\ufeff"};
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text = trim(text);
    if (text.empty() || ((text.front() | text.back()) & 0x80) == 0) break;
    for (const std::string_view blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

}  // namespace

std::string heading_key(std::string_view heading) {
  std::string key;
  for (const unsigned char c : heading) {
    if (std::isalnum(c) != 0) key += static_cast<char>(std::tolower(c));
  }
  return key;
}

std::optional<CsvTable> CsvTable::find(const Document& document, bool (*is_header)(const Keys&)) {
  const std::string_view text = document.text;
  const std::string_view top = text.substr(0, kHeaderWithinBytes);
  std::string separators = ",;\t|";
  if (text.starts_with("sep=") && text.size() > 4) separators.insert(0, 1, text[4]);
  uint32_t line = 1;
  for (size_t at = 0; at < top.size(); ++line) {
    const size_t end = std::min(top.find('\n', at), top.size());
    for (const char separator : separators) {
      if (top.substr(at, end - at).find(separator) == std::string_view::npos) continue;
      CsvTable table(document.name, top.substr(at), separator, line);
      if (!table.split_row()) continue;
      table.keys_ = table.row_keys();
      if (!is_header(table.keys_)) continue;
      table.headings_ = table.cells_;
      table.rest_ = text.substr(top.size() - table.rest_.size());
      return table;
    }
    at = end + 1;
  }
  return std::nullopt;
}

Result<std::optional<size_t>> CsvTable::column(const Keys& keys) const {
  for (const std::string& key : keys) {
    const auto found = std::find(keys_.begin(), keys_.end(), key);
    if (found == keys_.end()) continue;
    const auto at = static_cast<size_t>(found - keys_.begin());
    if (std::find(found + 1, keys_.end(), key) != keys_.end())
      return refuse(fmt::format("two columns are headed '{}'; remove one", headings_[at]));
    return at;
  }
  return std::nullopt;
}

Result<size_t> CsvTable::most_rows() const {
  const auto lines = static_cast<size_t>(std::count(rest_.begin(), rest_.end(), '\n'));
  if (lines <= kMostListedCables) return lines + 1;
  return refuse(fmt::format("more than {} lines follow this header, which is the limit",
                            format_count(kMostListedCables)));
}

Result<bool> CsvTable::next_row() {
  const auto named = static_cast<size_t>(
      std::find_if(keys_.begin(), keys_.end(), [](const auto& key) { return !key.empty(); }) -
      keys_.begin());
  while (!rest_.empty()) {
    FABRICSCOPE_TRY(split_row());
    if (filled_cells() == 0) continue;
    if (heading_key(cell(named)) == keys_[named] && row_keys() == keys_) continue;
    for (size_t at = keys_.size(); at < width_; ++at) {
      if (cells_[at].empty() || cells_[0].starts_with('#')) continue;
      return refuse(fmt::format(
          "this row has {} cells and the header has {}; put a cell that holds '{}' in quotes",
          width_, keys_.size(), separator_));
    }
    return true;
  }
  return false;
}

std::string_view CsvTable::cell(std::optional<size_t> column) const {
  return column && *column < width_ ? cells_[*column] : std::string_view();
}

size_t CsvTable::filled_cells() const {
  size_t filled = 0;
  for (size_t at = 0; at < width_; ++at) filled += cells_[at].empty() ? 0 : 1;
  return filled;
}

tl::unexpected<Error> CsvTable::refuse(std::string_view cause) const {
  return fail("{}:{}: {}", name_, line_, cause);
}

Result<> CsvTable::split_row() {
  line_ = next_line_++;
  width_ = 0;
  for (bool more = true; more;) {
    if (width_ == kMostColumns)
      return refuse(fmt::format("this row has more than {} cells", format_count(kMostColumns)));
    if (width_ == cells_.size()) cells_.emplace_back();
    std::string& cell = cells_[width_++];
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    // Exporters write ="007" to keep a spreadsheet from taking it for a number.
    if (rest_.starts_with("=\"")) rest_.remove_prefix(1);
    const bool quoted = rest_.starts_with('"');
    if (quoted) FABRICSCOPE_TRY(take_quoted(cell));
    size_t end = 0;
    while (end < rest_.size() && rest_[end] != separator_ && rest_[end] != '\n') ++end;
    const std::string_view bare = without_padding(rest_.substr(0, end));
    if (!quoted) {
      cell = bare;
    } else if (!bare.empty()) {
      return refuse("text follows a closing quote; write a quote within a cell as \"\"");
    }
    if (cell.size() > kLongestCellBytes)
      return refuse(fmt::format("a cell is longer than {} KiB", kLongestCellBytes >> 10));
    more = end < rest_.size() && rest_[end] == separator_;
    rest_.remove_prefix(std::min(end + 1, rest_.size()));
  }
  return {};
}

Result<> CsvTable::take_quoted(std::string& cell) {
  cell.clear();
  for (;;) {
    const size_t close = rest_.find('"', 1);
    if (close == std::string_view::npos) return refuse("a quote opens here and never closes");
    cell += rest_.substr(1, close - 1);
    rest_.remove_prefix(close + 1);
    if (!rest_.starts_with('"')) break;
    cell += '"';
  }
  next_line_ += static_cast<uint32_t>(std::count(cell.begin(), cell.end(), '\n'));
  std::replace(cell.begin(), cell.end(), '\n', ' ');
  cell = std::string(without_padding(cell));
  return {};
}

CsvTable::Keys CsvTable::row_keys() const {
  Keys keys;
  for (size_t at = 0; at < width_; ++at) keys.push_back(heading_key(cells_[at]));
  return keys;
}

}  // namespace fabricscope::import
