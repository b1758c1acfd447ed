#include "deploy/hooks/request.h"

#include <unistd.h>

#include <array>

#include <google/protobuf/util/json_util.h>

#include "common/base/text.h"

namespace fabricscope::hooks {
namespace {

constexpr size_t kLargestRequestBytes = 8 << 20;
constexpr size_t kLongestId = 512;
constexpr size_t kLongestParseError = 200;

Step<std::string> read_standard_input() {
  std::string text;
  std::array<char, 16384> block{};
  while (text.size() <= kLargestRequestBytes) {
    const ssize_t count = ::read(STDIN_FILENO, block.data(), block.size());
    if (count == 0) return text;
    if (count > 0) text.append(block.data(), static_cast<size_t>(count));
    if (count < 0 && errno != EINTR) return bad_input("cannot read the request: {}", errno_text());
  }
  return bad_input("the request is larger than {} bytes", format_count(kLargestRequestBytes));
}

Step<> check_id(const char* field, const std::string& value) {
  if (!value.empty() && value.size() <= kLongestId && printable(value) == value) return {};
  return bad_input("the request needs an {} of 1 to {} printable characters", field, kLongestId);
}

}  // namespace

Step<api::HookRequest> read_request() { return read_standard_input().and_then(parse_request); }

Step<api::HookRequest> parse_request(const std::string& text) {
  if (!trim(text).starts_with('{'))
    return bad_input("standard input must hold the request, as one JSON object");
  api::HookRequest request;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (const auto status = google::protobuf::util::JsonStringToMessage(text, &request, options);
      !status.ok()) {
    return bad_input("the request is not a HookRequest in JSON: {}",
                     status.message().ToString().substr(0, kLongestParseError));
  }
  if (request.action() != "apply" && request.action() != "undo")
    return bad_input("the request's action must be apply or undo");
  FABRICSCOPE_STEP(check_id("action_id", request.action_id()));
  FABRICSCOPE_STEP(check_id("idempotency_key", request.idempotency_key()));
  return request;
}

}  // namespace fabricscope::hooks
