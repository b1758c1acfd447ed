#pragma once

#include <map>
#include <vector>

#include "analyzer/evidence/evidence.h"

namespace fabricscope::analyzer {

// Gets every path that is wanted an answer: it asks for a few from each NIC at a time, asks again
// when a request may have gone astray, and at last gives up.
class LookupDesk {
 public:
  static constexpr size_t kAtOnceFromANic = 16;

  void want(Time now, const Header& header, bool of_a_job);
  // The answers of this tick. Those given up on have empty paths.
  std::vector<LookedUp> collect(const Evidence& evidence);
  void ask(Time now, wire::ProbeRequest& request);

  bool is_idle() const { return senders_.empty(); }
  uint32_t answered() const { return answered_; }

 private:
  struct Wanted {
    Header header;
    bool of_a_job = false;
    Time asked_at;
  };
  struct Sender {
    std::vector<Wanted> wanted;  // oldest first
    Time heard_at;
  };

  std::map<PortId, Sender> senders_;
  uint32_t answered_ = 0;
};

}  // namespace fabricscope::analyzer
