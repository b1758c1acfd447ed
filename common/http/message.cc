#include "common/http/message.h"

#include <stdexcept>

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/util/json_util.h>

#include "common/base/text.h"
#include "proto/api.pb.h"

namespace fabricscope::http {

std::string to_json(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string escaped;
  const auto status = google::protobuf::util::MessageToJsonString(message, &escaped, options);
  if (!status.ok()) throw std::runtime_error("cannot write JSON: " + status.ToString());

  // Protobuf escapes < and >, which would hide every link's name from grep.
  std::string json;
  for (size_t at = 0; at < escaped.size(); ++at) {
    const bool less = escaped.compare(at, 6, "\\u003c") == 0;
    if (less || escaped.compare(at, 6, "\\u003e") == 0) {
      json += less ? '<' : '>';
      at += 5;
    } else {
      json += escaped[at];
      if (escaped[at] == '\\') json += escaped[++at];
    }
  }
  return json;
}

Response reply(const Request& request, const google::protobuf::Message& message) {
  if (request.accept == kProtobuf) return {200, kProtobuf, message.SerializeAsString()};
  return {200, kJson, to_json(message)};
}

Response refusal(unsigned status, std::string_view cause) {
  api::Error error;
  error.set_error(printable(cause));
  return {status, kJson, to_json(error)};
}

Response refuse_unknown(std::string_view cause, const std::vector<std::string>& nearest) {
  api::Error error;
  for (const std::string& name : nearest) error.add_nearest(printable(name));
  error.set_error(printable(nearest.empty() ? std::string(cause)
                                            : fmt::format("{}; the nearest {} {}", cause,
                                                          nearest.size() == 1 ? "is" : "are",
                                                          list_of(nearest))));
  return {404, kJson, to_json(error)};
}

std::string cause_of(const Response& refusal) {
  api::Error error;
  if (decode(kJson, refusal.body, error) && !error.error().empty()) return printable(error.error());
  return fmt::format("HTTP status {}", refusal.status);
}

Result<> decode(std::string_view content_type, const std::string& body,
                google::protobuf::Message& message) {
  // Otherwise anyone who can send a body can write to our standard error.
  const google::protobuf::LogSilencer silencer;
  const std::string& name = message.GetDescriptor()->name();
  if (content_type.starts_with(kJson)) {
    const auto status = google::protobuf::util::JsonStringToMessage(body, &message);
    if (status.ok()) return {};
    return fail("the body is not a {} in JSON: {}", name, status.message().ToString());
  }
  if (message.ParseFromString(body)) return {};
  return fail("the body is not a {} in protobuf; for JSON, set Content-Type: {}", name, kJson);
}

std::optional<Response> decode_order(const Request& request, google::protobuf::Message& order) {
  if (!request.content_type.starts_with(kJson) && request.content_type != kProtobuf)
    return refusal(415, fmt::format("set Content-Type: {}", kJson));
  const auto read =
      request.body.empty() ? Result<>() : decode(request.content_type, request.body, order);
  return read ? std::nullopt : std::optional(refusal(400, read.error().message));
}

std::optional<Response> tidy_order(const Request& request, std::string& by, std::string& note) {
  constexpr size_t kLongestName = 128;
  constexpr size_t kLongestNote = 1000;
  if (by.size() > kLongestName || note.size() > kLongestNote) {
    return refusal(400, fmt::format("a name may have {} bytes, and a note or a reason {}",
                                    kLongestName, format_count(kLongestNote)));
  }
  // Only the token's name is vouched for.
  if (const std::string& proven = request.caller.name; !proven.empty() && by != proven)
    by = by.empty() ? proven : fmt::format("{} via {}", by, proven);
  by = by.empty() ? "api" : printable(by);
  note = printable(note);
  return std::nullopt;
}

}  // namespace fabricscope::http
