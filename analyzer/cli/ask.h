#pragma once

#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/remote.h"
#include "analyzer/cli/table.h"

namespace fabricscope::cli {

inline std::string query_of(const std::map<std::string, std::string>& parameters) {
  std::string query;
  for (const auto& [name, value] : parameters)
    query += fmt::format("{}{}={}", query.empty() ? '?' : '&', name, http::percent_encode(value));
  return query;
}

// Prints the analyzer's reply, as JSON or as `render()` has it, and returns the exit status.
template <class Reply, class Render>
int ask(const Arguments& arguments, const std::string& target, Reply& reply, Render render) {
  if (const int status = analyzer_of(arguments).get(target, reply); status != 0) return status;
  std::string text = arguments.json ? http::to_json(reply) : render();
  if constexpr (requires { reply.has_stale(); }) {
    if (reply.has_stale() && !arguments.json) text = wrap(reply.stale(), "Warning: ") + "\n" + text;
  }
  return print_answer(text);
}

}  // namespace fabricscope::cli
