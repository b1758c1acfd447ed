// The options of the commands about incidents and jobs.
#include "analyzer/cli/options.h"

namespace fabricscope::cli {
namespace {

constexpr const char* kAnalyzeFooter = R"(Each line of evidence is one flow in one direction:
  {"path": ["gpu-01", "leaf-0", "spine-1", "leaf-2", "gpu-09"], "sent": 100, "lost": 3}
  {"src": "gpu-01", "dst": "gpu-09", "sent": 100, "lost": 0}
The second form means any shortest path. DEVICE:PORT chooses among parallel links or NICs.)";

constexpr const char* kHistoryFooter = R"(Examples:
  fabricscope history leaf-0:swp49
  fabricscope history 'leaf-0:swp49->spine-1:swp1' --since 90d
  fabricscope history gpu-01 --since 12h

A TIME is 2026-12-25, 2026-12-25T10:00:00Z, '2026-12-25 10:00' (UTC), or an age such as 2h or 30d.)";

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

}  // namespace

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
    if (action != run_explain && action != run_evidence)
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
  command->footer(kTimeFooter);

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
  command->footer(kTimeFooter);

  add_about_one("explain", run_explain,
                "An incident's evidence, what is ruled out, and the next step");
  add_about_one("evidence", run_evidence, "The flows and counters that an incident was found from");
  command->add_flag("--lines", own.lines, "Print the flows as JSON Lines, for `analyze`");
  add_about_one("ack", run_ack, "Say that you are dealing with an incident");
  command->add_option("NOTE", own.words, "What you are doing about it");
  command->add_flag("--withdraw", own.withdraw, "Say that nobody is");
  add_about_one("note", run_note, "Put a note on an incident");
  command->add_option("NOTE", own.words, "Its text")->required();

  command =
      add("history", run_history, "How a link, a NIC, a switch or a host has done, for weeks");
  command
      ->add_option_function<std::string>(
          "COMPONENT", [&own](const std::string& name) { own.filters["component"] = name; },
          "A device, DEVICE:PORT for its cable, or a link's name")
      ->required();
  add_filter("since", "TIME", "When the period begins (30d before it ends)");
  add_filter("until", "TIME", "When it ends (now)");
  add_filter("by", "TEXT", "The rows (hour for up to two days, otherwise day)")
      ->check(CLI::IsMember({"hour", "day"}));
  command->footer(kHistoryFooter);

  add("ticket", run_ticket, "An incident as text that a technician or a provider can work from")
      ->add_option("ID", arguments.id, "The incident's id, or the start of it")
      ->required();
}

void add_offline_commands(CLI::App& app, Arguments& arguments, Actions& actions) {
  const auto add = command_adder(app, arguments, actions);
  CLI::App* command =
      add("analyze", run_analyze, "Locate faults in any prober's results, with no daemon");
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
  command->footer(kTimeFooter);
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
  command.footer(kTimeFooter);
}

}  // namespace fabricscope::cli
