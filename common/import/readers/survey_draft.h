#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "common/import/survey.h"

namespace fabricscope::import {

// The most cables that host lists and groups of nodes may expand to in one file.
inline constexpr size_t kMostExpandedCables = 1 << 20;

// A survey while its file is being read.
class SurveyDraft {
 public:
  // The position of the device with exactly this name, which is added if it is new.
  uint32_t device(std::string_view name, uint32_t line, std::optional<bool> is_host = std::nullopt);
  std::optional<uint32_t> find(std::string_view name) const;
  Survey::Device& operator[](uint32_t device) { return survey_.devices[device]; }

  std::vector<Survey::Cable>& cables() { return survey_.cables; }
  void note(uint32_t line, std::string text);
  // Notes something that was left out. After the first few, the rest are only counted.
  void skip(uint32_t line, std::string text);

  Survey finish();

 private:
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  Survey survey_;
  std::unordered_map<std::string, uint32_t, NameHash, std::equal_to<>> positions_;
  size_t skipped_ = 0;
};

// From "10.0.0.1" or "10.0.0.1/31".
std::optional<IpAddress> address_without_prefix(std::string_view text);

}  // namespace fabricscope::import
