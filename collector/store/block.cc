#include "collector/store/block.h"

#include <zstd.h>

#include <array>
#include <memory>
#include <new>

#include "collector/store/columns.h"
#include "collector/store/series.h"

namespace fabricscope::collector {
namespace {

// A block is one zstd frame with a checksum. The first byte of its content says what the rest is.
constexpr char kPlainBlock = 1;
constexpr char kColumnBlock = 2;

// Columns leave little to match, so a higher level gains next to nothing.
constexpr int kZstdLevel = 1;
// Describing the columns of a few records may take more than they save.
constexpr size_t kFewestBytesForColumns = 256;
constexpr size_t kSurelyEnoughForColumns = 4096;
// Columns take ten times the memory of their records. Only a large fabric's topology is beyond
// this.
constexpr size_t kMostBytesForColumns = 4 << 20;

constexpr uint64_t kFrameTag = wire::LogBatch::kRecordsFieldNumber << 3 | 2;
constexpr uint64_t kCursorTag = wire::Record::kCursorFieldNumber << 3;

// Compressing fails only for want of memory.
size_t zstd_checked(size_t status) {
  if (ZSTD_isError(status) != 0) throw std::bad_alloc();
  return status;
}

// Each part gets entropy tables of its own.
std::string compress_parts(char format, const std::vector<std::string_view>& parts) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  size_t size = sizeof format;
  for (const std::string_view part : parts) size += part.size();
  zstd_checked(ZSTD_CCtx_reset(context.get(), ZSTD_reset_session_only));
  zstd_checked(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, kZstdLevel));
  zstd_checked(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1));
  zstd_checked(ZSTD_CCtx_setPledgedSrcSize(context.get(), size));
  std::string block;
  std::array<char, 1 << 16> piece;
  const auto add = [&](std::string_view bytes, ZSTD_EndDirective then) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (bool more = true; more;) {
      ZSTD_outBuffer out{piece.data(), piece.size(), 0};
      const size_t left = zstd_checked(ZSTD_compressStream2(context.get(), &out, &in, then));
      block.append(piece.data(), out.pos);
      more = then == ZSTD_e_continue ? in.pos < in.size : left > 0;
    }
  };
  add({&format, sizeof format}, ZSTD_e_continue);
  for (const std::string_view& part : parts)
    add(part, &part == &parts.back() ? ZSTD_e_end : ZSTD_e_flush);
  return block;
}

Result<std::string> decompress_block(std::string_view block) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  // Four bytes of zstd stand for 128 KiB at most.
  const uint64_t size = ZSTD_getFrameContentSize(block.data(), block.size());
  if (size == 0 || size > std::min(4 * kLargestBlockBytes, block.size() << 15))
    return fail("its header is damaged");
  std::string content(size, 0);
  const size_t status = ZSTD_decompressDCtx(context.get(), content.data(), content.size(),
                                            block.data(), block.size());
  if (ZSTD_isError(status) != 0) return fail("it is damaged ({})", ZSTD_getErrorName(status));
  return content;
}

std::string_view next_frame(ByteReader& frames) {
  if (frames.varint() != kFrameTag) frames.give_up();
  return frames.delimited();
}

}  // namespace

void coarsen_delays(wire::Record& record) {
  if (!record.report().has_report()) return;
  wire::Report& report = *record.mutable_report()->mutable_report();
  for (uint32_t& it : *report.mutable_network_rtt_ns()) it = to_seven_bits(it);
  for (uint32_t& it : *report.mutable_host_delay_ns()) it = to_seven_bits(it);
}

void add_frame(const wire::Record& record, std::string& frames) {
  const size_t size = record.ByteSizeLong();
  add_varint(kFrameTag, frames);
  add_varint(size, frames);
  const size_t start = frames.size();
  frames.resize(start + size);
  record.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(frames.data() + start));
}

std::string_view frames_after(std::string_view frames, uint64_t after) {
  for (ByteReader reader(frames); !reader.empty();) {
    const std::string_view rest = reader.rest();
    // Fields are written in the order of their numbers, so a cursor comes first.
    ByteReader record(next_frame(reader));
    if (record.varint() == kCursorTag && record.varint() > after) return rest;
  }
  return {};
}

std::string_view first_frames(std::string_view frames, size_t bytes) {
  if (frames.size() <= bytes) return frames;
  ByteReader reader(frames);
  while (!reader.empty() && frames.size() - reader.rest().size() < bytes) next_frame(reader);
  return frames.substr(0, frames.size() - reader.rest().size());
}

std::string pack_frames(std::string_view frames) {
  std::optional<std::vector<std::string>> columns;
  if (frames.size() >= kFewestBytesForColumns && frames.size() <= kMostBytesForColumns)
    columns = split_columns(frames, *wire::LogBatch::descriptor());
  std::string packed =
      columns ? compress_parts(kColumnBlock, {columns->begin(), columns->end()}) : "";
  if (!packed.empty() && frames.size() >= kSurelyEnoughForColumns) return packed;
  std::string plain = compress_parts(kPlainBlock, {frames});
  return packed.empty() || plain.size() <= packed.size() ? plain : packed;
}

Result<std::string> unpack_frames(std::string_view block) {
  auto content = decompress_block(block);
  FABRICSCOPE_TRY(content);
  const char format = content->front();
  if (format == kPlainBlock) return std::move(content->erase(0, 1));
  if (format != kColumnBlock)
    return fail("it is in format {}; run a newer release", static_cast<int>(format));
  auto frames = join_columns(std::string_view(*content).substr(1), kLargestBlockBytes);
  if (!frames) return fail("its columns are damaged");
  return std::move(*frames);
}

std::string pack_records(std::span<const wire::Record> records) {
  std::string frames;
  for (const wire::Record& record : records) add_frame(record, frames);
  return pack_frames(frames);
}

Result<std::vector<wire::Record>> unpack_records(std::string_view block) {
  const auto frames = unpack_frames(block);
  FABRICSCOPE_TRY(frames);
  std::vector<wire::Record> records;
  for (ByteReader reader(*frames); !reader.empty();) {
    const std::string_view frame = next_frame(reader);
    if (reader.failed() ||
        !records.emplace_back().ParseFromArray(frame.data(), static_cast<int>(frame.size()))) {
      return fail("one of its records is damaged");
    }
  }
  return records;
}

}  // namespace fabricscope::collector
