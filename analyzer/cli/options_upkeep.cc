// The options of the commands that look after fabricscope itself.
#include "analyzer/cli/options.h"

namespace fabricscope::cli {

void add_ca_commands(CLI::App& ca, Arguments& arguments, Actions& actions) {
  CaArguments& own = arguments.ca;
  ca.require_subcommand(0, 1);
  const auto add = [&](const char* name, Actions::mapped_type action, const char* purpose) {
    CLI::App* command = command_adder(ca, arguments, actions)(name, action, purpose);
    command->add_option("DIR", own.folder, "The folder of credentials")->required();
    return command;
  };
  for (CLI::App* command :
       {add("init", run_ca_init, "Make an authority, the servers' certificate and the tokens"),
        add("renew", run_ca_renew, "Give the servers a new key and certificate")}) {
    command
        ->add_option("--server", own.servers, "A name or an address that the servers are asked by")
        ->type_name("NAME")
        ->delimiter(',');
    command->add_option("--for", own.length, "How long their certificate lasts (825d)")
        ->type_name("LENGTH");
  }
  CLI::App* command = add("token", run_ca_token, "Add a token, and print it");
  command->add_option("ROLE", own.role, "What it allows")
      ->required()
      ->check(CLI::IsMember({"read", "admin", "enrol"}));
  command->add_option("--name", own.name, "Whose it is; orders are recorded under that");
  command->add_option("--for", own.length, "How long it lasts (for ever)")->type_name("LENGTH");
}

void add_fleet_commands(CLI::App& app, Arguments& arguments, Actions& actions) {
  const auto add_to = [&](CLI::App& parent, const char* name, Actions::mapped_type action,
                          const char* purpose) {
    CLI::App* command = command_adder(parent, arguments, actions)(name, action, purpose);
    command->require_subcommand(0, 1);
    command
        ->add_option_function<std::string>(
            "--collector",
            [&](const std::string& url) {
              arguments.collector = url;
              arguments.asks_collector = true;
            },
            "Ask this collector, and not through the analyzer")
        ->type_name("URL");
    if (&parent != &app) add_order_options(*command, arguments.recovery);
    return command;
  };
  constexpr const char* kHosts = "Names, or Slurm host lists";
  CLI::App& probes =
      *add_to(app, "probes", run_probes, "Pause and resume probes, or replace their key");
  CLI::App* command = add_to(probes, "pause", run_probes_pause,
                             "Stop probes and traces, and release the RDMA devices");
  command->add_option("HOST", arguments.hosts, std::string(kHosts) + " (all)");
  command->add_option("--for", arguments.pause_for, "How long (until `resume`)")
      ->type_name("LENGTH");
  add_to(probes, "resume", run_probes_resume, "End a pause")
      ->add_option("HOST", arguments.hosts, std::string(kHosts) + " (all)");
  add_to(probes, "rotate-key", run_probes_rotate_key,
         "Replace the key that probes are checked with");

  CLI::App& agents = *add_to(app, "agents", run_agents, "List the agents that have enrolled");
  for (CLI::App* it :
       {add_to(agents, "forget", run_agents_forget,
               "Let hosts enrol again, as after a new install"),
        add_to(agents, "revoke", run_agents_revoke, "Shut hosts out, until they are forgotten")})
    it->add_option("HOST", arguments.hosts, kHosts)->required();
}

void add_doctor_options(CLI::App& command, Arguments& arguments) {
  command.add_flag("--check", arguments.check, "Exit with 3 if a check fails");
  const auto pass_on = [&](const char* flag, const char* value_name, const char* help) {
    const auto remember = [&arguments, flag](const std::string& value) {
      arguments.agent_flags.insert(arguments.agent_flags.end(), {flag, value});
    };
    command.add_option_function<std::string>(flag, remember, help)->type_name(value_name);
  };
  pass_on("--config", "FILE", "The agent's config (/etc/fabricscope/agent.yaml, if it is there)");
  pass_on("--collector", "URL", "The collector");
  pass_on("--name", "HOST", "This host's name in the topology");
  pass_on("--transport", "auto|verbs|udp", "How the agent probes");
  pass_on("--listen", "ADDR:PORT", "Where the agent serves HTTP");
  pass_on("--data-dir", "DIR", "The agent's state (/var/lib/fabricscope/agent, if it is there)");
  pass_on("--credentials-dir", "DIR", "The agent's ca.crt and enrol.token");
  pass_on("--sysfs-root", "DIR", "Where sysfs is mounted");
  command.footer(
      "It runs `fabricscope-agent --doctor`, and changes nothing. Flags win over the agent's "
      "config.\n"
      "As root it can read the agent's files, and try them as the agent's user.");
}

}  // namespace fabricscope::cli
