#include <spdlog/spdlog.h>

#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "common/base/version.h"
#include "common/daemon/settings.h"

namespace fabricscope::cli {
namespace {

constexpr const char* kFooter = R"(Examples:
  fabricscope status                  is it the network?
  fabricscope triage 'gpu-[01-16]'    was it, for these hosts, in the last two hours?
  fabricscope incidents               where?
  fabricscope explain 3fa9            why that, and what next? (the start of an id will do)
  fabricscope ticket 3fa9             what do I send the technician?
  fabricscope history leaf-0:swp49    has this cable been like this for weeks?
  fabricscope path gpu-01 gpu-09      how do these two reach each other?
  fabricscope port leaf-0:swp49       what do the two ends of this cable count?
  fabricscope top --by pauses         which ports are worst off?
  fabricscope balance leaf-0          does this switch spread its traffic evenly?
  fabricscope check 'gpu-[01-04]'     is the network between these sound, right now?
  fabricscope accept 'gpu-[01-04]' --for 12h
                                      is each cable of this new rack fit for use?
  fabricscope job 4711 --at 20m       was it the network, for that job, then?
  fabricscope plan ports --job 4711   which source ports keep its flows apart?
  fabricscope plan rings 'gpu-[01-16]' --layout topo.xml
                                      do the hosts or the network bound this ring?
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

Actions add_commands(CLI::App& app, Arguments& arguments) {
  Actions actions;
  const auto add = command_adder(app, arguments, actions);
  add_status_command(app, arguments, actions);
  add_incident_commands(app, arguments, actions);
  add_fabric_commands(app, arguments, actions);
  add_offline_commands(app, arguments, actions);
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
