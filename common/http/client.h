#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/http/async.h"
#include "common/http/message.h"
#include "common/http/url.h"
#include "common/security/tls.h"

namespace fabricscope::http {

struct CallError {
  unsigned status = 0;  // 0 when no reply came
  std::string message;
  std::optional<Duration> retry_after;  // from a server that is up, and has too much to do
};

using CallResult = tl::expected<void, CallError>;

// A daemon, and what to show it and to trust of it.
struct Peer {
  // It is asked over TLS if the URL says so, or has no scheme and there are `authorities`.
  static Result<Peer> at(Url url, std::span<const security::Certificate> authorities,
                         const std::filesystem::path& token_file);
  // Its URL, or all of them.
  std::string text() const;

  Url url;
  std::string token;
  std::optional<security::TlsContext> tls;
  std::optional<Time> token_until;  // when to read its file again, for the next one
  std::vector<Url> others;          // that stand in for it, with the same scheme and credentials
};

// One kept-alive connection to a daemon, for one call at a time. A call may reach the server
// twice, so every route is idempotent. Where the peer has several URLs, a call goes through them
// until one serves it, and the limit is for each.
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

  // For routes that all of the peer's URLs serve: it returns to its own once that works again.
  // A POST that fails then leaves the next URL to the next call, as its body may tell the time.
  void keep_home();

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
