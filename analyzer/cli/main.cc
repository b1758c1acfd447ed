#include <CLI/CLI.hpp>
#include <spdlog/spdlog.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/plan/traffic.h"
#include "common/base/version.h"
#include "common/daemon/settings.h"

namespace fabricscope::cli {
namespace {

constexpr uint32_t kLongestCheckSeconds = 60;
constexpr uint32_t kLongestPlanSeconds = 600;
constexpr uint32_t kMostQueuePairs = 128;
constexpr uint32_t kMostPortsListed = 1000;
constexpr uint32_t kMostEntriesListed = 10'000;

constexpr const char* kFooter = R"(Examples:
  fabricscope status                  is it the network?
  fabricscope triage 'gpu-[01-16]'    was it, for these hosts, in the last two hours?
  fabricscope incidents               where?
  fabricscope explain 3fa9            why that, and what next? (the start of an id will do)
  fabricscope ticket 3fa9             what do I send the technician?
  fabricscope path gpu-01 gpu-09      how do these two reach each other?
  fabricscope port leaf-0:swp49       what do the two ends of this cable count?
  fabricscope top --by pauses         which ports are worst off?
  fabricscope balance leaf-0          does this switch spread its traffic evenly?
  fabricscope check 'gpu-[01-04]'     is the network between these sound, right now?
  fabricscope accept 'gpu-[01-04]' --for 12h
                                      is each cable of this new rack fit for use?
  fabricscope job 4711 --at 20m       was it the network, for that job, then?
  fabricscope plan ports --job 4711   which source ports keep its flows apart?
  fabricscope actions                 what has recovery done, or refused to do?
  fabricscope silence spine-1 --for 2h
                                      this is being worked on
  fabricscope replay --from 2h        what went wrong in the last two hours?
  fabricscope doctor                  is this host set up for its agent?
  fabricscope topology import cables.csv > fabric.yaml
  fabricscope analyze --topology fabric.yaml probes.jsonl
                                      what do another prober's results show?

Exit status: 0 when it answered, whatever it found; 2 for wrong usage or bad input; 1 for any other
failure; 3 from `status --check` while an incident is open, from `doctor --check` if a check
fails, and from `accept` unless everything passed.)";

constexpr const char* kAnalyzeFooter = R"(Each line of evidence is one flow in one direction:
  {"path": ["gpu-01", "leaf-0", "spine-1", "leaf-2", "gpu-09"], "sent": 100, "lost": 3}
  {"src": "gpu-01", "dst": "gpu-09", "sent": 100, "lost": 0}
The second form means any shortest path. DEVICE:PORT chooses among parallel links or NICs.)";

constexpr const char* kJobFooter = R"(Examples:
  fabricscope job 4711
  fabricscope job 4711 --at '2026-12-25 03:10'
  fabricscope job diagnose dumps/

A TIME is 2026-12-25T10:00:00Z, '2026-12-25 10:00' (UTC), or an age such as 10m or 2h.)";

constexpr const char* kDiagnoseFooter = R"(Examples:
  fabricscope job diagnose /tmp/nccl_trace_rank_*
  fabricscope job diagnose inspector/ slurm-4711.out

It reads PyTorch flight recorder dumps, NCCL Inspector, RAS and NCCL_DEBUG output, nccl-tests output,
Kineto traces and tables of operations, plain or gzipped. Other files are passed over.)";

constexpr const char* kPlanPortsFooter = R"(Examples:
  fabricscope plan ports 'gpu-[01-16]' --queue-pairs 2
  fabricscope plan ports --job 4711
  fabricscope plan ports --flows flows.csv --json

A FILE has the columns src and dst, as in gpu-01:eth0, and perhaps bytes, queue_pairs and source_port.
It changes nothing. The job itself must set the ports, which stock NCCL cannot.)";

constexpr const char* kReplayFooter =
    "A TIME is 2026-12-25T10:00:00Z, '2026-12-25 10:00' (UTC), an age such as 10m or 2h, or now.";

constexpr const char* kSilenceFooter = R"(Examples:
  fabricscope silence 'gpu-[01-08]' --for 30m --reason 'kernel upgrade'
  fabricscope silence leaf-0:swp49 --from '2026-12-25 22:00' --for 2h
  fabricscope silence --end sil-3fa9

A COMPONENT is a host, a switch or a list of them, with all their links; or a cable, by a link's name
or as DEVICE:PORT. Its incidents page nobody and trigger nothing until the silence ends.)";

constexpr const char* kSourceFooter =
    R"(A SOURCE is a file in any format that `topology import` reads, or a version that the collector has:
@current, @previous, or @ and the start of one from `topology history`.)";

using Actions = std::map<const CLI::App*, int (*)(const Arguments&)>;

// They may stand before the subcommand or after it.
void add_shared_options(CLI::App& app, Arguments& arguments) {
  app.add_option(
         "--analyzer", arguments.analyzer,
         fmt::format("The analyzer (FABRICSCOPE_ANALYZER, or {})", http::kDefaultAnalyzerUrl))
      ->type_name("URL");
  app.add_option(
         "--credentials", arguments.credentials,
         "A folder with ca.crt and a token (FABRICSCOPE_CREDENTIALS, or ~/.config/fabricscope)")
      ->type_name("DIR");
  app.add_option("--token-file", arguments.token_file,
                 "The daemon's token, if it has one (FABRICSCOPE_TOKEN_FILE)")
      ->type_name("FILE");
  app.add_flag_callback(
      "--json", [&] { arguments.json = true; }, "Print JSON, for scripts");
}

void add_collector_option(CLI::App& command, Arguments& arguments) {
  command
      .add_option(
          "--collector", arguments.collector,
          fmt::format("The collector (FABRICSCOPE_COLLECTOR, or {})", http::kDefaultCollectorUrl))
      ->type_name("URL");
}

auto command_adder(CLI::App& parent, Arguments& arguments, Actions& actions) {
  return [&](const char* name, Actions::mapped_type action, const char* description) {
    CLI::App* command = parent.add_subcommand(name, description);
    add_shared_options(*command, arguments);
    if (action != nullptr) actions[command] = action;
    return command;
  };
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

void add_job_commands(CLI::App& job, Arguments& arguments, Actions& actions) {
  job.add_option("ID", arguments.id, "The job, running or past, as `fabricscope jobs` names it");
  job.add_option("--at", arguments.at, "As it was then (now, or when it ended)")->type_name("TIME");
  job.footer(kJobFooter);
  job.require_subcommand(0, 1);
  CLI::App* command = command_adder(job, arguments, actions)(
      "diagnose", run_job_diagnose,
      "Why a job was slow, stuck or failed, from its files, with no daemon");
  command->add_option("PATH", arguments.job_files, "Files or folders; their formats are detected")
      ->required();
  command->footer(kDiagnoseFooter);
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

void add_order_options(CLI::App& command, RecoveryArguments& arguments) {
  command.add_option("--reason", arguments.note, "Why, for the record")->type_name("TEXT");
  command.add_option("--by", arguments.by, "Who, for the record (your user name)")
      ->type_name("NAME");
}

void add_list_options(CLI::App& command, Arguments& arguments) {
  command.add_option("ID", arguments.id, "Show this one in full; the start of an id will do");
  command.add_option("--state", arguments.recovery.state, "Which to list (all)")
      ->check(CLI::IsMember({"open", "all"}));
  command.add_option("--limit", arguments.recovery.limit, "How many to list (50)")
      ->check(CLI::Range(1U, kMostEntriesListed));
}

void add_incident_commands(CLI::App& app, Arguments& arguments, Actions& actions) {
  IncidentArguments& own = arguments.incidents;
  const auto add = command_adder(app, arguments, actions);
  CLI::App* command = nullptr;
  const auto add_filter = [&](const std::string& name, const char* value_name, const char* help) {
    const auto remember = [&own, name](const std::string& value) { own.filters[name] = value; };
    return command->add_option_function<std::string>("--" + name, remember, help)
        ->type_name(value_name);
  };
  const auto add_about_one = [&](const char* name, Actions::mapped_type action,
                                 const char* purpose) {
    command = add(name, action, purpose);
    command->add_option("ID", arguments.id, "The incident's id, or the start of it")->required();
    if (action != run_explain)
      command->add_option("--by", arguments.recovery.by, "Who (your user name)")->type_name("NAME");
  };

  command = add("triage", run_triage, "Whether it was the network, for some hosts or a job");
  command->add_option("SUBJECT", arguments.hosts, "Names or Slurm host lists; or a job's id")
      ->required();
  add_filter("since", "TIME", "When the period begins (2h before it ends)");
  add_filter("until", "TIME", "When it ends (now)");
  command->add_flag_callback(
      "--job", [&own] { own.filters["subject_type"] = "job"; },
      "It is a job, though a host has that name");
  command->footer(kReplayFooter);

  command = add("incidents", run_incidents, "List the faults, newest first");
  add_filter("state", "TEXT", "Which to list (open; all with --since or --until)")
      ->check(CLI::IsMember({"open", "resolved", "all"}));
  add_filter("since", "TIME", "Only those seen since then");
  add_filter("until", "TIME", "Only those that had begun by then");
  add_filter("kind", "KIND,...", "Only those of these kinds");
  add_filter("severity", "SEVERITY,...", "Only page, ticket or info");
  add_filter("component", "NAME",
             "Only those that suspect a device, a list of them, a port or a link");
  add_filter("job", "ID", "Only those that affected this job");
  add_filter("limit", "N", "How many to list (500)");
  add_filter("after", "CURSOR", "Go on where an earlier list ended");
  command->footer(kReplayFooter);

  add_about_one("explain", run_explain,
                "An incident's evidence, what is ruled out, and the next step");
  add_about_one("ack", run_ack, "Say that you are dealing with an incident");
  command->add_option("NOTE", own.words, "What you are doing about it");
  command->add_flag("--withdraw", own.withdraw, "Say that nobody is");
  add_about_one("note", run_note, "Put a note on an incident");
  command->add_option("NOTE", own.words, "Its text")->required();
}

void add_recovery_commands(CLI::App& app, Arguments& arguments, Actions& actions) {
  RecoveryArguments& own = arguments.recovery;
  const auto add = command_adder(app, arguments, actions);
  const auto add_order = [&](const char* name, Actions::mapped_type action, const char* purpose) {
    CLI::App* command = add(name, action, purpose);
    command->add_option("ID", arguments.id, "The action's id, or the start of it")->required();
    add_order_options(*command, own);
    return command;
  };
  add_list_options(
      *add("actions", run_actions, "What recovery has done, refused or would have done"),
      arguments);
  add_order("approve", run_approve, "Let an action go ahead, or try a failed one again");
  add_order("undo", run_undo, "Put back what an action took out, or decline one that has not begun")
      ->add_flag("--no-hook", own.no_hook, "It has been put back by hand");
  add_order("repaired", run_repaired, "Say that what an action holds out may be tried again");

  CLI::App& recovery =
      *add("recovery", run_recovery, "Recovery's mode, hooks and budgets; pause and resume it");
  recovery.require_subcommand(0, 1);
  const auto add_control = command_adder(recovery, arguments, actions);
  for (CLI::App* command :
       {add_control("pause", run_recovery_pause, "Stop all new actions, until `resume`"),
        add_control("resume", run_recovery_resume, "End a pause"),
        add_control("reset", run_recovery_reset, "Close the breaker, without waiting for calm")})
    add_order_options(*command, own);

  CLI::App* command = add("silence", run_silence, "Announce maintenance, or end it");
  CLI::Option* components = command->add_option("COMPONENT", own.components, "What is worked on");
  command->add_option("--for", own.length, "How long (1h)")->type_name("LENGTH")->needs(components);
  command->add_option("--from", own.from, "When it begins: a time, or a delay such as 2h (now)")
      ->type_name("TIME")
      ->needs(components);
  command->add_option("--end", arguments.id, "End this silence now")
      ->type_name("ID")
      ->excludes(components);
  add_order_options(*command, own);
  command->footer(kSilenceFooter);
  add_list_options(*add("silences", run_silences, "List silences, or compare before and after one"),
                   arguments);
}

void add_report_options(CLI::App& command, ReportArguments& report) {
  command.add_option("--since", report.since, "When the period begins (30d)")->type_name("TIME");
  command.add_option("--until", report.until, "When it ends (now)")->type_name("TIME");
  command
      .add_option("--job-hosts", report.job_hosts, "The size of the job to advise on (all hosts)")
      ->check(CLI::Range(1U, 10'000'000U))
      ->type_name("N");
  command.add_option("--checkpoint-cost", report.checkpoint_cost, "How long one stalls it (60s)")
      ->type_name("LENGTH");
  command.add_flag("--csv", report.csv, "Print CSV, for spreadsheets");
  command.footer(kReplayFooter);
}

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

Actions add_commands(CLI::App& app, Arguments& arguments) {
  Actions actions;
  const auto add = command_adder(app, arguments, actions);
  CLI::App* command = add("status", run_status, "The verdict, and anything that limits it");
  command->add_flag("--check", arguments.check, "Exit with 3 while an incident is open");
  command->add_flag("--nics", arguments.nics, "List each NIC, how it probes and why");
  command->add_flag("--counters", arguments.counters,
                    "List each polled switch, and each NIC that cannot be read");

  add_incident_commands(app, arguments, actions);

  add("ticket", run_ticket, "An incident as text that a technician or a provider can work from")
      ->add_option("ID", arguments.id, "The incident's id, or the start of it")
      ->required();

  command = add("coverage", run_coverage, "Which links probes do not cross, and why");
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

  command = add("analyze", run_analyze, "Locate faults in any prober's results, with no daemon");
  command->add_option("--topology", arguments.topology, "The fabric, as YAML or JSON")
      ->type_name("FILE")
      ->required();
  command->add_option("EVIDENCE", arguments.evidence, "JSON Lines; - is standard input")
      ->type_name("FILE")
      ->required();
  command->footer(kAnalyzeFooter);

  command = add("replay", run_replay, "Diagnose a past period again, from the collector's store");
  command->add_option("--from", arguments.from, "When it begins")->type_name("TIME")->required();
  command->add_option("--to", arguments.to, "When it ends (now)")->type_name("TIME");
  add_collector_option(*command, arguments);
  command->footer(kReplayFooter);

  add("jobs", run_jobs, "List the running jobs, those in trouble first");
  add_job_commands(
      *add("job", run_job, "Why a job is or was slow or stuck, and whether it is the network"),
      arguments, actions);
  add_recovery_commands(app, arguments, actions);
  add_report_options(
      *add("report", run_report, "Failures, repair times, repeat offenders and checkpoint advice"),
      arguments.report);
  add_fleet_commands(app, arguments, actions);
  add_doctor_options(*add("doctor", run_doctor, "Check this host's set-up, and say how to fix it"),
                     arguments);
  add_ca_commands(*add("ca", nullptr, "Make and renew certificates and tokens"), arguments,
                  actions);
  add_plan_commands(*add("plan", nullptr, "Work out how traffic could be spread better"), arguments,
                    actions);
  add_topology_commands(*add("topology", nullptr, "Import, show, compare and export the cabling"),
                        arguments, actions);
  return actions;
}

// The innermost that was named, and the words that name it, each with a space after it.
std::pair<const CLI::App*, std::string> chosen_command(const CLI::App& app) {
  std::pair<const CLI::App*, std::string> chosen(&app, "");
  while (!chosen.first->get_subcommands().empty()) {
    chosen.first = chosen.first->get_subcommands().front();
    chosen.second += chosen.first->get_name() + " ";
  }
  return chosen;
}

int run(int argc, const char* const* argv) {
  // The engine logs as it would in the analyzer, which would spoil the answer.
  spdlog::set_level(spdlog::level::off);
  Arguments arguments;
  for (const auto& [variable, value] :
       {std::pair("FABRICSCOPE_ANALYZER", &arguments.analyzer),
        std::pair("FABRICSCOPE_COLLECTOR", &arguments.collector),
        std::pair("FABRICSCOPE_CREDENTIALS", &arguments.credentials),
        std::pair("FABRICSCOPE_TOKEN_FILE", &arguments.token_file)}) {
    const char* set = ::secure_getenv(variable);
    if (set != nullptr && *set != '\0') *value = set;
  }
  CLI::App app("Is it the network, and where?", "fabricscope");
  app.set_version_flag("--version", fmt::format("fabricscope {}", kVersion));
  app.require_subcommand(0, 1);
  add_shared_options(app, arguments);
  const Actions actions = add_commands(app, arguments);
  app.footer(kFooter);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    return complain(kExitBadInput, fmt::format("{}; see `fabricscope {}--help`", error.what(),
                                               chosen_command(app).second));
  }
  if (const auto action = actions.find(chosen_command(app).first); action != actions.end())
    return action->second(arguments);
  fmt::print(stderr, "{}", app.help());
  return kExitBadInput;
}

}  // namespace
}  // namespace fabricscope::cli

int main(int argc, char** argv) {
  try {
    return fabricscope::cli::run(argc, argv);
  } catch (const std::exception& error) {
    return fabricscope::cli::complain(fabricscope::kExitFailure, error.what());
  }
}
