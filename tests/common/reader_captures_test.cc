#include <map>

#include "common/base/files.h"
#include "tests/support/surveys.h"

namespace fabricscope::testing::surveys {
namespace {

// Counts hosts, switches, devices of unknown role, cables, and those that are for management.
std::string outcome_of_capture(const std::filesystem::path& path) {
  const auto survey = read(must(read_file(path)), path.filename());
  if (!survey) return survey.error().message;
  const auto with_role = [&](std::optional<bool> is_host) {
    return std::ranges::count(survey->devices, is_host, &import::Survey::Device::is_host);
  };
  return fmt::format(
      "{}h {}s {}? {}c {}m", with_role(true), with_role(false), with_role(std::nullopt),
      survey->cables.size(),
      std::ranges::count(survey->cables, true, &import::Survey::Cable::is_management));
}

TEST(ReaderCaptures, EachIsReadOrRefusedForItsReason) {
  const char* samples = std::getenv("FABRICSCOPE_SAMPLES");  // NOLINT(concurrency-mt-unsafe)
  if (samples == nullptr) GTEST_SKIP() << "FABRICSCOPE_SAMPLES is not set";
  const std::map<std::string, std::string> expected = {
      {"containerlab/clos01.clab.yml", "0h 3s 2? 4c 0m"},
      {"containerlab/clos02.clab.yml", "0h 10s 4? 16c 0m"},
      {"ibnetdiscover/hdr-full-faked.txt", "10h 8s 0? 17c 0m"},
      {"ibnetdiscover/manpage-chassis.txt", "4h 2s 0? 7c 0m"},
      {"ibnetdiscover/ndr-dgx-2025.txt", "193h 40s 0? 1074c 0m"},
      {"ibnetdiscover/no-switches.txt", "1h 0s 0? 0c 0m"},
      {"ibnetdiscover/ports-test.txt", "3h 4s 0? 4c 0m"},
      {"ibnetdiscover/ports-test2.txt", "1h 5s 0? 1c 0m"},
      {"ibnetdiscover/ports-test3.txt", "0h 1s 0? 0c 0m"},
      {"ibnetdiscover/sx6036-2014.txt", "144h 8s 0? 192c 0m"},
      {"lldp/json-sichek-bjg45.json", "0h 1s 1? 1c 0m"},
      {"lldp/json-sichek-clnet36.json", "0h 2s 1? 2c 0m"},
      {"lldp/json-sichek-empty.json", "0h 0s 0? 0c 0m"},
      {"lldp/json-sonic-interface_only.json", "0h 2s 0? 2c 0m"},
      {"lldp/json-sonic-lldpctl.json", "0h 3s 1? 33c 1m"},
      {"lldp/json-sonic-lldpctl_mgmt_only.json", "0h 1s 1? 1c 1m"},
      {"lldp/json-sonic-lldpctl_no_neighbors_loc_mgmt_ip.json", "0h 1s 0? 0c 0m"},
      {"lldp/json-sonic-lldpctl_single_loc_mgmt_ip.json", "0h 3s 0? 2c 1m"},
      {"lldp/json0-cumulus-clos/edge01.plain.txt", "0h 2s 1? 2c 0m"},
      {"lldp/json0-cumulus-clos/exit01.json", "1h 4s 0? 6c 0m"},
      {"lldp/json0-cumulus-clos/exit02.json", "1h 4s 0? 6c 0m"},
      {"lldp/json0-cumulus-clos/internet.json", "0h 3s 0? 2c 0m"},
      {"lldp/json0-cumulus-clos/leaf01.json", "0h 4s 0? 4c 0m"},
      {"lldp/json0-cumulus-clos/leaf02.json", "0h 4s 0? 4c 0m"},
      {"lldp/json0-cumulus-clos/leaf03.json", "0h 4s 0? 4c 0m"},
      {"lldp/json0-cumulus-clos/leaf04.json", "0h 4s 0? 4c 0m"},
      {"lldp/json0-cumulus-clos/spine01.json", "0h 7s 0? 6c 0m"},
      {"lldp/json0-cumulus-clos/spine02.json", "0h 7s 0? 6c 0m"},
      {"slurm/tara.conf", "10h 5s 0? 14c 0m"},
      {"slurm/topograph-block.conf", "topograph-block.conf:2: a block topology"},
      {"slurm/topograph-tree.conf", "96h 19s 0? 114c 0m"},
      {"sonic/COUNTERS_Ethernet68.json", "0 formats recognize it"},
      {"sonic/COUNTERS_Ethernet68_Pfcwd.json", "0 formats recognize it"},
      {"sonic/COUNTERS_Ethernet68_Queues.json", "0 formats recognize it"},
      {"sonic/COUNTERS_Ethernet_wildcard.json", "0 formats recognize it"},
      {"sonic/COUNTERS_PORT_NAME_MAP.json", "0 formats recognize it"},
      {"sonic/config_db-t0.json", "0h 5s 24? 28c 0m"},
  };
  for (const auto& [name, outcome] : expected) {
    EXPECT_THAT(outcome_of_capture(std::filesystem::path(samples) / "net" / name),
                ::testing::StartsWith(outcome))
        << name;
  }
}

}  // namespace
}  // namespace fabricscope::testing::surveys
