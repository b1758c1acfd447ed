#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/remote.h"
#include "proto/ticket.pb.h"

namespace fabricscope::cli {

int run_ticket(const Arguments& arguments) {
  api::Ticket reply;
  const std::string target = "/v1/incidents/" + http::percent_encode(arguments.id) + "/ticket";
  if (const int status = analyzer_of(arguments).get(target, reply); status != 0) return status;
  return print_answer(arguments.json ? http::to_json(reply) : reply.text());
}

}  // namespace fabricscope::cli
