#include "deploy/hooks/json.h"

#include <stdexcept>

#include <google/protobuf/util/json_util.h>

namespace fabricscope::hooks {

std::optional<Json> parse_json(const std::string& text) {
  Json value;
  if (!google::protobuf::util::JsonStringToMessage(text, &value).ok()) return std::nullopt;
  return value;
}

std::string print_json(const Json& value) {
  std::string text;
  if (const auto status = google::protobuf::util::MessageToJsonString(value, &text); !status.ok())
    throw std::logic_error("cannot write JSON: " + status.ToString());
  return text;
}

const Json& member_of(const Json& object, const std::string& name) {
  const auto& members = object.struct_value().fields();
  const auto found = members.find(name);
  return found == members.end() ? Json::default_instance() : found->second;
}

Json& member_in(Json& object, const std::string& name) {
  return (*object.mutable_struct_value()->mutable_fields())[name];
}

}  // namespace fabricscope::hooks
