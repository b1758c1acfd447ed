#include "common/config/yaml.h"

#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

std::string yaml_refusal(const std::string& text) {
  return error_of(read_yaml(text, "y", [](const YamlValue& root) { root.at("key").boolean(); }));
}

TEST(Yaml, AnAliasIsTheValueThatItNames) {
  must(read_yaml("a: &ends {speed: &fast 400}\nb: *ends\nc: [*fast, 100]\n", "y",
                 [](const YamlValue& root) {
                   EXPECT_EQ(root.at("b").at("speed").integer(0, 999), 400);
                   EXPECT_EQ(root.at("c").items("a speed").at(0).text(), "400");
                 }));
}

TEST(Yaml, RefusesAliasesThatLoopOrMultiply) {
  EXPECT_THAT(yaml_refusal("a: 1\nkey: &self [*self]"),
              ::testing::StartsWith("y:2: not valid YAML: no value before '*self'"));
  std::string text = "k0: &k0 [x, x]\n";
  for (int level = 1; level < 80; ++level) {
    text += fmt::format("k{0}: &k{0} [*k{1}, *k{1}]\n", level, level - 1);
  }
  EXPECT_THAT(yaml_refusal(text), ::testing::HasSubstr("aliases repeat too much"));
}

TEST(Yaml, OnlyUnquotedWordsAreNull) {
  must(read_yaml("---\n---\n{a: ~, b: NULL, c: , d: 'null', e: fd00::1, f: Yes, g: off}\n---\n",
                 "y", [](const YamlValue& root) {
                   for (const char* key : {"a", "b", "c"}) EXPECT_TRUE(root.at(key).is_null());
                   EXPECT_EQ(root.at("d").text(), "null");
                   EXPECT_EQ(root.at("e").text(), "fd00::1");
                   EXPECT_TRUE(root.at("f").boolean());
                   EXPECT_FALSE(root.at("g").boolean());
                 }));
}

TEST(Yaml, RefusalsNameTheLineToLookAt) {
  EXPECT_EQ(yaml_refusal("a: 1\nkey:\n\nb: 2\n"), "y:2: 'key' is empty");
  EXPECT_EQ(yaml_refusal("key:\n  maybe\n"), "y:2: 'key' must be true or false, not 'maybe'");
  EXPECT_THAT(yaml_refusal("a: 1\nb: 2\nkey: caf\xe9 noir\n"),
              ::testing::MatchesRegex("y:3: not valid YAML.*UTF-8 text"));
  EXPECT_THAT(yaml_refusal("a: 1\nkey: 'open\nb: 2\n"), ::testing::HasSubstr("from line 2"));
  EXPECT_THAT(yaml_refusal("{key: fd00::}"), ::testing::HasSubstr("needs quotes"));
}

}  // namespace
}  // namespace fabricscope::testing
