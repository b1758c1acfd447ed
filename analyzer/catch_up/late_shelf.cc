#include "analyzer/catch_up/late_shelf.h"

#include <array>

namespace fabricscope::analyzer {
namespace {

constexpr std::array kShelfSteps = {R"sql(
  CREATE TABLE late (row INTEGER PRIMARY KEY, at_us INTEGER NOT NULL, record BLOB NOT NULL);
  CREATE INDEX late_by_time ON late (at_us);
)sql"};
constexpr sqlite::Schema kShelfSchema{"analyzer", 0x46534C31, kShelfSteps};  // "FSL1"

void remove_journal(const std::string& path) {
  std::error_code ignored;
  for (const char* suffix : {"-wal", "-shm"}) std::filesystem::remove(path + suffix, ignored);
}

}  // namespace

Result<std::unique_ptr<LateShelf>> LateShelf::create(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::resize_file(path, 0, ignored);
  remove_journal(path);
  auto database = sqlite::Database::open(path, kShelfSchema);
  FABRICSCOPE_TRY(database);
  FABRICSCOPE_TRY(database->execute("PRAGMA synchronous = OFF"));
  return std::unique_ptr<LateShelf>(new LateShelf(std::move(*database)));
}

LateShelf::~LateShelf() {
  std::error_code ignored;
  std::filesystem::remove(database_.path(), ignored);
  remove_journal(database_.path());
}

Result<> LateShelf::add(const std::vector<wire::Record>& records) {
  return database_.transaction([&]() -> Result<> {
    for (const wire::Record& it : records) {
      FABRICSCOPE_TRY(database_.execute("INSERT INTO late VALUES (NULL, ?, ?)",
                                        {it.at_us(), sqlite::Blob{it.SerializeAsString()}}));
    }
    return {};
  });
}

Result<wire::Record*> LateShelf::earliest() {
  if (page_.empty() && !is_exhausted_) {
    bool sound = true;
    FABRICSCOPE_TRY(database_.query(
        "SELECT at_us, row, record FROM late WHERE (at_us, row) > (?, ?) ORDER BY 1, 2 LIMIT 256",
        {read_to_us_, read_to_row_}, [&](const sqlite::Row& row) {
          read_to_us_ = row.integer(0);
          read_to_row_ = row.integer(1);
          const std::string_view bytes = row.bytes(2);
          return sound = page_.emplace_back().ParseFromArray(bytes.data(),
                                                             static_cast<int>(bytes.size()));
        }));
    if (!sound) return fail("{}: a record is damaged", database_.path());
    is_exhausted_ = page_.empty();
  }
  return page_.empty() ? nullptr : &page_.front();
}

}  // namespace fabricscope::analyzer
