#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace fabricscope::agent::doctor {

// From the best to the worst.
enum class State : uint8_t { kOk, kSkipped, kWarning, kFailed };

struct Finding {
  State state = State::kOk;
  std::string seen;
  std::string fix;
  std::vector<std::string> nics;  // empty if it is about the host
};

inline Finding ok(std::string seen) { return {State::kOk, std::move(seen)}; }
inline Finding skipped(std::string why, std::string fix) {
  return {State::kSkipped, std::move(why), std::move(fix)};
}
inline Finding warning(std::string seen, std::string fix) {
  return {State::kWarning, std::move(seen), std::move(fix)};
}
inline Finding failed(std::string seen, std::string fix) {
  return {State::kFailed, std::move(seen), std::move(fix)};
}

using Findings = std::vector<Finding>;

// NICs of which the same is found share one finding.
inline void add_for_nic(const std::string& nic, Finding finding, Findings& findings) {
  auto same = std::ranges::find_if(findings, [&](const Finding& it) {
    return !it.nics.empty() && it.seen == finding.seen && it.fix == finding.fix;
  });
  if (same == findings.end()) same = findings.insert(same, std::move(finding));
  same->nics.push_back(nic);
}

// A name as part of a command, which an operator may paste into a root shell.
inline std::string shell_word(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_./:").find(c) != std::string_view::npos;
  };
  if (!name.empty() && std::ranges::all_of(name, is_plain)) return name;
  std::string word = "'";
  for (const char c : name) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

}  // namespace fabricscope::agent::doctor
