#include <CLI/CLI.hpp>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/daemon/settings.h"
#include "common/http/client.h"

namespace fabricscope::cli {
namespace {

constexpr int kExitIncidentOpen = 3;
constexpr Duration kReplyLimit = 30s;

constexpr const char* kFooter = R"(Examples:
  fabricscope status              is it the network?
  fabricscope incidents           where?
  fabricscope explain 3fa9        why that, and what next? (the start of an id will do)
  fabricscope path gpu-01 gpu-09  how do these two reach each other?

Exit status: 0 when it answered, whatever it found; 2 for wrong usage or bad input; 1 for any other
failure; 3 from `status --check` while an incident is open.)";

struct Arguments {
  std::string analyzer = http::kDefaultAnalyzerUrl;
  std::string token_file;
  bool json = false;
  bool check = false;
  bool nics = false;
  bool all = false;
  std::string state = "open";
  std::string id;
  std::string src;
  std::string dst;
};

int complain(int status, const std::string& message) {
  fmt::print(stderr, "fabricscope: {}\n", printable(message));
  return status;
}

// Asks the analyzer, and prints its reply or why there is none. Returns the exit status.
template <class Reply, class Render>
int ask(const Arguments& arguments, const std::string& target, Reply& reply, Render render) {
  const auto url = http::Url::parse(arguments.analyzer);
  if (!url) return complain(kExitBadInput, "--analyzer: " + url.error().message);
  const Result<std::string> token =
      arguments.token_file.empty() ? "" : read_token(arguments.token_file);
  if (!token) return complain(kExitBadInput, "--token-file: " + token.error().message);

  if (const auto called = http::get_now(*url, *token, target, reply, kReplyLimit); !called) {
    const auto& [status, message] = called.error();
    if (status == 401) return complain(kExitFailure, message + "; see --token-file");
    if (status == 0 || message.starts_with("there is no route")) {
      return complain(
          kExitFailure,
          fmt::format("cannot ask the analyzer at {}: {}; start fabricscope-analyzer, or "
                      "say where it is with --analyzer",
                      url->text(), message));
    }
    return complain(status < 500 ? kExitBadInput : kExitFailure, message);
  }
  std::string text = arguments.json ? http::to_json(reply) : render();
  if constexpr (requires { reply.has_stale(); }) {
    if (reply.has_stale() && !arguments.json) text = wrap(reply.stale(), "Warning: ") + "\n" + text;
  }
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return complain(kExitFailure, "cannot write the output: " + errno_text());
  }
  return 0;
}

int status(const Arguments& arguments) {
  api::Status reply;
  const int result = ask(arguments, "/v1/status", reply,
                         [&] { return render_status(reply, arguments.nics, wall_time()); });
  return result == 0 && arguments.check && !reply.open_incidents().empty() ? kExitIncidentOpen
                                                                           : result;
}

int incidents(const Arguments& arguments) {
  api::Incidents reply;
  return ask(arguments, "/v1/incidents?state=" + arguments.state, reply,
             [&] { return render_incidents(reply, arguments.state, wall_time()); });
}

int explain(const Arguments& arguments) {
  api::Incident reply;
  return ask(arguments, "/v1/incidents/" + http::percent_encode(arguments.id), reply,
             [&] { return render_explanation(reply, wall_time()); });
}

int coverage(const Arguments& arguments) {
  api::Coverage reply;
  return ask(arguments, "/v1/coverage", reply,
             [&] { return render_coverage(reply, arguments.all); });
}

int path(const Arguments& arguments) {
  api::Paths reply;
  const std::string target =
      fmt::format("/v1/path?src={}&dst={}", http::percent_encode(arguments.src),
                  http::percent_encode(arguments.dst));
  return ask(arguments, target, reply, [&] { return render_paths(reply, wall_time()); });
}

// They may stand before the subcommand or after it.
void add_shared_options(CLI::App& app, Arguments& arguments) {
  app.add_option(
         "--analyzer", arguments.analyzer,
         fmt::format("The analyzer (FABRICSCOPE_ANALYZER, or {})", http::kDefaultAnalyzerUrl))
      ->type_name("URL");
  app.add_option("--token-file", arguments.token_file,
                 "Its token, if it has one (FABRICSCOPE_TOKEN_FILE)")
      ->type_name("FILE");
  app.add_flag_callback(
      "--json", [&] { arguments.json = true; }, "Print JSON, for scripts");
}

int run(int argc, const char* const* argv) {
  Arguments arguments;
  for (const auto& [variable, value] :
       {std::pair("FABRICSCOPE_ANALYZER", &arguments.analyzer),
        std::pair("FABRICSCOPE_TOKEN_FILE", &arguments.token_file)}) {
    const char* set = ::secure_getenv(variable);
    if (set != nullptr && *set != '\0') *value = set;
  }
  CLI::App app("Is it the network, and where? Asks the fabricscope analyzer.", "fabricscope");
  app.set_version_flag("--version", fmt::format("fabricscope {}", kVersion));
  app.require_subcommand(0, 1);
  add_shared_options(app, arguments);

  std::map<const CLI::App*, int (*)(const Arguments&)> actions;
  const auto add = [&](const char* name, auto action, const char* description) {
    CLI::App* command = app.add_subcommand(name, description);
    add_shared_options(*command, arguments);
    actions[command] = action;
    return command;
  };
  CLI::App* command = add("status", status, "The verdict, and anything that limits it");
  command->add_flag("--check", arguments.check, "Exit with 3 while an incident is open");
  command->add_flag("--nics", arguments.nics, "List each NIC, how it probes and why");
  command = add("incidents", incidents, "List the faults, newest first");
  command->add_option("--state", arguments.state, "Which to list (open)")
      ->check(CLI::IsMember({"open", "resolved", "all"}));
  command = add("explain", explain, "An incident's evidence, what is ruled out, and the next step");
  command->add_option("ID", arguments.id, "The incident's id, or the start of it")->required();
  command = add("coverage", coverage, "Which links probes do not cross, and why");
  command->add_flag("--all", arguments.all, "List the covered links too");
  command = add("path", path, "The paths between two hosts, with their loss and latency");
  command->add_option("SRC", arguments.src, "HOST or HOST:PORT")->required();
  command->add_option("DST", arguments.dst, "HOST or HOST:PORT")->required();
  app.footer(kFooter);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    const std::string chosen =
        app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    return complain(kExitBadInput,
                    fmt::format("{}; see `fabricscope {}--help`", error.what(), chosen));
  }
  if (!app.get_subcommands().empty()) return actions.at(app.get_subcommands().front())(arguments);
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
