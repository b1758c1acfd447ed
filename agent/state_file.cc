#include "agent/state_file.h"

#include <spdlog/spdlog.h>

#include "agent/agent.h"
#include "common/base/files.h"

namespace fabricscope::agent {
namespace {

constexpr uint32_t kStateFormat = 1;

}  // namespace

Result<StateFile> StateFile::open(const std::filesystem::path& path, const std::string& agent,
                                  Time now) {
  StateFile file;
  file.path_ = path;
  wire::AgentState& state = file.state_;
  if (std::filesystem::exists(path)) {
    const auto content = read_file(path);
    FABRICSCOPE_TRY(content);
    if (!state.ParseFromString(*content) || state.format() == 0) {
      spdlog::warn("{} is damaged; starting without a plan", path.string());
      state.Clear();
    }
  }
  if (state.format() > kStateFormat) {
    return fail("{} has format {}, but this release reads up to {}; run a newer release",
                path.string(), state.format(), kStateFormat);
  }
  if (state.agent() != agent || plan_problem(state.plan())) state.clear_plan();
  state.set_format(kStateFormat);
  state.set_agent(agent);
  state.set_epoch(std::max(state.epoch() + 1, static_cast<uint64_t>(to_micros(now) / 1000)));
  FABRICSCOPE_TRY(file.save());
  return file;
}

Result<> StateFile::save_plan(const wire::Plan& plan) {
  *state_.mutable_plan() = plan;
  return save();
}

Result<> StateFile::save() const {
  return write_file(path_, state_.SerializeAsString(), Durability::kFlushed);
}

}  // namespace fabricscope::agent
