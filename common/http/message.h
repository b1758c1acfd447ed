#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"

namespace google::protobuf {
class Message;
}

namespace fabricscope::http {

inline constexpr const char* kProtobuf = "application/x-protobuf";
inline constexpr const char* kJson = "application/json";

// Who a request is from, as far as its credentials say.
struct Caller {
  std::string name;  // of a token, which may have none, or of an agent
  // Of an agent's certificate; otherwise the key is empty.
  std::string key;
  Time until;
};

struct Request {
  Caller caller;
  std::string method;
  std::string path;
  std::map<std::string, std::string> query;
  std::string content_type;
  std::string accept;
  std::string body;

  std::string parameter(const std::string& name, std::string_view fallback = "") const {
    const auto found = query.find(name);
    return found == query.end() ? std::string(fallback) : found->second;
  }
};

struct Response {
  unsigned status = 200;
  std::string content_type;
  std::string body;
  std::map<std::string, std::string> headers = {};
};

// Field names as in the .proto files, with empty lists and zeros present.
std::string to_json(const google::protobuf::Message& message);

// Protobuf for a client that asks for it, JSON for everyone else.
Response reply(const Request& request, const google::protobuf::Message& message);

// {"error": cause}
Response refusal(unsigned status, std::string_view cause);
// 404, with the nearest names in the cause and as a list.
Response refuse_unknown(std::string_view cause, const std::vector<std::string>& nearest);
std::string cause_of(const Response& refusal);

// Reads a JSON or protobuf body, as `content_type` says.
Result<> decode(std::string_view content_type, const std::string& body,
                google::protobuf::Message& message);

// The same for an operator's order, which may be empty. It must name its type, as a web page cannot
// make a browser do. Returns the refusal, if any.
std::optional<Response> decode_order(const Request& request, google::protobuf::Message& order);
// Makes an order's signature and its note fit to be stored. A token's name overrules the first.
std::optional<Response> tidy_order(const Request& request, std::string& by, std::string& note);

}  // namespace fabricscope::http
