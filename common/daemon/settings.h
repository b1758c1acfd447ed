#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/config/yaml.h"
#include "common/http/url.h"

namespace fabricscope {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadInput = 2;

// One thing that an operator can set: by a key in the config file and, for some, by a flag.
struct Setting {
  std::string key;  // "data_dir"; its flag is --data-dir
  // Takes the value as text, from the flag or the file.
  std::function<Result<>(const std::string&)> parse;
  // The flag's value and meaning in --help. A setting without help has no flag.
  std::string value_name;
  std::string help;
  // For a value that is a list, a mapping or a number in a range, instead of `parse`.
  YamlReader read;
  // A relative path in the config file is taken from that file's folder.
  bool is_path = false;
  bool is_flag_only = false;  // the config file has no such key
};

Setting path_setting(std::string key, std::filesystem::path& target, std::string value_name = "",
                     std::string help = "");
Setting yaml_setting(std::string key, YamlReader read);

// Of its content. The same for all that cannot be read.
uint64_t digest_of_file(const std::filesystem::path& path);

// What every daemon can be told.
struct DaemonSettings {
  http::ListenAddress listen;
  std::filesystem::path config_file;  // set before that file is read
  std::filesystem::path data_dir;     // empty for the default
  std::filesystem::path credentials_dir;
  std::filesystem::path token_file;
  http::Url collector;  // these three are not the collector's own
  std::vector<http::Url> other_collectors;
  std::filesystem::path collector_token_file;
  std::string log_level = "info";
  bool insecure = false;
  bool check_config = false;

  std::vector<std::string> command_line;
  uint64_t config_digest = 0;  // of the file as it was read
};

struct Program {
  enum class Part : uint8_t { kCollector, kAnalyzer, kAgent };

  std::string name;  // fabricscope-collector
  std::string description;
  uint16_t default_port = 0;
  Part part = Part::kCollector;
  std::vector<Setting> settings;
  // Flags that take no value, and are not keys of the config file.
  struct Mode {
    std::string flag;
    bool* chosen;
    std::string help;
  };
  std::vector<Mode> modes;
};

// Applies the config file and then the flags. Returns an exit status when the program is to go no
// further, having printed the help, the version or what is wrong.
std::optional<int> configure(const Program& program, int argc, const char* const* argv,
                             DaemonSettings& settings);

// Prints "PROGRAM: message" on standard error and returns `status`.
int exit_with(int status, const Program& program, const Error& error);

// Under /var/lib/fabricscope for root, and the user's state folder for others.
std::filesystem::path default_data_dir(const std::string& leaf);

}  // namespace fabricscope
