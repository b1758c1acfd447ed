// Modelled agents that speak the real protocol to real collectors.
#include <sys/resource.h>

#include <csignal>
#include <iostream>

#include <boost/algorithm/string/split.hpp>
#include <fmt/format.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/http/client.h"
#include "common/import/topology_writer.h"
#include "common/security/folder.h"
#include "tests/load/fleet.h"
#include "tests/sim/fabrics.h"

namespace fabricscope::load {
namespace {

constexpr const char* kUsage = R"(usage: load_generator COMMAND [--OPTION=VALUE]...
  topology  --agents [--shape] [--real-hosts]  prints the collector's topology file
  run       --agents [--shape] --collectors --ledger [--credentials] [--loss] [--report-s]
            [--fault-s] [--counters] [--share-connections] [--enrol] [--backoff-s]
            runs until SIGTERM, and then writes the ledger of acknowledged reports
  check     --collectors --ledger [--credentials]  holds the log against that ledger

  --agents             hosts, of 8 NICs each
  --shape              as the simulator names them (rail-optimized)
  --real-hosts         more hosts, real-1 and up, for real agents to probe on loopback (0)
  --collectors         ADDRESS:PORT, with commas between
  --credentials        the folder that `fabricscope ca init` made; without it there is no TLS
  --loss               of each probe and each answer (1e-5)
  --report-s           between routine reports (10)
  --fault-s            one link loses a fifth for the first half of each such time (0, for none)
  --counters           0 for no counters of NICs (1)
  --share-connections  1 for one connection an agent, in place of two (0)
  --enrol              0 to sign the agents' certificates itself, with ca.key (1)
  --backoff-s          the longest wait after a failure (4))";

// Throws at what is wrong.
class Flags {
 public:
  explicit Flags(std::span<char*> words) {
    for (const std::string word : words) {
      const size_t equals = word.find('=');
      if (!word.starts_with("--") || equals == std::string::npos) throw std::runtime_error(kUsage);
      values_[word.substr(2, equals - 2)] = word.substr(equals + 1);
    }
  }

  std::string text(const std::string& name, const char* usual = nullptr) {
    if (const auto given = values_.extract(name)) return given.mapped();
    if (usual == nullptr) throw std::runtime_error(fmt::format("--{} is missing", name));
    return usual;
  }
  double number(const std::string& name, const char* usual = nullptr, double least = 0) {
    const auto value = parse_number<double>(text(name, usual));
    if (!value || !(*value >= least && *value <= 1e6))
      throw std::runtime_error(fmt::format("--{} takes a number from {} to 1e6", name, least));
    return *value;
  }
  void expect_no_more() const {
    if (!values_.empty())
      throw std::runtime_error("there is no option --" + values_.begin()->first);
  }

 private:
  std::map<std::string, std::string> values_;
};

template <class Value>
Value or_throw(Result<Value> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

Topology topology_of(Flags& flags) {
  const auto* shape =
      std::ranges::find(sim::kShapes, flags.text("shape", "rail-optimized"), sim::name_of);
  if (shape == sim::kShapes.end()) throw std::runtime_error("there is no such --shape");
  return sim::build({*shape, 8 * static_cast<uint32_t>(flags.number("agents", nullptr, 2))});
}

std::vector<http::Url> collectors_of(Flags& flags) {
  std::vector<std::string> texts;
  boost::split(texts, flags.text("collectors"), [](char it) { return it == ','; });
  std::vector<http::Url> urls;
  for (const std::string& it : texts) {
    urls.push_back(or_throw(http::Url::parse(it)));
    if (!IpAddress::parse(urls.back().host))
      throw std::runtime_error("--collectors takes addresses, and not names");
  }
  return urls;
}

int print_topology(Flags& flags) {
  Topology topology = topology_of(flags);
  const auto real_hosts = static_cast<uint8_t>(flags.number("real-hosts", "0"));
  flags.expect_no_more();
  // A switch of their own, so that no flow joins them to an address that is only modelled.
  const DeviceId leaf = real_hosts > 0 ? topology.add_device("real-leaf", false) : DeviceId();
  for (int host = 1; host <= real_hosts; ++host) {
    topology.add_cable(
        {topology.add_device(fmt::format("real-{}", host), true), "lo",
         IpAddress::parse(fmt::format("127.200.0.{}", host))},
        {leaf, fmt::format("swp{}", host), IpAddress::parse(fmt::format("127.200.1.{}", host))});
  }
  std::cout << topology_as_yaml(topology);
  return 0;
}

int run(Flags& flags) {
  const Topology topology = topology_of(flags);
  ModelFabric fabric(topology,
                     {.loss = flags.number("loss", "1e-5"),
                      .report_interval = from_seconds(flags.number("report-s", "10", 0.01)),
                      .counters = flags.number("counters", "1") != 0,
                      .fault_interval = from_seconds(flags.number("fault-s", "0"))});
  const FleetOptions options{.collectors = collectors_of(flags),
                             .credentials = flags.text("credentials", ""),
                             .shares_connections = flags.number("share-connections", "0") != 0,
                             .enrols = flags.number("enrol", "1") != 0,
                             .longest_backoff = from_seconds(flags.number("backoff-s", "4", 0.01))};
  const std::string path = flags.text("ledger");
  flags.expect_no_more();
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  const uint32_t connections = topology.host_count() * (options.shares_connections ? 1 : 2);
  if (connections >= limit.rlim_max) {
    throw std::runtime_error(fmt::format(
        "{} connections are more than `ulimit -Hn` allows; raise it, or pass --share-connections=1",
        connections));
  }
  const auto written =
      write_file(path, to_text(or_throw(run_fleet(fabric, options))), Durability::kBuffered);
  if (!written) throw std::runtime_error(written.error().message);
  return 0;
}

// From whichever collector serves it.
wire::LogBatch read_log(const std::vector<http::Peer>& peers, uint64_t after) {
  std::string problem;
  for (const http::Peer& peer : peers) {
    wire::LogBatch batch;
    const auto called = http::get_now(peer, fmt::format("/v1/log?after={}", after), batch, 2min);
    if (called) return batch;
    problem = called.error().message;
  }
  throw std::runtime_error("cannot read the log: " + problem);
}

int check(Flags& flags) {
  Audit audit(or_throw(read_file(flags.text("ledger")).and_then(parse_ledger)));
  const std::filesystem::path folder = flags.text("credentials", "");
  std::vector<security::Certificate> authorities;
  if (!folder.empty()) {
    authorities = or_throw(
        read_file(folder / security::kAuthoritiesFile).and_then(security::Certificate::parse_all));
  }
  std::vector<http::Peer> peers;
  for (const http::Url& url : collectors_of(flags)) {
    peers.push_back(or_throw(
        http::Peer::at(url, authorities, folder.empty() ? "" : folder / security::kReadTokenFile)));
  }
  flags.expect_no_more();
  // A collector may acknowledge a report a moment before the log has it.
  const Time until = wall_time() + 3s;
  uint64_t cursor = 0;
  for (Time reached; reached < until;) {
    for (const wire::LogBatch batch = read_log(peers, cursor); const auto& it : batch.records()) {
      audit.take(it);
      cursor = it.cursor();
      if (it.has_tick()) reached = from_micros(it.at_us());
    }
  }
  const Audit::Outcome it = audit.outcome();
  fmt::print(R"({{"reports": {}, "of_other_agents": {}, "flows": {}, "acknowledged": {}, )"
             R"("lost": {}, "twice": {}, "altered": {}}})"
             "\n",
             it.reports, it.of_other_agents, it.flows, it.acknowledged, it.lost, it.twice,
             it.altered);
  for (const std::string& example : it.examples) std::cerr << example << "\n";
  return it.is_sound() ? 0 : 1;
}

}  // namespace
}  // namespace fabricscope::load

int main(int argc, char** argv) try {
  using namespace fabricscope::load;
  std::signal(SIGPIPE, SIG_IGN);
  const std::map<std::string, int (*)(Flags&)> commands = {
      {"topology", print_topology}, {"run", run}, {"check", check}};
  if (argc < 2 || !commands.contains(argv[1])) throw std::runtime_error(kUsage);
  Flags flags({argv + 2, argv + argc});
  return commands.at(argv[1])(flags);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
