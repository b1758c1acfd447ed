#include "collector/store/clickhouse_terms.h"

#include <random>

#include "common/base/text.h"

namespace fabricscope::collector {

uint64_t random_id() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

Result<> sign(ClickHouse& server, const Member& member) {
  RowWriter row;
  row.number(member.term).number(member.id).text(member.name);
  row.number(to_micros(member.at)).number(member.has_left ? 1 : 0);
  return server.insert("members", row.take());
}

Result<std::vector<Member>> read_members(ClickHouse& server, Time since) {
  std::vector<Member> members;
  FABRICSCOPE_TRY(server.select(
      fmt::format("SELECT term, id, name, max(at_us), max(has_left) FROM members "
                  "WHERE at_us >= {} OR term IN (SELECT max(term) FROM members) "
                  "GROUP BY term, id, name ORDER BY term DESC, id",
                  to_micros(since)),
      [&](RowReader& row) {
        members.push_back({row.number(), row.number(), printable(row.text()),
                           from_micros(static_cast<int64_t>(row.number())), row.number() != 0});
      }));
  return members;
}

Result<uint64_t> latest_term(ClickHouse& server) {
  return server.number("SELECT max(term) FROM members");
}

Result<bool> claim_term(ClickHouse& server, Member member) {
  FABRICSCOPE_TRY(sign(server, member));
  const auto rivals = server.number(fmt::format(
      "SELECT count() FROM members WHERE term >= {} AND id != {}", member.term, member.id));
  FABRICSCOPE_TRY(rivals);
  if (*rivals == 0) return true;
  // Both may have lost, and then nobody need wait for either.
  member.has_left = true;
  FABRICSCOPE_TRY(sign(server, member));
  return false;
}

}  // namespace fabricscope::collector
