#include "common/import/readers/survey_draft.h"

#include "common/base/text.h"

namespace fabricscope::import {
namespace {

constexpr size_t kMostSkipsNoted = 10;

}  // namespace

uint32_t SurveyDraft::device(std::string_view name, uint32_t line, std::optional<bool> is_host) {
  if (const auto known = find(name)) {
    if (is_host) survey_.devices[*known].is_host = is_host;
    return *known;
  }
  const auto position = static_cast<uint32_t>(survey_.devices.size());
  survey_.devices.push_back({.name = std::string(name), .is_host = is_host, .line = line});
  positions_.emplace(name, position);
  return position;
}

std::optional<uint32_t> SurveyDraft::find(std::string_view name) const {
  const auto found = positions_.find(name);
  if (found == positions_.end()) return std::nullopt;
  return found->second;
}

void SurveyDraft::note(uint32_t line, std::string text) {
  survey_.notes.push_back({line, std::move(text)});
}

void SurveyDraft::skip(uint32_t line, std::string text) {
  if (++skipped_ <= kMostSkipsNoted) note(line, std::move(text));
}

Survey SurveyDraft::finish() {
  if (skipped_ > kMostSkipsNoted) {
    note(0, fmt::format("skipped {} more", format_count(skipped_ - kMostSkipsNoted)));
  }
  return std::move(survey_);
}

std::optional<IpAddress> address_without_prefix(std::string_view text) {
  return IpAddress::parse(text.substr(0, text.find('/')));
}

}  // namespace fabricscope::import
