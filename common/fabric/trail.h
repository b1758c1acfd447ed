#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <vector>

#include <boost/iterator/counting_iterator.hpp>
#include <boost/iterator/transform_iterator.hpp>

#include "common/fabric/routes.h"

namespace fabricscope {

// A view of a trace's hops at three bytes each. The largest fabric has a twentieth of the ports
// that this can name.
class PackedHops {
  using Bytes = std::span<const uint8_t>;
  struct Reader {
    Bytes bytes;
    TraceHop operator()(size_t hop) const { return PackedHops(bytes)[hop]; }
  };
  using Position = boost::counting_iterator<size_t>;

 public:
  static constexpr size_t kWidth = 3;

  // Requires room for them.
  static void pack(const std::vector<TraceHop>& hops, std::span<uint8_t> bytes);
  explicit PackedHops(Bytes bytes) : bytes_(bytes) {}

  size_t size() const { return bytes_.size() / kWidth; }
  bool empty() const { return bytes_.empty(); }
  TraceHop operator[](size_t hop) const {
    uint32_t code = 0;
    for (size_t at = 0; at < kWidth; ++at) code |= uint32_t{bytes_[hop * kWidth + at]} << (8 * at);
    return code == kSilent ? std::nullopt : TraceHop(PortId{code});
  }
  auto begin() const { return boost::make_transform_iterator(Position(0), Reader{bytes_}); }
  auto end() const { return boost::make_transform_iterator(Position(size()), Reader{bytes_}); }

  std::vector<TraceHop> unpack() const;
  bool operator==(const std::vector<TraceHop>& hops) const {
    return size() == hops.size() && std::equal(hops.begin(), hops.end(), begin());
  }

 private:
  static constexpr uint32_t kSilent = 0xffffff;

  Bytes bytes_;
};

// A trace's hops, and the path that they allow. The largest fabric has four million, nearly all of
// them plain: at most five hops, each of which names the link into it. Those need no heap, and
// their path is worked out when it is asked for.
class Trail {
 public:
  Trail() = default;
  // `to` is the NIC that the trace was sent to.
  Trail(const std::vector<TraceHop>& hops, uint32_t vague_hops, const Path& path, PortId to);
  Trail(const Trail& other);
  Trail(Trail&&) noexcept = default;
  Trail& operator=(const Trail& other) { return *this = Trail(other); }
  Trail& operator=(Trail&&) noexcept = default;
  ~Trail() = default;

  PackedHops hops() const {
    if (unusual_) return PackedHops(unusual_->hops);
    return PackedHops(std::span(bytes_).first(hop_count_ * PackedHops::kWidth));
  }
  uint32_t vague_hops() const { return unusual_ ? unusual_->vague_hops : 0; }
  Path path(PortId to) const;

 private:
  static constexpr size_t kMostPlainHops = 5;

  struct Unusual {
    std::vector<uint8_t> hops;
    uint32_t vague_hops;
    Path path;
  };

  std::unique_ptr<const Unusual> unusual_;
  DeviceId host_{};
  std::array<uint8_t, kMostPlainHops * PackedHops::kWidth> bytes_{};
  uint8_t hop_count_ = 0;
};

}  // namespace fabricscope
