#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <boost/iterator/counting_iterator.hpp>
#include <boost/iterator/transform_iterator.hpp>

#include "common/fabric/routes.h"

namespace fabricscope {

// A trace's hops at three bytes each, so that the five of a three-tier fabric fit a string's own
// room. The largest fabric has four million legs, and a twentieth of the ports that this can name.
class PackedHops {
  struct Reader {
    const PackedHops* hops;
    TraceHop operator()(size_t hop) const { return (*hops)[hop]; }
  };
  using Position = boost::counting_iterator<size_t>;

 public:
  void assign(const std::vector<TraceHop>& hops) {
    bytes_.clear();
    for (const TraceHop& hop : hops) {
      const uint32_t code = hop ? std::min(number(*hop), kSilent) : kSilent;
      for (size_t at = 0; at < kWidth; ++at) bytes_.push_back(static_cast<char>(code >> (8 * at)));
    }
  }

  size_t size() const { return bytes_.size() / kWidth; }
  bool empty() const { return bytes_.empty(); }
  TraceHop operator[](size_t hop) const {
    uint32_t code = 0;
    for (size_t at = 0; at < kWidth; ++at)
      code |= uint32_t{static_cast<uint8_t>(bytes_[hop * kWidth + at])} << (8 * at);
    return code == kSilent ? std::nullopt : TraceHop(PortId{code});
  }
  auto begin() const { return boost::make_transform_iterator(Position(0), Reader{this}); }
  auto end() const { return boost::make_transform_iterator(Position(size()), Reader{this}); }

  std::vector<TraceHop> unpack() const {
    std::vector<TraceHop> hops(size());
    std::copy(begin(), end(), hops.begin());
    return hops;
  }
  bool operator==(const std::vector<TraceHop>& hops) const {
    return size() == hops.size() && std::equal(hops.begin(), hops.end(), begin());
  }

 private:
  static constexpr size_t kWidth = 3;
  static constexpr uint32_t kSilent = 0xffffff;

  std::string bytes_;
};

}  // namespace fabricscope
