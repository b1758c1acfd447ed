#include "agent/switches/profile.h"

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

Result<Profile> first_profile_of(const std::string& list) {
  Profiles profiles;
  Profile first;
  FABRICSCOPE_TRY(read_yaml(list, "mine.yaml", [&](const YamlValue& root) {
    profiles.add(root);
    first = *profiles.named(root.items("a profile").at(0).at("name"));
  }));
  return first;
}

TEST(Profile, OwnRulesGoBeforeInheritedOnesEvenUnderTheSameName) {
  const Profile profile = testing::must(first_profile_of(
      "[{name: snmp, extends: snmp, read: [{metric: rx_bytes, oid: '.1.3.9.{port}'}]}]"));
  EXPECT_THAT(profile.rules.at(0).oid, ::testing::ElementsAre(1, 3, 9));
  EXPECT_EQ(profile.rules.at(1).role, Rule::Role::kPortName);
}

TEST(Profile, AKeyMayHoldSlashesAndSpaces) {
  const Profile profile = testing::must(first_profile_of(
      "[{name: p, protocol: gnmi, subscribe: [{path: '/a/b[name=Ethernet1/1 x][n=2]/c/'}]}]"));
  const std::vector<PathElement>& path = profile.subscriptions.at(0).path;
  ASSERT_EQ(path.size(), 3);
  EXPECT_EQ(path[1].keys,
            (std::map<std::string, std::string>{{"name", "Ethernet1/1 x"}, {"n", "2"}}));
}

TEST(Profile, AMistakeIsRefusedWithItsLineAndCause) {
  const auto snmp = [](const std::string& rule) { return "extends: snmp, read: [{" + rule + "}]"; };
  const auto gnmi = [](const std::string& rule) {
    return "extends: sonic, read: [{" + rule + "}]";
  };
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"extends: snmpp", "snmp-arista"},
      {"read: []", "'protocol' or 'extends'"},
      {"extends: infiniband", "no paths or OIDs"},
      {"protocol: snmp", "needs a port_name"},
      {"protocol: gnmi, subscribe: [{path: a, optional: true}]", "not optional"},
      {"protocol: gnmi, subscribe: [{path: 'a[b'}]", "is not a path"},
      {snmp("metric: rx_byte, oid: '1.3.{port}'"), "rx_bytes"},
      {snmp("metric: rx_bytes, oid: 'IF-MIB::ifHCInOctets.{port}'"), "not an OID in numbers"},
      {snmp("metric: rx_bytes, oid: 1.3.6"), "must end with .{port}"},
      {snmp("metric: rx_bytes, oid: '1.3.{port}.{index}'"), "has no priority, lane or queue"},
      {snmp("metric: rx_bytes, oid: '1.3.{port}', scale: 0.5"), "scale"},
      {snmp("metric: rx_bytes, oid: '1.3.{port}', true_if: [1]"), "not for a count"},
      {snmp("metric: rx_power_dbm, oid: 1.3.6, entity: Sensor"), "must hold {port}"},
      {snmp("metric: alias, oid: '1.3.{port}'"), "only for gNMI"},
      {gnmi("metric: port_name, path: '{port}/a'"), "only for SNMP"},
      {gnmi("metric: rx_bytes, path: a/b"), "must hold {port} or {module}"},
      {gnmi("metric: rx_bytes, path: '{prot}/b'"), "'{prot}' is not one of"},
      {gnmi("metric: rx_bytes, path: 'a/{port}'"), "the last part"},
  };
  for (const auto& [keys, cause] : mistakes) {
    EXPECT_THAT(
        testing::error_of(first_profile_of("\n- {name: p, " + keys + "}")),
        ::testing::AllOf(::testing::StartsWith("mine.yaml:2: "), ::testing::HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace fabricscope::agent
