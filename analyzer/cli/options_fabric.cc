// The options of the commands that show or probe the fabric as it is now.
#include "analyzer/cli/options.h"
#include "analyzer/plan/traffic.h"

namespace fabricscope::cli {
namespace {

constexpr uint32_t kLongestCheckSeconds = 60;
constexpr uint32_t kLongestPlanSeconds = 600;
constexpr uint32_t kMostQueuePairs = 128;
constexpr uint32_t kMostPortsListed = 1000;

constexpr const char* kPlanPortsFooter = R"(Examples:
  fabricscope plan ports 'gpu-[01-16]' --queue-pairs 2
  fabricscope plan ports --job 4711
  fabricscope plan ports --flows flows.csv --json

A FILE has the columns src and dst, as in gpu-01:eth0, and perhaps bytes, queue_pairs and source_port.
It changes nothing. The job itself must set the ports, which stock NCCL cannot.)";

constexpr const char* kSourceFooter =
    R"(A SOURCE is a file in any format that `topology import` reads, or a version that the collector has:
@current, @previous, or @ and the start of one from `topology history`.)";

}  // namespace

void add_status_command(CLI::App& app, Arguments& arguments, Actions& actions) {
  const auto add = command_adder(app, arguments, actions);
  CLI::App* command = add("status", run_status, "The verdict, and anything that limits it");
  command->add_flag("--check", arguments.check, "Exit with 3 while an incident is open");
  CLI::Option* nics =
      command->add_flag("--nics", arguments.nics, "List each NIC, how it probes and why");
  command->add_option("HOST", arguments.hosts, "Only those of these names or Slurm host lists")
      ->needs(nics);
  command->add_flag("--counters", arguments.counters,
                    "List each polled switch, and each NIC that cannot be read");
}

void add_fabric_commands(CLI::App& app, Arguments& arguments, Actions& actions) {
  const auto add = command_adder(app, arguments, actions);
  CLI::App* command = add("coverage", run_coverage, "Which links probes do not cross, and why");
  command->add_flag("--all", arguments.all, "List the covered links too");

  command = add("path", run_path, "The paths between two hosts, with their loss and latency");
  command->add_option("SRC", arguments.src, "HOST or HOST:PORT")->required();
  command->add_option("DST", arguments.dst, "HOST or HOST:PORT")->required();

  command = add("port", run_port, "The counters at both ends of a cable, with their history");
  command->add_option("PORT", arguments.port, "DEVICE:PORT")->required();

  command = add("top", run_top, "Rank ports by errors, discards, pauses or load");
  command->add_option("--by", arguments.by, "What to rank by (errors)")
      ->check(CLI::IsMember({"errors", "discards", "pauses", "load"}));
  command->add_option("--limit", arguments.limit, "How many to list (20)")
      ->check(CLI::Range(1U, kMostPortsListed));

  add("balance", run_balance, "How equal-cost links share flows and bytes, beside a fair hash")
      ->add_option("SWITCH", arguments.switch_name,
                   "Show each link of this one (the worst groups)");

  command = add("check", run_check, "Probe among some hosts now, and give a verdict");
  command->add_option("HOST", arguments.hosts, "Names, or Slurm host lists such as gpu-[01-04,07]")
      ->required();
  command->add_option("--seconds", arguments.seconds, "How long; more finds fainter loss (10)")
      ->check(CLI::Range(1U, kLongestCheckSeconds));

  add_accept_options(
      *add("accept", run_accept, "Pass or fail each cable of some hosts, under load"),
      arguments.accept);
}

void add_plan_commands(CLI::App& parent, Arguments& arguments, Actions& actions) {
  parent.require_subcommand(0, 1);
  CLI::App& command = *command_adder(parent, arguments, actions)(
      "ports", run_plan_ports, "Source ports that spread a job's flows over the links");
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

void add_topology_commands(CLI::App& topology, Arguments& arguments, Actions& actions) {
  const auto add = command_adder(topology, arguments, actions);
  const auto add_reader = [&](const char* name, Actions::mapped_type action,
                              const char* description) {
    CLI::App* command = add(name, action, description);
    add_collector_option(*command, arguments);
    if (action != run_topology_history) command->footer(kSourceFooter);
    return command;
  };
  topology.require_subcommand(0, 1);
  add_import_options(*add("import", run_topology_import,
                          "Make a topology from cable sheets and other tools' files"),
                     arguments.import);

  add_reader("show", run_topology_show,
             "Its tiers, rails, planes and oversubscription, and the odd ones out")
      ->add_option("SOURCE", arguments.sources, "What to show (@current)");

  CLI::App* command =
      add_reader("diff", run_topology_diff, "Which cables and devices differ between two");
  command->add_option("BEFORE", arguments.before, "A SOURCE, such as the plan")->required();
  command->add_option("AFTER", arguments.after, "Another (@current)");

  command = add_reader("export", run_topology_export,
                       "Write it as YAML, JSON, Graphviz or Slurm's topology.conf");
  command->add_option("SOURCE", arguments.sources, "What to write (@current)");
  command->add_option("--format", arguments.export_as, "What to write it as (yaml)")
      ->check(CLI::IsMember({"yaml", "json", "dot", "slurm"}));

  add_reader("history", run_topology_history,
             "The versions that the collector has used, newest first");
}

}  // namespace fabricscope::cli
