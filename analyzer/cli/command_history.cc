// The commands that show what outlasts the raw evidence.
#include "analyzer/cli/ask.h"
#include "analyzer/cli/render_history.h"

namespace fabricscope::cli {

int run_history(const Arguments& arguments) {
  api::History reply;
  return ask(arguments, "/v1/history" + query_of(arguments.incidents.filters), reply,
             [&] { return render_component_history(reply, wall_time()); });
}

int run_evidence(const Arguments& arguments) {
  api::KeptEvidence reply;
  return ask(
      arguments, "/v1/incidents/" + http::percent_encode(arguments.id) + "/evidence", reply, [&] {
        return arguments.incidents.lines ? evidence_lines(reply) : render_kept_evidence(reply);
      });
}

}  // namespace fabricscope::cli
