#include "collector/retention.h"

#include <algorithm>

#include <spdlog/spdlog.h>

namespace fabricscope::collector {
namespace {

// Whole partitions are dropped, so one must be a small part of what is kept.
constexpr uint64_t kFewestPartitionsInLimit = 6;
// A full disk is another's doing, and is not worth what a restarted analyzer warms up on.
constexpr uint64_t kPartitionsKeptOnFullDisk = 2;
// Twice the usual. Any more of a partition's time was an outage or a jump of the clock, which ages
// nothing, or else one wrong step would empty the log.
constexpr Duration kLongestPartition = 20min;

}  // namespace

void Retention::on_partition() {
  restated_bytes_ = store_.state().newest_bytes;
  const std::vector<Time> starts = store_.partition_starts();
  if (starts.empty()) return;
  too_old_ = starts.size() - 1;
  for (Duration logged{}; too_old_ > 0 && logged < age_; --too_old_)
    logged += std::clamp(starts[too_old_] - starts[too_old_ - 1], Duration(), kLongestPartition);
}

std::optional<Retention::Cause> Retention::reason_to_drop() const {
  if (too_old_ > 0) return Cause::kAge;
  const StoreState state = store_.state();
  if (state.bytes > most_bytes_) return Cause::kSize;
  if (state.wants_room && state.partitions > kPartitionsKeptOnFullDisk) return Cause::kDisk;
  return std::nullopt;
}

// One at a time, since what a store says of its size may take a commit to follow.
void Retention::enforce(Time now) {
  const auto cause = reason_to_drop();
  if (!cause || !store_.drop_oldest().value_or(false)) return;
  ++dropped_[static_cast<size_t>(*cause)];
  if (cause == Cause::kAge) {
    --too_old_;
    cut_short_by_.reset();
    return;
  }
  if (std::exchange(cut_short_by_, cause) == cause) return;
  if (const auto text = warning(now)) spdlog::warn("{}", *text);
}

bool Retention::wants_partition() const {
  return store_.state().newest_bytes >
         std::max(most_bytes_ / kFewestPartitionsInLimit, 2 * restated_bytes_);
}

std::optional<std::string> Retention::warning(Time now) const {
  const StoreState state = store_.state();
  if (state.bytes > most_bytes_ && state.partitions <= 1) {
    return "The evidence log is larger than retention_gigabytes, with nothing left to drop. Raise "
           "it in the collector's config.";
  }
  const Duration kept = now - state.oldest.value_or(now);
  if (!cut_short_by_ || kept >= age_) return std::nullopt;
  return fmt::format(
      "The evidence log holds {} of the {} minutes that retention_hours asks for, {}.", kept / 1min,
      age_ / 1min,
      cut_short_by_ == Cause::kSize ? "because it has reached retention_gigabytes"
                                    : "because the collector's disk has been full");
}

}  // namespace fabricscope::collector
