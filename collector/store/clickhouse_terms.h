#pragma once

#include <optional>
#include <vector>

#include "collector/store/clickhouse.h"

// Who may write the log. ClickHouse has no lock and no conditional write, so each side writes first
// and looks second. A newcomer claims a later term and then reads the log; an owner writes the log
// and then looks for a later term. So either the newcomer sees that write, or the owner sees the
// claim and does not count the write as made. No clock comes into it.
namespace fabricscope::collector {

// One run of one collector, as it last signed.
struct Member {
  uint64_t term = 0;  // that it owns or has claimed; 0 for none
  uint64_t id = 0;
  std::string name;
  Time at;
  bool has_left = false;

  bool operator==(const Member&) const = default;
};

uint64_t random_id();

Result<> sign(ClickHouse& server, const Member& member);
// Those of the latest term, and whoever has signed since then. The latest term comes first.
Result<std::vector<Member>> read_members(ClickHouse& server, Time since);
Result<uint64_t> latest_term(ClickHouse& server);
// Whether it has `member.term` to itself, and nobody a later one.
Result<bool> claim_term(ClickHouse& server, Member member);

}  // namespace fabricscope::collector
