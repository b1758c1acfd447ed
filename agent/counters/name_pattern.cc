#include "agent/counters/name_pattern.h"

#include <algorithm>
#include <map>

#include "common/base/text.h"

namespace fabricscope::agent {

Result<NamePattern> NamePattern::parse(std::string_view text) {
  const std::map<std::string_view, Hole> holes = {{"{port}", Hole::kPort},
                                                  {"{module}", Hole::kModule},
                                                  {"{index}", Hole::kIndex},
                                                  {"{any}", Hole::kAny}};
  NamePattern pattern;
  size_t open = text.find('{');
  pattern.start_ = text.substr(0, open);
  while (open != std::string_view::npos) {
    const size_t end = std::min(text.find('}', open), text.size() - 1) + 1;
    const std::string_view name = text.substr(open, end - open);
    if (!holes.contains(name)) {
      return fail("'{}' is not one of {{port}}, {{module}}, {{index}} and {{any}}", name);
    }
    open = text.find('{', end);
    if (open == end) return fail("'{}' has nothing between two of its holes", text);
    pattern.parts_.push_back({holes.at(name), std::string(text.substr(end, open - end))});
  }
  return pattern;
}

bool NamePattern::match(std::string_view name, Captures& captures) const {
  if (!name.starts_with(start_)) return false;
  name.remove_prefix(start_.size());
  for (const Part& part : parts_) {
    const size_t length =
        &part == &parts_.back() ? name.size() - part.after.size() : name.find(part.after, 1);
    if (length == 0 || length > name.size() || !name.substr(length).starts_with(part.after)) {
      return false;
    }
    const std::string_view filling = name.substr(0, length);
    if (part.hole == Hole::kPort) captures.port = filling;
    if (part.hole == Hole::kModule) captures.module = filling;
    if (part.hole == Hole::kIndex) {
      captures.index = parse_number<uint32_t>(filling);
      if (!captures.index) return false;
    }
    name.remove_prefix(length + part.after.size());
  }
  return name.empty();
}

bool NamePattern::has(Hole hole) const {
  return std::any_of(parts_.begin(), parts_.end(), [&](const Part& it) { return it.hole == hole; });
}

bool NamePattern::is_fixed_but_for_digits() const {
  return std::all_of(parts_.begin(), parts_.end(),
                     [](const Part& it) { return it.hole == Hole::kIndex; });
}

void NamePattern::write_stem(std::string_view name, std::string& stem) {
  stem.clear();
  for (const char c : name) {
    if (c < '0' || c > '9') stem += c;
  }
}

std::string NamePattern::stem() const {
  std::string whole = start_;
  for (const Part& part : parts_) whole += part.after;
  std::string stem;
  write_stem(whole, stem);
  return stem;
}

}  // namespace fabricscope::agent
