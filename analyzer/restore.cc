#include "analyzer/restore.h"

#include "analyzer/archive/archive.h"
#include "analyzer/incidents/store.h"
#include "analyzer/job_history/job_history.h"
#include "analyzer/on_call/watch_log.h"
#include "analyzer/recovery/journal.h"
#include "analyzer/ticket/hardware_log.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// The limits count only the actions that the journal knows, and it may return what is out again.
Result<> pause_restored(recovery::Journal journal) {
  stored::Controls& controls = journal.controls();
  if (controls.has_paused()) return {};
  api::RecoveryStatus::Stop& paused = *controls.mutable_paused();
  *paused.mutable_since() = to_timestamp(wall_time());
  paused.set_by("A restore");
  paused.set_reason("the journal is from a backup, and lacks what hooks have done since");
  controls.set_revision(controls.revision() + 1);
  return journal.commit();
}

Result<> open_restored(const std::filesystem::path& folder) {
  // Nothing is dropped until they are saved.
  constexpr Duration kAnyRetention = 24h;
  FABRICSCOPE_TRY(IncidentStore::open(folder / "analyzer.db").and_then(&IncidentStore::load));
  FABRICSCOPE_TRY(JobHistory::open(folder / "jobs.db", kAnyRetention));
  FABRICSCOPE_TRY(WatchLog::open(folder / "watch.db", kAnyRetention));
  FABRICSCOPE_TRY(ticket::HardwareLog::open(folder / "hardware.db"));
  FABRICSCOPE_TRY(archive::Archive::Files::open(folder));
  // The analyzer that was backed up may still be acting, and this one must not pass for it.
  std::error_code error;
  std::filesystem::remove(folder / "duty.state", error);
  if (error) return fail("cannot remove {}: {}", (folder / "duty.state").string(), error.message());
  return recovery::Journal::open(folder / "recovery.db").and_then(pause_restored);
}

}  // namespace

backup::Keeping keeping_of_data() { return {"fabricscope-analyzer", "analyzer.db", open_restored}; }

}  // namespace fabricscope::analyzer
