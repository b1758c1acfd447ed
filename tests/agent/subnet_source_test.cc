#include "agent/switches/subnet_source.h"

#include <set>

#include <infiniband/mad.h>

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

// Switches in a row. ibsim has no adaptive routing, and cannot be caught between two datagrams.
struct RowOfSwitches : MadPort {
  static constexpr size_t kSwitches = 4;

  Result<Switch> find(uint64_t /*guid*/) override { return fail("unused"); }
  Result<Switch> find(const std::string& /*name*/) override { return fail("unused"); }
  Result<Attribute> get_subnet(int /*lid*/, unsigned /*attribute*/, unsigned /*port*/) override {
    return fail("unused");
  }
  Result<Attribute> get_performance(int /*lid*/, unsigned /*attribute*/,
                                    unsigned /*port*/) override {
    return fail("unused");
  }

  Result<std::vector<SubnetNode>> sweep() override {
    ++sweeps;
    std::vector<SubnetNode> nodes;
    for (uint8_t at = 0; at < kSwitches && !cut_off; ++at) {
      SubnetNode& node = nodes.emplace_back();
      node = {at + 1U, SubnetNode::Kind::kSwitch, vendor, at + 1, {at}, fmt::format("ib-{}", at)};
      if (at > 0) node.cables.push_back({1, at - 1U, 2, at});
      if (at + 1U < kSwitches) node.cables.push_back({2, at + 1U, 1, at + 2U});
    }
    return nodes;
  }

  Result<Attribute> get_directed(const SubnetNode::Route& route, unsigned attribute,
                                 unsigned modifier) override {
    asked.insert(attribute);
    if (cut_off || silent.contains(attribute)) return fail("no answer");
    const std::string& table = tables.at(route.at(0));
    Attribute reply{};
    if (attribute == IB_ATTR_SWITCH_INFO) {
      reply[6] = static_cast<uint8_t>((table.size() - 1) >> 8);
      reply[7] = static_cast<uint8_t>(table.size() - 1);
    } else if (attribute == IB_ATTR_LINEARFORWTBL) {
      std::ranges::copy(table.substr(size_t{64} * modifier, 64), reply.begin());
    } else {
      reply[3] = adaptive_flags;
    }
    return reply;
  }

  std::vector<std::string> tables{kSwitches, std::string(300, '\1')};
  uint32_t vendor = 0x2c9;
  uint8_t adaptive_flags = 0;
  std::set<unsigned> silent;
  bool cut_off = false;
  std::multiset<unsigned> asked;
  int sweeps = 0;
};

class SubnetSweeps : public ::testing::Test {
 protected:
  static constexpr unsigned kAdaptiveInfo = 0xff20;

  void start(SubnetOptions options = {}, std::optional<bool> adaptive = std::nullopt) {
    options.rest_factor = 0;
    source.emplace(row, adaptive, options);
  }

  // For each survey: T with a table, A if it is adaptive, and otherwise a dash.
  std::string read() {
    last = testing::must(source->read({}));
    std::string kinds;
    for (const wire::Survey& it : last.surveys) {
      const char otherwise = it.has_forwarding() ? 'T' : '-';
      kinds += it.forwarding().adaptive() ? 'A' : otherwise;
    }
    return kinds;
  }

  std::shared_ptr<RowOfSwitches> row = std::make_shared<RowOfSwitches>();
  std::optional<SubnetSource> source;
  Reading last;
};

TEST_F(SubnetSweeps, ASwitchIsAdaptiveUnlessItOrTheEntrySaysOtherwise) {
  // Enabled, fast recovery, and only able to do either.
  for (const auto& [flags, kinds] : {std::pair(0x01, "AAAA"), {0x10, "AAAA"}, {0x0e, "TTTT"}}) {
    row->adaptive_flags = static_cast<uint8_t>(flags);
    start();
    EXPECT_EQ(read(), kinds) << flags;
  }
  start({}, true);
  EXPECT_EQ(read(), "AAAA");
  row->silent = {kAdaptiveInfo};
  start();
  EXPECT_EQ(read(), "AAAA");
  start({}, false);
  EXPECT_EQ(read(), "TTTT");
}

TEST_F(SubnetSweeps, AnotherMakersSwitchIsNotAskedForAVendorsAttribute) {
  row->vendor = 0x66a;
  start();
  EXPECT_EQ(read(), "AAAA");
  EXPECT_THAT(row->asked, ::testing::IsEmpty());
}

TEST_F(SubnetSweeps, AQuietSubnetIsOnlySampled) {
  start({.checked_blocks = 4});
  read();
  EXPECT_EQ(last.surveys.at(0).forwarding().ports(), row->tables[0]);
  row->asked.clear();
  EXPECT_EQ(read(), "");
  EXPECT_EQ(row->asked.count(IB_ATTR_LINEARFORWTBL), 4);
  EXPECT_EQ(row->sweeps, 1);
}

TEST_F(SubnetSweeps, SamplesFindOneMovedRouteOrAdaptiveRoutingSwitchedOn) {
  start({.checked_blocks = 4});
  read();
  row->tables[2][299] = 2;
  int readings = 1;
  while (read().empty() && readings < 10) ++readings;
  EXPECT_LE(readings, 5) << "a table has five blocks";
  EXPECT_EQ(last.surveys.at(2).forwarding().ports(), row->tables[2]);
  EXPECT_EQ(row->sweeps, 2);
  row->adaptive_flags = 1;
  EXPECT_EQ(read(), "AAAA");
}

TEST_F(SubnetSweeps, SlowTablesAreTakenBackAfterARerouteButNotForANewLid) {
  start({.table_time = 0s});
  for (const char* kinds : {"T---", "TT--", "TTT-", "TTTT"}) EXPECT_EQ(read(), kinds);
  for (std::string& table : row->tables) table += '\2';
  for (int reading = 0; reading < 4; ++reading) EXPECT_EQ(read(), "TTTT");
  EXPECT_EQ(last.surveys.at(3).forwarding().ports().size(), 301);
  row->tables[3][7] = 2;
  for (int reading = 0; reading < 3; ++reading) EXPECT_EQ(read(), "----");
  // Routes move again, at a switch that has been read already.
  row->tables[0][7] = 2;
  for (const char* kinds : {"----", "----", "----", "----", "TTTT"}) EXPECT_EQ(read(), kinds);
  EXPECT_EQ(last.surveys.at(0).forwarding().ports(), row->tables[0]);
}

TEST_F(SubnetSweeps, APollerThatIsCutOffTakesItsTablesBackBeforeItFails) {
  start();
  read();
  row->cut_off = true;
  EXPECT_EQ(read(), "----");
  EXPECT_THAT(last.problem, ::testing::HasSubstr("found no switch"));
  EXPECT_THAT(testing::error_of(source->read({})), ::testing::HasSubstr("found no switch"));
  row->cut_off = false;
  EXPECT_EQ(read(), "TTTT");
  EXPECT_EQ(last.problem, "");
}

TEST_F(SubnetSweeps, ATableThatCannotBeReadIsAProblem) {
  row->silent = {IB_ATTR_LINEARFORWTBL};
  start();
  EXPECT_EQ(read(), "----");
  EXPECT_THAT(last.problem, ::testing::HasSubstr("the forwarding table of ib-0"));
}

}  // namespace
}  // namespace fabricscope::agent
