#pragma once

#include <map>
#include <string>
#include <string_view>

#include "common/base/result.h"

namespace google::protobuf {
class Message;
}

namespace fabricscope::http {

inline constexpr const char* kProtobuf = "application/x-protobuf";
inline constexpr const char* kJson = "application/json";

struct Request {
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
};

// Field names as in the .proto files, with empty lists and zeros present.
std::string to_json(const google::protobuf::Message& message);

// Protobuf for a client that asks for it, JSON for everyone else.
Response reply(const Request& request, const google::protobuf::Message& message);

// {"error": cause}
Response refusal(unsigned status, std::string_view cause);
std::string cause_of(const Response& refusal);

// Reads a JSON or protobuf body, as `content_type` says.
Result<> decode(std::string_view content_type, const std::string& body,
                google::protobuf::Message& message);

}  // namespace fabricscope::http
