#include "agent/switches/field.h"

#include <gmock/gmock.h>

namespace fabricscope::agent {
namespace {

// A reading of a port that is up, and has this one field.
Reading reading_of_field(Rule rule, const Field& field, std::optional<uint32_t> index = {}) {
  const Profile profile{.rules = {std::move(rule)}};
  FieldSorter sorter(profile);
  PortReading port{.port = "e1"};
  port.add_level(Metric::UP, 1);
  sorter.add(0, index, field, port);
  return sorter.finish({port});
}

TEST(SwitchField, ACountIsWholeOrNothing) {
  EXPECT_EQ(Field{" 18446744073709551615 "}.whole(), UINT64_MAX);
  EXPECT_EQ(Field{1e6}.whole(), 1'000'000);
  for (const Field& it : {Field{"18446744073709551616"}, Field{"-1"}, Field{"1.5"}, Field{-1.0},
                          Field{0.5}, Field{0x1p53}, Field{std::nan("")}}) {
    EXPECT_EQ(it.whole(), std::nullopt) << it.text();
  }
}

TEST(SwitchField, WhatASwitchDoesNotKnowIsAbsentAndNoProblem) {
  for (const char* text : {"", "N/A", "SPEED_UNKNOWN", "0"}) {
    const Reading reading = reading_of_field({.metric = Metric::SPEED_GBPS}, {text});
    EXPECT_EQ(reading.ports.at(0).level(Metric::SPEED_GBPS), std::nullopt) << text;
    EXPECT_EQ(reading.problem, "");
  }
}

TEST(SwitchField, NonsenseIsAbsentAndAProblem) {
  const Reading reading = reading_of_field({.metric = Metric::RX_ERRORS}, {"many"});
  EXPECT_TRUE(reading.ports.at(0).counts.empty());
  EXPECT_EQ(reading.problem, "rx_errors of e1 is 'many'");
  EXPECT_EQ(reading.errors, 1);
}

TEST(SwitchField, SpeedsByName) {
  const Reading reading = reading_of_field({.metric = Metric::SPEED_GBPS}, {"oc:SPEED_2500MB"});
  EXPECT_EQ(reading.ports.at(0).level(Metric::SPEED_GBPS), 2.5);
}

TEST(SwitchField, AnIndexOutOfRangeIsNotTakenForAnother) {
  const Rule rule{.metric = Metric::RX_PFC_FRAMES, .first_index = 1};
  EXPECT_EQ(reading_of_field(rule, {"5"}, 4).ports.at(0).counts.at(0).key,
            MetricKey(Metric::RX_PFC_FRAMES, 3));
  for (const uint32_t index : {0, 256, 260}) {
    EXPECT_TRUE(reading_of_field(rule, {"5"}, index).ports.at(0).counts.empty()) << index;
  }
}

}  // namespace
}  // namespace fabricscope::agent
