#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/acceptance/rules.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace fabricscope::cli {

// What is not given keeps the default of acceptance::Rules.
struct AcceptArguments {
  std::vector<std::string> hosts;
  std::string length;
  std::vector<std::string> required;
  std::vector<std::string> ignored;
  bool no_uplinks = false;
  bool all = false;
  std::optional<std::string> speed;
  std::optional<std::string> most_errors;
  std::optional<std::string> most_pre_fec_ber;
  std::optional<std::string> most_flaps;
  std::optional<std::string> least_load;
  std::optional<std::string> loss_ruled_out;
  std::optional<std::string> least_confidence;
  std::optional<std::string> longest_gap;
};

void add_accept_options(CLI::App& command, AcceptArguments& arguments);
Result<acceptance::Rules> rules_of(const AcceptArguments& arguments);

}  // namespace fabricscope::cli
