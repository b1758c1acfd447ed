// What the programs keep on disk or in ClickHouse. The first byte chooses the format. Checksums
// would stop nearly every mutation, so what lies behind them is also given its input directly.

#include "agent/delivery/sealed_file.h"
#include "agent/delivery/spool.h"
#include "agent/delivery/state_file.h"
#include "analyzer/archive/port_record.h"
#include "collector/collector.h"
#include "collector/store/block.h"
#include "collector/store/clickhouse.h"
#include "collector/store/columns.h"
#include "common/backup/manifest.h"
#include "tests/fuzz/targets.h"

namespace fabricscope::fuzz {
namespace {

constexpr size_t kMostJoinedBytes = 1 << 16;

void try_columns(std::string_view parts, Reached& reached) {
  const auto joined = collector::join_columns(parts, kMostJoinedBytes);
  if (!joined) return;
  reached.insert("columns");
  require(joined->size() <= kMostJoinedBytes, "columns join to no more than their limit");
}

// Any bytes at all, since a newer release's records have fields that this one lacks.
void try_frames(std::string_view frames, Script& damage, Reached& reached) {
  std::string block = collector::pack_frames(frames);
  const auto unpacked = collector::unpack_frames(block);
  require(unpacked && *unpacked == frames, "packing loses nothing");
  reached.insert("block");
  require(frames.ends_with(collector::frames_after(frames, 2)) &&
              frames.starts_with(collector::first_frames(frames, frames.size() / 2)),
          "frames are cut from their ends");
  ++block[damage.integer() % block.size()];
  const auto damaged = collector::unpack_frames(block);
  require(!damaged || *damaged == frames, "a damaged block is never read as another");

  const auto columns = collector::split_columns(frames, *wire::LogBatch::descriptor());
  if (!columns) return;
  std::string parts;
  for (const std::string& it : *columns) parts += it;
  require(collector::join_columns(parts, frames.size()) == frames, "columns join as they were");
  try_columns(parts, reached);
  while (!damage.ended() && !parts.empty()) {
    char& spoilt = parts[damage.integer() % parts.size()];
    spoilt = static_cast<char>(damage.byte());
    try_columns(parts, reached);
  }
}

// Each record is the last with a few edits, as in a real log.
void try_records(Script script, Reached& reached) {
  wire::Record record;
  wire::Report& report = *record.mutable_report()->mutable_report();
  report.set_agent("gpu-01");
  for (uint32_t flow = 0; flow < 8; ++flow) {
    report.add_delivered(10 + flow % 2);
    report.add_network_rtt_ns(9'000 + 128 * flow);
  }
  std::string frames;
  for (size_t left = script.below(32); left > 0; --left) {
    record.set_cursor(record.cursor() + 1);
    script.edit(record, 3);
    collector::add_frame(record, frames);
  }
  try_frames(frames, script, reached);
}

void try_ports(std::string_view bytes, Reached& reached) {
  const auto ports = archive::unpack_ports(bytes);
  if (!ports) return;
  reached.insert("ports");
  require(ports->size() <= archive::kMostPorts, "a device's ports are bounded");
  require(archive::unpack_ports(archive::pack_ports(*ports)) == ports, "ports read as written");
}

void try_manifest(std::string_view text, Reached& reached) {
  const auto manifest = backup::Manifest::parse(text);
  if (!accepted(manifest, "manifest", reached)) return;
  for (const auto& [name, digest] : manifest->digests) {
    require(
        (std::filesystem::path("/data") / name).lexically_normal().native().starts_with("/data/"),
        "a backup's files stay in their folder", name);
  }
}

void try_rows(std::string_view bytes, Reached& reached) {
  collector::RowWriter writer;
  collector::RowReader reader(bytes);
  while (reader.has_more()) {
    writer.number(reader.number());
    writer.text(reader.text());
  }
  if (!reader.is_sound()) return;
  reached.insert("rows");
  require(writer.take().size() <= bytes.size(), "rows hold no more than their bytes");
}

// What is behind a seal is the agent's own, so its times are those that a clock can give.
std::string sealed_report(Script& script) {
  wire::ReportBatch sound;
  wire::Report& report = *sound.add_reports();
  report.set_agent("gpu-01");
  report.set_epoch(1);
  report.set_sequence(1);
  report.set_start_us(to_micros(kNow - 10s));
  report.set_end_us(to_micros(kNow));
  wire::ReportBatch edited = sound;
  script.edit(*edited.mutable_reports(0), 4);
  if (!collector::batch_problem(edited)) sound = edited;
  const auto any_time = [&] {
    return static_cast<int64_t>(script.integer(to_micros(kNow - 1h)) % (uint64_t{1} << 53));
  };
  wire::FileNote note;
  note.set_boot(script.below(2));
  note.set_clock_origin_us(any_time());
  note.set_wall_origin_us(any_time());
  return agent::seal(note, sound.reports(0).SerializeAsString());
}

// A sealed report, and after it files with any content.
void try_spool(Script script, Reached& reached) {
  const std::string sealed = sealed_report(script);
  const std::string_view rest = script.take(SIZE_MAX);
  const auto name = [](int sequence, const char* ending) {
    return fmt::format("spool/{:020}-{:020}{}", 1, sequence, ending);
  };
  write_scratch(name(1, "-trouble.report"), sealed);
  write_scratch(name(2, ".report"), rest);
  write_scratch(name(3, "-healthy.report"), rest);

  agent::Spool spool(scratch_folder() / "spool");
  size_t sent = 0;
  for (int batches = 0; batches < 3 && spool.size() > 0; ++batches) {
    const wire::ReportBatch batch = spool.next_batch({1, kNow - 1min, kNow - 1min});
    require_sendable(batch);
    sent += batch.reports_size();
    if (!batch.reports().empty()) spool.acknowledge(*batch.reports().rbegin());
  }
  require(spool.size() == 0 && sent + spool.counts().dropped() == 3,
          "each file of a spool is sent or counted");
  if (sent > 0) reached.insert("spool");
}

void try_state(std::string_view bytes, Reached& reached) {
  for (const std::string& content : {std::string(bytes), agent::seal({}, bytes)})
    accepted(agent::StateFile::read(write_scratch("agent.state", content)), "state", reached);
}

}  // namespace

Reached fuzz_stored(std::string_view input) {
  Reached reached;
  Script script(input);
  const uint8_t kind = script.byte();
  const std::string_view rest = script.take(input.size());
  if (kind == 'r') try_records(Script(rest), reached);
  if (kind == 'f') try_frames(rest, script, reached);
  if (kind == 'c') try_columns(rest, reached);
  if (kind == 'p') try_ports(rest, reached);
  if (kind == 'm') try_manifest(rest, reached);
  if (kind == 'h') try_rows(rest, reached);
  if (kind == 's') try_spool(Script(rest), reached);
  if (kind == 'a') try_state(rest, reached);
  return reached;
}

}  // namespace fabricscope::fuzz
