#include "agent/switches/switch_config.h"

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

Result<std::vector<SwitchConfig>> switches_in(const std::string& keys) {
  static const Profiles profiles;
  std::vector<SwitchConfig> switches;
  FABRICSCOPE_TRY(read_yaml("\n- {" + keys + "}", "agent.yaml", [&](const YamlValue& root) {
    switches = read_switches(root, profiles, "/etc/poller");
  }));
  return switches;
}

TEST(SwitchConfig, OneEntryServesARangeOfSwitches) {
  const auto switches = testing::must(switches_in(
      "name: 'leaf-[08-10]', profile: snmp, address: '{name}.mgmt', community_file: '{name}.txt'"));
  ASSERT_EQ(switches.size(), 3);
  EXPECT_EQ(switches[1].address(), "leaf-09.mgmt:161");
  EXPECT_EQ(switches[1].community_file, "/etc/poller/leaf-09.txt");
}

TEST(SwitchConfig, Addresses) {
  for (const auto& [given, meant] :
       std::map<std::string, std::string>{{"192.0.2.1", "192.0.2.1:9339"},
                                          {"leaf:6030", "leaf:6030"},
                                          {"2001:db8::1", "[2001:db8::1]:9339"},
                                          {"[2001:db8::1]", "[2001:db8::1]:9339"},
                                          {"[2001:db8::1]:8080", "[2001:db8::1]:8080"}}) {
    EXPECT_EQ(testing::must(switches_in("name: a, profile: sonic, address: '" + given + "'"))
                  .at(0)
                  .address(),
              meant);
  }
}

TEST(SwitchConfig, GuidsAsTheToolsPrintThem) {
  for (const std::string guid : {"0x2c5eab0300b87b40", "2C5EAB0300B87B40", "2c5e:ab03:00b8:7b40"}) {
    EXPECT_EQ(
        testing::must(switches_in("name: a, profile: infiniband, guid: '" + guid + "'")).at(0).guid,
        0x2c5eab0300b87b40);
  }
}

TEST(SwitchConfig, ASubnetIsSweptOnlyOnRequest) {
  EXPECT_FALSE(testing::must(switches_in("name: a, profile: infiniband")).at(0).is_subnet);
  const SwitchConfig subnet =
      testing::must(switches_in("name: a, profile: infiniband, subnet: true, m_key_file: key, "
                                "adaptive_routing: false"))
          .at(0);
  EXPECT_TRUE(subnet.is_subnet);
  EXPECT_EQ(subnet.adaptive_routing, false);
  EXPECT_EQ(subnet.m_key_file, "/etc/poller/key");
}

TEST(SwitchConfig, AnMKeyIsHexadecimalAndIsNeverQuoted) {
  const testing::Scratch scratch;
  EXPECT_EQ(testing::must(read_m_key(scratch.write("key", "0x00000000c0ffee01\n"))), 0xc0ffee01);
  const std::filesystem::path file = scratch.write("key", "s3cr3t\n");
  const std::string error = testing::error_of(check_files({.m_key_file = file}));
  EXPECT_THAT(error, ::testing::HasSubstr("must hold an M_Key"));
  EXPECT_THAT(error, ::testing::Not(::testing::HasSubstr("s3cr3t")));
}

TEST(SwitchConfig, AMistakeIsRefusedWithItsLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"name: a, profile: snmp", "needs community_file (v2c) or username (v3)"},
      {"name: a, profile: snmp, community: s3cr3t", "community_file"},
      {"name: a, profile: snmp, username: u", "username needs auth_password_file"},
      {"name: a, profile: snmp, community_file: c, auth_protocol: sha", "needs username"},
      {"name: a, profile: sonic, username: u, password: s3cr3t", "password_file"},
      {"name: a, profile: sonic, username: u, password_file: p, tls: false", "needs tls"},
      {"name: a, profile: sonic, key_file: k", "key_file needs certificate_file"},
      {"name: a, profile: sonic, address: 'a:65536'", "is not an address"},
      {"name: a, profile: sonic, address: 'https://a'", "is not an address"},
      {"name: a, profile: sonic, address: 'u:p@a:1'", "cannot hold '@'"},
      {"name: 'a:1', profile: sonic", "colon"},
      {"name: a1, profile: sonic}\n- {name: 'a[1-2]', profile: sonic", "listed twice"},
      {"name: 'a[1-2]', profile: infiniband, guid: '0x1'", "for one switch alone"},
      {"name: a, profile: infiniband, guid: '0x12345678123456789'", "is not a GUID"},
      {"name: a, profile: infiniband, subnet: true, guid: '0x1'", "not for a subnet"},
      {"name: 'a[1-2]', profile: infiniband, subnet: true", "a subnet has one name"},
      {"name: a, profile: infiniband, adaptive_routing: false", "needs subnet: true"},
  };
  for (const auto& [keys, cause] : mistakes) {
    const std::string error = testing::error_of(switches_in(keys));
    EXPECT_THAT(error, ::testing::ContainsRegex("^agent.yaml:[23]: "));
    EXPECT_THAT(error, ::testing::HasSubstr(cause));
    EXPECT_THAT(error, ::testing::Not(::testing::HasSubstr("s3cr3t")));
  }
}

TEST(SwitchConfig, ASecretIsOneLineHoweverItWasSavedAndIsNeverQuoted) {
  const testing::Scratch scratch;
  for (const char* content : {"s3 cr3t", "s3 cr3t\n", "\xef\xbb\xbfs3 cr3t\r\n"}) {
    EXPECT_EQ(testing::must(read_secret(scratch.write("secret", content))), "s3 cr3t");
  }
  for (const char* content : {"", "s3cr3t\nmore\n"}) {
    const auto path = scratch.write("secret", content);
    EXPECT_EQ(testing::error_of(read_secret(path)),
              path.string() + " must hold one line of printable ASCII");
  }
}

}  // namespace
}  // namespace fabricscope::agent
