#include "deploy/hooks/call_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "common/base/files.h"
#include "deploy/hooks/state_table.h"

namespace fabricscope::hooks {
namespace {

// A row for each call, in the order of their first attempts.
enum CallColumn { kCallStamp, kCallActionId, kCallAction, kCallKey, kCallState, kCallAnswer };
constexpr const char* kCallOpen = "open";
constexpr const char* kCallDone = "done";
constexpr const char* kCallFailed = "failed";

Step<Descriptor> lock_folder(const Call& call) {
  std::error_code error;
  std::filesystem::create_directories(call.folder.parent_path(), error);
  ::mkdir(call.folder.c_str(), 0700);
  Descriptor lock(::open((call.folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) {
    return unsure("cannot keep state in {}: {}; choose another folder with --state-dir",
                  call.folder.string(), error ? error.message() : errno_text());
  }
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK)
      return unsure("cannot lock {}: {}", call.folder.string(), errno_text());
    if (call.time_left() <= 0s) return unsure("another call of this hook is still running");
    std::this_thread::sleep_for(20ms);
  }
  return lock;
}

}  // namespace

Outcome run_logged(const Hook& hook, const Call& call) {
  const api::HookRequest& request = call.request;
  const auto lock = lock_folder(call);
  FABRICSCOPE_STEP(lock);
  auto log = StateTable::load_recent(call.folder / "calls", kCallAnswer + 1);
  FABRICSCOPE_STEP(log);
  auto& rows = log->rows;
  const auto is_of_action = [&](const StateTable::Row& it) {
    return it[kCallActionId] == request.action_id();
  };
  auto row = std::find_if(rows.begin(), rows.end(), [&](const StateTable::Row& it) {
    return is_of_action(it) && it[kCallAction] == request.action() &&
           it[kCallKey] == request.idempotency_key();
  });
  if (row == rows.end()) {
    row = rows.insert(row, {StateTable::stamp(), request.action_id(), request.action(),
                            request.idempotency_key(), "", ""});
  }
  std::string& state = (*row)[kCallState];
  if (state == kCallDone) return (*row)[kCallAnswer];
  if (std::any_of(row + 1, rows.end(), is_of_action))
    return refused("a later call of action {} has overtaken this one", request.action_id());
  const bool was_in_doubt = std::exchange(state, kCallOpen) == kCallOpen;
  FABRICSCOPE_STEP(log->save());

  Outcome outcome = (request.action() == "apply" ? hook.apply : hook.undo)(call);
  if (outcome) {
    state = kCallDone;
    (*row)[kCallAnswer] = *outcome;
  } else if (outcome.error().kind == Setback::Kind::kUnsure) {
    return outcome;
  } else if (was_in_doubt && outcome.error().kind != Setback::Kind::kRefused) {
    return unsure("{}; an earlier attempt may have taken effect", outcome.error().message);
  } else {
    state = kCallFailed;
  }
  // If this fails, a repeat finds the call open and looks for itself.
  std::ignore = log->save();
  return outcome;
}

}  // namespace fabricscope::hooks
