#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "deploy/hooks/outcome.h"

namespace fabricscope::hooks {

// Letters, digits, '.', '_' and '-', with a letter or a digit at each end. No command takes such a
// name for an option, a list, a range or a path.
bool is_plain_name(std::string_view name);

// What marks a change as made under `id`: the id itself if a Kubernetes label could hold it, and
// otherwise its hash.
std::string mark_for(const std::string& id);

std::string in_lower_case(std::string_view text);
std::vector<std::string> split_at(std::string_view text, std::string_view separator);
bool has_any_of(std::string_view text, std::initializer_list<std::string_view> phrases);

// How surely two names are one host's. Names with two different domains are not.
enum class Likeness : uint8_t { kNone, kButForDomain, kButForCase, kSame };
Likeness host_likeness(std::string_view one, std::string_view other);

// A node of a scheduler, and how like the target's host it is.
struct Namesake {
  std::string name;
  Likeness likeness = Likeness::kNone;
};

// The position of the one that is more like `host` than any other.
Step<size_t> likeliest_node(const std::vector<Namesake>& nodes, const std::string& host,
                            const char* scheduler);

}  // namespace fabricscope::hooks
