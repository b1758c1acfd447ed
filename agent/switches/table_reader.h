#pragma once

#include <optional>
#include <string>

#include "agent/switches/mad_port.h"

namespace fabricscope::agent {

// One InfiniBand switch's linear forwarding table, as last read. An adaptive switch does not keep
// to its table, so that is not read.
class TableReader {
 public:
  // In the order of how much they put in doubt.
  enum class Change : uint8_t {
    kNone,
    kReach,   // LIDs have come or gone, or the switch no longer answers
    kRoutes,  // a LID leaves by another port
  };

  // Without `adaptive` the switch is asked, and is taken to be so unless it says otherwise.
  TableReader(MadPort& port, std::optional<bool> adaptive) : port_(&port), told_(adaptive) {}

  // Call after each sweep.
  void set_node(const SubnetNode& node);
  // Reads all of it.
  Change read();
  // Compares its length and its next few blocks of 64 LIDs with the switch's.
  Change check(size_t blocks);

  // Nothing if it is not known.
  std::optional<wire::Survey::Forwarding> forwarding() const;
  bool unanswered() const { return unanswered_; }

 private:
  bool is_adaptive() const;
  Result<size_t> read_length() const;
  Result<std::string> read_block(size_t block, size_t length) const;
  Change give_up();

  MadPort* port_;
  std::optional<bool> told_;
  SubnetNode::Route route_;
  uint32_t vendor_ = 0;
  bool adaptive_ = false;
  bool unanswered_ = false;
  std::optional<std::string> ports_;  // by LID
  size_t next_block_ = 0;
};

}  // namespace fabricscope::agent
