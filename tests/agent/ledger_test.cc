#include "agent/counters/ledger.h"

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// A switch of one port that sends 1,000 bytes between readings.
class LedgerOfOnePort : public ::testing::Test {
 protected:
  LedgerOfOnePort() {
    read();
    read();
    read();
    periods.clear();
  }

  Reading current() const {
    Reading reading{.uptime = now - booted_at};
    PortReading& port = reading.ports.emplace_back(PortReading{.port = "swp1", .cleared = cleared});
    port.add_count(Metric::TX_BYTES, bytes);
    if (errors) port.add_count(Metric::RX_ERRORS, *errors, errors_kept_in);
    for (const auto& [metric, value] : levels) port.add_level(metric, value);
    port.changed_at_s = changed_at_s;
    return reading;
  }

  // Returns whether there is urgent news.
  bool enter(Result<Reading> reading) {
    news = ledger.add(now, std::move(reading));
    if (!news) return false;
    periods.insert(periods.end(), news->report.ports().begin(), news->report.ports().end());
    return news->urgent;
  }

  bool read(Duration after = 10s) {
    now += after;
    bytes += 1000;
    return enter(current());
  }

  void read_for(Duration time) {
    for (const Time end = now + time; now < end;) read();
  }

  // Nothing if it is not known.
  static std::optional<uint64_t> count(const wire::PortPeriod& period, Metric::Id metric) {
    if ((period.counted() & bit_of(metric)) == 0) return std::nullopt;
    for (int at = 0; at < period.keys_size(); ++at) {
      if (period.keys(at) == MetricKey(metric).code()) return period.counts(at);
    }
    return 0;
  }

  std::vector<std::optional<uint64_t>> counts(Metric::Id metric) const {
    std::vector<std::optional<uint64_t>> all;
    for (const wire::PortPeriod& it : periods) all.push_back(count(it, metric));
    return all;
  }

  std::vector<int64_t> lengths_s() const {
    std::vector<int64_t> all;
    for (const wire::PortPeriod& it : periods) all.push_back((it.to_us() - it.from_us()) / 1000000);
    return all;
  }

  Time now = testing::kStart;
  Time booted_at = now - 1000h;
  uint64_t bytes = uint64_t{1} << 60;
  std::optional<uint64_t> errors = 50;
  Register errors_kept_in{.wraps = true};
  uint64_t cleared = 0;
  std::optional<double> changed_at_s;
  std::map<Metric::Id, double> levels = {
      {Metric::UP, 1}, {Metric::ENABLED, 1}, {Metric::SPEED_GBPS, 400}, {Metric::RX_POWER_DBM, -1}};
  Ledger ledger{"leaf-0", "snmp"};
  std::optional<Ledger::News> news;
  std::vector<wire::PortPeriod> periods;
};

TEST_F(LedgerOfOnePort, ANewPortGivesItsStateAndThenWhatItCountsButNotItsPast) {
  ledger = Ledger("leaf-0", "snmp");
  EXPECT_TRUE(read());
  EXPECT_EQ(news->report.switch_name(), "leaf-0");
  EXPECT_EQ(news->report.source(), "snmp");
  EXPECT_EQ(periods.at(0).state().keys_size(), 4);
  EXPECT_TRUE(read());
  EXPECT_FALSE(read());
  EXPECT_THAT(counts(Metric::RX_ERRORS), ElementsAre(std::nullopt, 0U));
  EXPECT_THAT(counts(Metric::TX_BYTES), ElementsAre(std::nullopt, 1000U));
}

TEST_F(LedgerOfOnePort, AQuietPortHasAPeriodAMinuteAndItsStateWithinFive) {
  for (int reading = 0; reading < 60; ++reading) EXPECT_FALSE(read());
  EXPECT_EQ(lengths_s(), std::vector<int64_t>(10, 60));
  EXPECT_THAT(counts(Metric::TX_BYTES), ::testing::Each(6000U));
  Time stated_at = testing::kStart + 10s;
  for (const wire::PortPeriod& it : periods) {
    if (it.has_state()) stated_at = from_micros(it.to_us());
    EXPECT_LT(from_micros(it.to_us()) - stated_at, PortAccount::kRestateEvery - 1min);
  }
  EXPECT_EQ(std::ranges::count_if(periods, &wire::PortPeriod::has_state), 2);
}

TEST_F(LedgerOfOnePort, TroubleAndItsEndGoAtOnceAsPeriodsOfTheirOwn) {
  read();
  *errors += 7;
  EXPECT_TRUE(read());
  EXPECT_TRUE(read());
  EXPECT_FALSE(read());
  EXPECT_THAT(lengths_s(), ElementsAre(20, 10, 10));
  EXPECT_THAT(counts(Metric::RX_ERRORS), ElementsAre(0U, 7U, 0U));
  EXPECT_EQ(periods[0].to_us(), periods[1].from_us());
  EXPECT_EQ(periods[1].to_us(), periods[2].from_us());
}

TEST_F(LedgerOfOnePort, AChangeOfSpeedGoesAtOnceAndLightWaitsForTheMinute) {
  levels[Metric::RX_POWER_DBM] = -1.2;
  read_for(1min);
  EXPECT_FALSE(periods.at(0).has_state());
  levels[Metric::RX_POWER_DBM] = -3;
  read_for(1min);
  EXPECT_TRUE(periods.at(1).has_state());
  levels[Metric::SPEED_GBPS] = 200;
  EXPECT_TRUE(read());
  EXPECT_THAT(periods.back().state().levels(), ::testing::Contains(200));
}

TEST_F(LedgerOfOnePort, ARestartGivesNoRateEvenIfTheCountsAreHigher) {
  booted_at = now + 2s;
  *errors += 100'000;
  EXPECT_TRUE(read());
  EXPECT_TRUE(periods.back().reset());
  EXPECT_EQ(periods.back().counted(), 0U);
  EXPECT_THAT(periods.back().counts(), IsEmpty());
  read();
  EXPECT_FALSE(periods.back().reset());
  EXPECT_EQ(count(periods.back(), Metric::TX_BYTES), 1000U);
}

TEST_F(LedgerOfOnePort, ARestartDuringAGapShowsThoughTheUptimeHasGrown) {
  booted_at = now;
  read();
  booted_at = now + 60s;
  read(80s);
  EXPECT_TRUE(periods.back().reset());
}

TEST_F(LedgerOfOnePort, AClearingIsNotTakenForAWrap) {
  errors = UINT32_MAX - 5;
  read();
  errors = 2;
  bytes = 0;
  read();
  EXPECT_TRUE(periods.back().reset());
  EXPECT_THAT(periods.back().counts(), IsEmpty());
}

TEST_F(LedgerOfOnePort, TheDevicesOwnMarkOfAClearingIsBelieved) {
  ++cleared;
  *errors += 9;
  read();
  EXPECT_TRUE(periods.back().reset());
  EXPECT_EQ(periods.back().counted(), 0U);
}

TEST_F(LedgerOfOnePort, AShortGapIsBridgedAndALongOneIsNot) {
  *errors += 3;
  read(80s);
  EXPECT_EQ(count(periods.back(), Metric::RX_ERRORS), 3U);
  EXPECT_EQ(lengths_s().back(), 80);
  *errors += 5000;
  read(10min);
  EXPECT_EQ(periods.back().counted(), 0U);
  EXPECT_FALSE(periods.back().reset());
}

TEST_F(LedgerOfOnePort, ACounterThatIsAbsentIsNotZeroAndStartsAfresh) {
  errors.reset();
  read();
  EXPECT_FALSE(ledger.ports().at("swp1").counters().contains(Metric::RX_ERRORS));
  errors = 9000;
  read();
  errors = 9001;
  read();
  EXPECT_THAT(counts(Metric::RX_ERRORS), ElementsAre(0U, std::nullopt, 1U));
  EXPECT_THAT(counts(Metric::TX_BYTES), ElementsAre(1000U, 2000U, 1000U));
}

TEST_F(LedgerOfOnePort, NorDoesOneThatComesBackByWayOfZeroBringItsPast) {
  for (const std::optional<uint64_t> value :
       {std::optional<uint64_t>(9000), std::optional<uint64_t>(), std::optional<uint64_t>(0),
        std::optional<uint64_t>(9002)}) {
    errors = value;
    read();
  }
  EXPECT_EQ(counts(Metric::RX_ERRORS).back(), 2U);
}

TEST_F(LedgerOfOnePort, ASaturatedCounterIsNotCalledClean) {
  errors_kept_in = {.ceiling = 255};
  errors = 255;
  read_for(2min);
  EXPECT_EQ(periods.back().saturated(), bit_of(Metric::RX_ERRORS));
  EXPECT_EQ(count(periods.back(), Metric::RX_ERRORS), std::nullopt);
}

TEST_F(LedgerOfOnePort, CountsAreDatedByTheirAgeAndNotEnteredTwice) {
  const auto read_aged = [&](Duration age) {
    now += 10s;
    Reading reading = current();
    reading.ports[0].age = age;
    return enter(reading);
  };
  *errors += 1;
  EXPECT_TRUE(read_aged(4s));
  EXPECT_EQ(from_micros(periods.back().to_us()), now - 4s);
  EXPECT_FALSE(read_aged(14s));
  EXPECT_EQ(news.has_value(), false);
}

TEST_F(LedgerOfOnePort, ItsStateCountsLinkDownsWhereNoCounterDoes) {
  levels[Metric::UP] = 0;
  read();
  EXPECT_EQ(count(periods.back(), Metric::LINK_DOWNS), 1U);
  levels[Metric::UP] = 1;
  changed_at_s = 500;
  read();
  EXPECT_EQ(count(periods.back(), Metric::LINK_DOWNS), 0U);
  // Down and up again between two readings.
  changed_at_s = 507;
  read();
  EXPECT_EQ(count(periods.back(), Metric::LINK_DOWNS), 1U);
  levels[Metric::UP] = levels[Metric::ENABLED] = 0;
  read();
  EXPECT_EQ(count(periods.back(), Metric::LINK_DOWNS), 0U);
}

TEST_F(LedgerOfOnePort, ASparePortThatIsAlwaysDownIsQuiet) {
  ledger = Ledger("leaf-0", "snmp");
  levels[Metric::UP] = 0;
  read_for(20s);
  for (int reading = 0; reading < 30; ++reading) EXPECT_FALSE(read());
  EXPECT_THAT(counts(Metric::LINK_DOWNS), ::testing::Each(std::nullopt));
}

TEST_F(LedgerOfOnePort, AFailureIsToldAndLeavesTheLastValues) {
  const Time last_read_at = now;
  now += 10s;
  EXPECT_TRUE(enter(fail("no \x1b[2Jreply")));
  EXPECT_TRUE(news->report.failed());
  EXPECT_EQ(news->report.problem(), "no ?[2Jreply");
  EXPECT_FALSE(enter(fail("no \x1b[2Jreply")));
  EXPECT_TRUE(news.has_value());
  EXPECT_EQ(ledger.errors(), 2U);
  EXPECT_EQ(ledger.read_at(), last_read_at);
  EXPECT_EQ(ledger.ports().at("swp1").counters().at(Metric::TX_BYTES).total(), bytes);
  EXPECT_TRUE(read());
  EXPECT_FALSE(news->report.failed());
  EXPECT_EQ(news->report.problem(), "");
}

TEST_F(LedgerOfOnePort, APortIsEnteredOnceAndForgottenWhenItGoes) {
  now += 10s;
  Reading twice = current();
  *errors += 1;
  twice.ports.push_back(current().ports[0]);
  EXPECT_FALSE(enter(twice));
  now += 10s;
  enter(Reading());
  EXPECT_THAT(ledger.ports(), IsEmpty());
}

}  // namespace
}  // namespace fabricscope::agent
