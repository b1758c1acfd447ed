#include "deploy/hooks/state_table.h"

#include <fcntl.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "deploy/hooks/names.h"

namespace fabricscope::hooks {
namespace {

// Far longer than a call is retried for.
constexpr Duration kRowsKeptFor = 30 * 24h;

}  // namespace

Step<StateTable> StateTable::load(std::filesystem::path path, size_t columns) {
  StateTable table;
  table.path_ = std::move(path);
  if (::access(table.path_.c_str(), F_OK) != 0 && errno == ENOENT) return table;
  const auto text = read_file(table.path_);
  if (!text) return unsure("{}", text.error().message);
  for (const std::string& line : split_at(*text, "\n")) {
    if (line.empty()) continue;
    if (table.rows.emplace_back(split_at(line, "\t")).size() != columns) {
      return unsure("row {} of {} is damaged; mend or remove it", table.rows.size(),
                    table.path_.string());
    }
  }
  return table;
}

Step<StateTable> StateTable::load_recent(std::filesystem::path path, size_t columns) {
  auto table = load(std::move(path), columns);
  FABRICSCOPE_STEP(table);
  std::erase_if(table->rows, [oldest = to_micros(wall_time() - kRowsKeptFor)](const Row& row) {
    return parse_number<int64_t>(row[0]).value_or(oldest) < oldest;
  });
  return table;
}

std::string StateTable::stamp() { return std::to_string(to_micros(wall_time())); }

Step<> StateTable::save() const {
  std::string text;
  for (const Row& row : rows) {
    for (const std::string& field : row) text += printable(field) + '\t';
    text.back() = '\n';
  }
  if (const auto written = write_file(path_, text, Durability::kFlushed); !written)
    return unsure("{}", written.error().message);
  const Descriptor folder(::open(path_.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (!folder || ::fsync(folder.get()) != 0)
    return unsure("cannot flush {}: {}", path_.parent_path().string(), errno_text());
  return {};
}

}  // namespace fabricscope::hooks
