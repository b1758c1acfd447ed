#pragma once

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "analyzer/cli/commands.h"

// The subcommands and their options, by subject. `main.cc` lists them in the order of the help.
namespace fabricscope::cli {

inline constexpr const char* kTimeFooter =
    "A TIME is 2026-12-25T10:00:00Z, '2026-12-25 10:00' (UTC), an age such as 10m or 2h, or now.";

using Actions = std::map<const CLI::App*, int (*)(const Arguments&)>;

// They may stand before the subcommand or after it.
void add_shared_options(CLI::App& app, Arguments& arguments);
void add_collector_option(CLI::App& command, Arguments& arguments);
void add_order_options(CLI::App& command, RecoveryArguments& arguments);

// Returns `add(name, action, description)`, which makes a subcommand of `parent`.
inline auto command_adder(CLI::App& parent, Arguments& arguments, Actions& actions) {
  return [&](const char* name, Actions::mapped_type action, const char* description) {
    CLI::App* command = parent.add_subcommand(name, description);
    add_shared_options(*command, arguments);
    if (action != nullptr) actions[command] = action;
    return command;
  };
}

// options_fabric.cc
void add_status_command(CLI::App& app, Arguments& arguments, Actions& actions);
void add_fabric_commands(CLI::App& app, Arguments& arguments, Actions& actions);
void add_plan_commands(CLI::App& parent, Arguments& arguments, Actions& actions);
void add_topology_commands(CLI::App& topology, Arguments& arguments, Actions& actions);

// options_diagnosis.cc
void add_incident_commands(CLI::App& app, Arguments& arguments, Actions& actions);
void add_offline_commands(CLI::App& app, Arguments& arguments, Actions& actions);
void add_job_commands(CLI::App& job, Arguments& arguments, Actions& actions);
void add_report_options(CLI::App& command, ReportArguments& report);

// options_recovery.cc
void add_recovery_commands(CLI::App& app, Arguments& arguments, Actions& actions);

// options_upkeep.cc
void add_ca_commands(CLI::App& ca, Arguments& arguments, Actions& actions);
void add_fleet_commands(CLI::App& app, Arguments& arguments, Actions& actions);
void add_doctor_options(CLI::App& command, Arguments& arguments);

}  // namespace fabricscope::cli
