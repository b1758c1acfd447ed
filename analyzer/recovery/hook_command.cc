#include <sysexits.h>

#include "analyzer/recovery/hooks.h"
#include "common/process/command.h"

namespace fabricscope::recovery {

HookOutcome run_hook_command(const HookCall& call, const std::string& json,
                             const std::filesystem::path& state_dir, const std::stop_token& stop) {
  constexpr size_t kOutputKept = 4096;
  const Hook& hook = *call.hook;
  const std::vector<std::string>& argv = is_apply(call.request) ? hook.command : hook.undo_command;
  if (argv.empty()) return {HookOutcome::kFailed, "the hook no longer has an undo_command"};
  const auto end = run_command({.argv = argv,
                                .limit = hook.timeout,
                                .most_bytes = kOutputKept,
                                .settings = {"FABRICSCOPE_STATE_DIR=" + state_dir.string()},
                                .input = json,
                                .keeps_the_end = true},
                               stop);
  if (!end) return {HookOutcome::kFailed, end.error().message};
  if (end->status == 0) return {HookOutcome::kDone, last_line(end->output)};
  return {end->status.value_or(EX_TEMPFAIL) == EX_TEMPFAIL ? HookOutcome::kInDoubt
                                                           : HookOutcome::kFailed,
          end->problem};
}

}  // namespace fabricscope::recovery
