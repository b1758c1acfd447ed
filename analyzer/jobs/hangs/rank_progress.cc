#include "analyzer/jobs/hangs/rank_progress.h"

#include <algorithm>
#include <array>
#include <set>

#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

constexpr size_t kLongestDumpWord = 80;

// "send" of "nccl:send 3->2".
std::string_view operation_name(const FlightEntry& entry) {
  const std::string_view name = entry.name.substr(entry.name.find(':') + 1);
  return name.substr(0, std::min(name.find(' '), kLongestDumpWord));
}

bool is_transfer(const FlightEntry& entry) {
  const std::string_view name = operation_name(entry);
  return name == "send" || name == "recv";
}

// The root of a broadcast, say, can finish before the others have begun.
bool needs_every_member(const FlightEntry& entry) {
  const std::string_view family = collective_family(operation_name(entry));
  return family.starts_with("all") || family == "reducescatter";
}

struct EntryFate {
  bool finished = false;
  bool timed_out = false;
  bool started = false;
  bool collective = false;
  size_t batch = 0;  // the index of the entry that stands for it
};

EntryFate own_fate(const FlightEntry& entry, size_t index) {
  // An abort ends the kernel, which can then be recorded as completed.
  const bool overdue = entry.timeout_ms > 0 && entry.created_ns > 0 &&
                       (entry.completed_ns - entry.created_ns) / 1'000'000 >= entry.timeout_ms;
  // Gloo has no GPU events from which to learn a state.
  const bool finished =
      (entry.completed && !overdue) || (entry.retired && entry.name.starts_with("gloo:"));
  return {finished, !finished && (entry.retired || overdue), entry.started || entry.completed,
          !entry.p2p && !is_transfer(entry), index};
}

using CountersById = std::map<int64_t, FlightDump::Counters>;

// The parts of a batch never change state, so they take that of the "coalesced" entry after them.
std::vector<EntryFate> entry_fates(const std::vector<FlightEntry>& entries,
                                   CountersById& counters) {
  const bool only_unfinished =
      std::none_of(entries.begin(), entries.end(), [](const auto& it) { return it.completed; });
  std::vector<EntryFate> fates(entries.size());
  size_t batch = 0;  // none, since the first entry can have no parts before it
  for (size_t i = entries.size(); i-- > 0;) {
    const FlightEntry& entry = entries[i];
    fates[i] = own_fate(entry, i);
    if (batch > 0 && is_transfer(entry) && !entry.completed &&
        entry.group == entries[batch].group &&
        (entry.p2p_seq == entries[batch - 1].p2p_seq ||
         (fates[batch].finished && !only_unfinished))) {
      fates[batch].collective = false;
      fates[i] = fates[batch];
      continue;
    }
    batch = 0;
    if (operation_name(entry) == "coalesced") {
      batch = i;
      if (i == 0) fates[i].collective = false;  // its parts may have been overwritten
    } else if (only_unfinished && is_transfer(entry)) {
      // Such a dump leaves out the entry of a batch that has finished, and keeps its parts.
      const FlightDump::Counters& last = counters[entry.pg_id];
      fates[i].finished |= entry.p2p_seq <= last.completed && last.completed <= last.enqueued;
    }
  }
  return fates;
}

class DumpSummary {
 public:
  DumpSummary(const FlightDump& dump, ProcessGroups& groups) : dump_(dump), groups_(groups) {}

  Result<RankProgress> make(uint32_t rank) {
    out_.rank = rank;
    out_.counters = dump_.counters;
    out_.layout = dump_.groups.size();
    for (const FlightDump::Counters& it : dump_.counters) {
      counters_[it.pg_id] = it;
      out_.layout += stable_hash(std::to_string(it.pg_id));
    }
    for (const FlightDump::Group& it : dump_.groups) FABRICSCOPE_TRY(join(it));
    fates_ = entry_fates(dump_.entries, counters_);
    for (size_t i = 0; i < fates_.size(); ++i) FABRICSCOPE_TRY(count(i));
    for (size_t i = 0; i < fates_.size(); ++i) note_if_open(i);
    for (auto& [name, track] : tracks_) {
      if (track.used) close(track);
    }
    out_.moving &= any_retired_;  // else there is no watchdog
    return std::move(out_);
  }

 private:
  struct Track {
    GroupProgress progress;
    const FlightEntry* done = nullptr;
    bool used = false;
  };

  Result<> join(const FlightDump::Group& group) {
    const Result<uint32_t> id = groups_.id_of(group);
    if (!id) return fail(id.error());
    tracks_[group.name].progress.group = *id;
    out_.groups.push_back(*id);
    if (group.name == "0") out_.world_size = static_cast<uint32_t>(groups_[*id].members.size());
    return {};
  }

  static RankOperation operation(const FlightEntry& entry, int64_t seq) {
    return {seq, printable(operation_name(entry)),
            printable(entry.dtype.substr(0, kLongestDumpWord)), entry.elements, entry.created_ns};
  }

  Result<> count(size_t i) {
    const FlightEntry& entry = dump_.entries[i];
    if (entry.group.empty()) return fail("entry {} names no process group", entry.record_id);
    if (!tracks_.contains(entry.group)) FABRICSCOPE_TRY(join({entry.group, {}, {}}));
    Track& track = tracks_[entry.group];
    GroupProgress& progress = track.progress;
    track.used = true;
    progress.pg_id = entry.pg_id;
    progress.entered = std::max(progress.entered, entry.collective_seq);
    progress.has_transfers |= entry.p2p_seq > 0 || !fates_[i].collective;
    out_.newest_ns = std::max(out_.newest_ns, entry.created_ns);
    out_.timeout_ms = std::max(out_.timeout_ms, entry.timeout_ms);
    out_.moving |= entry.completed && !entry.retired;
    any_retired_ |= entry.retired;
    if (entry.completed && dump_.entries[0].record_id > 0) {
      out_.forgotten_before_ns = dump_.entries[0].created_ns;
    }
    if (fates_[i].collective && fates_[i].finished) {
      track.done = &entry;
      progress.finished = entry.collective_seq;
      if (needs_every_member(entry)) progress.finished_together = entry.collective_seq;
    }
    return {};
  }

  void note_if_open(size_t i) {
    const FlightEntry& entry = dump_.entries[i];
    const EntryFate& fate = fates_[i];
    if (fate.finished || (!fate.collective && !is_transfer(entry))) return;
    Track& track = tracks_[entry.group];
    GroupProgress& progress = track.progress;
    // A group's collectives run in order.
    if (fate.collective && track.done != nullptr && entry.collective_seq <= progress.finished)
      return;
    if (!out_.busy) first_batch_ = fate.batch;
    out_.busy = true;
    // The parts of a batch of collectives share its number, and are retired early.
    const bool part = fate.collective && i + 1 < fates_.size() && fates_[i + 1].collective &&
                      dump_.entries[i + 1].group == entry.group &&
                      dump_.entries[i + 1].collective_seq == entry.collective_seq;
    out_.timed_out |= fate.timed_out && !part;
    const auto open = [&](int64_t seq) {
      RankOperation made = operation(entry, seq);
      made.first = fate.batch == first_batch_;
      made.started = fate.started;
      return made;
    };
    if (fate.collective) {
      if (!progress.open) progress.open = open(entry.collective_seq);
      if (progress.open_together == 0 && needs_every_member(entry)) {
        progress.open_together = entry.collective_seq;
      }
    } else if (const auto peer = peer_of(entry, progress.group)) {
      if (!seen_.emplace(progress.group, *peer, operation_name(entry)).second) return;
      out_.transfers.push_back({progress.group, *peer, open(entry.p2p_seq)});
    }
  }

  // "send 3->2" and "recv 3<-2" both end in the peer's place in the group.
  std::optional<uint32_t> peer_of(const FlightEntry& entry, uint32_t group) const {
    const auto place = parse_number<uint32_t>(entry.name.substr(entry.name.find_last_of(">-") + 1));
    const std::vector<uint32_t>& members = groups_[group].members;
    if (members.empty() && entry.group == "0") return place;
    if (!place || *place >= members.size()) return std::nullopt;
    return members[*place];
  }

  void close(Track& track) {
    GroupProgress& progress = track.progress;
    if (track.done != nullptr) progress.done = operation(*track.done, track.done->collective_seq);
    if (!progress.open) {
      progress.finished = progress.entered;
    } else if (!progress.has_transfers) {
      const int64_t counted = std::min(counters_[progress.pg_id].completed, progress.open->seq - 1);
      progress.finished = std::max(progress.finished, counted);
    }
    out_.progress.push_back(std::move(progress));
  }

  const FlightDump& dump_;
  ProcessGroups& groups_;
  RankProgress out_;
  CountersById counters_;
  std::map<std::string_view, Track> tracks_;
  std::vector<EntryFate> fates_;
  std::set<std::tuple<uint32_t, uint32_t, std::string_view>> seen_;
  size_t first_batch_ = 0;
  bool any_retired_ = false;
};

}  // namespace

Result<uint32_t> ProcessGroups::id_of(const FlightDump::Group& group) {
  auto& by_members = ids_[std::string(group.name)];
  if (const auto it = by_members.find(group.ranks); it != by_members.end()) return it->second;
  const std::string name = printable(group.name.substr(0, kLongestDumpWord));
  auto members = parse_group_ranks(group.ranks);
  if (!members) return fail("the members of group {} are not a list of ranks", name);
  const auto id = static_cast<uint32_t>(groups_.size());
  groups_.push_back(
      {name, printable(group.description.substr(0, kLongestDumpWord)), std::move(*members)});
  by_members.emplace(group.ranks, id);
  return id;
}

Result<RankProgress> summarize_dump(uint32_t rank, const FlightDump& dump, ProcessGroups& groups) {
  return DumpSummary(dump, groups).make(rank);
}

std::string_view collective_family(std::string_view name) {
  std::array<char, kLongestDumpWord> letters;
  name = name.substr(0, kLongestDumpWord);
  const std::string_view joined(letters.data(),
                                std::remove_copy(name.begin(), name.end(), letters.data(), '_'));
  for (const std::string_view family : {"allreduce", "allgather", "reducescatter", "alltoall",
                                        "broadcast", "reduce", "gather", "scatter"}) {
    if (joined.starts_with(family)) return family;
  }
  return {};
}

}  // namespace fabricscope::jobs
