#include "deploy/hooks/arguments.h"

#include <algorithm>
#include <cstdlib>

#include "common/base/text.h"
#include "common/base/version.h"

namespace fabricscope::hooks {
namespace {

constexpr uint32_t kLongestTimeoutSeconds = 3600;

constexpr const char* kContractHelp = R"(
It reads one request, as JSON, from standard input. The request says whether to apply or to undo,
so the same words serve as the analyzer's `command` and `undo_command`.

Exit status:
  0   done; standard output says what
  75  not sure, or not possible now; try again with the same idempotency key
  1   failed, and nothing was changed
  2   the request, a flag or the config is wrong, and nothing was changed
)";

std::vector<Flag> flags_of(const Hook& hook) {
  std::vector<Flag> flags = hook.flags;
  flags.push_back({"state-dir", "DIR", "Remember what was done here ($FABRICSCOPE_STATE_DIR)"});
  // The analyzer's own limit is 30 s by default.
  flags.push_back({"timeout", "SECONDS", "Give up with status 75 after this long", "25"});
  return flags;
}

std::string general_help() {
  std::string text =
      "Ready-made recovery hooks for fabricscope-analyzer.\n"
      "Usage: fabricscope-hook HOOK [FLAG...]\n"
      "       fabricscope-hook [HOOK] --help\n"
      "       fabricscope-hook --version\n\nHooks:\n";
  for (const Hook& hook : all_hooks()) text += fmt::format("  {:18}{}\n", hook.name, hook.summary);
  return text + kContractHelp;
}

std::string help_for(const Hook& hook) {
  std::string text =
      fmt::format("{}.\nUsage: fabricscope-hook {} [FLAG...]\n\nFlags:\n", hook.summary, hook.name);
  for (const Flag& flag : flags_of(hook)) {
    text += fmt::format("  --{:20}{}{}\n", flag.name + ' ' + flag.value_name, flag.help,
                        flag.usual.empty() ? "" : fmt::format(" ({})", flag.usual));
    if (!flag.choices.empty())
      text += fmt::format("{:24}One of {}\n", "", list_of(flag.choices, flag.choices.size()));
  }
  return text + kContractHelp;
}

template <class Item>
Step<Item> item_named(const std::vector<Item>& items, const std::string& name, const char* what) {
  std::vector<std::string> names;
  for (const Item& item : items) {
    if (item.name == name) return item;
    names.push_back(item.name);
  }
  const std::string hint = suggestion(name, names);
  return bad_input("there is no {} '{}'{}", what, name, hint.empty() ? "; see --help" : hint);
}

Step<> check_value(const Flag& flag, const std::string& value) {
  if (trim(value).empty()) return bad_input("--{} needs a value, {}", flag.name, flag.value_name);
  if (flag.choices.empty() || std::count(flag.choices.begin(), flag.choices.end(), value) > 0)
    return {};
  return bad_input("--{} cannot be '{}'; its choices are {}", flag.name, value,
                   list_of(flag.choices, flag.choices.size()));
}

Step<FlagValues> read_flags(const std::vector<Flag>& flags, const std::vector<std::string>& words) {
  FlagValues values;
  for (size_t at = 1; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (!word.starts_with("--")) return bad_input("'{}' is not a flag; see --help", word);
    const size_t equals = std::min(word.find('='), word.size());
    const auto flag = item_named(flags, word.substr(2, equals - 2), "flag");
    FABRICSCOPE_STEP(flag);
    if (values.contains(flag->name)) return bad_input("--{} is given twice", flag->name);
    std::string& value = values[flag->name];
    if (flag->value_name.empty()) {
      if (equals < word.size()) return bad_input("--{} takes no value", flag->name);
      continue;
    }
    if (equals < word.size()) {
      value = word.substr(equals + 1);
    } else if (++at < words.size()) {
      value = words[at];
    }
    FABRICSCOPE_STEP(check_value(*flag, value));
  }
  for (const Flag& flag : flags) {
    if (!flag.value_name.empty()) values.emplace(flag.name, flag.usual);
  }
  return values;
}

}  // namespace

Step<Arguments> read_arguments(const std::vector<std::string>& words) {
  const auto asks_for_help = [](const std::string& word) {
    return word == "--help" || word == "-h";
  };
  if (words.empty()) return bad_input("name a hook; see --help");
  if (asks_for_help(words[0])) return Arguments{.text = general_help()};
  if (words[0] == "--version")
    return Arguments{.text = fmt::format("fabricscope-hook {}\n", kVersion)};
  const auto hook = item_named(all_hooks(), words[0], "hook");
  FABRICSCOPE_STEP(hook);
  if (std::any_of(words.begin(), words.end(), asks_for_help))
    return Arguments{.text = help_for(*hook)};
  const auto flags = read_flags(flags_of(*hook), words);
  FABRICSCOPE_STEP(flags);

  const uint32_t seconds = parse_number<uint32_t>(flags->at("timeout")).value_or(0);
  if (seconds == 0 || seconds > kLongestTimeoutSeconds)
    return bad_input("--timeout must be from 1 to {} seconds", kLongestTimeoutSeconds);
  std::string state_dir = flags->at("state-dir");
  if (const char* usual = ::secure_getenv("FABRICSCOPE_STATE_DIR");
      usual != nullptr && state_dir.empty()) {
    state_dir = usual;
  }
  if (state_dir.empty())
    return bad_input("there is no state directory; set FABRICSCOPE_STATE_DIR or pass --state-dir");
  return Arguments{*hook, *flags, state_dir, std::chrono::seconds(seconds)};
}

}  // namespace fabricscope::hooks
