#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyzer/cli/accept_arguments.h"
#include "analyzer/cli/command_import.h"
#include "common/http/url.h"

namespace fabricscope::cli {

struct PlanArguments {
  std::string flows;
  std::string job;
  std::string collective = "ring";
  std::vector<std::string> nics;
  uint64_t bytes = uint64_t{1} << 30;
  uint32_t queue_pairs = 1;
  uint32_t seconds = 120;
};

struct CircuitArguments {
  std::string demand;
  std::string today;
  bool of_jobs = false;
};

struct RingArguments {
  std::vector<std::string> layouts;
  std::string inside_rate;
  std::string nic_rate;
  std::vector<std::string> nics;
  double across_rails = 1;
};

struct RecoveryArguments {
  std::string state = "all";
  uint32_t limit = 50;
  std::string by;
  std::string note;
  bool no_hook = false;
  std::vector<std::string> components;
  std::string length = "1h";
  std::string from;
};

struct ReportArguments {
  std::string since = "30d";
  std::string until = "now";
  uint32_t job_hosts = 0;  // for all that there are
  std::string checkpoint_cost = "60s";
  bool csv = false;
};

struct IncidentArguments {
  // As the route's parameters have them.
  std::map<std::string, std::string> filters;
  std::vector<std::string> words;  // of a note
  bool withdraw = false;
  bool lines = false;
};

struct CaArguments {
  std::string folder;
  std::vector<std::string> servers;
  std::string length;
  std::string role;
  std::string name;
};

// The command line. Each subcommand reads its own group and the first.
struct Arguments {
  std::string analyzer = http::kDefaultAnalyzerUrl;
  std::string token_file;
  std::string credentials;
  bool json = false;

  bool check = false;
  bool nics = false;
  bool counters = false;

  IncidentArguments incidents;

  std::string id;

  bool all = false;

  std::string src;
  std::string dst;

  std::string port;

  std::string switch_name;

  std::string by = "errors";
  uint32_t limit = 20;

  std::vector<std::string> hosts;
  uint32_t seconds = 10;
  PlanArguments plan;
  CircuitArguments circuits;
  RingArguments rings;
  AcceptArguments accept;

  std::string topology;
  std::vector<std::string> evidence;

  std::string collector = http::kDefaultCollectorUrl;
  std::string from;
  std::string to = "now";

  ImportArguments import;
  std::vector<std::string> sources;
  std::string before;
  std::string after = "@current";
  std::string export_as = "yaml";

  std::string at;
  std::vector<std::string> job_files;

  RecoveryArguments recovery;
  ReportArguments report;

  CaArguments ca;
  bool asks_collector = false;  // and not through the analyzer
  std::string pause_for;

  std::vector<std::string> agent_flags;  // each followed by its value
};

// Each prints its answer, or why there is none, and returns the exit status.
int run_status(const Arguments& arguments);
int run_incidents(const Arguments& arguments);
int run_explain(const Arguments& arguments);
int run_ack(const Arguments& arguments);
int run_note(const Arguments& arguments);
int run_triage(const Arguments& arguments);
int run_ticket(const Arguments& arguments);
int run_history(const Arguments& arguments);
int run_evidence(const Arguments& arguments);
int run_coverage(const Arguments& arguments);
int run_path(const Arguments& arguments);
int run_port(const Arguments& arguments);
int run_top(const Arguments& arguments);
int run_balance(const Arguments& arguments);
int run_planes(const Arguments& arguments);
int run_denylist(const Arguments& arguments);
int run_check(const Arguments& arguments);
int run_accept(const Arguments& arguments);
int run_plan_ports(const Arguments& arguments);
int run_plan_circuits(const Arguments& arguments);
int run_plan_rings(const Arguments& arguments);
int run_analyze(const Arguments& arguments);
int run_replay(const Arguments& arguments);
int run_jobs(const Arguments& arguments);
int run_job(const Arguments& arguments);
int run_job_diagnose(const Arguments& arguments);
int run_actions(const Arguments& arguments);
int run_approve(const Arguments& arguments);
int run_undo(const Arguments& arguments);
int run_repaired(const Arguments& arguments);
int run_recovery(const Arguments& arguments);
int run_recovery_pause(const Arguments& arguments);
int run_recovery_resume(const Arguments& arguments);
int run_recovery_reset(const Arguments& arguments);
int run_silence(const Arguments& arguments);
int run_silences(const Arguments& arguments);
int run_report(const Arguments& arguments);
int run_doctor(const Arguments& arguments);
int run_ca_init(const Arguments& arguments);
int run_ca_renew(const Arguments& arguments);
int run_ca_token(const Arguments& arguments);
int run_agents(const Arguments& arguments);
int run_agents_forget(const Arguments& arguments);
int run_agents_revoke(const Arguments& arguments);
int run_probes(const Arguments& arguments);
int run_probes_pause(const Arguments& arguments);
int run_probes_resume(const Arguments& arguments);
int run_probes_rotate_key(const Arguments& arguments);
int run_topology_import(const Arguments& arguments);
int run_topology_show(const Arguments& arguments);
int run_topology_diff(const Arguments& arguments);
int run_topology_export(const Arguments& arguments);
int run_topology_history(const Arguments& arguments);

}  // namespace fabricscope::cli
