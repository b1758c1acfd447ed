#pragma once

#include <filesystem>
#include <string>

#include "common/base/result.h"
#include "common/base/time.h"
#include "proto/agent.pb.h"

namespace fabricscope::agent {

// The agent's epoch and its last plan, key included, so that a restart needs no collector.
class StateFile {
 public:
  // Begins a new epoch, greater than the last even if the clock has gone back. A plan that is
  // damaged, or was made for another name, is left out: the collector will send one.
  static Result<StateFile> open(const std::filesystem::path& path, const std::string& agent,
                                Time now);

  Result<> save_plan(const wire::Plan& plan);
  const wire::AgentState& state() const { return state_; }

 private:
  Result<> save() const;

  std::filesystem::path path_;
  wire::AgentState state_;
};

}  // namespace fabricscope::agent
