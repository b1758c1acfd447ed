#include "agent/jobs/file_follower.h"

#include <set>
#include <thread>

#include "agent/jobs/users_file.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

class FollowedFiles : public ::testing::Test {
 protected:
  void start(const std::string& pattern, FollowerOptions options = {}) {
    options.listing_rest = 0;
    const FilePattern files(path(pattern), {"gpu-01"});
    follower_.emplace([files](std::string& problem) { return files.list(problem); },
                      [this](const FilePattern::Match& file) -> LineReader {
                        return [this, job = file.job](const FollowedLine& line) {
                          lines_.push_back((job.empty() ? "" : job + ": ") +
                                           std::string(line.text) + (line.whole ? "" : "...") +
                                           (line.written_by < now_ ? " (old)" : ""));
                        };
                      },
                      options);
  }

  std::vector<std::string> pass(Duration after = 2s) {
    now_ += after;
    complete_ = follower_->pass(now_);
    return std::exchange(lines_, {});
  }

  std::string path(const std::string& name) const { return scratch_.path() / name; }
  void append(const std::string& name, const std::string& text) const {
    std::ofstream(path(name), std::ios::app) << text;
  }

  testing::Scratch scratch_;
  // Files get the real time, which the passes must not leave far behind.
  Time now_ = wall_time();
  std::optional<FileFollower> follower_;
  std::vector<std::string> lines_;
  bool complete_ = true;
};

TEST_F(FollowedFiles, ALineWaitsForItsEndAndAnOverlongOneIsCutOnce) {
  start("log", {.longest_line = 8});
  pass();
  append("log", "one\r\ntw");
  EXPECT_THAT(pass(), ElementsAre("one"));
  append("log", "o\n0123456789");
  EXPECT_THAT(pass(), ElementsAre("two", "01234567..."));
  append("log", "abcdefghijkl\n10%\r20%\rthree\n");
  EXPECT_THAT(pass(), ElementsAre("10%", "20%", "three"));
}

TEST_F(FollowedFiles, OldContentIsPassedOverEvenInTheMiddleOfALine) {
  append("log", "old\nhalf");
  start("log");
  EXPECT_THAT(pass(), IsEmpty());
  EXPECT_EQ(follower_->open_files(), 0);
  append("log", " of it\nnew\n");
  EXPECT_THAT(pass(), ElementsAre("new"));
}

TEST_F(FollowedFiles, TheBeginningOfOldContentIsReadAsOld) {
  append("log", "first\nsecond\nthird\n");
  append("log-stale", "stale\n");
  std::filesystem::last_write_time(path("log-stale"), std::chrono::file_clock::now() - 25h);
  start("log*", {.old_bytes = 9});
  EXPECT_THAT(pass(), ElementsAre("first (old)"));
  EXPECT_EQ(follower_->open_files(), 0);
  append("log", "new\n");
  EXPECT_THAT(pass(), ElementsAre("new"));
}

TEST_F(FollowedFiles, AFileThatIsMovedInIsOld) {
  start("log", {.old_bytes = 100});
  pass();
  append("elsewhere", "first\n");
  std::filesystem::last_write_time(path("elsewhere"), std::chrono::file_clock::now() - 1h);
  std::filesystem::rename(path("elsewhere"), path("log"));
  EXPECT_THAT(pass(), ElementsAre("first (old)"));
}

TEST_F(FollowedFiles, ARenamedFileIsReadOnWhetherOrNotItStillMatches) {
  for (const std::string name : {"a", "b"}) {
    start(name == "a" ? "a" : "b*");
    pass();
    append(name, "one\n");
    EXPECT_THAT(pass(), ElementsAre("one"));
    std::filesystem::rename(path(name), path(name + ".1"));
    append(name + ".1", "two\n");
    append(name, "three\n");
    EXPECT_THAT(pass(), UnorderedElementsAre("two", "three"));
    append(name + ".1", "four\n");
    EXPECT_THAT(pass(), ElementsAre("four"));
  }
}

TEST_F(FollowedFiles, TruncationIsSeenEvenIfTheFileHasGrownPastItsOldEnd) {
  start("log");
  pass();
  append("log", "one\ncut");
  pass();
  scratch_.write("log", "a longer line\n");
  EXPECT_THAT(pass(), ElementsAre("cut...", "a longer line"));
  // As by a writer that does not append.
  scratch_.write("log", std::string(14, '\0') + "after a hole\n");
  EXPECT_THAT(pass(), ElementsAre("after a hole"));
}

TEST_F(FollowedFiles, ACopyGivesOnlyWhatWasMissed) {
  for (const bool truncation_is_seen_first : {false, true}) {
    const std::string name = truncation_is_seen_first ? "a" : "b";
    start(name + "*");
    pass();
    append(name, "one\n");
    pass();
    append(name, "two\n");
    std::filesystem::copy_file(path(name), path(name + ".1"));
    scratch_.write(name, "");
    if (truncation_is_seen_first) pass(500ms);
    append(name, "three\n");
    EXPECT_THAT(pass(), UnorderedElementsAre("two", "three"));
  }
}

TEST_F(FollowedFiles, ADeletedFileIsFinishedAndLetGo) {
  start("log");
  pass();
  append("log", "one\n");
  pass();
  append("log", "two\nlast");
  std::filesystem::remove(path("log"));
  append("log", "again\n");
  EXPECT_THAT(pass(), UnorderedElementsAre("two", "again"));
  EXPECT_THAT(pass(6s), ElementsAre("last..."));
  EXPECT_EQ(follower_->open_files(), 1);
}

TEST_F(FollowedFiles, AFolderThatIsAwayForAWhileIsNotReadAgain) {
  start("mount/log", {.most_open = 0});
  pass();
  scratch_.write("mount/log", "one\n");
  EXPECT_THAT(pass(), ElementsAre("one"));
  std::filesystem::rename(path("mount"), path("away"));
  pass();
  std::filesystem::rename(path("away"), path("mount"));
  append("mount/log", "two\n");
  EXPECT_THAT(pass(), ElementsAre("two"));
}

TEST_F(FollowedFiles, BoundsDelayLinesAndLoseNone) {
  start("{job}.out", {.most_open = 1, .bytes_per_file = 4, .bytes_per_pass = 8});
  pass();
  for (const std::string job : {"a", "b", "c"}) append(job + ".out", "one\ntwo\n");
  std::set<std::string> all;
  for (int turn = 0; turn < 3; ++turn) {
    const auto lines = pass();
    EXPECT_EQ(lines.size(), 2);
    EXPECT_LE(follower_->open_files(), 1);
    all.insert(lines.begin(), lines.end());
  }
  EXPECT_THAT(all, ElementsAre("a: one", "a: two", "b: one", "b: two", "c: one", "c: two"));
}

TEST_F(FollowedFiles, FallingFarBehindIsALoss) {
  start("log", {.longest_lag = 10});
  pass();
  append("log", "more than ten bytes\n");
  EXPECT_THAT(pass(), IsEmpty());
  EXPECT_FALSE(complete_);
  append("log", "new\n");
  EXPECT_THAT(pass(), ElementsAre("new"));
  EXPECT_TRUE(complete_);
}

TEST_F(FollowedFiles, AUsersLinkLeadsOnlyToThatUsersFile) {
  constexpr uid_t kUser = 65534;
  start("home/{job}/log");
  pass();
  scratch_.write("home/5/log", "root's\n");
  scratch_.write("elsewhere/log", "the user's\n");
  scratch_.write("private/log", "linked by root\n");
  if (::chown(path("elsewhere/log").c_str(), kUser, 0) != 0) GTEST_SKIP() << "it needs root";
  const auto link = [&](const std::string& name, const std::string& target, uid_t owner) {
    std::filesystem::create_symlink(path(target), path(name));
    ASSERT_EQ(::lchown(path(name).c_str(), owner, 0), 0);
  };
  std::filesystem::create_directory(path("home/1"));
  link("home/1/log", "home/5/log", kUser);
  link("home/2", "home/5", kUser);
  link("home/3", "elsewhere", kUser);
  link("home/4", "private", 0);
  EXPECT_THAT(pass(), UnorderedElementsAre("3: the user's", "4: linked by root", "5: root's"));
  EXPECT_THAT(follower_->problem(), HasSubstr("link of user 65534 leads to a file of user 0"));
}

TEST_F(FollowedFiles, APipeThatTakesAFilesPlaceIsNotOpened) {
  ASSERT_EQ(::mkfifo(path("pipe").c_str(), 0600), 0);
  EXPECT_FALSE(testing::must(open_users_file(path("pipe"))));
  EXPECT_FALSE(testing::must(open_users_file(path("nothing/here"))));
}

TEST_F(FollowedFiles, AClosedFileKeepsOnlyAShortUnfinishedLine) {
  start("log", {.longest_waiting_line = 4, .most_open = 0});
  pass();
  append("log", "on");
  EXPECT_THAT(pass(), IsEmpty());
  append("log", "e\nlonger");
  EXPECT_THAT(pass(), ElementsAre("one", "longer..."));
  append("log", " still\ntwo\n");
  EXPECT_THAT(pass(), ElementsAre("two"));
}

TEST(SlowListings, AreRarer) {
  int listings = 0;
  const auto list = [&listings](std::string& /*problem*/) {
    ++listings;
    std::this_thread::sleep_for(1ms);
    return std::vector<FilePattern::Match>();
  };
  FileFollower follower(list, {}, {.listing_rest = 1'000'000});
  for (const Duration after : {0s, 2s, 59s}) follower.pass(testing::kStart + after);
  EXPECT_EQ(listings, 1);
  follower.pass(testing::kStart + 2min);
  EXPECT_EQ(listings, 2);
}

TEST_F(FollowedFiles, PatternsGiveTheJobAndPassOverWhatIsNoFile) {
  start("*/run-{job}/{host}-*.log");
  pass();
  scratch_.write("ann/run-47-b/gpu-01-7.log", "own\n");
  scratch_.write("ann/run-47-b/gpu-02-7.log", "another host's\n");
  scratch_.write("ann/run-47-b/gpu-01-folder.log/file", "");
  ASSERT_EQ(::mkfifo(path("ann/run-47-b/gpu-01-pipe.log").c_str(), 0600), 0);
  EXPECT_THAT(pass(), ElementsAre("47-b: own"));
  EXPECT_EQ(follower_->problem(), "");

  EXPECT_THAT(testing::error_of(FilePattern::check("logs/*")), HasSubstr("absolute"));
  EXPECT_THAT(testing::error_of(FilePattern::check("/a/**/b")), HasSubstr("**"));
  EXPECT_THAT(testing::error_of(FilePattern::check("/{job}/{job}")), HasSubstr("one {job}"));
  EXPECT_THAT(testing::error_of(FilePattern::check("/{jobid}")), HasSubstr("braces"));
}

}  // namespace
}  // namespace fabricscope::agent
