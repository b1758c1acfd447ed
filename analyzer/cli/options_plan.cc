// The options of the commands that work out how traffic could be spread better.
#include "analyzer/cli/options.h"
#include "analyzer/plan/traffic.h"
#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

constexpr uint32_t kLongestPlanSeconds = 600;
constexpr uint32_t kMostQueuePairs = 128;

constexpr const char* kPlanPortsFooter = R"(Examples:
  fabricscope plan ports 'gpu-[01-16]' --queue-pairs 2
  fabricscope plan ports --job 4711
  fabricscope plan ports --flows flows.csv --json

A FILE has the columns src and dst, as in gpu-01:eth0, and perhaps bytes, queue_pairs and source_port.
It changes nothing. The job itself must set the ports, which stock NCCL cannot.)";

constexpr const char* kPlanCircuitsFooter = R"(Examples:
  fabricscope plan circuits demand.json --json > plan.json
  fabricscope plan circuits later.json --today plan.json
  fabricscope plan circuits demand.json --topology @current
  fabricscope plan circuits --jobs

DEMAND has a symmetric matrix of whole links between leaves, which are numbered pod by pod:
  {"pods": 2, "leaves_per_pod": 1, "spines_per_pod": 2, "links_per_leaf_spine": 2,
   "demand": [[0, 4], [4, 0]]}
It changes nothing.)";

constexpr const char* kPlanRingsFooter = R"(Examples:
  fabricscope plan rings 'gpu-[01-16]' --layout topo.xml
  fabricscope plan rings 'gpu-[01-16]' --layout topo.xml --layout gpu-07=odd.xml --topology @current
  fabricscope plan rings 'gpu-[01-16]' --layout hints.xml --inside-rate 160GB/s --nic-rate 400Gb/s

A layout is what NCCL writes to the file that NCCL_TOPO_DUMP_FILE names. It changes nothing.)";

void add_port_plan_options(CLI::App& command, Arguments& arguments) {
  PlanArguments& plan = arguments.plan;
  CLI::Option* hosts = command.add_option("HOST", arguments.hosts,
                                          "Names or Slurm host lists, in the order of their ranks");
  CLI::Option* flows =
      command
          .add_option("--flows", plan.flows, "In place of hosts, flows as CSV; - is standard input")
          ->type_name("FILE")
          ->excludes(hosts);
  command.add_option("--job", plan.job, "In place of hosts, a running job's connections")
      ->type_name("ID")
      ->excludes(hosts, flows);
  command.add_option("--collective", plan.collective, "What the hosts do (ring)")
      ->check(CLI::IsMember({"ring", "all-to-all", "rail-all-to-all"}))
      ->needs(hosts);
  command.add_option("--nics", plan.nics, "Each host's NICs by rail, as in eth0,eth1 (all)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->needs(hosts);
  command.add_option("--bytes", plan.bytes, "The buffer of each NIC (1GiB)")
      ->transform(CLI::AsSizeValue(true))
      ->check(CLI::Range(uint64_t{1}, kMostFlowBytes / 2))
      ->needs(hosts);
  command.add_option("--queue-pairs", plan.queue_pairs, "Of each connection (1)")
      ->check(CLI::Range(1U, kMostQueuePairs))
      ->needs(hosts);
  command.add_option("--seconds", plan.seconds, "How long to trace at most (120)")
      ->check(CLI::Range(1U, kLongestPlanSeconds));
  command.footer(kPlanPortsFooter);
}

void add_circuit_plan_options(CLI::App& command, Arguments& arguments) {
  CircuitArguments& circuits = arguments.circuits;
  CLI::Option* demand =
      command.add_option("DEMAND", circuits.demand, "JSON or YAML; - is standard input");
  command.add_flag("--jobs", circuits.of_jobs, "In place of a file, what the running jobs send")
      ->excludes(demand);
  CLI::Option* today =
      command
          .add_option("--today", circuits.today, "The circuits as they are, as a plan lists them")
          ->type_name("FILE")
          ->needs(demand);
  command.add_option("--topology", arguments.topology, "Or take those from a file or @current")
      ->type_name("SOURCE")
      ->needs(demand)
      ->excludes(today);
  add_collector_option(command, arguments);
  command.footer(kPlanCircuitsFooter);
}

void add_ring_plan_options(CLI::App& command, Arguments& arguments) {
  RingArguments& rings = arguments.rings;
  command
      .add_option("HOST", arguments.hosts, "Names or Slurm host lists, in the order of the ring")
      ->required();
  command.add_option("--layout", rings.layouts, "NCCL's topology XML, for these hosts or the rest")
      ->type_name("[HOSTS=]FILE")
      ->allow_extra_args(false)
      ->required();
  command.add_option("--inside-rate", rings.inside_rate, "From a GPU to the others (the layout's)")
      ->type_name("RATE");
  command.add_option("--nic-rate", rings.nic_rate, "Of each NIC (the layout's)")->type_name("RATE");
  command.add_option("--nics", rings.nics, "Those to use, as in mlx5_0,mlx5_1 (the nearest)")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--across-rails", rings.across_rails,
                  "The share of a NIC's rate that a hop between rails gets; 0 for none (1)")
      ->type_name("SHARE")
      ->check([](const std::string& text) {
        const auto share = parse_number<double>(text);
        return share >= 0 && share <= 1 ? "" : "a share is from 0 to 1";
      });
  command.add_option("--topology", arguments.topology, "A file or @current, for the NICs' rails")
      ->type_name("SOURCE");
  add_collector_option(command, arguments);
  command.footer(kPlanRingsFooter);
}

}  // namespace

void add_plan_commands(CLI::App& parent, Arguments& arguments, Actions& actions) {
  parent.require_subcommand(0, 1);
  const auto add = command_adder(parent, arguments, actions);
  add_port_plan_options(
      *add("ports", run_plan_ports, "Source ports that spread a job's flows over the links"),
      arguments);
  add_circuit_plan_options(*add("circuits", run_plan_circuits,
                                "Optical circuits that overload no leaf's link to a spine"),
                           arguments);
  add_ring_plan_options(
      *add("rings", run_plan_rings, "What bounds a job's ring, and the split that speeds it most"),
      arguments);
}

}  // namespace fabricscope::cli
