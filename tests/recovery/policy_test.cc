#include "tests/recovery/matchers.h"
#include "tests/recovery/operated.h"

namespace fabricscope::recovery {
namespace {

TEST(Policy, IsADryRunUnlessBothTheSectionAndTheHookAreLive) {
  const auto is_live = [](const std::string& section, const std::string& hook) {
    return must(policy_from(
                    fmt::format("{{{} hooks: [{{name: a, kinds: [latency], command: [a], {}}}]}}",
                                section, hook)))
        .hooks.at(0)
        .live;
  };
  EXPECT_FALSE(is_live("", ""));
  EXPECT_FALSE(is_live("", "mode: live"));
  EXPECT_FALSE(is_live("mode: live,", "mode: dry_run"));
  EXPECT_TRUE(is_live("mode: live,", ""));
}

TEST(Policy, TakesPathsFromItsFolderAndOtherWordsAsTheyAre) {
  const Policy policy = must(policy_from(
      "hooks: [{name: a, kinds: [latency], command: [bin/a, b/c, $HOME], undo_command: [b]}]",
      "/etc"));
  EXPECT_THAT(policy.hooks.at(0).command, ElementsAre("/etc/bin/a", "b/c", "$HOME"));
  EXPECT_THAT(policy.hooks.at(0).undo_command, ElementsAre("b"));
}

TEST(Policy, RefusesWhatIsWrongWithItsLine) {
  const testing::Scratch scratch;
  scratch.write("short", "whsec_c2VjcmV0\n");
  scratch.write("key", "\xef\xbb\xbfwhsec_" + std::string(43, 'A') + "=\r\n");
  EXPECT_EQ(must(read_webhook_key(scratch.path() / "key")), std::string(32, '\0'));
  const std::string good = "name: a, kinds: [latency], ";
  for (const auto& [hook, cause] : std::vector<std::pair<std::string, std::string>>{
           {"name: a, command: [a]", "lacks the key 'kinds'"},
           {"name: a, kinds: [], command: [a]", "must name a kind"},
           {"name: a, kinds: [loss], command: [a]", "must be one of packet_loss"},
           {good + "approval: true", "needs a command or a webhook"},
           {good + "command: drain now", "must be a list"},
           {good + "command: []", "must name a program"},
           {good + "command: [a], aproval: true", "did you mean 'approval'"},
           {good + "command: [a], min_confidence: 99", "from 0.6 to 0.999"},
           {good + "command: [a], effect: notify, undo_command: [b]", "never undone"},
           {good + "command: [a], effect: drain, components: [switch]", "none of these"},
           {good + "command: [a]}, {name: a, kinds: [latency], command: [b]", "two hooks named a"},
           {good + "webhook: {url: 'file:///a', secret_file: key}", "https://HOST/PATH"},
           {good + "webhook: {url: 'http://a', secret_file: short}", "at least 24 bytes"},
           {good + "webhook: {url: 'http://a', secret_file: absent}", "absent"},
           {good + "webhook: {url: 'http://a'}", "lacks the key 'secret_file'"}}) {
    EXPECT_THAT(
        testing::error_of(policy_from("mode: live\nhooks: [{" + hook + "}]", scratch.path())),
        AllOf(HasSubstr("policy:2: "), HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace fabricscope::recovery
