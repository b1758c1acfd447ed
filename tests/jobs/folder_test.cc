#include <sys/stat.h>
#include <zlib.h>

#include <gmock/gmock.h>

#include "analyzer/jobs/diagnosis.h"
#include "analyzer/jobs/job_folder.h"
#include "tests/support/scratch.h"

namespace fabricscope::jobs {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using testing::must;

struct JobFolder : ::testing::Test {
  std::string at(const std::string& name) const { return scratch.path() / name; }
  std::string zip(const std::string& name, const std::string& content, const char* mode = "wb") {
    gzFile file = gzopen(at(name).c_str(), mode);
    gzwrite(file, content.data(), static_cast<unsigned>(content.size()));
    gzclose(file);
    return at(name);
  }
  std::string text_or_error(const std::string& path) {
    const auto file = reader.read(path);
    return file ? std::string(file->content) : file.error().message;
  }

  testing::Scratch scratch;
  JobFileReader reader{{.bytes = 20 << 20}};
};

TEST_F(JobFolder, ListsEachRegularFileOnceInNaturalOrder) {
  for (const char* name : {"rank10", "rank2", "sub/rank1"}) scratch.write(name, "x");
  std::filesystem::create_directory_symlink(scratch.path(), at("loop"));
  ASSERT_EQ(::mkfifo(at("pipe").c_str(), 0600), 0);
  const Listing listing = must(list_job_files({scratch.path(), at("rank2")}));
  EXPECT_THAT(listing.files,
              ElementsAre(EndsWith("/rank2"), EndsWith("/rank10"), EndsWith("sub/rank1")));
  EXPECT_EQ(listing.skipped.size(), 2U);
  EXPECT_THAT(list_job_files({at("absent")}).error().message, HasSubstr("absent: No such file"));
  EXPECT_THAT(list_job_files({scratch.path()}, {.files = 2}).error().message,
              HasSubstr("over 2 files"));
  EXPECT_EQ(must(list_job_files({scratch.path()}, {.depth = 0})).files.size(), 2U);
}

TEST_F(JobFolder, UndoesGzipAndWindowsEncodings) {
  zip("two.gz", "one\n");
  EXPECT_EQ(text_or_error(zip("two.gz", "two\n", "ab")), "one\ntwo\n");
  scratch.write("marked", "\xef\xbb\xbfhi");
  EXPECT_EQ(text_or_error(at("marked")), "hi");
  scratch.write("wide", std::string("\xff\xfeh\0i\0", 6));
  EXPECT_EQ(text_or_error(at("wide")), "hi");
  scratch.write("other.zst", "\x28\xb5\x2f\xfd...");
  EXPECT_THAT(text_or_error(at("other.zst")), HasSubstr("zstd; unpack"));
}

TEST_F(JobFolder, KeepsTheStartOfACutArchiveAndRefusesABomb) {
  std::string lines;
  for (int line = 0; line < 5000; ++line) lines += fmt::format("line {}\n", line);
  std::filesystem::resize_file(zip("cut.gz", lines), 4000);
  const JobFile cut = must(reader.read(at("cut.gz")));
  EXPECT_TRUE(cut.cut_short);
  EXPECT_TRUE(cut.content.size() > 1000 && lines.starts_with(cut.content));
  zip("bomb.gz", std::string(32 << 20, '0'));
  EXPECT_THAT(text_or_error(at("bomb.gz")), HasSubstr("larger than 20 MiB when decompressed"));
  EXPECT_THAT(JobFileReader().read(at("bomb.gz")).error().message, HasSubstr("over 300 times"));
}

// Takes the files that begin with '!', and is spoiled by "!!".
struct ScriptedExaminer : Examiner {
  explicit ScriptedExaminer(std::vector<JobFinding> given) : findings(std::move(given)) {}
  Result<const char*> add(const JobFile& file) override {
    if (file.content == "!!") return fail("line 1: it is spoiled");
    return file.content.starts_with('!') ? "scripted" : nullptr;
  }
  std::vector<JobFinding> conclude() override { return findings; }

  std::vector<JobFinding> findings;
};

struct JobVerdict : JobFolder {
  api::JobDiagnosis diagnose(std::vector<JobFinding> findings) {
    std::vector<std::unique_ptr<Examiner>> examiners;
    examiners.push_back(std::make_unique<ScriptedExaminer>(std::move(findings)));
    return must(diagnose_files({scratch.path()}, std::move(examiners)));
  }
};

TEST_F(JobVerdict, IsNeverHealthyForWantOfEvidence) {
  scratch.write("notes.txt", "hello");
  EXPECT_EQ(diagnose({}).verdict(), "inconclusive");
  scratch.write("good", "!");
  EXPECT_EQ(diagnose({{Verdict::kInconclusive}, {Verdict::kHealthy}}).verdict(), "healthy");
  EXPECT_EQ(diagnose({{Verdict::kHealthy}, {.troubling = true}}).verdict(), "inconclusive");
  scratch.write("spoiled", "\x1f\x8b damaged");
  EXPECT_EQ(diagnose({{Verdict::kHealthy}}).verdict(), "inconclusive");
  scratch.write("spoiled", "!!");
  const api::JobDiagnosis found = diagnose({{Verdict::kHealthy}});
  EXPECT_EQ(found.verdict(), "inconclusive");
  EXPECT_EQ(found.skipped(0).reason(), "line 1: it is spoiled");
  EXPECT_EQ(found.files_skipped(), 2U);
}

TEST_F(JobVerdict, AHangWithCulpritsGoesBeforeTheTimeoutThatEndedIt) {
  const JobFinding hang{.verdict = Verdict::kHang,
                        .culprits = {{14, "b\x1b"}, {12, "a"}, {13, "a"}}};
  const api::JobDiagnosis found = diagnose({{Verdict::kFailed}, hang});
  EXPECT_EQ(found.verdict(), "hang");
  EXPECT_THAT(found.culprit_ranks(), ElementsAre(12, 13, 14));
  EXPECT_THAT(found.culprit_hosts(), ElementsAre(::testing::Not(HasSubstr("\x1b")), "a"));
  EXPECT_EQ(diagnose({hang, {.verdict = Verdict::kFailed, .culprits = {{{}, "c"}}}}).verdict(),
            "failed");
}

TEST(RanksText, JoinsRunsAndCutsLongListsShort) {
  EXPECT_EQ(ranks_text({3}), "rank 3");
  EXPECT_EQ(ranks_text({14, 0, 1, 2, 12, 12, 11}), "ranks 0-2, 11, 12 and 14");
  EXPECT_THAT(ranks_text({0, 2, 4, 6, 8, 10, 12, 14, 16, 17, 18}), EndsWith("14 and 3 more"));
}

}  // namespace
}  // namespace fabricscope::jobs
