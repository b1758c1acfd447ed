#include "collector/store/clickhouse_store.h"

#include <array>

#include <openssl/rand.h>

#include "collector/store/block.h"
#include "collector/store/clickhouse_terms.h"
#include "common/base/trusted_time.h"
#include "common/fabric/topology.h"

namespace fabricscope::collector {
namespace {

constexpr size_t kRowBytes = 1 << 20;
// Some seconds of the largest fabric's log, so that a reader that keeps up asks ClickHouse nothing.
constexpr size_t kRecentBytes = 16 << 20;
constexpr size_t kRecentBlocks = 600;
// Longer than any spool reaches back.
constexpr Duration kRememberKeysFor = 30 * 24h;
constexpr Duration kRestAfterFailedRead = 5s;

template <class Message>
Result<> select_message(ClickHouse& server, const std::string& sql, Message& message, bool& sound) {
  return server.select(sql, [&](RowReader& row) {
    const std::string_view bytes = row.text();
    sound = message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  });
}

Result<> make_identity(stored::LogMarks& marks) {
  std::array<unsigned char, 16> secret{};
  if (RAND_priv_bytes(secret.data(), secret.size()) != 1)
    return fail("OpenSSL has no random numbers for the probe key");
  marks.set_log_id(fmt::format("{:016x}", random_id()));
  marks.mutable_probe_key()->set_id(static_cast<uint32_t>(random_id()));
  marks.mutable_probe_key()->set_secret(secret.data(), secret.size());
  return {};
}

}  // namespace

Result<std::unique_ptr<ClickHouseStore>> ClickHouseStore::open(ClickHouse server, uint64_t term,
                                                               bool writes_behind) {
  std::unique_ptr<ClickHouseStore> store(
      new ClickHouseStore(std::move(server), term, writes_behind));
  FABRICSCOPE_TRY(store->load());
  return store;
}

// The marks are read before the book. A deposed owner's write that lands between the two adds an
// order that nobody was told had been taken, which the first write here then makes whole.
Result<> ClickHouseStore::load() {
  const auto marks = read_marks(server_);
  FABRICSCOPE_TRY(marks);
  for (const stored::LogMarks& it : *marks) take_marks(it);
  if (marks->empty()) FABRICSCOPE_TRY(make_identity(marks_));
  const auto changes = FleetTail().read(server_);
  FABRICSCOPE_TRY(changes);
  fleet_.set_whole(true);
  for (const stored::Fleet& it : *changes) add_fleet_change(it, fleet_);
  if (!segments_.empty() && segments_.back().id() >= first_segment_of(term_))
    return fail("{}: the log has been written in a later term than {}", server_.name(), term_);
  begin_segment(Time(), false);
  return changed();
}

void ClickHouseStore::take_marks(const stored::LogMarks& marks) {
  if (marks.whole()) {
    marks_ = marks;
    marks_.clear_delivered();
    marks_.clear_segments();
    segments_.assign(marks.segments().begin(), marks.segments().end());
  } else if (!segments_.empty() && !marks.segments().empty()) {
    segments_.back() = marks.segments(0);
  }
  while (segments_.size() > 1 && segments_.front().id() < marks.oldest_segment())
    segments_.pop_front();
  marks_.set_head(marks.head());
  *marks_.mutable_inbox() = marks.inbox();
  keys_.read(marks);
}

void ClickHouseStore::begin_segment(Time now, bool begins_partition) {
  seal();
  stored::Segment segment;
  segment.set_id(
      std::max(first_segment_of(term_), segments_.empty() ? 0 : segments_.back().id() + 1));
  segment.set_first_cursor(head() + 1);
  segment.set_started_us(to_micros(now));
  segment.set_begins_partition(begins_partition);
  segments_.push_back(segment);
  draft_.opens_segment = true;
}

std::vector<const stored::Segment*> ClickHouseStore::partitions() const {
  std::vector<const stored::Segment*> complete;
  for (const stored::Segment& it : segments_) {
    if (it.complete()) complete.push_back(&it);
  }
  return complete;
}

StoreState ClickHouseStore::state() const {
  StoreState state{.damaged_blocks = damaged_.size()};
  for (const stored::Segment& it : segments_) {
    if (it.complete()) {
      state.newest_bytes = 0;
      if (state.partitions++ == 0) state.oldest = from_micros(it.started_us());
    }
    state.bytes += it.bytes();
    state.newest_bytes += it.bytes();
  }
  state.disk_bytes = state.bytes;
  return state;
}

std::vector<Time> ClickHouseStore::partition_starts() const {
  std::vector<Time> starts;
  for (const stored::Segment* it : partitions()) starts.push_back(from_micros(it->started_us()));
  return starts;
}

Appended ClickHouseStore::add(std::vector<wire::Record>& records) {
  Appended appended;
  for (wire::Record& record : records) {
    if (record.has_report()) {
      const wire::Report& report = record.report().report();
      const Time at = from_micros(record.at_us());
      const bool is_new = keys_.add(at, report.agent(), report.epoch(), report.sequence());
      ++(is_new ? appended.reports : appended.duplicates);
      if (!is_new) continue;
      draft_.keys.add(at, report.agent(), report.epoch(), report.sequence());
    }
    if (record.has_tick())
      record.mutable_tick()->mutable_warnings()->Add(warnings_.begin(), warnings_.end());
    marks_.set_head(head() + 1);
    record.set_cursor(head());
    coarsen_delays(record);
    if (draft_.blocks == 0 || recent_.back().bytes.size() >= kRowBytes) {
      recent_.push_back({.first_cursor = head()});
      ++draft_.blocks;
    }
    LogBlock& block = recent_.back();
    const size_t before = block.bytes.size();
    add_frame(record, block.bytes);
    recent_bytes_ += block.bytes.size() - before;
    block.last_cursor = head();
  }
  return appended;
}

void ClickHouseStore::keep_topology(Time now, const wire::Topology& message) {
  auto& spells = *marks_.mutable_topologies();
  if (!spells.empty() && spells[0].version() == message.version()) return;
  stored::LogMarks::Spell& spell = *spells.Add();
  spell.set_version(message.version());
  spell.set_since_us(to_micros(now));
  spell.set_devices(message.devices_size());
  spell.set_cables(count_cables(message));
  std::rotate(spells.pointer_begin(), spells.pointer_end() - 1, spells.pointer_end());
  draft_.write.inserts.emplace_back(
      "topologies", RowWriter().number(message.version()).text(message.SerializeAsString()).take());
  if (spells.size() <= kMostTopologies) return;
  const uint64_t oldest = spells.rbegin()->version();
  spells.RemoveLast();
  if (std::ranges::count(spells, oldest, &stored::LogMarks::Spell::version) == 0)
    draft_.write.dropped_topologies.push_back(oldest);
}

Result<> ClickHouseStore::begin_partition(Time now, std::vector<wire::Record> first) {
  begin_segment(now, true);
  for (const wire::Record& it : first) {
    if (it.has_topology()) keep_topology(now, it.topology());
  }
  add(first);
  return changed();
}

Result<> ClickHouseStore::complete_partition() {
  if (!segments_.back().begins_partition()) return fail("no partition of the log has begun");
  segments_.back().set_complete(true);
  return changed();
}

Result<Appended> ClickHouseStore::append(std::vector<wire::Record> records) {
  if (std::ranges::none_of(segments_, &stored::Segment::begins_partition))
    return fail("{}: the log has no partition", server_.name());
  const Appended appended = add(records);
  FABRICSCOPE_TRY(changed());
  return appended;
}

Result<bool> ClickHouseStore::drop_oldest() {
  const auto kept = partitions();
  if (kept.size() < 2) return false;
  keys_.forget_before(from_micros(kept[1]->started_us()) - kRememberKeysFor);
  while (&segments_.front() != kept[1]) segments_.pop_front();
  draft_.drops = true;
  FABRICSCOPE_TRY(changed());
  return true;
}

Result<> ClickHouseStore::keep_sightings(const stored::Sightings& sightings) {
  RowWriter row;
  row.number(1).number(segments_.back().id()).text(sightings.SerializeAsString());
  draft_.write.inserts.emplace_back("sightings", row.take());
  return changed();
}

Result<> ClickHouseStore::keep_fleet(const stored::Fleet& change) {
  add_fleet_change(change, fleet_);
  add_fleet_change(change, draft_.fleet);
  return changed();
}

Result<> ClickHouseStore::keep_inbox_places(const InboxPlaces& places) {
  if (places == inbox_places()) return {};
  *marks_.mutable_inbox() = {places.begin(), places.end()};
  return changed();
}

Result<> ClickHouseStore::changed() {
  ++changes_;
  if (listener_) listener_();
  while (const auto write = writes_behind_ ? nullptr : next_write()) {
    const auto counts = send_write(server_, *write);
    FABRICSCOPE_TRY(counts);
    if (!*counts) return fail("{}: another collector has taken over the log", server_.name());
    on_written();
    FABRICSCOPE_TRY(drop_what_it_frees(server_, *write));
  }
  return {};
}

stored::LogMarks ClickHouseStore::marks_of(const Draft& draft) const {
  stored::LogMarks marks;
  if (draft.opens_segment) {
    marks = marks_;
    marks.mutable_segments()->Add(segments_.begin(), segments_.end());
  } else {
    *marks.add_segments() = segments_.back();
    *marks.mutable_inbox() = marks_.inbox();
  }
  marks.set_whole(draft.opens_segment);
  marks.set_head(head());
  marks.set_oldest_segment(segments_.front().id());
  (draft.opens_segment ? keys_ : draft.keys).write(marks);
  return marks;
}

void ClickHouseStore::seal() {
  if (changes_ == (sealed_.empty() ? written_ : sealed_.back().changes)) return;
  Draft draft = std::exchange(draft_, {});
  stored::Segment& segment = segments_.back();
  RowWriter rows;
  const auto begin_row = [&](const LogBlock& block) {
    const std::string packed = block.bytes.empty() ? "" : pack_frames(block.bytes);
    segment.set_bytes(segment.bytes() + packed.size());
    rows.number(segment.id()).number(++serial_).number(block.first_cursor);
    rows.number(block.last_cursor).number(block.bytes.size()).text(packed);
  };
  for (size_t left = draft.blocks; left > 1; --left) {
    begin_row(recent_[recent_.size() - left]);
    rows.number(0).text("").text("");
  }
  begin_row(draft.blocks > 0 ? recent_.back() : LogBlock{head() + 1, head(), ""});
  const std::string marks = marks_of(draft).SerializeAsString();
  const std::string fleet = (draft.opens_segment ? fleet_ : draft.fleet).SerializeAsString();
  segment.set_bytes(segment.bytes() + marks.size() + fleet.size());
  rows.number(draft.opens_segment ? kClosesWhole : kCloses).text(marks).text(fleet);

  draft.write.term = term_;
  draft.write.inserts.emplace_back("log", rows.take());
  if (draft.drops || draft.opens_segment) {
    for (const stored::Segment& it : segments_) draft.write.kept_segments.insert(it.id());
  }
  sealed_.push_back({std::make_shared<LogWrite>(std::move(draft.write)), changes_, head()});
}

std::shared_ptr<const LogWrite> ClickHouseStore::next_write() {
  if (sealed_.empty()) seal();
  return sealed_.empty() ? nullptr : sealed_.front().write;
}

void ClickHouseStore::on_written() {
  written_ = sealed_.front().changes;
  while ((recent_bytes_ > kRecentBytes || recent_.size() > kRecentBlocks) &&
         recent_.front().last_cursor <= sealed_.front().head) {
    recent_bytes_ -= recent_.front().bytes.size();
    recent_.pop_front();
  }
  sealed_.pop_front();
}

Result<> ClickHouseStore::ask(const std::function<Result<>()>& question) {
  if (failed_read_ && clock_.now() - failed_read_->first < kRestAfterFailedRead)
    return fail(failed_read_->second);
  Result<> answered = question();
  if (!answered && writes_behind_) failed_read_ = {clock_.now(), answered.error()};
  return answered;
}

// Moves `after` on past what it has looked at, which may be gone or damaged.
Result<std::vector<LogBlock>> ClickHouseStore::read_stored(uint64_t& after, size_t max_bytes) {
  const auto next =
      std::ranges::upper_bound(segments_, after + 1, {}, &stored::Segment::first_cursor);
  uint64_t last = next == segments_.end() ? head() : next->first_cursor() - 1;
  if (!recent_.empty()) last = std::min(last, recent_.front().first_cursor - 1);
  std::vector<LogBlock> blocks;
  FABRICSCOPE_TRY(ask([&] {
    return read_blocks(server_, std::prev(next)->id(), after + 1, last, max_bytes)
        .map([&](std::vector<LogBlock> read) { blocks = std::move(read); });
  }));
  after = blocks.empty() ? last : blocks.back().last_cursor;
  std::vector<LogBlock> sound;
  for (const LogBlock& it : blocks) {
    if (auto frames = unpack_frames(it.bytes)) {
      sound.push_back({it.first_cursor, it.last_cursor, std::move(*frames)});
    } else {
      damaged_.insert(it.first_cursor);
    }
  }
  return sound;
}

Result<std::string> ClickHouseStore::read_serialized(uint64_t after, size_t max_bytes) {
  std::string frames;
  uint64_t given = after;
  bool has_gap = false;
  uint64_t looked = std::max(after, segments_.front().first_cursor() - 1);
  const auto give = [&](const LogBlock& block) {
    has_gap |= block.first_cursor > given + 1;
    frames += frames_after(block.bytes, given);
    given = block.last_cursor;
  };
  while (looked < head() && (frames.empty() || frames.size() < max_bytes)) {
    if (!recent_.empty() && recent_.front().first_cursor <= looked + 1) {
      give(*std::ranges::upper_bound(recent_, looked, {}, &LogBlock::last_cursor));
      looked = given;
      continue;
    }
    const auto blocks = read_stored(looked, max_bytes - frames.size());
    FABRICSCOPE_TRY(blocks);
    for (const LogBlock& it : *blocks) give(it);
  }
  wire::LogBatch batch;
  batch.set_log_id(log_id());
  batch.set_head(head());
  batch.set_has_gap(after != 0 && (has_gap || looked > given));
  return batch.SerializeAsString() + frames;
}

uint64_t ClickHouseStore::rewind(uint64_t cursor, Duration warm_up) const {
  const auto kept = partitions();
  if (kept.empty()) return 0;
  size_t at = kept.size() - 1;
  while (at > 0 && kept[at]->first_cursor() > cursor) --at;
  const int64_t time = kept[at]->started_us() - warm_up.count();
  while (at > 0 && kept[at]->started_us() > time) --at;
  return kept[at]->first_cursor() - 1;
}

uint64_t ClickHouseStore::rewind_to(Time time) const {
  const auto kept = partitions();
  if (kept.empty()) return 0;
  size_t at = kept.size() - 1;
  while (at > 0 && kept[at]->started_us() > to_micros(time)) --at;
  return kept[at]->first_cursor() - 1;
}

Result<std::vector<TopologySpell>> ClickHouseStore::topologies() {
  std::vector<TopologySpell> spells;
  for (const stored::LogMarks::Spell& it : marks_.topologies())
    spells.push_back({it.version(), from_micros(it.since_us()), it.devices(), it.cables()});
  return spells;
}

Result<wire::Topology> ClickHouseStore::topology(uint64_t version) {
  wire::Topology message;
  bool sound = false;
  const std::string sql =
      fmt::format("SELECT message FROM topologies WHERE version = {} LIMIT 1", version);
  FABRICSCOPE_TRY(ask([&] { return select_message(server_, sql, message, sound); }));
  if (!sound) {
    return fail("{}: topology {} is damaged, or has yet to be written", server_.name(),
                topology_version_text(version));
  }
  return message;
}

Result<stored::Sightings> ClickHouseStore::sightings() {
  stored::Sightings sightings;
  bool sound = true;
  FABRICSCOPE_TRY(select_message(server_, "SELECT message FROM sightings FINAL", sightings, sound));
  if (!sound) return fail("{}: what discovery had seen is damaged", server_.name());
  return sightings;
}

Result<std::unique_ptr<ClickHouseStore>> open_clickhouse_store(const ClickHouseSettings& settings) {
  ClickHouse server(settings, 60s);
  FABRICSCOPE_TRY(server.prepare());
  const auto latest = latest_term(server);
  FABRICSCOPE_TRY(latest);
  const auto won =
      claim_term(server, {.term = *latest + 1, .id = random_id(), .at = trusted_time()});
  FABRICSCOPE_TRY(won);
  if (!*won) return fail("{}: another collector is taking over the log", server.name());
  return ClickHouseStore::open(std::move(server), *latest + 1, false);
}

}  // namespace fabricscope::collector
