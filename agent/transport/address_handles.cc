#include "agent/transport/address_handles.h"

#include <algorithm>

#include "common/base/time.h"

namespace fabricscope::agent {
namespace {

// Enough for a next hop that is already known, so that a flow's first packet need not be skipped.
constexpr Duration kPatience = 2ms;
constexpr Duration kRetryAfter = 5s;
constexpr Duration kKeepIdleFor = 60s;
constexpr std::ptrdiff_t kMostInTheMaking = 4;

}  // namespace

bool AddressHandles::Entry::collect(Clock::duration patience) {
  if (making.valid() && making.wait_for(patience) == std::future_status::ready) {
    handle = making.get();
    made_at = Clock::now();
  }
  return !making.valid();
}

AddressHandles::Made AddressHandles::make(const Key& key) const {
  ibv_ah_attr attributes{};
  attributes.port_num = port_;
  if (kind_ == Kind::kRoce) {
    attributes.grh.flow_label = key.flow_label;
    attributes.grh.traffic_class = key.traffic_class;
  } else {
    attributes.dlid = key.lid;
    attributes.sl = key.traffic_class;
  }
  if (kind_ != Kind::kInfiniBand) {
    attributes.is_global = 1;
    std::copy(key.address.octets.begin(), key.address.octets.end(), attributes.grh.dgid.raw);
    attributes.grh.sgid_index = gid_index_;
    attributes.grh.hop_limit = key.hop_limit;
  }
  Verbs<ibv_ah> handle(ibv_create_ah(domain_, &attributes));
  if (handle) return handle;
  const int error = errno;
  // A neighbour that does not answer gives ETIMEDOUT or EHOSTUNREACH.
  const auto on_roce = error == ENETUNREACH ? SendOutcome::kUnroutable : SendOutcome::kUnresolved;
  return tl::unexpected(SendOutcome{
      kind_ == Kind::kRoce ? on_roce : SendOutcome::kRefused,
      fmt::format("cannot resolve the way to {}: {}", key.address.text(), errno_text(error))});
}

tl::expected<ibv_ah*, SendOutcome> AddressHandles::find(const Key& key) {
  const auto now = Clock::now();
  const auto not_yet = tl::unexpected(SendOutcome{SendOutcome::kNotYet});
  sweep(now);
  auto known = entries_.find(key);
  if (known == entries_.end()) {
    const auto busy = std::count_if(entries_.begin(), entries_.end(),
                                    [](auto& entry) { return !entry.second.collect({}); });
    if (busy >= kMostInTheMaking) return not_yet;
    known = entries_.try_emplace(key).first;
    known->second.making = std::async(std::launch::async, [this, key] { return make(key); });
    known->second.collect(kPatience);
  }
  Entry& entry = known->second;
  entry.used_at = now;
  if (!entry.collect({})) return not_yet;
  if (!entry.handle) return tl::unexpected(entry.handle.error());
  return entry.handle->get();
}

void AddressHandles::sweep(Clock::time_point now) {
  if (now - swept_at_ < kRetryAfter) return;
  swept_at_ = now;
  for (auto next = entries_.begin(); next != entries_.end();) {
    Entry& entry = next->second;
    const bool stale = entry.collect({}) && (entry.handle ? now - entry.used_at > kKeepIdleFor
                                                          : now - entry.made_at > kRetryAfter);
    next = stale ? entries_.erase(next) : std::next(next);
  }
}

}  // namespace fabricscope::agent
