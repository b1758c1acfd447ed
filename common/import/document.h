#pragma once

#include <string>

#include "common/import/survey.h"

namespace fabricscope::import {

constexpr size_t kLargestDocumentBytes = 256 << 20;
// Enough for four times the largest fabric that is measured, with each cable listed from both ends.
constexpr size_t kMostListedCables = 2 << 20;

tl::unexpected<Error> too_many_cables(std::string_view place);

// From UTF-8, UTF-16, UTF-32 or Windows-1252, with any kind of line end.
Result<Document> decode_document(std::string name, std::string bytes);
// "-" is standard input.
Result<Document> load_document(const std::string& path);

}  // namespace fabricscope::import
