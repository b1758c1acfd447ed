#pragma once

#include <filesystem>
#include <string>

#include "common/base/result.h"
#include "common/base/time.h"
#include "proto/agent.pb.h"

namespace fabricscope::agent {

// The agent's epoch and its last plan, key included, so that a restart needs no collector. A file
// that is damaged or cannot be written is logged and counted, and stops nothing.
class StateFile {
 public:
  struct Content {
    wire::AgentState state;
    uint32_t agents = 0;  // in the fleet; 0 if that is not known
  };

  // Changes nothing. Fails if the file cannot be read or is damaged.
  static Result<Content> read(const std::filesystem::path& path);

  // Begins a new epoch, greater than the last and than `used_epoch` even if the clock has gone
  // back. A plan that was made for another name is left out: the collector will send one. Fails
  // only for a file of a newer format.
  static Result<StateFile> open(const std::filesystem::path& path, const std::string& agent,
                                Time now, uint64_t used_epoch = 0);

  void save_plan(const wire::Plan& plan);
  // It is saved with the next plan, unless it has changed much.
  void set_agents(uint32_t agents);

  const wire::AgentState& state() const { return content_.state; }
  uint32_t agents() const { return content_.agents; }
  bool was_damaged() const { return was_damaged_; }
  uint64_t write_failures() const { return write_failures_; }

 private:
  void save();

  std::filesystem::path path_;
  Content content_;
  uint32_t saved_agents_ = 0;
  bool was_damaged_ = false;
  bool is_failing_ = false;
  uint64_t write_failures_ = 0;
};

}  // namespace fabricscope::agent
