#include "tests/bench/offline.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include "tests/bench/tables.h"

namespace fabricscope::bench {
namespace {

constexpr uint32_t kOfflineNics = 8192;
constexpr uint32_t kOfflinePaths = 260'000;
constexpr uint32_t kProbesPerPath = 500;
constexpr std::array kOfflineLosses = {0.005, 0.01, 0.01, 0.02, 0.05};

class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error(path_ + ": " + errno_text());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(const char* name) const { return path_ + "/" + name; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "fabricscope-bench-XXXXXX";
};

void write_topology(const Topology& topology, std::ostream& out) {
  out << R"({"version": 1, "devices": [)";
  const char* separator = "\n";
  for (const Device& device : topology.devices()) {
    out << std::exchange(separator, ",\n")
        << fmt::format(R"({{"name": "{}", "role": "{}"}})", device.name,
                       device.is_host ? "host" : "switch");
  }
  out << R"(], "links": [)";
  const auto end = [&](uint32_t id) {
    const Port& port = topology.port(PortId{id});
    return fmt::format(R"({{"device": "{}", "port": "{}", "address": "{}"}})",
                       topology.device(port.device).name, port.name, port.address.value().text());
  };
  separator = "\n";
  for (uint32_t port = 0; port < topology.link_count(); port += 2) {
    out << std::exchange(separator, ",\n")
        << fmt::format(R"({{"a": {}, "b": {}}})", end(port), end(port + 1));
  }
  out << "]}\n";
}

void write_paths(const Topology& topology, const std::map<LinkId, double>& faults, sim::Dice& dice,
                 std::ostream& out) {
  sim::Routing routing(topology, sim::Hashing::kResilient, dice.next());
  const sim::Links links(topology.link_count(), sim::Noise().background_loss, dice.fork());
  for (uint32_t written = 0; written < kOfflinePaths;) {
    const PortId from = dice.any_of(topology.nics());
    const PortId to = dice.any_of(topology.nics());
    if (topology.owner(from) == topology.owner(to)) continue;
    out << R"({"path": [")" << topology.device(topology.owner(from)).name;
    double hazard = 0;
    for (const LinkId link : routing.route(from, to, dice.next())) {
      out << R"(", ")" << topology.device(topology.to_device(link)).name;
      hazard -= std::log1p(-(faults.contains(link) ? faults.at(link) : links.background(link)));
    }
    uint32_t lost = 0;
    const auto gap = [&] { return std::floor(dice.exponential() / hazard) + 1; };
    double probe = gap();
    while (probe <= kProbesPerPath) {
      ++lost;
      probe += gap();
    }
    out << fmt::format(R"("], "sent": {}, "lost": {}}})", kProbesPerPath, lost) << '\n';
    ++written;
  }
}

struct ProgramRun {
  double seconds;
  double megabytes;
};

ProgramRun run_program(std::vector<std::string> words, const std::string& output) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT,
                                   S_IRUSR | S_IWUSR);
  const auto began = std::chrono::steady_clock::now();
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error(words[0] + ": " + errno_text(error));
  int status = 0;
  rusage usage{};
  if (wait4(child, &status, 0, &usage) < 0 || status != 0) {
    throw std::runtime_error(fmt::format("`{}` failed", fmt::join(words, " ")));
  }
  return {std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count(),
          static_cast<double>(usage.ru_maxrss) * 1024 / 1e6};
}

api::Incidents read_incidents(const std::string& file) {
  std::stringstream text;
  text << std::ifstream(file).rdbuf();
  api::Incidents incidents;
  const auto parsed = google::protobuf::util::JsonStringToMessage(text.str(), &incidents);
  if (!parsed.ok()) throw std::runtime_error("analyze printed no incidents: " + parsed.ToString());
  return incidents;
}

}  // namespace

void run_offline(const std::string& program, uint64_t seed) {
  const Topology topology = sim::build({sim::Shape::kRailOptimized, kOfflineNics});
  sim::Dice dice(seed);
  std::map<LinkId, double> faults;
  while (faults.size() < kOfflineLosses.size()) {
    faults.emplace(LinkId{dice.below(topology.link_count())}, kOfflineLosses[faults.size()]);
  }
  const TemporaryFolder folder;
  {
    std::ofstream devices(folder.file("topology.json"));
    std::ofstream paths(folder.file("evidence.jsonl"));
    write_topology(topology, devices);
    write_paths(topology, faults, dice, paths);
    if (!devices.flush() || !paths.flush()) throw std::runtime_error("cannot write the evidence");
  }
  const ProgramRun run =
      run_program({program, "analyze", "--topology", folder.file("topology.json"),
                   folder.file("evidence.jsonl"), "--json"},
                  folder.file("incidents.json"));

  fmt::print("offline: {} paths through {} NICs\n", kOfflinePaths, kOfflineNics);
  std::set<std::string> missed;
  for (const auto& [link, loss] : faults) missed.insert(topology.link_name(link));
  uint32_t unfounded = 0;
  const api::Incidents found = read_incidents(folder.file("incidents.json"));
  for (const api::Incident& it : found.incidents()) {
    if (!it.suspects().empty() && missed.erase(it.suspects(0).name()) > 0) continue;
    ++unfounded;
    fmt::print("  FALSE\n{}", incident_text(it));
  }
  for (const std::string& name : missed) fmt::print("  MISSED {}\n", name);
  print_target("offline: wall time", fmt::format("{:.2f} s", run.seconds), "at most 1 s",
               run.seconds <= 1);
  print_target("offline: peak resident memory", fmt::format("{:.0f} MB", run.megabytes),
               "at most 128 MB", run.megabytes <= 128);
  print_target(
      "offline: faults named",
      fmt::format("{} of {}, {} false", faults.size() - missed.size(), faults.size(), unfounded),
      "all, none false", missed.empty() && unfounded == 0);
  fmt::print("\n");
}

}  // namespace fabricscope::bench
