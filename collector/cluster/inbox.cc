#include "collector/cluster/inbox.h"

#include "collector/store/clickhouse_terms.h"

namespace fabricscope::collector {
namespace {

constexpr size_t kInboxBlockBytes = 1 << 20;

struct WaitingBlock {
  uint64_t writer;
  uint64_t block;
  uint64_t at_us;
  uint64_t size;
};

Result<std::vector<WaitingBlock>> list_waiting(ClickHouse& server, const InboxPlaces& places) {
  std::string sql = "SELECT writer, block, at_us, size FROM inbox WHERE block > 0";
  for (const auto& [writer, block] : places)
    sql += fmt::format(" AND (writer != {} OR block > {})", writer, block);
  std::vector<WaitingBlock> waiting;
  FABRICSCOPE_TRY(server.select(sql + " ORDER BY writer, block", [&](RowReader& row) {
    waiting.push_back({row.number(), row.number(), row.number(), row.number()});
  }));
  // A writer's blocks keep their order, whatever its clock did.
  for (size_t at = 1; at < waiting.size(); ++at) {
    if (waiting[at].writer == waiting[at - 1].writer)
      waiting[at].at_us = std::max(waiting[at].at_us, waiting[at - 1].at_us);
  }
  std::ranges::stable_sort(waiting, {}, &WaitingBlock::at_us);
  return waiting;
}

}  // namespace

void InboxLoad::add(stored::InboxBlock::Entry entry) {
  if (blocks_.empty() || blocks_.back().entries.size() >= kInboxBlockBytes)
    blocks_.push_back({.at = from_micros(entry.received_us())});
  stored::InboxBlock one;
  *one.add_entries() = std::move(entry);
  bytes_ += one.ByteSizeLong();
  one.AppendToString(&blocks_.back().entries);
}

Result<> InboxWriter::write(ClickHouse& server, const InboxLoad& load) {
  if (clock_.now() - born_ > kLife) {
    born_ = clock_.now();
    id_ = random_id();
    blocks_ = 0;
  }
  RowWriter rows;
  for (const InboxLoad::Block& it : load.blocks())
    rows.number(id_)
        .number(++blocks_)
        .number(to_micros(it.at))
        .number(it.entries.size())
        .text(it.entries);
  FABRICSCOPE_TRY(server.insert("inbox", rows.take()));
  if (clock_.now() - born_ > 2 * kLife) return fail("the collector was frozen while it wrote");
  return {};
}

Result<std::vector<InboxPage>> InboxReader::look(ClickHouse& server, Time now, InboxPlaces& places,
                                                 size_t page_bytes) {
  const auto waiting = list_waiting(server, places);
  FABRICSCOPE_TRY(waiting);
  for (const auto& [writer, block] : places) known_since_.try_emplace(writer, now);
  const auto spent = std::ranges::find_if(known_since_, [&](const auto& it) {
    return now - it.second > kDropWritersAfter &&
           std::ranges::count(*waiting, it.first, &WaitingBlock::writer) == 0;
  });
  if (spent != known_since_.end()) {
    const auto dropped =
        server.execute(fmt::format("ALTER TABLE inbox DROP PARTITION {}", spent->first));
    drop_problem_ = dropped ? "" : dropped.error().message;
    if (dropped) places.erase(spent->first);
    known_since_.erase(spent);
  }

  std::vector<InboxPage> pages;
  size_t bytes = page_bytes;
  for (const WaitingBlock& it : *waiting) {
    if (bytes >= page_bytes) {
      pages.push_back({.oldest = from_micros(static_cast<int64_t>(it.at_us))});
      bytes = 0;
    }
    bytes += it.size;
    pages.back().after.try_emplace(it.writer, it.block - 1);
    pages.back().through[it.writer] = it.block;
  }
  return pages;
}

Result<InboxEntries> InboxReader::read(ClickHouse& server, const InboxPage& page) {
  std::string ranges;
  for (const auto& [writer, last] : page.through) {
    ranges += fmt::format("{}(writer = {} AND block > {} AND block <= {})",
                          ranges.empty() ? "" : " OR ", writer, page.after.at(writer), last);
  }
  InboxEntries read;
  const std::string sql = "SELECT entries FROM inbox WHERE " + ranges + " ORDER BY writer, block";
  FABRICSCOPE_TRY(server.select(sql, [&](RowReader& row) {
    const std::string_view bytes = row.text();
    stored::InboxBlock block;
    if (!block.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      ++read.damaged_blocks;
      return;
    }
    for (auto& it : *block.mutable_entries()) read.entries.push_back(std::move(it));
  }));
  std::ranges::stable_sort(read.entries, {}, &stored::InboxBlock::Entry::received_us);
  return read;
}

}  // namespace fabricscope::collector
