#include "agent/delivery/state_file.h"

#include <spdlog/spdlog.h>

#include "agent/agent.h"
#include "agent/delivery/sealed_file.h"
#include "common/base/files.h"

namespace fabricscope::agent {
namespace {

constexpr uint32_t kUnsealedStateFormat = 1;
constexpr uint32_t kStateFormat = 2;

}  // namespace

Result<StateFile::Content> StateFile::read(const std::filesystem::path& path) {
  const auto file = read_file(path);
  FABRICSCOPE_TRY(file);
  const auto opened = unseal(*file);
  Content content{.agents = opened ? opened->note.agents() : 0};
  if (!content.state.ParseFromString(opened ? std::string(opened->message) : *file) ||
      (!opened && content.state.format() != kUnsealedStateFormat)) {
    return fail("{} is damaged", path.string());
  }
  return content;
}

Result<StateFile> StateFile::open(const std::filesystem::path& path, const std::string& agent,
                                  Time now, uint64_t used_epoch) {
  StateFile file;
  file.path_ = path;
  if (auto content = read(path)) {
    file.content_ = std::move(*content);
  } else if (std::error_code error; std::filesystem::exists(path, error)) {
    spdlog::error("{}; probing begins once the collector has sent a plan", content.error().message);
    file.was_damaged_ = true;
  }
  wire::AgentState& state = file.content_.state;
  if (state.format() > kStateFormat) {
    return fail("{} has format {}, but this release reads up to {}; run a newer release",
                path.string(), state.format(), kStateFormat);
  }
  if (state.agent() != agent || plan_problem(state.plan())) state.clear_plan();
  state.set_format(kStateFormat);
  state.set_agent(agent);
  state.set_epoch(
      std::max({state.epoch() + 1, used_epoch + 1, static_cast<uint64_t>(to_micros(now) / 1000)}));
  file.save();
  return file;
}

void StateFile::save_plan(const wire::Plan& plan) {
  *content_.state.mutable_plan() = plan;
  save();
}

void StateFile::set_agents(uint32_t agents) {
  content_.agents = agents;
  if (agents / 2 > saved_agents_) save();
}

void StateFile::save() {
  wire::FileNote note;
  note.set_agents(saved_agents_ = content_.agents);
  const auto written =
      write_file(path_, seal(note, content_.state.SerializeAsString()), Durability::kFlushed);
  const bool was_failing = std::exchange(is_failing_, !written);
  write_failures_ += written ? 0 : 1;
  if (!written && !was_failing) {
    spdlog::error("{}; probing goes on, but a restart will need the collector",
                  written.error().message);
  }
  if (written && was_failing) spdlog::info("{} can be written again", path_.string());
}

}  // namespace fabricscope::agent
