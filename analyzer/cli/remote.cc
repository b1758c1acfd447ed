#include "analyzer/cli/remote.h"

#include "analyzer/cli/output.h"
#include "common/daemon/settings.h"

namespace fabricscope::cli {
namespace {

constexpr Duration kReplyLimit = 30s;

template <class Call>
int call_remote(const Remote& remote, Call call) {
  const auto url = http::Url::parse(remote.url);
  if (!url) {
    return complain(kExitBadInput, fmt::format("--{}: {}", remote.role, url.error().message));
  }
  const Result<std::string> token = remote.token_file.empty() ? "" : read_token(remote.token_file);
  if (!token) return complain(kExitBadInput, "--token-file: " + token.error().message);

  const http::CallResult called = call(*url, *token);
  if (called) return 0;
  const auto& [status, message] = called.error();
  if (status == 401) return complain(kExitFailure, message + "; see --token-file");
  if (status == 0 || message.starts_with("there is no route")) {
    return complain(kExitFailure,
                    fmt::format("cannot ask the {0} at {1}: {2}; start fabricscope-{0}, or say "
                                "where it is with --{0}",
                                remote.role, url->text(), message));
  }
  return complain(status < 500 ? kExitBadInput : kExitFailure, message);
}

}  // namespace

int Remote::get(const std::string& target, google::protobuf::Message& reply) const {
  return call_remote(*this, [&](const http::Url& address, const std::string& token) {
    return http::get_now(address, token, target, reply, kReplyLimit);
  });
}

int Remote::post(const std::string& target, const google::protobuf::Message& body,
                 google::protobuf::Message& reply, Duration hold) const {
  return call_remote(*this, [&](const http::Url& address, const std::string& token) {
    return http::post_now(address, token, target, body, reply, hold + kReplyLimit);
  });
}

}  // namespace fabricscope::cli
