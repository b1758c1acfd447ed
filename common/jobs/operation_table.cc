#include "common/jobs/operation_table.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

constexpr std::array<std::string_view, kOperationTypes> kOperationNames = {
    "forward-compute",
    "backward-compute",
    "optimizer",
    "gc",
    "forward-send",
    "forward-recv",
    "backward-send",
    "backward-recv",
    "params-all-gather",
    "grads-reduce-scatter",
    "separate-grads-all-reduce",
    "embedding-grads-all-reduce",
    "layernorm-grads-all-reduce",
    "optimizer-clip-main-grad"};

// Takes the first line off `text`, or so many bytes of it.
std::string_view take_row(std::string_view& text, size_t longest = std::string_view::npos) {
  const std::string_view head = text.substr(0, longest);
  const std::string_view row = head.substr(0, head.find_first_of("\r\n"));
  text.remove_prefix(row.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return row;
}

// Finds the cells of a row by their headings. No cell of this table holds a separator.
class OperationColumns {
 public:
  explicit OperationColumns(std::string_view text) {
    if (text.starts_with("\ufeff")) text.remove_prefix(3);
    // A spreadsheet may put a title above the header.
    for (int line = 0; line < kMostLinesAboveHeader && !complete() && !text.empty(); ++line) {
      const std::string_view row = take_row(text, kLongestRowBytes);
      for (const char separator : {',', ';', '\t'}) {
        if (!complete()) read_header(row, separator);
      }
    }
    rows_ = text;
  }

  // All that follows the header.
  std::string_view rows() const { return rows_; }

  bool complete() const {
    return std::all_of(at_.begin(), at_.begin() + kChunk, [&](size_t at) { return at < width_; });
  }

  std::optional<TimedOperation> read(std::string_view row) {
    split(row.substr(0, kLongestRowBytes));
    if (cells_.size() != width_) return std::nullopt;
    const auto* type = std::find(kOperationNames.begin(), kOperationNames.end(), cell(kType));
    const auto step = whole(kStep);
    const auto replica = whole(kReplica);
    const auto stage = whole(kStage);
    const auto rank = whole(kRank);
    const auto sequence = whole(kSequence);
    const auto start = parse_number<double>(cell(kStart));
    const auto duration = parse_number<double>(cell(kDuration));
    if (type == kOperationNames.end() || !step || !replica || !stage || !rank || !sequence ||
        !start || !duration || !std::isfinite(*start) || !(*duration >= 0 && *duration < kDayS))
      return std::nullopt;
    return TimedOperation{.type = static_cast<OperationType>(type - kOperationNames.begin()),
                          .step = *step,
                          .replica = *replica,
                          .stage = *stage,
                          .rank = *rank,
                          .sequence = *sequence,
                          .chunk = whole(kChunk).value_or(0),
                          .microbatch = whole(kMicrobatch).value_or(*sequence),
                          .start_s = *start,
                          .duration_s = *duration};
  }

 private:
  // The last two are optional.
  enum Column {
    kStep,
    kReplica,
    kStage,
    kRank,
    kType,
    kStart,
    kDuration,
    kSequence,
    kChunk,
    kMicrobatch
  };
  static constexpr std::array<std::string_view, 10> kHeadings = {
      "step",     "dp_rank",  "stage",  "rank", "optype",
      "start_ts", "duration", "seq_id", "mc",   "mb_id"};
  static constexpr size_t kLongestRowBytes = 4096;
  static constexpr int kMostLinesAboveHeader = 8;
  static constexpr double kDayS = 86400;

  void read_header(std::string_view row, char separator) {
    separator_ = separator;
    split(row);
    width_ = cells_.size();
    for (size_t i = 0; i < kHeadings.size(); ++i) {
      const auto is_it = [&](std::string_view it) {
        return std::equal(
            it.begin(), it.end(), kHeadings[i].begin(), kHeadings[i].end(), [](char a, char b) {
              return (a == ' ' ? '_' : std::tolower(static_cast<unsigned char>(a))) == b;
            });
      };
      at_[i] = std::find_if(cells_.begin(), cells_.end(), is_it) - cells_.begin();
    }
  }

  void split(std::string_view row) {
    cells_.clear();
    for (size_t at = 0; at <= row.size();) {
      const size_t end = std::min(row.find(separator_, at), row.size());
      std::string_view text = trim(row.substr(at, end - at));
      if (text.size() > 1 && text.front() == '"') text = text.substr(1, text.size() - 2);
      cells_.push_back(text);
      at = end + 1;
    }
  }
  std::string_view cell(Column column) const {
    return at_[column] < width_ ? cells_[at_[column]] : std::string_view();
  }
  std::optional<uint32_t> whole(Column column) const {
    std::string_view text = cell(column);
    // pandas writes a column of integers that has gaps as floats.
    if (text.ends_with(".0")) text.remove_suffix(2);
    return parse_number<uint32_t>(text);
  }

  std::vector<std::string_view> cells_;
  std::array<size_t, kHeadings.size()> at_{};
  size_t width_ = 0;
  char separator_ = ',';
  std::string_view rows_;
};

}  // namespace

std::string_view name_of(OperationType type) { return kOperationNames[static_cast<size_t>(type)]; }

bool is_operation_table(std::string_view text) { return OperationColumns(text).complete(); }

Result<OperationTable> read_operation_table(std::string_view text) {
  OperationColumns columns(text);
  OperationTable table;
  for (std::string_view rest = columns.rows(); !rest.empty();) {
    const std::string_view row = take_row(rest);
    if (const auto operation = columns.read(row)) {
      table.operations.push_back(*operation);
    } else if (row.find_first_not_of(" \t,;") != std::string_view::npos) {
      ++table.unread_rows;
    }
  }
  if (table.operations.empty()) return fail("no row under the header is an operation");
  // The replay would take what is missing for idle time.
  constexpr size_t kFewestReadPerUnread = 20;
  if (table.unread_rows > 1 && table.unread_rows * kFewestReadPerUnread > table.operations.size())
    return fail("{} of its rows are damaged or of an unknown optype",
                format_count(table.unread_rows));
  return table;
}

}  // namespace fabricscope::jobs
