#include "collector/store/block.h"

#include <numeric>

#include "collector/store/columns.h"
#include "collector/store/series.h"
#include "tests/store/records.h"

namespace fabricscope::collector {
namespace {

using testing::must;

std::string frames_of_reports(int reports, bool coarse) {
  std::string frames;
  for (int agent = 1; agent <= reports; ++agent) {
    wire::Record record = testing::report_record(fmt::format("gpu-{}", agent), 7, 128);
    record.set_cursor(agent);
    if (coarse) coarsen_delays(record);
    add_frame(record, frames);
  }
  return frames;
}

// Sets a few fields of any type to values of any size.
// NOLINTNEXTLINE(misc-no-recursion): as deep as messages nest.
void fill_at_random(google::protobuf::Message& message, std::mt19937_64& random) {
  using Field = google::protobuf::FieldDescriptor;
  const auto& type = *message.GetDescriptor();
  const auto& set = *message.GetReflection();
  const auto number = [&] { return random() >> random() % 64; };
  for (int times = 0; times < 4 && type.field_count() > 0; ++times) {
    const Field* field = type.field(static_cast<int>(random() % type.field_count()));
    const bool list = field->is_repeated();
    if (field->cpp_type() == Field::CPPTYPE_MESSAGE) {
      fill_at_random(list ? *set.AddMessage(&message, field) : *set.MutableMessage(&message, field),
                     random);
    } else if (list && field->cpp_type() == Field::CPPTYPE_UINT32) {
      for (auto left = random() % 30; left > 0; --left)
        set.AddUInt32(&message, field, static_cast<uint32_t>(number()));
    } else if (!list && field->cpp_type() == Field::CPPTYPE_INT64) {
      set.SetInt64(&message, field, static_cast<int64_t>(0 - number()));
    } else if (!list && field->cpp_type() == Field::CPPTYPE_UINT64) {
      set.SetUInt64(&message, field, number());
    } else if (!list && field->cpp_type() == Field::CPPTYPE_STRING) {
      set.SetString(&message, field, std::string(random() % 200, 'x'));
    }
  }
  auto& unknown = *set.MutableUnknownFields(&message);
  if (random() % 4 == 0) unknown.AddFixed32(900, static_cast<uint32_t>(number()));
  if (random() % 4 == 0) unknown.AddFixed64(901, number());
  if (random() % 4 == 0) unknown.AddLengthDelimited(902, "\xff\xff");
}

std::string joined(const std::vector<std::string>& parts) {
  return std::accumulate(parts.begin(), parts.end(), std::string());
}

TEST(Block, AnyRecordsComeBackByteForByte) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    std::mt19937_64 random(seed);
    std::vector<wire::Record> records(seed * 2);
    std::string frames;
    for (wire::Record& record : records) {
      fill_at_random(record, random);
      add_frame(record, frames);
    }
    const auto parts = split_columns(frames, *wire::LogBatch::descriptor());
    ASSERT_TRUE(parts) << seed;
    EXPECT_EQ(join_columns(joined(parts.value_or(std::vector<std::string>())), 1 << 24), frames);
    std::string again;
    for (const wire::Record& it : must(unpack_records(pack_records(records)))) add_frame(it, again);
    EXPECT_EQ(again, frames) << seed;
  }
}

TEST(Block, WhatColumnsCannotHoldIsKeptPlain) {
  // A group, a varint longer than it need be, and a length past the end.
  for (const std::string_view odd :
       {"\xa3\x06\x08\x01\xa4\x06", "\x90\x80\x80\x80\x80\x80\x80\x80\x80\x7f\x01", "\x1a\x7f"}) {
    const std::string frames = frames_of_reports(10, true) + std::string(odd);
    EXPECT_FALSE(split_columns(frames, *wire::LogBatch::descriptor()));
    EXPECT_EQ(must(unpack_frames(pack_frames(frames))), frames);
  }
}

TEST(Block, NoDamageGoesUnnoticed) {
  for (const int reports : {0, 8}) {
    const std::string frames = frames_of_reports(reports, true);
    const std::string block = pack_frames(frames);
    for (size_t at = 0; at < block.size(); ++at) {
      std::string damaged = block;
      damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
      EXPECT_EQ(unpack_frames(damaged).value_or(frames), frames) << at;
      EXPECT_FALSE(unpack_frames(block.substr(0, at))) << at;
    }
  }
}

TEST(Block, ColumnsThatAreWrongAreRefusedOrStayWithinTheirSize) {
  const std::string frames = frames_of_reports(2, true);
  const std::string sound = joined(
      split_columns(frames, *wire::LogBatch::descriptor()).value_or(std::vector<std::string>()));
  EXPECT_FALSE(join_columns(sound, frames.size() - 1));
  EXPECT_FALSE(join_columns(sound + "x", frames.size()));
  std::minstd_rand random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = sound;
    damaged[random() % 200] = static_cast<char>(random());
    EXPECT_LE(join_columns(damaged, frames.size()).value_or("").size(), frames.size());
  }
}

TEST(Block, DelaysAreRoundedByLessThanOnePartIn128) {
  for (uint64_t value = 0; value <= ~uint32_t{0}; value += 1 + value / 997) {
    const uint32_t rounded = to_seven_bits(static_cast<uint32_t>(value));
    ASSERT_LE(std::abs(static_cast<double>(rounded) - static_cast<double>(value)) * 128, value);
    ASSERT_EQ(to_seven_bits(rounded), rounded);
  }
  EXPECT_EQ(to_seven_bits(127), 127U);
  EXPECT_EQ(to_seven_bits(10'000), 9'984U);
}

TEST(Block, ACommitOfHealthyFlowsTakesUnderThreeBytesForEach) {
  constexpr size_t kFlows = size_t{35} * 128;
  EXPECT_LT(pack_frames(frames_of_reports(35, true)).size(), 3 * kFlows);
  EXPECT_GT(pack_frames(frames_of_reports(35, false)).size(), 4 * kFlows);
}

TEST(Block, FramesAreCutBetweenRecords) {
  const std::string frames = frames_of_reports(5, true);
  wire::LogBatch batch;
  ASSERT_TRUE(batch.ParseFromString(std::string(first_frames(frames_after(frames, 2), 1500))));
  ASSERT_EQ(batch.records_size(), 2);
  EXPECT_EQ(batch.records(0).cursor(), 3U);
  EXPECT_EQ(frames_after(frames, 0), frames);
  EXPECT_EQ(frames_after(frames, 5), "");
}

}  // namespace
}  // namespace fabricscope::collector
