#pragma once

#include <optional>
#include <string>

#include <google/protobuf/struct.pb.h>

namespace fabricscope::hooks {

using Json = google::protobuf::Value;

std::optional<Json> parse_json(const std::string& text);
std::string print_json(const Json& value);

// An empty value if `object` is no object, or lacks the member.
const Json& member_of(const Json& object, const std::string& name);
// The same, to be written: it is made if need be.
Json& member_in(Json& object, const std::string& name);

}  // namespace fabricscope::hooks
