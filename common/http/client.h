#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "common/base/time.h"
#include "common/http/async.h"
#include "common/http/message.h"
#include "common/http/url.h"
#include "common/security/tls.h"

namespace fabricscope::http {

struct CallError {
  unsigned status = 0;  // 0 when no reply came
  std::string message;
};

using CallResult = tl::expected<void, CallError>;

// A daemon, and what to show it and to trust of it.
struct Peer {
  // It is asked over TLS if the URL says so, or has no scheme and there are `authorities`.
  static Result<Peer> at(Url url, std::span<const security::Certificate> authorities,
                         const std::filesystem::path& token_file);

  Url url;
  std::string token;
  std::optional<security::TlsContext> tls;
  std::optional<Time> token_until;  // when to read its file again, for the next one
};

// One kept-alive connection to a daemon, for one call at a time. A call may reach the server
// twice, so every route is idempotent.
class Client {
 public:
  // `peer` must outlive it. A change of its token or its TLS holds from the next call.
  Client(asio::io_context& io, const Peer& peer);
  ~Client();

  // `target` is the path and query, already percent-encoded.
  Task<CallResult> get(const std::string& target, google::protobuf::Message& reply, Duration limit);
  Task<CallResult> post(const std::string& target, const google::protobuf::Message& body,
                        google::protobuf::Message& reply, Duration limit);

  // For a server that is not one of the daemons.
  Task<CallResult> get_text(const std::string& target, std::string& reply, size_t most_bytes,
                            Duration limit);

  // Makes the call in progress fail now.
  void cancel();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Client::get and Client::post for a program that has nothing else to do meanwhile.
CallResult get_now(const Peer& peer, const std::string& target, google::protobuf::Message& reply,
                   Duration limit);
CallResult post_now(const Peer& peer, const std::string& target,
                    const google::protobuf::Message& body, google::protobuf::Message& reply,
                    Duration limit);

}  // namespace fabricscope::http
