#include "tests/support/surveys.h"

namespace fabricscope::testing::surveys {
namespace {

const std::string kIbRecords = R"(#
# Topology file: generated on Wed Aug  6 16:11:23 2025
ibwarn: [4242] _do_madrpc: recv failed: Connection timed out

Chassis 1 (guid 0xa0)
# Line Nodes
vendid=0x2c9
devid=0xd2f0
sysimgguid=0xa0		# Chassis 1
switchguid=0xa1(a1)	# ISR2012 Line 1 Chip 1
Switch	41 "S-00000000000000a1"		# "MF0;core:MCS8500/L01/U1" base port 0 lid 1 lmc 0
[13][ext 6]	"S-00000000000000b1"[40]		# "MF0;leaf-1:MQM8700/U1" lid 2 4xHDR s=4 w=2 v=4

Non-Chassis Nodes

Switch	41 "S-00000000000000b1"		# "MF0;leaf-1:MQM8700/U1" enhanced port 0 lid 2 lmc 0
[1]	"H-00000000000000c0"[1](c1) 		# "gpu-01 mlx5_0" lid 3 2xHDR
[2]	"H-00000000000000c0"[2](c2) 		# "gpu-01 mlx5_0" lid 4 4xFDR10
[3]	"H-00000000000000d0"[1](d0) 		# "gpu-01 HCA-2" lid 5 4x???
[40]	"S-00000000000000a1"[13][ext 6]		# "MF0;core:MCS8500/L01/U1" lid 1 4xHDR
[41]	"H-00000000000000b9"[1](b9) 		# "Mellanox Technologies Aggregation Node" lid 6 4xHDR

Ca	1 "H-00000000000000b9"		# "Mellanox Technologies Aggregation Node"
[1](b9) 	"S-00000000000000b1"[41]		# lid 6 lmc 0 "MF0;leaf-1:MQM8700/U1" lid 2 4xHDR

Ca	2 "H-00000000000000c0"		# "gpu-01 mlx5_0"
[1](c1) 	"S-00000000000000b1"[1]		# lid 3 lmc 0 "MF0;leaf-1:MQM8700/U1" lid 2 2xHDR
[2](c2) 	"S-00000000000000b1"[2]		# lid 4 lmc 0 "MF0;leaf-1:MQM8700/U1" lid 2 4xFDR10

Ca	1 "H-00000000000000d0"		# "gpu-01 HCA-2"
[1](d0) 	"S-00000000000000b1"[3]		# lid 5 lmc 0 "MF0;leaf-1:MQM8700/U1" lid 2 4x???
)";

TEST(IbnetdiscoverReader, NamesThingsAsAgentsAndPollersDo) {
  const auto survey = must(read(kIbRecords));
  EXPECT_EQ(roles(survey), "core/L01=switch leaf-1=switch gpu-01=host");
  EXPECT_EQ(cables(survey),
            "core/L01:13 leaf-1:40 200G\nleaf-1:1 gpu-01:mlx5_0 100G\n"
            "leaf-1:2 gpu-01:mlx5_0:2 40G\nleaf-1:3 gpu-01:HCA-2\n");
  EXPECT_EQ(notes(survey),
            "3: skipped a line that describes no node or port: ibwarn: [4242] _do_madrpc: recv "
            "failed: Connection timed out\n0: left out 1 SHARP aggregation node\n");
}

TEST(IbnetdiscoverReader, NoticesADumpThatIsCutShort) {
  EXPECT_THAT(refusal(kIbRecords.substr(0, kIbRecords.rfind("Ca\t"))),
              HasSubstr("f:19: the node 0x00000000000000d0 ('gpu-01 HCA-2') has no record"));
  EXPECT_THAT(notes(must(read(kIbRecords.substr(0, kIbRecords.rfind("[1]"))))),
              HasSubstr("19: only one end lists 1 cable"));
}

TEST(IbnetdiscoverReader, ReadsAListOfPorts) {
  const auto survey = must(read(R"(SW 2 3 0xb1 4x ???                   ' leaf-1 '
SW 2 2 0xb1 4x NDR - CA 4 2 0xc2 ( ' leaf-1 ' - 'gpu-01 mlx5_0' )
SW 2 1 0xb1 4x EDR - CA 3 1 0xc1 ( ' leaf-1 ' - 'gpu-01 mlx5_0' )
CA 3 1 0xc1 4x EDR - SW 2 1 0xb1 ( 'gpu-01 mlx5_0' - ' leaf-1 ' )
CA 4 2 0xc2 4x NDR - SW 2 2 0xb1 ( 'gpu-01 mlx5_0' - ' leaf-1 ' )
CA 6 1 0xe1 4x NDR ~ SW 2 5 0xb1 ( 'gpu-03 mlx5_0' - ' leaf-1 ' )
CA 5 1 0xd1 4x NDR - SW 2 4 0xb1 ( 'gpu-02 ml)"));
  EXPECT_EQ(cables(survey), "leaf-1:2 gpu-01:mlx5_0:2 400G\nleaf-1:1 gpu-01:mlx5_0 100G\n");
  EXPECT_THAT(notes(survey), HasSubstr("6: skipped a line"));
  EXPECT_THAT(notes(survey), HasSubstr("7: skipped a line"));
  EXPECT_THAT(notes(survey), HasSubstr("left out 1 unconnected port"));
}

TEST(IbnetdiscoverReader, KeepsApartNodesThatShareADescription) {
  const auto survey = must(read(R"(
SW 1 1 0xa 4x EDR - CA 3 1 0x1 ( 'MF0;switch:SB7800/U1' - 'ubuntu mlx5_0' )
SW 2 1 0xb 4x EDR - CA 4 1 0x2 ( 'MF0;switch:SB7800/U1' - 'ubuntu mlx5_0' )
SW 2 2 0xb 4x EDR - CA 5 1 0x3 ( 'MF0;switch:SB7800/U1' - 'localhost HCA-1' )
SW 6 1 0xc 4x EDR - CA 7 1 0x4 ( 'Quantum Mellanox Technologies' - 'MT4123 ConnectX6   Mellanox Technologies' )
SW 6 2 0xc 4x EDR - CA 8 1 0x5 ( 'Quantum Mellanox Technologies' - 'gpu-07' )
)"));
  EXPECT_EQ(cables(survey),
            "S-000000000000000a:1 H-0000000000000001:mlx5_0 100G\n"
            "S-000000000000000b:1 H-0000000000000002:mlx5_0 100G\n"
            "S-000000000000000b:2 H-0000000000000003:HCA-1 100G\n"
            "S-000000000000000c:1 H-0000000000000004: 100G\n"
            "S-000000000000000c:2 gpu-07: 100G\n");
  EXPECT_THAT(notes(survey), HasSubstr("2: named 7 nodes by GUID"));
}

TEST(IbnetdiscoverReader, LeavesOutTheSpacesAroundASwitchsName) {
  const auto survey = must(read(
      "SW 1 1 0xa 4x EDR - SW 2 1 0xb ( 'MF0; leaf :SB7800/U1' - 'MF0;core:MCS8500/L01 /U1' )\n"));
  EXPECT_EQ(cables(survey), "leaf:1 core/L01:1 100G\n");
}

TEST(IbnetdiscoverReader, CountsAFloodOfWarnings) {
  std::string text;
  for (int line = 0; line < 500; ++line) text += "src/ibnetdisc.c:785; query remote failed\n";
  const auto survey = must(read(text + "Ca 1 \"H-01\" # \"gpu-01 mlx5_0\"\n"));
  ASSERT_EQ(survey.notes.size(), 11);
  EXPECT_EQ(survey.notes.back().text, "skipped 490 more");
}

}  // namespace
}  // namespace fabricscope::testing::surveys
