#include "analyzer/cli/options.h"

namespace fabricscope::cli {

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

void add_order_options(CLI::App& command, RecoveryArguments& arguments) {
  command.add_option("--reason", arguments.note, "Why, for the record")->type_name("TEXT");
  command.add_option("--by", arguments.by, "Who, for the record (your user name)")
      ->type_name("NAME");
}

}  // namespace fabricscope::cli
