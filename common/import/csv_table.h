#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/import/survey.h"

namespace fabricscope::import {

// Lower-case letters and digits alone, so that "A Device" and "a_device" are one heading.
std::string heading_key(std::string_view heading);

// A table as a spreadsheet saves it, read a row at a time. The document must outlive it.
class CsvTable {
 public:
  using Keys = std::vector<std::string>;

  // Tries each of the first lines with each separator, until `is_header` accepts its keys.
  static std::optional<CsvTable> find(const Document& document, bool (*is_header)(const Keys&));

  // The column with the first of these keys that the header has. Two such columns are an error.
  Result<std::optional<size_t>> column(const Keys& keys) const;
  const std::vector<std::string>& headings() const { return headings_; }
  char separator() const { return separator_; }

  // No more rows than this follow. Refuses at once a table that is past the limit on cables.
  Result<size_t> most_rows() const;
  // Moves on, past empty rows and repeats of the header. False at the end.
  Result<bool> next_row();
  // Without quotes or padding. Empty for a column that the header or the row lacks.
  std::string_view cell(std::optional<size_t> column) const;
  size_t filled_cells() const;
  // Where the row begins; before the first, where the header does.
  uint32_t line() const { return line_; }
  tl::unexpected<Error> refuse(std::string_view cause) const;

 private:
  CsvTable(std::string_view name, std::string_view text, char separator, uint32_t line)
      : name_(name), rest_(text), separator_(separator), next_line_(line) {}

  Result<> split_row();
  Result<> take_quoted(std::string& cell);
  Keys row_keys() const;

  std::string_view name_;
  std::string_view rest_;
  char separator_;
  uint32_t next_line_;
  uint32_t line_ = 0;
  std::vector<std::string> headings_;
  Keys keys_;
  std::vector<std::string> cells_;  // kept from row to row for their memory
  size_t width_ = 0;                // of this row
};

}  // namespace fabricscope::import
