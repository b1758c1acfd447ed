#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "common/http/async.h"
#include "common/http/gate.h"
#include "common/http/url.h"

namespace fabricscope::http {

// A client is an address. It may hold half of the connections or the bytes that others leave.
struct ServerLimits {
  size_t body_bytes = 8 << 20;
  size_t connections = 1024;           // or fewer, to leave the process some descriptors
  size_t bytes_in_flight = 128 << 20;  // of requests' and replies' bodies
  size_t waiting_requests = 256;       // of one client, that have yet to be begun
  Duration idle = 120s;
  Duration header = 10s;    // from its first byte
  Duration transfer = 30s;  // for a handshake, a request's body, or a reply
};

struct ServerOptions {
  ServerLimits limits;
  // Called with "flooding", "malformed", "oversized", "slow" or "unauthorized". A failed handshake
  // is malformed.
  std::function<void(const char* reason)> on_rejected;
};

// An HTTP/1.1 server on one thread. Every refusal carries a JSON body with its cause.
class Server {
 public:
  using Handler = std::function<Response(const Request&)>;
  using WaitingHandler = std::function<Task<Response>(const Request&)>;

  // `gate` must outlive it, and may change.
  Server(asio::io_context& io, const Gate& gate, ServerOptions options);
  ~Server();

  // A path that ends in a slash takes everything below it.
  void route(std::string method, std::string path, Handler handler, Access access = Access::kToken);
  void route_waiting(std::string method, std::string path, WaitingHandler handler,
                     Access access = Access::kToken);

  // These two are for a daemon that takes on routes while it serves. Of two routes that match, the
  // earlier is used. Each reply of the routes that are added from now on goes through `filter`.
  using Filter = std::function<Task<>(Response&)>;
  void filter_later_routes(Filter filter);
  // In place of 404; nothing puts that back.
  void answer_unknown_routes(std::optional<Response> response);

  // Returns the address bound, which differs when port 0 was asked for.
  Result<ListenAddress> listen(const ListenAddress& address);

  size_t connections() const;
  size_t bytes_in_flight() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fabricscope::http
