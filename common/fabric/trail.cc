#include "common/fabric/trail.h"

namespace fabricscope {

void PackedHops::pack(const std::vector<TraceHop>& hops, std::span<uint8_t> bytes) {
  auto next = bytes.begin();
  for (const TraceHop& hop : hops) {
    const uint32_t code = hop ? std::min(number(*hop), kSilent) : kSilent;
    for (size_t at = 0; at < kWidth; ++at) *next++ = static_cast<uint8_t>(code >> (8 * at));
  }
}

std::vector<TraceHop> PackedHops::unpack() const {
  std::vector<TraceHop> hops(size());
  std::copy(begin(), end(), hops.begin());
  return hops;
}

Trail::Trail(const std::vector<TraceHop>& hops, uint32_t vague_hops, const Path& path, PortId to) {
  if (hops.size() <= kMostPlainHops && vague_hops == 0 && path.exact()) {
    host_ = path.from();
    hop_count_ = static_cast<uint8_t>(hops.size());
    PackedHops::pack(hops, bytes_);
    if (this->path(to) == path) return;
  }
  std::vector<uint8_t> bytes(hops.size() * PackedHops::kWidth);
  PackedHops::pack(hops, bytes);
  unusual_ = std::make_unique<const Unusual>(Unusual{std::move(bytes), vague_hops, path});
}

Trail::Trail(const Trail& other)
    : unusual_(other.unusual_ ? std::make_unique<const Unusual>(*other.unusual_) : nullptr),
      host_(other.host_),
      bytes_(other.bytes_),
      hop_count_(other.hop_count_) {}

Path Trail::path(PortId to) const {
  if (unusual_) return unusual_->path;
  if (hop_count_ == 0) return {};
  Path path(host_);
  for (const TraceHop& hop : hops()) {
    if (hop) path.add_link(link_into(*hop));
  }
  path.add_link(link_into(to));
  return path;
}

}  // namespace fabricscope
