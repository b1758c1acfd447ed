#include "agent/labels.h"

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

class LabelsFile : public ::testing::Test {
 protected:
  Result<> read(const std::string& content) {
    labels.clear();
    return read_labels(scratch.write("labels", content), labels);
  }

  testing::Scratch scratch;
  std::vector<std::string> labels;
};

TEST_F(LabelsFile, HoldsPlainLinesOrThoseOfTheDownwardApi) {
  testing::must(read("# widest first\n zone-a \r\n\nexample.com/block=\"block-3\"\nrack=\"\""));
  EXPECT_THAT(labels, ::testing::ElementsAre("zone-a", "block-3"));
}

TEST_F(LabelsFile, IsRefusedWithTheLineAndTheCause) {
  using testing::error_of;
  using ::testing::HasSubstr;
  EXPECT_THAT(error_of(read("a\nb:c\n")), HasSubstr("labels:2: the label 'b:c' holds a colon"));
  EXPECT_THAT(error_of(read("zone=\"a\n")),
              HasSubstr("labels:1: the value lacks its closing quote"));
  EXPECT_THAT(error_of(read(std::string(129, 'x'))), HasSubstr("longer than 128 bytes"));
  EXPECT_THAT(error_of(read("1\n2\n3\n4\n5\n6\n7\n8\n9\n")),
              HasSubstr("labels:9: there are more than 8"));
  EXPECT_THAT(error_of(read_labels(scratch.path() / "absent", labels)), HasSubstr("absent"));
}

}  // namespace
}  // namespace fabricscope::agent
