#pragma once

#include "agent/doctor/finding.h"

namespace fabricscope::agent::doctor {

// All that was found of one host. Both of its forms hold only printable text.
struct Checkup {
  struct Part {
    std::string check;
    Findings findings;
  };

  State state() const;
  std::string text() const;
  std::string json() const;

  std::string host;
  std::vector<Part> parts;
};

}  // namespace fabricscope::agent::doctor
