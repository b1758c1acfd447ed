// lldpd's neighbours as `-f json` or `-f json0` prints them, and as SONiC keeps them.

#include "common/base/text.h"
#include "common/import/readers/lldp_neighbors.h"
#include "common/import/readers/readers.h"

namespace fabricscope::import {
namespace {
namespace lldp_json {

Result<Survey> read(const Document& document) {
  const auto dump = lldp_dump_in_json(document);
  FABRICSCOPE_TRY(dump);
  return survey_of_lldp(*dump, document.name);
}

bool recognizes(const Document& document) {
  // Other tools' JSON may mention LLDP further in, but lldpd's begins with it.
  const std::string_view text = trim(document.text);
  const std::string_view first = text.starts_with('{') ? trim(text.substr(1)) : "";
  return first.starts_with("\"lldp\"") || first.starts_with("\"lldp_loc_chassis\"") ||
         first.starts_with("\"local-chassis\"");
}

}  // namespace lldp_json
}  // namespace

Format lldp_json_format() { return {"lldp", lldp_json::recognizes, lldp_json::read}; }

}  // namespace fabricscope::import
