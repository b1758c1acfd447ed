#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "deploy/hooks/names.h"

namespace fabricscope::hooks {

struct SlurmNode {
  std::string name;
  std::string host_name;
  std::string state;  // "IDLE+DRAIN"
  std::string reason;

  bool is(std::string_view flag) const {
    const std::vector<std::string> flags = split_at(state, "+");
    // Older releases write "DOWN*" for a node that does not respond.
    return std::any_of(flags.begin(), flags.end(),
                       [&](const std::string& it) { return it.starts_with(flag); });
  }
  // The name that Slurm gives a node counts for more than that of its host.
  Likeness likeness_to(const std::string& host) const {
    return std::max(host_likeness(host, name),
                    std::min(host_likeness(host, host_name), Likeness::kButForDomain));
  }
};

// From the output of `scontrol show nodes`.
std::vector<SlurmNode> read_slurm_nodes(const std::string& output);

}  // namespace fabricscope::hooks
