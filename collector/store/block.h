#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "proto/log.pb.h"

// A block is any number of records in one packed, checksummed blob that needs nothing else to be
// read. Packing loses nothing, unknown fields included.
namespace fabricscope::collector {

// Of a block's frames. A megabyte packs as well as more, and is quicker to read a part of.
inline constexpr size_t kUsualBlockBytes = 1 << 20;
inline constexpr size_t kLargestBlockBytes = 256 << 20;

// Rounds a report's round trips and host delays to seven significant bits, so by under 0.8%. The
// bits below are noise that would take half of the log. Every store does this before it packs.
void coarsen_delays(wire::Record& record);

// Frames are records serialized as a LogBatch's `records`, so that frames that are joined, and put
// behind a serialized LogBatch, are a LogBatch.
void add_frame(const wire::Record& record, std::string& frames);
// The rest of `frames` from the first record with a cursor above `after`.
std::string_view frames_after(std::string_view frames, uint64_t after);
// The fewest whole frames from the start that make `bytes`, or else all.
std::string_view first_frames(std::string_view frames, size_t bytes);

std::string pack_frames(std::string_view frames);
// Fails on a block that is damaged, or in a later format.
Result<std::string> unpack_frames(std::string_view block);

std::string pack_records(std::span<const wire::Record> records);
Result<std::vector<wire::Record>> unpack_records(std::string_view block);

}  // namespace fabricscope::collector
