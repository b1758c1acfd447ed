#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace fabricscope::rings {

// In GB/s, one way. Nothing where the file does not say.
using Rate = std::optional<double>;

// What joins one host's GPUs and NICs, at the rates that NCCL plans with.
struct Layout {
  // A CPU, and then the PCIe switches below it, as positions in `branches`.
  using Ancestors = std::vector<uint32_t>;

  struct Branch {
    bool is_cpu = false;
    Rate rate;  // of a switch's link upwards, or of a CPU's to the others
  };
  struct Gpu {
    uint32_t number = 0;  // as nvidia-smi has it
    Ancestors ancestors;
    Rate pcie;
    // A file of hints has only a GPU's place, and says nothing of its NVLinks.
    bool is_described = false;
    double to_nvswitches = 0;
    std::map<uint32_t, double> to_peers;  // by number
  };
  struct Nic {
    std::string name;  // its bus id, if it has no other
    Ancestors ancestors;
    Rate pcie;  // its share, on a card of several ports
    Rate speed;
  };

  std::vector<Branch> branches;
  std::vector<Gpu> gpus;  // those of one branch are together
  std::vector<Nic> nics;
};

bool looks_like_a_layout(std::string_view text);
// NCCL's topology XML. Errors read "line N: cause", or "cause".
Result<Layout> read_layout(std::string_view text);

}  // namespace fabricscope::rings
