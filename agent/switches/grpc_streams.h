#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fabricscope::agent {

// gRPC brings fifty libraries that only a gNMI poller has a use for, so it is in a module that is
// loaded when it is first needed. This is all that the module and the agent share.

inline constexpr int kGrpcInvalidArgument = 3;
inline constexpr int kGrpcNotFound = 5;
inline constexpr int kGrpcPermissionDenied = 7;
inline constexpr int kGrpcFailedPrecondition = 9;
inline constexpr int kGrpcUnimplemented = 12;
inline constexpr int kGrpcUnavailable = 14;
inline constexpr int kGrpcUnauthenticated = 16;

struct GrpcTarget {
  std::string address;
  bool tls = true;
  // PEM. Without `authorities`, the system's are trusted.
  std::string authorities;
  std::string certificate;
  std::string key;
  std::string server_name;
  std::vector<std::pair<std::string, std::string>> metadata;
};

// Calls on one connection, each of one request and a stream of replies. For one thread.
class GrpcStreams {
 public:
  struct Event {
    size_t stream = 0;
    std::optional<int> status;  // gRPC's code, when the stream has ended
    std::string bytes;          // a reply, or else the status's message
  };

  struct Reply {
    int status = 0;
    std::string bytes;  // the reply if the status is 0, and otherwise the status's message
  };

  virtual ~GrpcStreams() = default;

  virtual void open(size_t stream, const std::string& method, const std::string& request) = 0;
  // Its end then comes as an event, like any other.
  virtual void cancel(size_t stream) = 0;
  // Nothing if `wait` passes first.
  virtual std::optional<Event> next(std::chrono::milliseconds wait) = 0;
  // For a method that has one reply, which it waits for.
  virtual Reply ask(const std::string& method, const std::string& request,
                    std::chrono::milliseconds limit) = 0;
};

// The caller owns the result.
extern "C" GrpcStreams* fabricscope_connect_grpc(const GrpcTarget& target);

}  // namespace fabricscope::agent
