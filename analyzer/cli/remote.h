#pragma once

#include <string>

#include "analyzer/cli/commands.h"
#include "common/http/client.h"

namespace fabricscope::cli {

// The daemon that a command asks. Its calls return an exit status: 0, or another after saying on
// standard error what went wrong.
struct Remote {
  std::string role;  // analyzer or collector, as in the flag that gives its URL
  std::string url;
  std::string token_file;
  std::string credentials;

  int get(const std::string& target, google::protobuf::Message& reply) const;
  // `hold` is how long the daemon may work before it replies.
  int post(const std::string& target, const google::protobuf::Message& body,
           google::protobuf::Message& reply, Duration hold) const;

  // For a command that makes its own calls. `explain` says why one failed, and returns the status.
  Result<http::Peer> peer() const;
  int explain(const http::CallError& error) const;
};

Remote analyzer_of(const Arguments& arguments);
Remote collector_of(const Arguments& arguments);

// Whom an order is recorded under, unless its token has a name.
std::string operator_name(const Arguments& arguments);

}  // namespace fabricscope::cli
