#include "common/import/formats.h"

#include "common/base/text.h"
#include "common/import/cable_sheet.h"
#include "common/import/netbox.h"
#include "common/import/own_format.h"
#include "common/import/readers/readers.h"

namespace fabricscope::import {
namespace {

// Tables come first, since the title above a header may look like anything.
std::vector<Format> all_formats() {
  std::vector<Format> formats = {netbox_format(), cable_sheet_format(), own_format()};
  for (const Format& format : tool_formats()) formats.push_back(format);
  return formats;
}

}  // namespace

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const Format& format : all_formats()) names.emplace_back(format.name);
  return names;
}

Result<Format> format_of(const Document& document, std::string_view format_name) {
  if (trim(document.text).empty()) return fail("{}:1: the file is empty", document.name);
  for (const Format& format : all_formats()) {
    if (format_name.empty() ? format.recognizes(document) : format_name == format.name)
      return format;
  }
  const std::string known = list_of(format_names(), SIZE_MAX);
  if (!format_name.empty()) return fail("there is no format '{}', only {}", format_name, known);
  return fail(
      "{}:1: this is in none of the formats {}; name one with --format to learn what is amiss. A "
      "cable sheet needs the header a_device,a_port,a_role,b_device,b_port,b_role",
      document.name, known);
}

}  // namespace fabricscope::import
