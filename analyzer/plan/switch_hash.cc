#include "analyzer/plan/switch_hash.h"

#include <algorithm>
#include <bit>

namespace fabricscope {
namespace {

// A hash that is not linear passes for one once in 4,096 times, until the next trace or two.
constexpr uint32_t kBitsToVerify = 12;

}  // namespace

SwitchHash::SwitchHash(size_t links) : links_(links), refuted_(!std::has_single_bit(links)) {}

// The same for all ports that are known to take the same link.
uint16_t SwitchHash::reduced(uint16_t port) const {
  for (size_t bit = neutral_.size(); bit-- > 0;) {
    if ((port >> bit & 1) != 0) port ^= neutral_[bit];
  }
  return port;
}

std::optional<uint16_t> SwitchHash::example(LinkId link) const {
  const auto found = std::ranges::find(examples_, link, &Example::link);
  return found == examples_.end() ? std::nullopt : std::optional(found->port);
}

std::optional<LinkId> SwitchHash::guess(uint16_t port) const {
  const auto found = std::ranges::find(examples_, reduced(port), &Example::port);
  return found == examples_.end() ? std::nullopt : std::optional(found->link);
}

void SwitchHash::observe(uint16_t port, LinkId link) {
  if (refuted_) return;
  if (const auto expected = guess(port)) {
    refuted_ = *expected != link;
    ++foreseen_;
    return;
  }
  const auto twin = example(link);
  if (!twin) {
    examples_.push_back({reduced(port), link});
    return;
  }
  const uint16_t change = reduced(port ^ *twin);
  neutral_[std::bit_width(change) - 1] = change;
  for (Example& it : examples_) it.port = reduced(it.port);
  std::ranges::sort(examples_, {}, &Example::port);
  refuted_ = std::ranges::adjacent_find(examples_, {}, &Example::port) != examples_.end();
}

bool SwitchHash::is_verified() const {
  return !refuted_ && foreseen_ * static_cast<uint32_t>(std::countr_zero(links_)) >= kBitsToVerify;
}

std::optional<LinkId> SwitchHash::predict(uint16_t port) const {
  return is_verified() ? guess(port) : std::nullopt;
}

}  // namespace fabricscope
