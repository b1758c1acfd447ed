#pragma once

#include <algorithm>
#include <string>

#include "common/import/readers/readers.h"
#include "tests/support/scratch.h"

// Surveys as text, so that a test shows a file beside what is made of it.
namespace fabricscope::testing::surveys {

using ::testing::HasSubstr;

// By the one tool format that recognizes it.
inline Result<import::Survey> read(const std::string& text, const std::string& name = "f") {
  const import::Document document{name, text};
  const auto formats = import::tool_formats();
  const auto fits = [&](const import::Format& format) { return format.recognizes(document); };
  if (const auto count = std::ranges::count_if(formats, fits); count != 1) {
    return fail("{} formats recognize it", count);
  }
  return std::ranges::find_if(formats, fits)->read(document);
}

inline std::string refusal(const std::string& text, const std::string& name = "f") {
  const auto survey = read(text, name);
  return survey ? "it was read" : survey.error().message;
}

// "gpu-01=host leaf=switch other=?"
inline std::string roles(const import::Survey& survey) {
  std::string text;
  for (const auto& device : survey.devices) {
    const char* role = device.is_host.value_or(false) ? "host" : "switch";
    text +=
        fmt::format("{}{}={}", text.empty() ? "" : " ", device.name, device.is_host ? role : "?");
  }
  return text;
}

// A line each: "leaf:swp1(ALIAS)@ADDRESS gpu-01:eth0 400G 'LABEL' management"
inline std::string cables(const import::Survey& survey) {
  std::string text;
  for (const auto& cable : survey.cables) {
    for (const auto* end : {&cable.a, &cable.b}) {
      text += fmt::format("{}:{}", survey.devices[end->device].name, end->port);
      if (!end->alias.empty()) text += "(" + end->alias + ")";
      if (end->address) text += "@" + end->address->text();
      if (end == &cable.a) text += ' ';
    }
    if (cable.speed_gbps) text += fmt::format(" {}G", *cable.speed_gbps);
    if (!cable.label.empty()) text += " '" + cable.label + "'";
    text += cable.is_management ? " management\n" : "\n";
  }
  return text;
}

inline std::string notes(const import::Survey& survey) {
  std::string text;
  for (const auto& note : survey.notes) text += fmt::format("{}: {}\n", note.line, note.text);
  return text;
}

}  // namespace fabricscope::testing::surveys
