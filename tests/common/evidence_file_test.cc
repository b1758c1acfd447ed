#include "common/formats/evidence_file.h"

#include <sstream>

#include <fmt/format.h>

#include "common/formats/topology_file.h"
#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

// Host a has a NIC on each leaf, and leaf-1 two cables to spine-1. Hosts d and e have only each
// other.
constexpr const char* kEvidenceFabric = R"(version: 1
devices: [{name: a, role: host}, {name: b, role: host}, {name: c.example, role: host},
          {name: d, role: host}, {name: e, role: host},
          {name: leaf-0, role: switch}, {name: leaf-1, role: switch},
          {name: spine-0, role: switch}, {name: spine-1, role: switch}]
links:
  - {a: {device: a, port: eth0}, b: {device: leaf-0, port: p1}}
  - {a: {device: a, port: "mlx5_1:1"}, b: {device: leaf-1, port: p1}}
  - {a: {device: b, port: eth0}, b: {device: leaf-0, port: p2}}
  - {a: {device: c.example, port: eth0}, b: {device: leaf-1, port: p2}}
  - {a: {device: d, port: eth0}, b: {device: e, port: eth0}}
  - {a: {device: leaf-0, port: up0}, b: {device: spine-0, port: p0}}
  - {a: {device: leaf-0, port: up1}, b: {device: spine-1, port: p0}}
  - {a: {device: leaf-1, port: up0}, b: {device: spine-0, port: p1}}
  - {a: {device: leaf-1, port: up1}, b: {device: spine-1, port: p1}}
  - {a: {device: leaf-1, port: up2}, b: {device: spine-1, port: p2}}
)";

class EvidenceFile : public ::testing::Test {
 protected:
  // "LINE STEPS LOST/SENT;" for each line, or the refusal. A step is the port that it leaves by, or
  // "~DEVICE" for a gap.
  std::string read(const std::string& text) const {
    std::istringstream input(text);
    std::string seen;
    const auto outcome = read_evidence(input, "e", routes, [&](const EvidenceLine& line) {
      seen += fmt::format("{} ", line.number);
      line.path.each_step(
          topology, [&](LinkId link) { seen += topology.port_name(from_port(link)) + " "; },
          [&](DeviceId, DeviceId to) { seen += "~" + topology.device(to).name + " "; });
      seen += fmt::format("{}/{};", line.lost, line.sent);
    });
    return outcome ? seen : outcome.error().message;
  }

  // The steps of one line, or the cause of its refusal.
  std::string way(const std::string& keys) const {
    const std::string text = read("{" + keys + R"(, "sent": 1, "lost": 0})");
    return text.starts_with("e:1: ") ? text.substr(5) : text.substr(2, text.size() - 7);
  }
  std::string path(const std::vector<std::string>& names) const {
    return way(fmt::format(R"("path": ["{}"])", fmt::join(names, R"(", ")")));
  }
  std::string ends(const std::string& src, const std::string& dst) const {
    return way(fmt::format(R"("src": "{}", "dst": "{}")", src, dst));
  }
  std::string counts(const std::string& keys) const {
    return read(R"({"src": "d", "dst": "e", )" + keys + "}");
  }

  const Topology topology = must(parse_topology(kEvidenceFabric, "t"));
  const Routes routes{topology};
};

TEST_F(EvidenceFile, FollowsAPathAndLeavesParallelLinksOpenUnlessAPortChooses) {
  EXPECT_EQ(path({"b", "leaf-0", "spine-0", "leaf-1", "c"}),
            "b:eth0 leaf-0:up0 spine-0:p1 leaf-1:p2");
  EXPECT_EQ(path({"b", "leaf-0", "spine-1", "leaf-1", "c"}), "b:eth0 leaf-0:up1 ~leaf-1 leaf-1:p2");
  EXPECT_EQ(path({"b", "leaf-0", "spine-1:p2", "leaf-1", "a:mlx5_1:1"}),
            "b:eth0 leaf-0:up1 spine-1:p2 leaf-1:p1");
  EXPECT_EQ(path({"spine-1", "leaf-1:up2"}), "spine-1:p2");
  EXPECT_EQ(path({"a", "leaf-0", "spine-0", "leaf-1", "a"}),
            "a:eth0 leaf-0:up0 spine-0:p1 leaf-1:p1");
}

TEST_F(EvidenceFile, TakesTwoEndsAsAnyShortestPath) {
  EXPECT_EQ(ends("b", "c"), "~c.example");
  EXPECT_EQ(ends("a", "b"), "a:eth0 leaf-0:p2");
  EXPECT_EQ(ends("a:mlx5_1:1", "b"), "a:mlx5_1:1 ~b");
  EXPECT_EQ(ends("b", "a:mlx5_1:1"), "~leaf-1 leaf-1:p1");
  EXPECT_EQ(ends("a:eth0", "a:mlx5_1:1"), "a:eth0 ~leaf-1 leaf-1:p1");
  EXPECT_EQ(ends("d:eth0", "e"), "d:eth0");
  EXPECT_EQ(ends("d", "e:eth0"), "d:eth0");
}

TEST_F(EvidenceFile, EndsBesideAPathMustAgreeWithItIfTheyNameDevices) {
  EXPECT_EQ(way(R"("src": "10.0.0.1", "dst": "b", "path": ["a", "leaf-0", "b"])"),
            "a:eth0 leaf-0:p2");
  EXPECT_EQ(way(R"("src": "a", "dst": "b", "path": null)"), "a:eth0 leaf-0:p2");
  EXPECT_EQ(way(R"("src": "b", "dst": "c", "path": ["leaf-0", "spine-0", "leaf-1"])"),
            "'src' is b, which is not that end of 'path'");
}

TEST_F(EvidenceFile, RefusesUnknownNamesWithAHint) {
  EXPECT_EQ(path({"a", "leaf0", "b"}),
            "unknown device 'leaf0', which the topology does not list; did you mean 'leaf-0'?");
  EXPECT_EQ(ends("a:eth1", "b"), "unknown port 'eth1' on a; did you mean 'eth0'?");
  EXPECT_EQ(ends("a", "b:bond12"), "unknown port 'bond12' on b; it has eth0");
  EXPECT_EQ(ends("a", "\\u001b[2Jzz"), "unknown device '?[2Jzz', which the topology does not list");
  EXPECT_EQ(way(R"("path": ["a", 7])"),
            "each element of 'path' must be a device's name in quotes, not 7");
  EXPECT_EQ(way(R"("path": "a b")"), R"('path' must be a list of devices, not "a b")");
  EXPECT_EQ(way(R"("src": "a")"), "the line needs 'path', or both 'src' and 'dst'");
}

TEST_F(EvidenceFile, RefusesImpossiblePaths) {
  const auto because = [](const std::string& cause) { return "impossible path: " + cause; };
  EXPECT_EQ(path({"a"}), because("it needs at least two devices"));
  EXPECT_EQ(path({"b", "leaf-1", "c"}), because("b is not cabled to leaf-1"));
  EXPECT_EQ(path({"leaf-0:up0", "spine-1"}),
            because("leaf-0:up0 is cabled to spine-0:p0, not to spine-1"));
  EXPECT_EQ(path({"leaf-1:up1", "spine-1:p2"}),
            because("leaf-1:up1 is cabled to spine-1:p1, not to spine-1:p2"));
  EXPECT_EQ(path({"leaf-1", "a:eth0"}), because("a:eth0 is cabled to leaf-0:p1, not to leaf-1"));
  EXPECT_EQ(path({"a", "leaf-0", "a"}), because("it loops, coming to a twice"));
  EXPECT_EQ(path({"a", "leaf-0", "spine-0", "leaf-0", "b"}),
            because("it loops, coming to leaf-0 twice"));
  EXPECT_EQ(path({"b", "leaf-0", "a", "leaf-1", "c"}),
            because("it goes through the host a, and hosts do not forward"));
  EXPECT_EQ(path(std::vector<std::string>(10, "a")),
            because("it has 9 links, and a path has at most 8"));
  EXPECT_EQ(ends("a", "d"), because("there is no route from a to d"));
  EXPECT_EQ(ends("d:eth0", "a"), because("there is no route from d:eth0 to a"));
  EXPECT_EQ(ends("a", "a"), because("'src' and 'dst' are both a, and do not name two of its NICs"));
  EXPECT_THAT(ends("leaf-0:up0", "b"), ::testing::StartsWith("leaf-0:up0 is a switch's port"));
}

TEST_F(EvidenceFile, CountsAreWholeAndNoMoreAreLostThanSent) {
  EXPECT_EQ(counts(R"("sent": 100.0, "lost": 1e2, "rtt": {"sent": -1})"), "1 d:eth0 100/100;");
  EXPECT_EQ(counts(R"("sent": 5000000000, "lost": 0)"), "1 d:eth0 0/5000000000;");
  EXPECT_EQ(counts(R"("sent": 3, "lost": 4)"), "e:1: more lost (4) than sent (3)");
  EXPECT_EQ(counts(R"("sent": 3)"), "e:1: the line gives no count for 'lost'");
  EXPECT_THAT(counts(R"("sent": 3, "lost": 0, "rtt": NaN)"), ::testing::HasSubstr("no NaN"));
  EXPECT_EQ(counts(R"("sent": 3, "lost": 0, "sent": 4)"), "e:1: duplicate key 'sent'");
  EXPECT_THAT(counts(R"("sent": 1e30, "lost": 0)"),
              ::testing::StartsWith("e:1: 'sent' is too large"));
  for (const std::string bad : {"-1", "0.5", "\"3\"", "true"}) {
    EXPECT_EQ(counts(R"("sent": 3, "lost": )" + bad),
              "e:1: 'lost' must be a whole number, 0 or more, not " + bad);
  }
}

TEST_F(EvidenceFile, NumbersLinesAsAnEditorDoes) {
  const std::string line = R"({"src": "d", "dst": "e", "sent": 9, "lost": 1})";
  EXPECT_EQ(read("\xef\xbb\xbf" + line + "\r\n\r\n \t\n" + line), "1 d:eth0 1/9;4 d:eth0 1/9;");
  EXPECT_EQ(read(""), "");
  EXPECT_EQ(read("\xef\xbb\xbf\n\n"), "");
  EXPECT_EQ(read(line + "\n\n" + line.substr(0, 20)),
            "e:3: not valid JSON: the line does not end with '}'; it may have been cut short");
  for (const std::string& bad :
       {line + line, line + ",", "[" + line + "]", line + '\0', std::string("7"),
        std::string("{\n}"), fmt::format("{0}\r{0}", line)}) {
    EXPECT_THAT(read("\n" + bad), ::testing::ContainsRegex("^e:2: not .*JSON")) << bad;
  }
  EXPECT_THAT(read(line + "\n" + std::string(2 << 20, 'x')),
              ::testing::StartsWith("e:2: the line is longer than 1 MiB"));
}

}  // namespace
}  // namespace fabricscope::testing
