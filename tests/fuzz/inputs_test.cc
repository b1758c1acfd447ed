// The fuzz targets' seeds and past findings, and blind mutations of them.

#include <gmock/gmock.h>
#include <google/protobuf/stubs/logging.h>
#include <spdlog/spdlog.h>

#include "analyzer/engine.h"
#include "common/base/files.h"
#include "common/import/formats.h"
#include "tests/fuzz/seeded.h"
#include "tests/fuzz/targets.h"
#include "tests/support/scratch.h"

namespace fabricscope::fuzz {
namespace {

struct Family {
  std::string name;
  Reached (*run)(std::string_view);
  std::vector<std::string> readers;  // that its inputs must reach
};

std::ostream& operator<<(std::ostream& out, const Family& family) { return out << family.name; }

std::vector<Family> all_families() {
  std::vector<std::string> importers = import::format_names();
  importers.insert(importers.end(), {"evidence", "flow sheet"});
  return {
      {"agent", fuzz_agent, {"plan", "probe", "answer", "trace"}},
      {"collector",
       fuzz_collector,
       {"registration", "batch", "path", "job report", "declaration", "request"}},
      {"config",
       fuzz_config,
       {"agent switches", "agent profiles", "collector probes", "collector jobs",
        "analyzer recovery", "analyzer alertmanager"}},
      {"devices",
       fuzz_devices,
       {"netlink", "queue pairs", "statistics", "transceiver", "gnmi openconfig", "gnmi sonic",
        "gnmi survey", "snmp", "snmp survey"}},
      {"imports", fuzz_imports, importers},
      {"jobs",
       fuzz_jobs,
       {"pickle", "log event", "flight_recorder", "kineto", "nccl_inspector", "nccl_log",
        "nccl_ras", "nccl_tests", "operation_table"}},
      {"plans", fuzz_plans, {"demand", "circuits", "layout", "rates"}},
      {"stored", fuzz_stored, {"block", "columns", "ports", "manifest", "rows", "spool", "state"}},
      {"text",
       fuzz_text,
       {"host list", "time", "duration", "address", "listen address", "url", "request target",
        "file pattern", "name pattern", "tokens", "labels", "secret", "m_key", "partition key"}},
      {"tools",
       fuzz_tools,
       {"slurm jobs", "slurm maintenance", "kubernetes jobs", "kubernetes maintenance", "dcgm",
        "cgroup", "process", "lldpd", "hook request", "scontrol", "step"}},
  };
}

// By name.
std::map<std::string, std::string> stored_inputs(const std::string& family) {
  std::map<std::string, std::string> inputs;
  for (const auto& it : std::filesystem::directory_iterator(FUZZ_INPUTS "/" + family))
    inputs[it.path().filename()] = testing::must(read_file(it.path()));
  return inputs;
}

// From a buffer of just that size, as libFuzzer gives it, so that ASan sees a step past its end.
Reached run_exactly(const Family& family, const std::string& input) {
  const std::vector<char> copy(input.begin(), input.end());
  return family.run({copy.data(), copy.size()});
}

std::string mutated(std::string input, Dice& dice) {
  for (uint64_t left = 1 + dice.below(4); left > 0 && !input.empty(); --left) {
    const size_t at = dice.below(input.size());
    const size_t size = dice.below(16);
    const std::string from_elsewhere = input.substr(dice.below(input.size()), size);
    input.replace(at, dice.one_in(2) ? size : 1, dice.one_in(2) ? from_elsewhere : dice.bytes(1));
  }
  return input;
}

class FuzzTarget : public ::testing::TestWithParam<Family> {
 protected:
  FuzzTarget() { spdlog::set_level(spdlog::level::off); }
  google::protobuf::LogSilencer silence_;
};

TEST_P(FuzzTarget, StoredInputsKeepItsInvariantsAndReachEveryReader) {
  Reached reached;
  for (const auto& [name, input] : stored_inputs(GetParam().name)) {
    // A sanitizer's report does not say which it was.
    std::cout << name << std::endl;
    EXPECT_NO_THROW(reached.merge(run_exactly(GetParam(), input))) << name;
  }
  EXPECT_THAT(reached, ::testing::IsSupersetOf(GetParam().readers));
}

TEST_P(FuzzTarget, MutatedInputsKeepItsInvariants) {
  std::vector<std::string> inputs;
  for (auto& [name, input] : stored_inputs(GetParam().name)) inputs.push_back(std::move(input));
  for_all(100, [&](Dice& dice) { run_exactly(GetParam(), mutated(dice.one_of(inputs), dice)); });
}

INSTANTIATE_TEST_SUITE_P(Each, FuzzTarget, ::testing::ValuesIn(all_families()),
                         ::testing::PrintToStringParamName());

// A record that stopped the analyzer would stop it again at each restart.
TEST(EvidenceLog, TheAnalyzerTakesWhateverTheCollectorLogs) {
  spdlog::set_level(spdlog::level::off);
  for_all(40, [](Dice& dice) {
    analyzer::Engine engine;
    drive_collector(dice.bytes(1500), [&](const wire::LogBatch& batch) {
      ASSERT_TRUE(engine.apply(batch));
      for (const api::Incident& incident : engine.tracker().open()) require_sendable(incident);
    });
    EXPECT_GT(engine.judged(), 0);
  });
}

}  // namespace
}  // namespace fabricscope::fuzz
