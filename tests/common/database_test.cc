#include "common/sqlite/database.h"

#include <array>

#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

using ::testing::HasSubstr;

constexpr std::array kSteps = {"CREATE TABLE t (a INTEGER)",
                               "ALTER TABLE t ADD b INTEGER DEFAULT 7"};
constexpr sqlite::Schema kFirst{"test", 1, std::span(kSteps).first(1)};
constexpr sqlite::Schema kSecond{"test", 1, kSteps};

TEST(Database, UpgradesOldFilesAndRefusesNewerOnes) {
  const Scratch scratch;
  const auto path = scratch.path() / "a.db";
  must(
      must(sqlite::Database::open(path, kFirst)).execute("INSERT INTO t VALUES (?)", {int64_t{5}}));
  EXPECT_EQ(must(must(sqlite::Database::open(path, kSecond)).integer("SELECT a + b FROM t")), 12);
  EXPECT_THAT(error_of(sqlite::Database::open(path, kFirst)),
              HasSubstr("has schema version 2, but this release reads up to 1"));
  EXPECT_THAT(error_of(sqlite::Database::open(path, {"other", 2, kSteps})),
              HasSubstr("is not a fabricscope other database"));
  EXPECT_EQ(must(must(sqlite::Database::open(path, kSecond)).integer("SELECT a FROM t")), 5);
}

TEST(Database, RefusesAFileOfSomethingElse) {
  const Scratch scratch;
  const auto path = scratch.write("a.db", std::string(4096, 'x'));
  EXPECT_THAT(error_of(sqlite::Database::open(path, kFirst)),
              HasSubstr("a.db is damaged (file is not a database)"));
  EXPECT_EQ(std::filesystem::file_size(path), 4096U);
}

TEST(Database, AFailedTransactionLeavesNothing) {
  const Scratch scratch;
  auto database = must(sqlite::Database::open(scratch.path() / "a.db", kFirst));
  const auto result = database.transaction([&] {
    must(database.execute("INSERT INTO t VALUES (1)"));
    return database.execute("INSERT INTO missing VALUES (1)");
  });
  EXPECT_THAT(error_of(result), HasSubstr("no such table"));
  EXPECT_EQ(must(database.integer("SELECT count(*) FROM t")), 0);
}

}  // namespace
}  // namespace fabricscope::testing
