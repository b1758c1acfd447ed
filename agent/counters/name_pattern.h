#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace fabricscope::agent {

// A vendor's name with holes in it, such as "rx_prio{index}_pause" or "{port} transceiver". An
// {index} is digits. A {port}, a {module} or an {any} is text, up to what follows it.
class NamePattern {
 public:
  // Views into the names that were matched.
  struct Captures {
    std::string_view port;
    std::string_view module;
    std::optional<uint32_t> index;
  };

  static Result<NamePattern> parse(std::string_view text);

  // May change `captures` even if it does not match.
  bool match(std::string_view name, Captures& captures) const;

  enum class Hole : uint8_t { kPort, kModule, kIndex, kAny };
  bool has(Hole hole) const;
  // Whether all its holes, if it has any, are for digits.
  bool is_fixed_but_for_digits() const;
  // The text between its holes, without digits. Names that it matches have the same, if it
  // `is_fixed_but_for_digits`.
  std::string stem() const;
  static void write_stem(std::string_view name, std::string& stem);

 private:
  struct Part {
    Hole hole;
    std::string after;
  };

  std::string start_;
  std::vector<Part> parts_;
};

}  // namespace fabricscope::agent
