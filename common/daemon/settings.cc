#include "common/daemon/settings.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include <CLI/CLI.hpp>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/http/url_list.h"
#include "common/security/tokens.h"

namespace fabricscope {
namespace {

std::string flag_of(const Setting& setting) {
  std::string flag = "--" + setting.key;
  std::replace(flag.begin(), flag.end(), '_', '-');
  return flag;
}

// The file is read here only so that a fault in it is told with the line that names it.
Setting token_setting(std::string key, std::filesystem::path& target) {
  const auto parse = [&target](const std::string& path) {
    return security::read_tokens(path).map([&](const auto& /*tokens*/) { target = path; });
  };
  return {.key = std::move(key), .parse = parse, .is_path = true};
}

Result<> set_collectors(std::string_view list, DaemonSettings& settings) {
  const auto urls = http::parse_urls(list);
  FABRICSCOPE_TRY(urls);
  settings.collector = urls->front();
  settings.other_collectors.assign(urls->begin() + 1, urls->end());
  return {};
}

std::vector<Setting> collector_settings(DaemonSettings& settings) {
  const auto parse = [&](const std::string& text) { return set_collectors(text, settings); };
  const auto read = [parse](const YamlValue& value) {
    std::string text;
    for (const YamlValue& it : value.is_list() ? value.items("a URL") : std::vector{value})
      text += (text.empty() ? "" : ",") + it.text();
    if (const auto set = parse(text); !set) value.refuse("collector: " + set.error().message);
  };
  return {
      {"collector", parse, "URL",
       fmt::format("The collector, or several with commas ({})", http::kDefaultCollectorUrl), read},
      token_setting("collector_token_file", settings.collector_token_file)};
}

std::vector<Setting> shared_settings(DaemonSettings& settings) {
  const auto listen = [&](const std::string& text) {
    return http::ListenAddress::parse(text).map([&](auto address) { settings.listen = address; });
  };
  const auto log_level = [&](const YamlValue& value) {
    settings.log_level = value.one_of({"debug", "info", "warning", "error"});
  };
  return {
      {"listen", listen, "ADDR:PORT", fmt::format("Serve HTTP here ({})", settings.listen.text())},
      path_setting("data_dir", settings.data_dir, "DIR",
                   "Keep state here (under /var/lib/fabricscope or ~/.local/state)"),
      path_setting("credentials_dir", settings.credentials_dir, "DIR",
                   "Use TLS and tokens, from this folder of `fabricscope ca init`"),
      token_setting("token_file", settings.token_file),
      yaml_setting("insecure",
                   [&](const YamlValue& value) { settings.insecure = value.boolean(); }),
      yaml_setting("log_level", log_level),
  };
}

Result<> apply_file(const std::filesystem::path& path, const std::vector<Setting>& settings,
                    const std::map<std::string, std::string>& flags) {
  return read_yaml_file(path, [&](const YamlValue& root) {
    std::vector<std::string> keys;
    keys.reserve(settings.size());
    for (const Setting& setting : settings) {
      if (!setting.is_flag_only) keys.push_back(setting.key);
    }
    root.expect_keys(keys);
    for (const Setting& setting : settings) {
      const auto value = root.find(setting.key);
      if (!value || flags.contains(setting.key)) continue;
      if (setting.read) {
        setting.read(*value);
        continue;
      }
      const std::string text = value->text();
      const auto parsed =
          setting.parse(setting.is_path ? (path.parent_path() / text).string() : text);
      if (!parsed) value->refuse(fmt::format("{}: {}", setting.key, parsed.error().message));
    }
  });
}

Result<> apply_flags(const std::vector<Setting>& settings,
                     const std::map<std::string, std::string>& flags) {
  for (const Setting& setting : settings) {
    const auto given = flags.find(setting.key);
    if (given == flags.end()) continue;
    if (given->second.empty()) return fail("{} is empty", flag_of(setting));
    if (const auto parsed = setting.parse(given->second); !parsed) {
      return fail("{}: {}", flag_of(setting), parsed.error().message);
    }
  }
  return {};
}

Result<> check_exposure(const Program& program, const DaemonSettings& settings) {
  if (settings.listen.address.is_loopback() || settings.insecure || !settings.token_file.empty())
    return {};
  // An agent serves only its metrics, and its credentials are for the collector.
  const bool is_agent = program.part == Program::Part::kAgent;
  if (is_agent == settings.credentials_dir.empty()) return {};
  return fail(
      "refusing to listen on {}, beyond loopback, with no credentials: set {} in the config file, "
      "or pass --insecure to let in everyone who can reach that address",
      settings.listen.text(), is_agent ? "token_file" : "credentials_dir or token_file");
}

}  // namespace

Setting path_setting(std::string key, std::filesystem::path& target, std::string value_name,
                     std::string help) {
  const auto parse = [&target](const std::string& text) -> Result<> {
    target = text;
    return {};
  };
  return {std::move(key), parse, std::move(value_name), std::move(help), {}, true};
}

Setting yaml_setting(std::string key, YamlReader read) {
  return {.key = std::move(key), .read = std::move(read)};
}

uint64_t digest_of_file(const std::filesystem::path& path) {
  // Reading a pipe would leave nothing for whoever needs its text.
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(path, unreadable)) return 0;
  return read_file(path).map(stable_hash).value_or(0);
}

std::optional<int> configure(const Program& program, int argc, const char* const* argv,
                             DaemonSettings& settings) {
  settings.listen = {*IpAddress::parse("127.0.0.1"), program.default_port};
  settings.collector = *http::Url::parse(http::kDefaultCollectorUrl);
  settings.command_line.assign(argv, argv + argc);
  std::vector<Setting> all;
  if (program.part != Program::Part::kCollector) all = collector_settings(settings);
  all.insert(all.end(), program.settings.begin(), program.settings.end());
  for (Setting& setting : shared_settings(settings)) all.push_back(std::move(setting));

  CLI::App app(program.description, program.name);
  app.get_formatter()->column_width(32);
  app.set_version_flag("--version", fmt::format("{} {}", program.name, kVersion));
  std::string config_file;
  app.add_option("--config", config_file, "Read settings from this YAML file; flags win")
      ->type_name("FILE");
  app.add_flag("--check-config", settings.check_config, "Check the settings and exit");
  std::map<std::string, std::string> flags;
  for (const Setting& setting : all) {
    if (setting.help.empty()) continue;
    const auto remember = [&flags, key = setting.key](const std::string& text) {
      flags[key] = text;
    };
    app.add_option_function<std::string>(flag_of(setting), remember, setting.help)
        ->type_name(setting.value_name);
  }
  for (const Program::Mode& mode : program.modes) app.add_flag(mode.flag, *mode.chosen, mode.help);
  bool insecure = false;
  app.add_flag("--insecure", insecure, "Allow listening beyond loopback without a token");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    return exit_with(kExitBadInput, program, {fmt::format("{}; see --help", error.what())});
  }

  Result<> result;
  settings.config_file = config_file;
  settings.config_digest = digest_of_file(config_file);
  if (app.count("--config") > 0) result = apply_file(config_file, all, flags);
  settings.insecure = settings.insecure || insecure;
  if (result) result = apply_flags(all, flags);
  if (result) result = check_exposure(program, settings);
  if (!result) return exit_with(kExitBadInput, program, result.error());
  return std::nullopt;
}

int exit_with(int status, const Program& program, const Error& error) {
  fmt::print(stderr, "{}: {}\n", program.name, printable(error.message));
  return status;
}

std::filesystem::path default_data_dir(const std::string& leaf) {
  std::filesystem::path base = "/var/lib";
  if (::geteuid() != 0) {
    if (const char* state = ::secure_getenv("XDG_STATE_HOME"); state != nullptr && *state == '/') {
      base = state;
    } else if (const char* home = ::secure_getenv("HOME")) {
      base = std::filesystem::path(home) / ".local/state";
    }
  }
  return base / "fabricscope" / leaf;
}

}  // namespace fabricscope
