// The options of the commands that show or probe the fabric as it is now.
#include "analyzer/cli/options.h"

namespace fabricscope::cli {
namespace {

constexpr uint32_t kLongestCheckSeconds = 60;
constexpr uint32_t kMostPortsListed = 1000;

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

  add("planes", run_planes, "The health and capacity of an SRv6 fabric's planes and NICs")
      ->add_option("HOST", arguments.hosts, "Show their NICs (those that have lost a plane)");

  command = add("denylist", run_denylist, "The SRv6 paths that a spraying transport should avoid");
  CLI::Option* src = command->add_option("SRC", arguments.src, "List the paths from HOST[:PORT]");
  src->needs(command->add_option("DST", arguments.dst, "And to HOST[:PORT]"));

  command = add("check", run_check, "Probe among some hosts now, and give a verdict");
  command->add_option("HOST", arguments.hosts, "Names, or Slurm host lists such as gpu-[01-04,07]")
      ->required();
  command->add_option("--seconds", arguments.seconds, "How long; more finds fainter loss (10)")
      ->check(CLI::Range(1U, kLongestCheckSeconds));

  add_accept_options(
      *add("accept", run_accept, "Pass or fail each cable of some hosts, under load"),
      arguments.accept);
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
