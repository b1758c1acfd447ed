#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/delivery.pb.h"

namespace fabricscope::agent {

// Puts a checksum and a note before a serialized message. They are written as its field 2047, so
// `protoc --decode` still reads the file.
std::string seal(const wire::FileNote& note, std::string_view message);

struct Unsealed {
  wire::FileNote note;
  std::string_view message;  // points into the file
};

// Nothing if the file has no seal, or has changed or been cut since.
std::optional<Unsealed> unseal(std::string_view file);

}  // namespace fabricscope::agent
