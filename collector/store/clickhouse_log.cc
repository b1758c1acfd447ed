#include "collector/store/clickhouse_log.h"

#include "collector/store/clickhouse_terms.h"

namespace fabricscope::collector {
namespace {

// Its first write, with the whole marks, is there. ClickHouse may lose that in a power cut.
Result<uint64_t> latest_segment(ClickHouse& server) {
  return server.number(fmt::format("SELECT max(segment) FROM log WHERE closes = {}", kClosesWhole));
}

template <class Message>
bool parse_next(RowReader& row, std::vector<Message>& messages) {
  const std::string_view bytes = row.text();
  return messages.emplace_back().ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace

Result<bool> send_write(ClickHouse& server, const LogWrite& write) {
  for (const auto& [table, rows] : write.inserts) FABRICSCOPE_TRY(server.insert(table, rows));
  return latest_term(server).map([&](uint64_t latest) { return latest <= write.term; });
}

Result<> drop_what_it_frees(ClickHouse& server, const LogWrite& write) {
  for (const uint64_t version : write.dropped_topologies) {
    FABRICSCOPE_TRY(
        server.execute(fmt::format("ALTER TABLE topologies DROP PARTITION {}", version)));
  }
  if (write.kept_segments.empty()) return {};
  std::vector<uint64_t> segments;
  FABRICSCOPE_TRY(server.select(fmt::format("SELECT DISTINCT segment FROM log WHERE segment < {}",
                                            *write.kept_segments.rbegin()),
                                [&](RowReader& row) { segments.push_back(row.number()); }));
  for (const uint64_t it : segments) {
    if (!write.kept_segments.contains(it))
      FABRICSCOPE_TRY(server.execute(fmt::format("ALTER TABLE log DROP PARTITION {}", it)));
  }
  return {};
}

Result<std::vector<stored::LogMarks>> read_marks(ClickHouse& server) {
  const auto segment = latest_segment(server);
  FABRICSCOPE_TRY(segment);
  std::vector<stored::LogMarks> marks;
  bool sound = true;
  FABRICSCOPE_TRY(server.select(
      fmt::format("SELECT marks FROM log WHERE segment = {} AND closes > 0 ORDER BY serial",
                  *segment),
      [&](RowReader& row) { sound &= parse_next(row, marks); }));
  if (!sound || (*segment != 0 && (marks.empty() || !marks[0].whole())))
    return fail("{}: the marks of the log's segment {} are damaged", server.name(), *segment);
  return marks;
}

Result<std::vector<LogBlock>> read_blocks(ClickHouse& server, uint64_t segment, uint64_t first,
                                          uint64_t last, size_t max_bytes) {
  const auto rows_up_to = [&](uint64_t cursor) {
    return fmt::format(
        "FROM log WHERE segment = {} AND last_cursor >= {} AND last_cursor <= {} "
        "AND size > 0 ORDER BY last_cursor",
        segment, first, cursor);
  };
  // Asked for blocks with a limit, it would read them all in order to sort them.
  uint64_t until = 0;
  size_t bytes = 0;
  FABRICSCOPE_TRY(
      server.select("SELECT DISTINCT last_cursor, size " + rows_up_to(last), [&](RowReader& row) {
        const uint64_t cursor = row.number();
        if (until == 0 || bytes < max_bytes) until = cursor;
        bytes += row.number();
      }));
  std::vector<LogBlock> blocks;
  if (until == 0) return blocks;
  FABRICSCOPE_TRY(server.select(
      "SELECT first_cursor, last_cursor, records " + rows_up_to(until), [&](RowReader& row) {
        LogBlock block{row.number(), row.number(), std::string(row.text())};
        // A write that was sent twice is there twice until ClickHouse merges its parts.
        if (blocks.empty() || blocks.back().last_cursor != block.last_cursor)
          blocks.push_back(std::move(block));
      }));
  return blocks;
}

void add_fleet_change(const stored::Fleet& change, stored::Fleet& fleet) {
  if (change.whole()) {
    fleet = change;
    return;
  }
  if (change.has_control()) *fleet.mutable_control() = change.control();
  if (change.has_duty()) *fleet.mutable_duty() = change.duty();
  for (const std::string& name : change.removed()) {
    fleet.mutable_enrolments()->erase(name);
    if (!fleet.whole()) fleet.add_removed(name);
  }
  for (const auto& [name, it] : change.enrolments()) (*fleet.mutable_enrolments())[name] = it;
}

Result<std::vector<stored::Fleet>> FleetTail::read(ClickHouse& server) {
  const auto from = segment_ == 0 ? latest_segment(server) : Result<uint64_t>(segment_);
  FABRICSCOPE_TRY(from);
  std::vector<stored::Fleet> changes;
  FleetTail next = *this;
  bool sound = true;
  FABRICSCOPE_TRY(server.select(
      fmt::format("SELECT segment, serial, fleet FROM log WHERE segment >= {} AND (segment > {} OR "
                  "serial > {}) AND length(fleet) > 0 ORDER BY segment, serial",
                  *from, segment_, serial_),
      [&](RowReader& row) {
        next.segment_ = row.number();
        next.serial_ = row.number();
        sound &= parse_next(row, changes);
      }));
  if (!sound) return fail("{}: the fleet's book is damaged", server.name());
  *this = next;
  return changes;
}

}  // namespace fabricscope::collector
