// `fabricscope doctor`: the agent knows what it needs of a host, so this becomes the agent.
#include <unistd.h>

#include <filesystem>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "common/daemon/settings.h"

namespace fabricscope::cli {

int run_doctor(const Arguments& arguments) {
  const std::string name = "fabricscope-agent";
  std::error_code error;
  const std::filesystem::path beside =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / name;
  const bool is_beside = !error && std::filesystem::exists(beside, error);

  std::vector<std::string> words = {is_beside ? beside.string() : name, "--doctor"};
  if (arguments.json) words.emplace_back("--json");
  if (arguments.check) words.emplace_back("--check");
  words.insert(words.end(), arguments.agent_flags.begin(), arguments.agent_flags.end());
  std::vector<char*> argv(words.size() + 1, nullptr);
  for (size_t at = 0; at < words.size(); ++at) argv[at] = words[at].data();
  ::execvp(argv[0], argv.data());
  if (is_beside || errno != ENOENT)
    return complain(kExitFailure, fmt::format("cannot run {}: {}", words[0], errno_text()));
  return complain(
      kExitFailure,
      "there is no fabricscope-agent beside this program or on PATH; the doctor checks "
      "the host that it runs on, so install the agent here, or run it on a host with one");
}

}  // namespace fabricscope::cli
