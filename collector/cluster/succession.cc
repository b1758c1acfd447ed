#include "collector/cluster/succession.h"

#include <map>

namespace fabricscope::collector {
namespace {

constexpr Duration kMissedAfter = 10s;
constexpr Duration kClockMayLead = 1s;

// A restart, or a claim, leaves a name's earlier rows behind.
std::vector<Member> last_of_each(std::span<const Member> members) {
  std::map<std::string, Member> by_name;
  for (const Member& it : members) {
    Member& last = by_name[it.name];
    if (it.at > last.at) last = it;
  }
  std::vector<Member> present;
  for (const auto& [name, it] : by_name) {
    if (!it.has_left) present.push_back(it);
  }
  return present;
}

}  // namespace

std::optional<uint64_t> Succession::look(std::span<const Member> members) {
  const uint64_t term = members.empty() ? 0 : members.front().term;
  std::vector<Member> owners;
  for (const Member& it : members) {
    if (it.term == term && term != 0 && !it.has_left) owners.push_back(it);
  }
  unchanged_ = owners == owners_ ? unchanged_ + 1 : 0;
  owners_ = std::move(owners);
  if (!owners_.empty() && unchanged_ < kLooksOfPatience) return std::nullopt;
  return term + 1;
}

std::vector<std::string> warnings_of(Time now, std::span<const Member> members) {
  std::vector<std::string> warnings;
  for (const Member& it : last_of_each(members)) {
    if (now - it.at > kMissedAfter) {
      warnings.push_back(
          fmt::format("The collector {} last wrote to ClickHouse at {}: it is down or cut off, or "
                      "its clock is behind.",
                      it.name, format_time(it.at)));
    } else if (it.at - now > kClockMayLead) {
      warnings.push_back(
          fmt::format("The clock of the collector {} is ahead of the owner's, which shifts its "
                      "agents' evidence.",
                      it.name));
    }
  }
  return warnings;
}

size_t count_live(Time now, std::span<const Member> members) {
  return std::ranges::count_if(last_of_each(members),
                               [&](const Member& it) { return now - it.at <= kMissedAfter; });
}

}  // namespace fabricscope::collector
