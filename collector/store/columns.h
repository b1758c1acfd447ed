#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace google::protobuf {
class Descriptor;
}

// Takes a serialized protobuf message apart into a column for each field at any depth, and puts the
// same bytes together again. The columns describe themselves, so joining them needs no schema, and
// a field that the schema lacks has one like any other.
namespace fabricscope::collector {

// Returns parts as a RunWriter's. Nothing for bytes that would not come back the same, or that have
// groups or too many fields.
std::optional<std::vector<std::string>> split_columns(std::string_view message,
                                                      const google::protobuf::Descriptor& type);

// Nothing if the parts are not those of a message of `most_bytes` or fewer.
std::optional<std::string> join_columns(std::string_view parts, size_t most_bytes);

}  // namespace fabricscope::collector
