#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope::sim {

// The links that one packet crosses.
struct Route {
  // Three tiers and a detour.
  std::array<LinkId, 8> links{};
  uint8_t length = 0;
  // False when the last switch has no way on.
  bool arrives = false;

  const LinkId* begin() const { return links.data(); }
  const LinkId* end() const { return links.data() + length; }
  bool operator==(const Route&) const = default;
};

// What becomes of a switch's other flows when it loses one of its equal ways.
enum class Hashing : uint8_t { kResilient, kModulo };

// How one switch turns a header into one of its ways.
struct HashFunction {
  bool is_crc = false;  // CRC-32, which is linear, in place of a hash that mixes well
  uint64_t seed = 0;
  bool by_ranges = false;  // as Linux does, in place of the remainder
};

// ECMP over the shortest ways that are in use. It shares nothing with the product's own idea of
// paths, so that a mistake there cannot hide. Every NIC must be cabled to a switch.
class Routing {
 public:
  Routing(const Topology& topology, Hashing hashing, uint64_t seed);

  // `header` stands for the fields that switches hash.
  Route route(PortId from, PortId to, uint64_t header);
  Route route_from_switch(DeviceId from, PortId to, uint64_t header);
  // Whether some header takes a packet over `link`.
  bool may_cross(PortId from, PortId to, LinkId link);

  // Both act on the whole cable, and nest.
  void withdraw(LinkId link);
  void restore(LinkId link);
  void rehash(DeviceId device);
  void set_hash(DeviceId device, HashFunction function);
  // The link takes this many shares of its groups, where others take one.
  void set_weight(LinkId link, uint8_t weight);

 private:
  static constexpr uint8_t kNoWay = 255;
  static constexpr uint32_t kNone = ~0U;

  struct Exit {
    LinkId link;
    uint32_t to;  // a switch's number
  };
  // Towards one leaf, by switch. Both are filled when first needed.
  struct Table {
    std::vector<uint8_t> distances;
    std::vector<uint32_t> groups;
  };

  uint32_t leaf_of(PortId nic) const { return numbers_[index(topology_.owner(far_end(nic)))]; }
  bool is_usable(LinkId link, bool as_built) const {
    return as_built || withdrawals_[index(link) / 2] == 0;
  }
  Table& table_to(uint32_t leaf, bool as_built);
  const std::vector<Exit>& ways(uint32_t here, uint32_t leaf, bool as_built);
  Exit choose(uint32_t here, uint32_t leaf, uint64_t header);
  void finish(Route& route, uint32_t here, PortId to, uint64_t header);

  const Topology& topology_;
  Hashing hashing_;
  std::vector<uint32_t> numbers_;         // by device; switches only
  std::vector<std::vector<Exit>> exits_;  // by switch
  std::vector<HashFunction> hashes_;      // by switch
  std::vector<uint8_t> weights_;          // by link
  std::vector<uint8_t> withdrawals_;      // by cable
  uint32_t withdrawn_ = 0;
  std::vector<Table> as_built_;
  std::vector<Table> in_use_;
  // Sets of equal ways. Few are distinct, so the tables share them.
  std::vector<std::vector<Exit>> groups_;
  std::unordered_map<uint64_t, uint32_t> groups_by_digest_;
};

}  // namespace fabricscope::sim
