#include "analyzer/jobs/logs/slow_hosts.h"

#include <algorithm>

#include "common/base/text.h"

namespace fabricscope::jobs {
namespace slow_hosts {
namespace {

// How a host's processes, taken together, reach the network.
struct Setup {
  std::string name;
  bool sockets = false;
  bool mellanox = false;  // so GPUDirect is to be expected; Omni-Path's verbs, for one, have none
  bool complete = true;   // no connection is known to be missing from its log
  unsigned directions = 0;
  unsigned gpu_direct = 0;
  size_t processes = 0;
  size_t connections = 0;
  size_t listed = 0;  // ports
  std::set<std::string> used;
};

// Nothing if the host has no use for the network, or does not say how it reaches it.
std::optional<Setup> setup_of(const std::string& name, const LoggedHost& host, bool has_company) {
  Setup setup;
  setup.name = name;
  setup.processes = host.processes.size();
  bool says = false;
  std::set<std::string> unnamed;
  for (const auto& [pid, it] : host.processes) {
    says |= !it.network.empty() || !it.ports.empty();
    has_company |= it.connections > 0 || it.nodes > 1;
    setup.sockets |= it.network == "Socket";
    setup.complete &= it.started && it.initialized;
    setup.directions |= it.directions;
    setup.gpu_direct |= it.gpu_direct;
    setup.connections += it.connections;
    size_t listed = 0;
    for (const std::string& port : it.ports) {
      listed += 1 + std::count(port.begin(), port.end(), '+');
      setup.mellanox |= port.starts_with("mlx");
    }
    setup.listed = std::max(setup.listed, listed);
    for (const uint32_t device : it.devices_used) {
      if (device < it.ports.size()) {
        setup.used.insert(it.ports[device]);
      } else {
        unnamed.insert(fmt::format("device {}", device));
      }
    }
  }
  // A number may stand for a port that another process names, so the two cannot be added up.
  setup.complete &= setup.used.empty() || unnamed.empty();
  if (setup.used.empty()) setup.used = std::move(unnamed);
  const LoggedJob::Ranks ranks = LoggedJob::ranks_of({&host});
  if (!says || !has_company || (ranks.size > 0 && ranks.seen == ranks.size)) return std::nullopt;
  return setup;
}

// The commonest count above zero; of equals, the highest.
template <class Count>
size_t usual(const std::vector<Setup>& setups, Count count) {
  std::map<size_t, size_t> hosts;
  for (const Setup& it : setups) ++hosts[count(it)];
  hosts[0] = 0;
  return std::max_element(hosts.rbegin(), hosts.rend(),
                          [](const auto& a, const auto& b) { return a.second < b.second; })
      ->first;
}

// Warns of the hosts that pass `test`, blames them if asked to, and takes them out of `setups`.
template <class Test>
void report(std::vector<Setup>& setups, Test test, bool blame, const std::string& fault,
            const char* remedy, JobFinding& finding) {
  std::vector<std::string> names;
  for (const Setup& it : setups) {
    if (!test(it)) continue;
    names.push_back(it.name);
    if (blame) finding.culprits.push_back({{}, it.name, fault});
  }
  if (names.empty()) return;
  std::erase_if(setups, test);
  finding.warnings.push_back(fmt::format("{}{} {}. Check {}.", names.size() > 1 ? "Each of " : "",
                                         list_of(names), fault, remedy));
}

void check_rails(std::vector<Setup>& setups, const SlowHostOptions& options, JobFinding& finding) {
  const size_t listed = usual(setups, [](const Setup& it) { return it.listed; });
  const size_t used = usual(setups, [](const Setup& it) { return it.used.size(); });
  // A host with fewer GPUs, or whose log stops early, has reason to show fewer ports in use.
  size_t processes = SIZE_MAX;
  size_t connections = SIZE_MAX;
  for (const Setup& it : setups) {
    if (it.used.size() != used) continue;
    processes = std::min(processes, it.processes);
    connections = std::min(connections, it.connections);
  }
  // The port that a host lacks may be one that the others have and do not use.
  const auto lacks_ports = [&](const Setup& it) {
    return it.listed > 0 && it.listed < (used == 0 ? listed : std::min(listed, used));
  };
  report(setups, lacks_ports, true,
         fmt::format("found fewer RDMA ports than the {} of other hosts", listed),
         "ibstat for a port that is down, and NCCL_IB_HCA", finding);
  const auto leaves_ports = [&](const Setup& it) {
    return it.complete && it.used.size() < used && it.processes >= processes &&
           it.connections >= connections;
  };
  report(setups, leaves_ports, true,
         fmt::format("uses fewer rails than the {} of other hosts", used),
         "NCCL_IB_HCA and the PCIe topology that NCCL sees", finding);
  const auto uses_one = [&](const Setup& it) {
    return it.complete && used == 1 && it.used.size() == 1 &&
           std::min(it.listed, it.processes) >= options.rails_expected_from;
  };
  report(setups, uses_one, false, "sends everything over one of its rails",
         "NCCL_IB_HCA and the PCIe topology that NCCL sees", finding);
}

}  // namespace
}  // namespace slow_hosts

JobFinding find_slow_hosts(const LoggedJob& job, const SlowHostOptions& options) {
  using slow_hosts::Setup;
  std::vector<Setup> setups;
  bool any_rdma = false;
  unsigned gpu_direct = 0;
  for (const auto& [name, host] : job.hosts) {
    auto setup = slow_hosts::setup_of(name, host, job.hosts.size() > 1);
    if (!setup) continue;
    setup->complete &= job.cut_files == 0;
    any_rdma |= !setup->sockets;
    gpu_direct |= setup->gpu_direct;
    setups.push_back(std::move(*setup));
  }
  // Hosts of different jobs have every right to differ.
  const bool one_job = !job.may_be_several_jobs();
  if (!one_job) gpu_direct = 0;
  JobFinding finding;
  slow_hosts::report(
      setups, [](const Setup& it) { return it.sockets; }, any_rdma && one_job,
      "uses TCP sockets in place of RDMA",
      "that RDMA devices and their libraries are there, and NCCL_IB_DISABLE and NCCL_NET", finding);
  if (!setups.empty() && setups.front().connections > 0) {
    const Setup& it = setups.front();
    finding.evidence.push_back(
        fmt::format("{} connects over {}{}, {} GPUDirect.", it.name,
                    list_of({it.used.begin(), it.used.end()}, 8),
                    it.listed > 0 ? fmt::format(" of its {}", count_of(it.listed, "port")) : "",
                    it.gpu_direct != 0 ? "with" : "without"));
  }
  std::vector<Setup> with_rails = setups;
  // Some machines use it only to receive, so a direction is compared with the same direction.
  const auto lacks_gpu_direct = [gpu_direct](const Setup& it) {
    if (gpu_direct == 0) return it.mellanox && it.connections > 0 && it.gpu_direct == 0;
    return it.gpu_direct == 0 && (it.directions & gpu_direct) != 0;
  };
  slow_hosts::report(setups, lacks_gpu_direct, gpu_direct != 0, "connects without GPUDirect RDMA",
                     "nvidia-peermem or DMA-BUF, and NCCL_NET_GDR_LEVEL", finding);
  // No host is blamed twice.
  if (one_job) slow_hosts::check_rails(gpu_direct != 0 ? setups : with_rails, options, finding);
  if (finding.culprits.empty()) return finding;
  finding.verdict = Verdict::kSlowNetwork;
  finding.summary = fmt::format(
      "{} of {} hosts {} set up for a slower network than the rest: {} {}.",
      finding.culprits.size(), job.hosts.size(), finding.culprits.size() > 1 ? "are" : "is",
      finding.culprits.front().host, finding.culprits.front().reason);
  finding.advice =
      "This points to the hosts, not to the switches. Put them right as the warnings "
      "say, or run without them.";
  return finding;
}

}  // namespace fabricscope::jobs
