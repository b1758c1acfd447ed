#include "common/backup/backup.h"

#include <atomic>
#include <thread>

#include "common/sqlite/database.h"
#include "tests/store/small_disk.h"

namespace fabricscope::backup {
namespace {

using testing::error_of;
using ::testing::HasSubstr;
using testing::must;

constexpr std::array kCounterSteps = {"CREATE TABLE t (n INTEGER PRIMARY KEY, padding BLOB)",
                                      "CREATE TABLE later (n)"};

Result<sqlite::Database> open_counter(const std::filesystem::path& path, size_t version = 1) {
  return sqlite::Database::open(path, {"test", 7, std::span(kCounterSteps).first(version)});
}

int64_t count_in(const std::filesystem::path& path) {
  return must(must(open_counter(path)).integer("SELECT count(*) FROM t"));
}

class Backup : public ::testing::Test {
 protected:
  Backup() {
    scratch.write("data/hooks/drain/a b", "state");
    scratch.write("data/alerts.state.new", "half written");
    database.emplace(must(open_counter(data / "main.db")));
    add_row(*database);
  }

  static void add_row(sqlite::Database& to) {
    must(to.execute("INSERT INTO t VALUES (NULL, randomblob(3000))"));
  }

  std::string refusal() const {
    std::string error = error_of(restore(keeping, saved, restored));
    EXPECT_FALSE(std::filesystem::exists(restored / "main.db"));
    EXPECT_FALSE(std::filesystem::exists(restored / "restoring"));
    return error;
  }

  testing::Scratch scratch;
  const std::filesystem::path data = scratch.path() / "data";
  const std::filesystem::path saved = scratch.path() / "saved";
  const std::filesystem::path restored = scratch.path() / "restored";
  const Keeping keeping{"daemon", "main.db", [](const std::filesystem::path& folder) {
                          return open_counter(folder / "main.db").map([](auto&&) {});
                        }};
  std::optional<sqlite::Database> database;
};

TEST_F(Backup, BringsBackEveryFileAndKeepsThemPrivate) {
  const auto running = must(lock_data_dir(data, "daemon"));
  const Manifest manifest = must(back_up(keeping, data, saved));
  EXPECT_THAT(manifest.digests,
              ::testing::ElementsAre(::testing::Key("hooks/drain/a b"), ::testing::Key("main.db")));
  // What an interrupted restore has left is no obstacle.
  scratch.write("restored/restoring/main.db", "half");
  must(restore(keeping, saved, restored));
  EXPECT_EQ(count_in(restored / "main.db"), 1);
  EXPECT_EQ(must(read_file(restored / "hooks/drain/a b")), "state");
  using std::filesystem::perms;
  for (const auto& path : {saved, saved / "main.db", restored / "main.db"}) {
    EXPECT_EQ(std::filesystem::status(path).permissions() & (perms::group_all | perms::others_all),
              perms::none);
  }
}

TEST_F(Backup, IsOfOneInstantThoughSeveralFilesAreBeingWritten) {
  // Each number goes into z.db first and into a.db last, against the order in which they are read.
  std::array files = {must(open_counter(data / "z.db")), must(open_counter(data / "m.db")),
                      must(open_counter(data / "a.db"))};
  for (auto& file : files) must(file.execute("PRAGMA synchronous = OFF"));
  std::atomic<int> rounds = 0;
  const std::jthread writer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++rounds) {
      for (auto& file : files) must(file.execute("INSERT INTO t VALUES (NULL, NULL)"));
      std::this_thread::sleep_for(rounds % 100 == 99 ? 30ms : 0ms);
    }
  });
  int64_t last = 0;
  for (int trial = 0; trial < 15; ++trial) {
    while (rounds <= last) std::this_thread::yield();
    const auto into = saved / std::to_string(trial);
    must(back_up(keeping, data, into));
    const int64_t first = count_in(into / "z.db");
    const int64_t middle = count_in(into / "m.db");
    last = count_in(into / "a.db");
    EXPECT_TRUE(first >= middle && middle >= last && last >= first - 1)
        << first << " " << middle << " " << last;
  }
}

TEST_F(Backup, NeedsAFolderOfItsOwnAndTheRightDataDirectory) {
  EXPECT_THAT(error_of(back_up(keeping, data, data / "sub")), HasSubstr("within the data dir"));
  EXPECT_THAT(error_of(back_up(keeping, restored, saved)), HasSubstr("has no main.db"));
  const auto kept = scratch.write("saved/precious", "x");
  EXPECT_THAT(error_of(back_up(keeping, data, saved)), HasSubstr("is not empty"));
  EXPECT_THAT(error_of(back_up(keeping, data, kept)), HasSubstr("precious"));
  EXPECT_EQ(must(read_file(kept)), "x");
}

TEST_F(Backup, OfADamagedDatabaseFailsAndLeavesNothing) {
  for (int row = 0; row < 5; ++row) add_row(*database);
  database.reset();
  std::string content = must(read_file(data / "main.db"));
  scratch.write("data/main.db", content.replace(content.size() - 4096, 100, 100, 'x'));
  EXPECT_THAT(error_of(back_up(keeping, data, saved)), HasSubstr("main.db is damaged"));
  EXPECT_TRUE(std::filesystem::is_empty(saved));
}

TEST_F(Backup, DoesNotFillADisk) {
  const testing::SmallDisk disk(8);
  if (!disk.mounted()) GTEST_SKIP() << "cannot mount a tmpfs in a namespace";
  EXPECT_THAT(error_of(back_up(keeping, data, disk.path())), HasSubstr("MiB free"));
  must(back_up(keeping, data, saved));
  disk.fill();
  EXPECT_THAT(error_of(restore(keeping, saved, disk.path() / "data")), HasSubstr("No space left"));
  EXPECT_FALSE(std::filesystem::exists(disk.path() / "data/main.db"));
}

TEST_F(Backup, IsNotRestoredOverAnything) {
  must(back_up(keeping, data, saved));
  add_row(*database);
  {
    const auto running = must(lock_data_dir(restored, "daemon"));
    EXPECT_THAT(refusal(), HasSubstr("another daemon is using it"));
  }
  EXPECT_THAT(error_of(restore(keeping, saved, data)), HasSubstr("is not empty"));
  EXPECT_EQ(count_in(data / "main.db"), 2);
}

TEST_F(Backup, IsRefusedIfDamaged) {
  must(back_up(keeping, data, saved));
  const std::string manifest = must(read_file(saved / "MANIFEST"));
  const auto with = [&](const std::string& from, const std::string& to) {
    scratch.write("saved/MANIFEST",
                  std::string(manifest).replace(manifest.find(from), from.size(), to));
    return refusal();
  };
  EXPECT_THAT(with("# files 2\n", ""), HasSubstr("cut short"));
  EXPECT_THAT(with("hooks/", "../"), HasSubstr("entry 1 is damaged"));
  EXPECT_THAT(with("hooks/", "/"), HasSubstr("entry 1 is damaged"));
  EXPECT_THAT(with("hooks/", "gone/"), HasSubstr("lacks"));
  EXPECT_THAT(with("backup 1", "backup 2"), HasSubstr("newer release"));
  EXPECT_THAT(with("program daemon", "program other"), HasSubstr("a backup of other"));
  scratch.write("saved/hooks/drain/a b", "stale");
  EXPECT_THAT(with("#", "#"), HasSubstr("a b is damaged"));
  std::filesystem::remove(saved / "MANIFEST");
  EXPECT_THAT(refusal(), HasSubstr("not a finished backup"));
}

TEST_F(Backup, OfANewerReleaseIsRefused) {
  must(open_counter(data / "main.db", 2));
  must(back_up(keeping, data, saved));
  EXPECT_THAT(refusal(), HasSubstr("run a newer release"));
}

}  // namespace
}  // namespace fabricscope::backup
