#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "agent/switches/subnet.h"
#include "common/base/result.h"

namespace fabricscope::agent {

// A local InfiniBand port, through which switches are asked for their management attributes. All
// the switches behind it share it, one datagram at a time. It only ever gets; it sets and clears
// nothing.
class MadPort {
 public:
  using Attribute = std::array<uint8_t, 256>;
  struct Switch {
    uint64_t guid = 0;
    int lid = 0;
  };

  // With no `device` or `number`, the first that is active. It is opened when first used.
  static std::shared_ptr<MadPort> at(const std::string& device, uint8_t number,
                                     const std::filesystem::path& m_key_file);
  virtual ~MadPort() = default;

  // By asking the subnet manager, or else as for a name.
  virtual Result<Switch> find(uint64_t guid) = 0;
  // By its name or node description, in a sweep of the fabric that is shared and rarely repeated.
  virtual Result<Switch> find(const std::string& name) = 0;
  // Every node that answers, found afresh.
  virtual Result<std::vector<SubnetNode>> sweep() = 0;

  virtual Result<Attribute> get_directed(const SubnetNode::Route& route, unsigned attribute,
                                         unsigned modifier) = 0;
  virtual Result<Attribute> get_subnet(int lid, unsigned attribute, unsigned port) = 0;
  virtual Result<Attribute> get_performance(int lid, unsigned attribute, unsigned port) = 0;
};

}  // namespace fabricscope::agent
