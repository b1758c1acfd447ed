#include "analyzer/recovery/policy.h"

#include <unistd.h>

#include <algorithm>

#include <openssl/evp.h>

#include "analyzer/detect/kinds.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::recovery {
namespace {

constexpr int64_t kDaySeconds = 86'400;
constexpr int64_t kMostCounted = 1'000'000;
constexpr size_t kMostHooks = 64;

void read_seconds(const YamlValue& section, const char* key, int64_t least, int64_t most,
                  Duration& target) {
  if (const auto it = section.find(key)) target = it->integer(least, most) * 1s;
}

template <class Target>
void read_count(const YamlValue& section, const char* key, int64_t least, int64_t most,
                Target& target) {
  if (const auto it = section.find(key)) target = static_cast<uint32_t>(it->integer(least, most));
}

bool read_mode(const YamlValue& value) { return value.one_of({"dry_run", "live"}) == "live"; }

std::vector<std::string> read_choices(const YamlValue& list, const char* what,
                                      const std::vector<std::string>& choices) {
  std::vector<std::string> chosen;
  for (const YamlValue& it : list.items(what)) chosen.push_back(it.one_of(choices));
  if (chosen.empty()) list.refuse(fmt::format("the list must name {}", what));
  return chosen;
}

std::vector<std::string> read_command(const YamlValue& list, const std::filesystem::path& folder) {
  std::vector<std::string> argv;
  for (const YamlValue& word : list.items("a word of the command")) argv.push_back(word.text());
  if (argv.empty()) list.refuse("a command must name a program");
  if (argv[0].find('/') == std::string::npos) return argv;
  argv[0] = std::filesystem::absolute(folder / argv[0]).string();
  return argv;
}

Webhook read_webhook(const YamlValue& section, const std::filesystem::path& folder) {
  section.expect_keys({"url", "secret_file", "ca_file"});
  Webhook webhook{section.at("url").text(), folder / section.at("secret_file").text()};
  const std::string& url = webhook.url;
  const bool is_plain = std::ranges::all_of(url, [](char c) { return c > ' ' && c <= '~'; });
  // It is not quoted, since many a webhook's URL is a secret.
  if (!is_plain || !(url.starts_with("http://") || url.starts_with("https://")) ||
      url.ends_with("//")) {
    section.at("url").refuse("'url' must be such as https://HOST/PATH, with no spaces");
  }
  if (const auto key = read_webhook_key(webhook.secret_file); !key)
    section.at("secret_file").refuse(key.error().message);
  if (const auto it = section.find("ca_file")) {
    webhook.ca_file = folder / it->text();
    if (const auto read = read_file(webhook.ca_file); !read) it->refuse(read.error().message);
  }
  return webhook;
}

void read_means(const YamlValue& entry, const std::filesystem::path& folder, Hook& hook) {
  const auto command = entry.find("command");
  const auto undo = entry.find("undo_command");
  const auto webhook = entry.find("webhook");
  if (command.has_value() == webhook.has_value())
    entry.refuse(fmt::format("the hook {} needs a command or a webhook, and not both", hook.name));
  if (undo && webhook) undo->refuse("a webhook is sent its own undo, and takes no undo_command");
  if (undo && hook.effect == effect::kNotify)
    undo->refuse("a hook with effect: notify is never undone");
  if (command) hook.command = read_command(*command, folder);
  if (undo) hook.undo_command = read_command(*undo, folder);
  // It may yet be installed, and the diagnosis must not wait for that.
  for (const auto* argv : {&hook.command, &hook.undo_command}) {
    if (!argv->empty() && argv->front().starts_with('/') &&
        ::access(argv->front().c_str(), X_OK) != 0)
      hook.missing = argv->front();
  }
  if (webhook) hook.webhook = read_webhook(*webhook, folder);
  read_seconds(entry, "timeout_seconds", 1, 600, hook.timeout);
  read_count(entry, "attempts", 1, 10, hook.attempts);
}

bool can_take(const Hook& hook, const std::string& type) {
  if (hook.effect == effect::kNotify) return true;
  if (hook.effect == effect::kDisable) return type != "host" && type != "job";
  return type != "fabric_link" && type != "switch" && type != "job";
}

Hook read_hook(const YamlValue& entry, const std::filesystem::path& folder, bool live) {
  entry.expect_keys({"name", "effect", "mode", "kinds", "components", "min_confidence",
                     "for_seconds", "approval", "command", "undo_command", "webhook",
                     "timeout_seconds", "attempts"});
  Hook hook{.name = entry.at("name").text(), .live = live};
  if (hook.name.size() > 64 || printable(hook.name) != hook.name)
    entry.at("name").refuse("a hook's name must be at most 64 printable bytes");
  if (const auto it = entry.find("effect"))
    hook.effect = it->one_of({effect::kDisable, effect::kDrain, effect::kNotify});
  // The section's dry run is the switch for all.
  if (const auto it = entry.find("mode")) hook.live = read_mode(*it) && live;
  hook.kinds = read_choices(entry.at("kinds"), "a kind of incident",
                            {analyzer::kIncidentKinds.begin(), analyzer::kIncidentKinds.end()});
  if (const auto it = entry.find("components")) {
    hook.components =
        read_choices(*it, "a type of component",
                     {"link", "fabric_link", "host_link", "nic", "switch", "host", "job"});
    if (std::ranges::none_of(hook.components,
                             [&](const auto& type) { return can_take(hook, type); }))
      it->refuse(fmt::format("a hook with effect: {} could act on none of these", hook.effect));
  }
  // Below the first there could be two such suspects, and no incident claims more than the second.
  if (const auto it = entry.find("min_confidence")) hook.min_confidence = it->number(0.6, 0.999);
  read_seconds(entry, "for_seconds", 0, kDaySeconds, hook.lasting);
  if (const auto it = entry.find("approval")) hook.approval = it->boolean();
  read_means(entry, folder, hook);
  return hook;
}

Limits read_limits(const YamlValue& section) {
  section.expect_keys({"min_uplink_share", "max_links_out", "max_switches_out", "max_hosts_out",
                       "max_actions_per_hour", "cooldown_seconds", "breaker_faults",
                       "breaker_share"});
  Limits limits;
  if (const auto it = section.find("min_uplink_share")) limits.min_uplink_share = it->number(0, 1);
  read_count(section, "max_links_out", 0, kMostCounted, limits.max_links_out);
  read_count(section, "max_switches_out", 0, kMostCounted, limits.max_switches_out);
  read_count(section, "max_hosts_out", 0, kMostCounted, limits.max_hosts_out);
  read_count(section, "max_actions_per_hour", 1, kMostCounted, limits.max_actions_per_hour);
  read_seconds(section, "cooldown_seconds", 0, 7 * kDaySeconds, limits.cooldown);
  read_count(section, "breaker_faults", 2, kMostCounted, limits.breaker_faults);
  if (const auto it = section.find("breaker_share")) limits.breaker_share = it->number(0.01, 1);
  return limits;
}

}  // namespace

const Hook* Policy::find(std::string_view name) const {
  const auto found = std::ranges::find(hooks, name, &Hook::name);
  return found == hooks.end() ? nullptr : &*found;
}

Policy read_policy(const YamlValue& section, const std::filesystem::path& folder) {
  section.expect_keys({"mode", "hooks", "guards", "probation_seconds", "trial_after_seconds"});
  Policy policy;
  if (const auto it = section.find("mode")) policy.live = read_mode(*it);
  if (const auto it = section.find("guards")) policy.limits = read_limits(*it);
  read_seconds(section, "probation_seconds", 30, 7 * kDaySeconds, policy.probation);
  read_seconds(section, "trial_after_seconds", 60, kDaySeconds, policy.first_trial_after);
  const auto list = section.find("hooks");
  for (const YamlValue& entry : list ? list->items("a hook") : std::vector<YamlValue>()) {
    Hook hook = read_hook(entry, folder, policy.live);
    if (policy.find(hook.name) != nullptr)
      entry.refuse(fmt::format("there are two hooks named {}", hook.name));
    if (policy.hooks.size() == kMostHooks)
      entry.refuse(fmt::format("there are over {} hooks", kMostHooks));
    policy.hooks.push_back(std::move(hook));
  }
  return policy;
}

Result<std::string> read_webhook_key(const std::filesystem::path& path) {
  constexpr std::string_view kPrefix = "whsec_";
  constexpr int kShortestKey = 24;
  const auto content = read_file(path, 4096);
  FABRICSCOPE_TRY(content);
  std::string_view text = *content;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text = trim(text);
  if (text.starts_with(kPrefix)) text.remove_prefix(kPrefix.size());
  std::string key(text.size(), '\0');
  int length = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(key.data()),
                               reinterpret_cast<const unsigned char*>(text.data()),
                               static_cast<int>(text.size()));
  // OpenSSL decodes padding as zeros.
  length -= static_cast<int>(std::ranges::count(text, '='));
  if (length < kShortestKey) {
    return fail(
        "{} must hold a key of at least {} bytes in base64; `openssl rand -base64 32` makes one",
        path.string(), kShortestKey);
  }
  key.resize(length);
  return key;
}

}  // namespace fabricscope::recovery
