#include "deploy/hooks/names.h"

#include <algorithm>
#include <cctype>

#include "common/base/text.h"
#include "common/fabric/naming.h"

namespace fabricscope::hooks {
namespace {

constexpr size_t kLongestDnsName = 253;
constexpr size_t kLongestLabelValue = 63;

bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

}  // namespace

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= kLongestDnsName && is_letter_or_digit(name.front()) &&
         is_letter_or_digit(name.back()) && std::all_of(name.begin(), name.end(), [](char c) {
           return is_letter_or_digit(c) || c == '.' || c == '_' || c == '-';
         });
}

std::string mark_for(const std::string& id) {
  return is_plain_name(id) && id.size() <= kLongestLabelValue
             ? id
             : fmt::format("{:016x}", stable_hash(id));
}

std::string in_lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& c : lowered) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lowered;
}

std::vector<std::string> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  for (;;) {
    const size_t end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + separator.size());
  }
}

bool has_any_of(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::any_of(phrases.begin(), phrases.end(), [&](std::string_view phrase) {
    return text.find(phrase) != std::string_view::npos;
  });
}

Likeness host_likeness(std::string_view one, std::string_view other) {
  if (!is_plain_name(one) || !is_plain_name(other)) return Likeness::kNone;
  if (one == other) return Likeness::kSame;
  const std::string a = in_lower_case(one);
  const std::string b = in_lower_case(other);
  if (a == b) return Likeness::kButForCase;
  return a == name_before_domain(b) || b == name_before_domain(a) ? Likeness::kButForDomain
                                                                  : Likeness::kNone;
}

Step<size_t> likeliest_node(const std::vector<Namesake>& nodes, const std::string& host,
                            const char* scheduler) {
  const auto best = std::max_element(nodes.begin(), nodes.end(), [](const auto& a, const auto& b) {
    return a.likeness < b.likeness;
  });
  if (best == nodes.end() || best->likeness == Likeness::kNone)
    return refused("{} has no node '{}'; give the host its node's name", scheduler, host);
  std::vector<std::string> equals;
  for (const Namesake& node : nodes) {
    if (node.likeness == best->likeness) equals.push_back(node.name);
  }
  if (equals.size() > 1) {
    return refused("{} could be any of {}'s nodes {}; give the host its node's full name", host,
                   scheduler, list_of(equals));
  }
  return best - nodes.begin();
}

}  // namespace fabricscope::hooks
