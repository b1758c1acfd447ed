#include "common/formats/host_list.h"

#include <fmt/format.h>

#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

std::string hosts_in(const std::string& list) {
  return fmt::format("{}", fmt::join(must(expand_host_list(list)), " "));
}

TEST(HostList, ExpandsAsSlurmDoes) {
  EXPECT_EQ(hosts_in("gpu-[01-03,07]"), "gpu-01 gpu-02 gpu-03 gpu-07");
  EXPECT_EQ(hosts_in("n[8-10],m[099-100].example"), "n8 n9 n10 m099.example m100.example");
  EXPECT_EQ(hosts_in("r[1-2]n[3,5]"), "r1n3 r1n5 r2n3 r2n5");
  EXPECT_EQ(hosts_in(" b, a\nb,,c[1, 2],"), "b a c1 c2");
  EXPECT_EQ(hosts_in("n[4294967295]"), "n4294967295");
  EXPECT_EQ(must(expand_host_list("n[1-131072]")).size(), kMostListedHosts);
}

TEST(HostList, RefusesWhatIsMalformedOrTooLong) {
  EXPECT_EQ(error_of(expand_host_list("n[4-1]")),
            "cannot use the host list 'n[4-1]': the range 4-1 runs backwards");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"n[1-4", "has no ']'"},
      {"n1]", "has no '['"},
      {"n[]", "not a number"},
      {"n[1,]", "not a number"},
      {"n[a-c]", "not a number"},
      {"n[1-[2]]", "not a number"},
      {"n[1-99999999999]", "not a number"},
      {" , ", "no host"},
      {"n[0-4294967295]", "more than 131,072"},
      {"n[1-999][1-999]", "more than 131,072"},
      {"n[1-99999],n[1-99999]", "more than 131,072"},
      {std::string(253, 'n') + "[1-2]", "longer than 253"}};
  for (const auto& [list, cause] : cases) {
    EXPECT_THAT(error_of(expand_host_list(list)), ::testing::HasSubstr(cause)) << list;
  }
}

}  // namespace
}  // namespace fabricscope::testing
