#include "common/sqlite/faults.h"

#include <filesystem>
#include <mutex>

namespace fabricscope::sqlite {
namespace {

constexpr std::string_view kRemedyForFull = "free some space there, and writing resumes by itself";
constexpr std::string_view kRemedyForDamage =
    "stop the daemon, and either restore a backup with --restore, or move this file and its -wal "
    "aside to begin without what it held";

struct FaultTally {
  std::mutex mutex;
  decltype(fault_counts()) counts;
};

FaultTally& fault_tally() {
  static FaultTally tally;
  return tally;
}

void count_fault(const std::string& path, Fault fault, uint64_t times) {
  FaultTally& tally = fault_tally();
  const std::scoped_lock lock(tally.mutex);
  tally.counts[std::filesystem::path(path).filename()][static_cast<size_t>(fault)] += times;
}

}  // namespace

Error note_fault(const std::string& path, Fault fault, std::string_view detail) {
  count_fault(path, fault, 1);
  if (fault == Fault::kFull)
    return {fmt::format("{}: the disk is full ({}); {}", path, detail, kRemedyForFull)};
  if (fault == Fault::kDamaged)
    return {fmt::format("{} is damaged ({}); {}", path, detail, kRemedyForDamage)};
  return {fmt::format("{}: {}", path, detail)};
}

Fault fault_of(const Error& error) {
  if (error.message.ends_with(kRemedyForFull)) return Fault::kFull;
  return error.message.ends_with(kRemedyForDamage) ? Fault::kDamaged : Fault::kOther;
}

void note_database(const std::string& path) { count_fault(path, Fault::kOther, 0); }

std::map<std::string, std::array<uint64_t, kFaultNames.size()>> fault_counts() {
  FaultTally& tally = fault_tally();
  const std::scoped_lock lock(tally.mutex);
  return tally.counts;
}

}  // namespace fabricscope::sqlite
