// Segments and circuits in topology files.
#include "common/fabric/planes.h"
#include "common/formats/topology_file.h"
#include "common/import/importer.h"
#include "common/import/topology_writer.h"
#include "proto/fabric.pb.h"
#include "tests/designs/fabrics.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* kOnePlane = R"(version: 1
srv6_block: fcbb:bb00::/32
devices:
  - {name: h1, role: host}
  - {name: h2, role: host}
  - {name: l1, role: switch, segment: 10}
  - {name: l2, role: switch, segment: 0x1B}
  - {name: s1, role: switch, segment: "20"}
links:
  - {a: {device: h1, port: e, segment: a}, b: {device: l1, port: d}}
  - {a: {device: h2, port: e, segment: a}, b: {device: l2, port: d}}
  - {a: {device: l1, port: u}, b: {device: s1, port: p1}}
  - {a: {device: l2, port: u}, b: {device: s1, port: p2}}
)";

std::string one_plane_with(const std::string& part, const std::string& other) {
  std::string text = kOnePlane;
  return text.replace(text.find(part), part.size(), other);
}

TEST(Segments, GiveTheAddressesOfLoopsAndOfPathsBetweenNics) {
  const Topology topology = must(parse_topology(kOnePlane, "f"));
  const Planes planes(topology);
  const auto at = [&](const char* name) { return port_named(topology, name); };
  EXPECT_EQ(planes.count(), 1U);
  EXPECT_EQ(planes.home_of(at("h1:e")).text(), "fcbb:bb00:a::");
  EXPECT_EQ(planes.path_to(at("h1:e")).text(), "fcbb:bb00:10:a::");
  EXPECT_EQ(planes.path_to(at("h1:e"), at("l1:u"), at("s1:p1")).text(), "fcbb:bb00:10:20:10:a::");
  EXPECT_EQ(planes.path_to(at("h2:e"), at("l1:u"), at("s1:p2")).text(), "fcbb:bb00:10:20:1b:a::");
}

TEST(Segments, ThatCouldNotSteerAProbeAreRefusedWithTheReason) {
  const std::string link = "links:\n  - {a: {device: ";
  for (const auto& [part, other, reason] : std::vector<std::array<std::string, 3>>{
           {"::/32", "::/48", "f:2: 'fcbb:bb00::/48' is not an IPv6 prefix of 32 bits"},
           {"bb00::/32", "bb00:1::/32", "not an IPv6 prefix"},
           {"fcbb:bb00::/32", "10.0.0.0/32", "not an IPv6 prefix"},
           {"srv6_block: fcbb:bb00::/32\n", "", "f:5: a segment needs 'srv6_block'"},
           {"segment: 10", "segment: 0", "f:6: the segment '0' is not"},
           {"segment: 10", "segment: 10000", "from 1 to ffff"},
           {"segment: 10", "segment: -1", "from 1 to ffff"},
           {"segment: 10", "segment: 1g", "from 1 to ffff"},
           {", segment: 10", "", "l1 has no segment"},
           {"segment: 10", "segment: 20", "l1 and s1 both have the segment 20"},
           {"segment: a", "segment: 20", "s1 and h1:e both have the segment 20"},
           {", segment: a", "", "h1:e has no segment"},
           {"role: host", "role: host, segment: 5", "belongs on its ports"},
           {"port: d}", "port: d, segment: 5}", "l1:d has a segment, which belongs on the NIC's"},
           {"port: u}", "port: u, segment: 5}", "l2:u has no segment"},
           {"links:", link + "l1, port: v}, b: {device: s1, port: p3}}", "parallel cables"},
           {"links:", link + "l1, port: v}, b: {device: l2, port: v}}", "joins two leaves"},
           {"links:", link + "h2, port: f, segment: a}, b: {device: l1, port: v}}",
            "h2:f and h1:e both have the segment a"},
           {"port: d}}", "port: d}, circuit: true}", "a circuit joins two switches"}}) {
    EXPECT_THAT(error_of(parse_topology(one_plane_with(part, other), "f")), HasSubstr(reason));
  }
}

TEST(SegmentsAndCircuits, AreWrittenReadAndImportedWhole) {
  const Scratch scratch;
  for (const Topology& it :
       {make_planes(), make_planes({.cables = 2}), make_pods(2, {{{0, 1, 0}, 2}})}) {
    for (const std::string& text : {topology_as_yaml(it), topology_as_json(it)}) {
      EXPECT_EQ(must(parse_topology(text, "f")).version(), it.version());
      EXPECT_EQ(must(import_files({scratch.write("f", text)})).topology.version(), it.version());
    }
    EXPECT_EQ(must(Topology::from_message(it.to_message())).version(), it.version());
  }
}

TEST(Segments, ThatTwoImportedFilesDisagreeOnAreRefused) {
  const Scratch scratch;
  for (const auto& [part, other] :
       {std::pair("segment: 10", "segment: 11"), {"segment: a", "segment: b"}, {"bb00", "bb01"}}) {
    EXPECT_THAT(error_of(import_files({scratch.write("a", kOnePlane),
                                       scratch.write("b", one_plane_with(part, other))})),
                HasSubstr("earlier file"));
  }
}

}  // namespace
}  // namespace fabricscope::testing
