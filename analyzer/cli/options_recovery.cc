// The options of the commands about actions and silences.
#include "analyzer/cli/options.h"

namespace fabricscope::cli {
namespace {

constexpr uint32_t kMostEntriesListed = 10'000;

constexpr const char* kSilenceFooter = R"(Examples:
  fabricscope silence 'gpu-[01-08]' --for 30m --reason 'kernel upgrade'
  fabricscope silence leaf-0:swp49 --from '2026-12-25 22:00' --for 2h
  fabricscope silence --end sil-3fa9

A COMPONENT is a host, a switch or a list of them, with all their links; or a cable, by a link's name
or as DEVICE:PORT. Its incidents page nobody and trigger nothing until the silence ends.)";

void add_list_options(CLI::App& command, Arguments& arguments) {
  command.add_option("ID", arguments.id, "Show this one in full; the start of an id will do");
  command.add_option("--state", arguments.recovery.state, "Which to list (all)")
      ->check(CLI::IsMember({"open", "all"}));
  command.add_option("--limit", arguments.recovery.limit, "How many to list (50)")
      ->check(CLI::Range(1U, kMostEntriesListed));
}

}  // namespace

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

}  // namespace fabricscope::cli
