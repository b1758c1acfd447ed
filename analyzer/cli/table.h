#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fabricscope::cli {

// Columns aligned for a terminal. Cells are made printable, so no text in one can move the cursor.
class Table {
 public:
  // A heading that begins with '>' names a column of numbers, aligned to the right. With only empty
  // headings there is no header line.
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> cells);
  std::string text(std::string_view indent = "") const;

 private:
  std::vector<bool> to_the_right_;
  std::vector<std::vector<std::string>> rows_;
};

// `text` broken into lines that fit a terminal, the first after `first` and the rest under it.
std::string wrap(std::string_view text, std::string_view first);

// A blank line, the title, and a bullet for each text. Nothing if there is none.
template <class Texts>
std::string titled_list(const std::string& title, const Texts& texts) {
  std::string list = texts.empty() ? "" : "\n" + title + "\n";
  for (const std::string& text : texts) list += wrap(text, "  - ");
  return list;
}

}  // namespace fabricscope::cli
