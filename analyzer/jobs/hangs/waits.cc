#include "analyzer/jobs/hangs/waits.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace fabricscope::jobs {
namespace {

// A sender can run ahead of its receiver by NCCL's buffer, which has NCCL_STEPS slots.
constexpr int64_t kBufferedCollectives = 8;

struct GroupMember {
  uint32_t rank = 0;
  const RankProgress* dump = nullptr;
  const GroupProgress* progress = nullptr;
  bool known = false;  // whether the two numbers are
  int64_t entered = 0;
  int64_t finished = 0;

  const RankOperation* open() const {
    return progress != nullptr && progress->open ? &*progress->open : nullptr;
  }
};

// What must be the same on every member. Shapes may differ as long as the elements do not.
std::string call_text(const RankOperation& call) {
  const std::string_view family = collective_family(call.name);
  if (family.empty() || family == "gather" || family == "scatter") return std::string(family);
  if (family == "alltoall") return fmt::format("{} of {}", family, call.dtype);
  return fmt::format("{} of {} {}", family, call.elements, call.dtype);
}

class WaitFinder {
 public:
  WaitFinder(const RankDumps& dumps, const ProcessGroups& groups)
      : dumps_(dumps), groups_(groups) {}

  WaitGraph find() {
    std::set<uint32_t> listed;
    for (const auto& [rank, dump] : dumps_) {
      graph_.world_size = std::max(graph_.world_size, rank + 1);
      listed.insert(dump.groups.begin(), dump.groups.end());
      for (const GroupProgress& it : dump.progress) recorded_[it.group][rank] = &it;
    }
    for (const uint32_t group : listed) {
      for (const uint32_t rank : groups_[group].members) {
        graph_.world_size = std::max(graph_.world_size, rank + 1);
      }
    }
    graph_.size_is_stated = std::any_of(listed.begin(), listed.end(), [&](uint32_t group) {
      return groups_[group].members.size() == graph_.world_size;
    });
    std::map<uint32_t, std::vector<GroupMember>> members;
    for (const auto& [group, recorded] : recorded_) {
      std::vector<GroupMember> all = members_of(group);
      if (add_mismatch(group, all)) continue;
      find_outdated(all);
      find_stalls(group, all);
      members[group] = std::move(all);
    }
    for (const auto& [group, all] : members) add_collective(group, all);
    add_transfers();
    return std::move(graph_);
  }

 private:
  std::vector<GroupMember> members_of(uint32_t group) {
    const auto& recorded = recorded_[group];
    std::vector<uint32_t> ranks = groups_[group].members;
    if (ranks.empty() && groups_[group].name == "0") {
      ranks.resize(graph_.world_size);
      std::iota(ranks.begin(), ranks.end(), 0);
    }
    const bool unlisted = ranks.empty();
    // Only entries tie a pg_id to a group, so a rank with none borrows the tie of one like it.
    std::map<uint64_t, int64_t> pg_ids;
    bool has_transfers = false;
    for (const auto& [rank, progress] : recorded) {
      if (unlisted) ranks.push_back(rank);
      pg_ids[dumps_.at(rank).layout] = progress->pg_id;
      has_transfers |= progress->has_transfers;
    }
    if (has_transfers) pg_ids.clear();
    std::vector<GroupMember> members;
    members.reserve(ranks.size());
    for (const uint32_t rank : ranks) {
      GroupMember& member = members.emplace_back(GroupMember{rank});
      const auto dump = dumps_.find(rank);
      if (dump == dumps_.end()) continue;
      member.dump = &dump->second;
      if (const auto it = recorded.find(rank); it != recorded.end()) {
        member = {rank, member.dump, it->second, true, it->second->entered, it->second->finished};
      } else if (const auto id = pg_ids.find(member.dump->layout); id != pg_ids.end()) {
        take_counters(id->second, member);
      }
    }
    return members;
  }

  static void take_counters(int64_t pg_id, GroupMember& member) {
    for (const FlightDump::Counters& it : member.dump->counters) {
      if (it.pg_id != pg_id || it.enqueued < 0) continue;
      member = {member.rank, member.dump, nullptr, true, it.enqueued, it.completed};
    }
  }

  static const RankOperation* oldest_open(const std::vector<GroupMember>& members) {
    const RankOperation* oldest = nullptr;
    for (const GroupMember& it : members) {
      if (it.open() == nullptr) continue;
      if (oldest == nullptr || it.open()->seq < oldest->seq) oldest = it.open();
    }
    return oldest;
  }

  bool add_mismatch(uint32_t group, const std::vector<GroupMember>& members) {
    const RankOperation* oldest = oldest_open(members);
    if (oldest == nullptr) return false;
    std::map<std::string, std::vector<uint32_t>> calls;
    for (const GroupMember& it : members) {
      if (it.progress == nullptr) continue;
      // The one that asked for less may have finished.
      for (const auto* call : {&it.progress->open, &it.progress->done}) {
        if (*call && (*call)->seq == oldest->seq) calls[call_text(**call)].push_back(it.rank);
      }
    }
    calls.erase("");
    if (calls.size() < 2) return false;
    Wait& wait = graph_.waits.emplace_back(collective_wait(group, *oldest, members));
    wait.calls = std::move(calls);
    return true;
  }

  void find_outdated(const std::vector<GroupMember>& members) {
    int64_t all_entered = 0;
    for (const GroupMember& it : members) {
      all_entered = std::max(all_entered, it.finished - kBufferedCollectives);
      if (it.progress != nullptr)
        all_entered = std::max(all_entered, it.progress->finished_together);
    }
    for (const GroupMember& it : members) {
      if (it.known && it.entered < all_entered) graph_.outdated.push_back(it.rank);
    }
  }

  void find_stalls(uint32_t group, const std::vector<GroupMember>& members) {
    int64_t furthest = 0;
    for (const GroupMember& it : members) furthest = std::max(furthest, it.finished);
    std::vector<const GroupMember*> behind;
    bool whole = true;
    for (const GroupMember& it : members) {
      whole &= it.dump != nullptr;
      if (it.progress == nullptr || it.progress->open_together == 0) continue;
      if (it.progress->open_together <= furthest) behind.push_back(&it);
    }
    for (const GroupMember* it : behind) {
      const int64_t seq = it->progress->open_together;
      // A transfer that stops near its end, or a rank that dies then, lets a few finish.
      if (seq == furthest && (!whole || 2 * behind.size() > members.size())) continue;
      WaitGraph::Stall& stall =
          graph_.stalled.try_emplace(it->rank, WaitGraph::Stall{group, seq}).first->second;
      stall.behind += std::min<int64_t>(furthest - seq + 1, INT32_MAX);
    }
  }

  // Without TORCH_NCCL_ENABLE_TIMING nothing is ever "started", so only a difference tells.
  static void place_entrants(const std::vector<std::pair<uint32_t, const RankOperation*>>& entrants,
                             Wait& wait) {
    const bool timed = std::any_of(entrants.begin(), entrants.end(),
                                   [](const auto& it) { return it.second->started; });
    for (const auto& [rank, call] : entrants) {
      if (call->started) {
        wait.inside.push_back(rank);
      } else if (call->first) {
        (timed ? wait.unstarted : wait.inside).push_back(rank);
      } else {
        wait.queued.push_back(rank);
      }
    }
  }

  Wait collective_wait(uint32_t group, const RankOperation& call,
                       const std::vector<GroupMember>& members) const {
    Wait wait;
    wait.group = group;
    wait.name = call.name;
    wait.seq = call.seq;
    std::vector<std::pair<uint32_t, const RankOperation*>> entrants;
    for (const GroupMember& it : members) {
      if (it.dump == nullptr) {
        wait.absent.push_back(it.rank);
      } else if (graph_.stalled.contains(it.rank)) {
        wait.stalled.push_back(it.rank);
      } else if (it.open() != nullptr && it.open()->seq == call.seq) {
        entrants.emplace_back(it.rank, it.open());
      } else if (it.known && it.finished >= call.seq) {
        ++wait.finished;
      } else if (it.known ? it.entered >= call.seq
                          : it.dump->forgotten_before_ns > call.created_ns) {
        ++wait.unknown;
      } else {
        wait.outside.push_back(it.rank);
      }
    }
    place_entrants(entrants, wait);
    return wait;
  }

  void add_collective(uint32_t group, const std::vector<GroupMember>& members) {
    std::vector<GroupMember> live = members;
    std::erase_if(live, [&](const GroupMember& it) { return graph_.stalled.contains(it.rank); });
    if (const RankOperation* oldest = oldest_open(live)) {
      graph_.waits.push_back(collective_wait(group, *oldest, members));
    }
  }

  // The two ends number their transfers apart, so they are matched by peer and direction.
  void add_transfers() {
    using Key = std::tuple<uint32_t, uint32_t, uint32_t>;  // group, sender, receiver
    std::map<Key, std::vector<std::pair<uint32_t, const RankOperation*>>> ends;
    for (const auto& [rank, dump] : dumps_) {
      if (graph_.stalled.contains(rank)) continue;
      for (const OpenTransfer& it : dump.transfers) {
        const bool sends = it.operation.name == "send";
        ends[sends ? Key(it.group, rank, it.peer) : Key(it.group, it.peer, rank)].emplace_back(
            rank, &it.operation);
      }
    }
    for (const auto& [key, entrants] : ends) {
      const auto [group, sender, receiver] = key;
      Wait& wait = graph_.waits.emplace_back();
      wait.group = group;
      wait.transfer = true;
      place_entrants(entrants, wait);
      const auto& named = entrants.back().second->first ? entrants.back() : entrants.front();
      wait.name = named.second->name;
      if (entrants.size() > 1) continue;
      const uint32_t peer = named.first == sender ? receiver : sender;
      auto& present = graph_.stalled.contains(peer) ? wait.stalled : wait.outside;
      (dumps_.contains(peer) ? present : wait.absent).push_back(peer);
    }
  }

  const RankDumps& dumps_;
  const ProcessGroups& groups_;
  std::map<uint32_t, std::map<uint32_t, const GroupProgress*>> recorded_;  // by group, then rank
  WaitGraph graph_;
};

}  // namespace

WaitGraph find_waits(const RankDumps& dumps, const ProcessGroups& groups) {
  return WaitFinder(dumps, groups).find();
}

}  // namespace fabricscope::jobs
