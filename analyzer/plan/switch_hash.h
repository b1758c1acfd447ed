#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "common/fabric/ids.h"

namespace fabricscope {

// How one group of equal-cost links is chosen by the source port, on the guess that the hash is
// linear, as CRC and XOR are. Two ports that take the same link then differ by bits that never
// change the link, and any pair of NICs sees the same map with its ports XORed by a constant: its
// shift. Ports are passed here with the shift applied. No order of the links is assumed.
class SwitchHash {
 public:
  // Only a group whose size is a power of two can be linear.
  explicit SwitchHash(size_t links);

  // A port that takes the link, from which a pair that is seen to take it gets its shift.
  std::optional<uint16_t> example(LinkId link) const;
  bool is_blank() const { return examples_.empty(); }
  size_t links_seen() const { return examples_.size(); }
  // One trace that contradicts the guess refutes it for good.
  void observe(uint16_t port, LinkId link);

  // Enough traces came out as foreseen, and none otherwise.
  bool is_verified() const;
  bool is_refuted() const { return refuted_; }
  // Nothing until it is verified, or for a port that what is known does not reach.
  std::optional<LinkId> predict(uint16_t port) const;

 private:
  struct Example {
    uint16_t port = 0;  // reduced
    LinkId link{};
  };

  uint16_t reduced(uint16_t port) const;
  std::optional<LinkId> guess(uint16_t port) const;

  size_t links_;
  std::array<uint16_t, 16> neutral_{};  // a basis of the changes with no effect, by highest bit
  std::vector<Example> examples_;       // one for each link seen
  uint32_t foreseen_ = 0;
  bool refuted_;
};

// By the links of the group. What one pair of NICs teaches saves the next most of its traces.
using SwitchHashes = std::map<std::vector<LinkId>, SwitchHash>;

}  // namespace fabricscope
