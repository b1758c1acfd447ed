#include "common/formats/host_list.h"

#include <map>
#include <set>
#include <unordered_set>

#include <fmt/format.h>

#include "common/base/text.h"

namespace fabricscope {
namespace {

using HostNames = std::vector<std::string>;

constexpr size_t kLongestHostName = 253;  // that of a DNS name

auto too_many_hosts() { return fail("it names more than {}", count_of(kMostListedHosts, "host")); }

// What stands between brackets: "01-04,07". A range is as wide as its first number.
Result<HostNames> expand_ranges(std::string_view ranges) {
  HostNames numbers;
  for (size_t from = 0; from <= ranges.size();) {
    const std::string_view whole = ranges.substr(from, ranges.find(',', from) - from);
    from += whole.size() + 1;
    const std::string_view range = trim(whole);
    const size_t dash = range.find('-');
    const std::string_view low = range.substr(0, dash);
    const auto first = parse_number<uint32_t>(low);
    const auto last =
        dash == std::string_view::npos ? first : parse_number<uint32_t>(range.substr(dash + 1));
    if (!first || !last || low.size() > kLongestHostName) {
      return fail("'{}' is not a number or a range such as 01-04", range);
    }
    if (*first > *last) return fail("the range {} runs backwards", range);
    if (numbers.size() + (*last - *first) >= kMostListedHosts) return too_many_hosts();
    for (uint64_t number = *first; number <= *last; ++number) {
      numbers.push_back(fmt::format("{:0{}}", number, low.size()));
    }
  }
  return numbers;
}

Result<> append_each(HostNames& names, const HostNames& endings) {
  if (names.size() * endings.size() > kMostListedHosts) return too_many_hosts();
  HostNames longer;
  for (const std::string& name : names) {
    for (const std::string& ending : endings) {
      if (name.size() + ending.size() > kLongestHostName) {
        return fail("a name is longer than {} bytes", kLongestHostName);
      }
      longer.push_back(name + ending);
    }
  }
  names = std::move(longer);
  return {};
}

// Takes one entry, up to a separator, off the front of `rest`.
Result<HostNames> take_entry(std::string_view& rest) {
  HostNames names = {""};
  for (;;) {
    const std::string text(rest.substr(0, rest.find_first_of("[], \t\r\n")));
    FABRICSCOPE_TRY(append_each(names, {text}));
    rest.remove_prefix(text.size());
    if (rest.starts_with(']')) return fail("a ']' has no '['");
    if (!rest.starts_with('[')) return names;
    const size_t close = rest.find(']');
    if (close == std::string_view::npos) return fail("a '[' has no ']'");
    const auto numbers = expand_ranges(rest.substr(1, close - 1));
    FABRICSCOPE_TRY(numbers);
    FABRICSCOPE_TRY(append_each(names, *numbers));
    rest.remove_prefix(close + 1);
  }
}

Result<HostNames> expand_entries(std::string_view rest) {
  HostNames hosts;
  std::unordered_set<std::string> seen;
  // Repeats count too, so that they cannot make the work unbounded.
  size_t listed = 0;
  while (!rest.empty()) {
    const auto names = take_entry(rest);
    FABRICSCOPE_TRY(names);
    if (!rest.empty()) rest.remove_prefix(1);
    for (const std::string& name : *names) {
      if (name.empty()) continue;
      if (++listed > kMostListedHosts) return too_many_hosts();
      if (seen.insert(name).second) hosts.push_back(name);
    }
  }
  if (hosts.empty()) return fail("it names no host");
  return hosts;
}

}  // namespace

Result<std::vector<std::string>> expand_host_list(std::string_view list) {
  constexpr size_t kLongestQuote = 80;
  auto hosts = expand_entries(list);
  if (hosts) return hosts;
  return fail("cannot use the host list '{}{}': {}", list.substr(0, kLongestQuote),
              list.size() > kLongestQuote ? "..." : "", hosts.error().message);
}

std::string compress_host_list(const std::vector<std::string>& names) {
  constexpr size_t kMostDigits = 9;
  // By what comes before the last digits, and by how many there are of those.
  std::map<std::pair<std::string, size_t>, std::set<uint32_t>> groups;
  for (const std::string& name : names) {
    const size_t digits =
        std::min(name.size() - (name.find_last_not_of("0123456789") + 1), kMostDigits);
    const size_t stem = name.size() - digits;
    groups[{name.substr(0, stem), digits}].insert(
        parse_number<uint32_t>(name.substr(stem)).value_or(0));
  }
  std::vector<std::string> parts;
  for (const auto& [shape, numbers] : groups) {
    const auto& [stem, digits] = shape;
    std::vector<std::string> ranges;
    for (auto next = numbers.begin(); digits > 0 && next != numbers.end();) {
      const uint32_t first = *next;
      uint32_t last = first;
      while (++next != numbers.end() && *next == last + 1) ++last;
      ranges.push_back(last == first ? fmt::format("{:0{}}", first, digits)
                                     : fmt::format("{0:0{2}}-{1:0{2}}", first, last, digits));
    }
    const std::string joined = fmt::format("{}", fmt::join(ranges, ","));
    parts.push_back(numbers.size() == 1 ? stem + joined : fmt::format("{}[{}]", stem, joined));
  }
  return fmt::format("{}", fmt::join(parts, ","));
}

}  // namespace fabricscope
