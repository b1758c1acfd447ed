#pragma once

#include "analyzer/detect/loss_account.h"
#include "analyzer/localize/loss_search.h"

namespace fabricscope::analyzer {

// A live fault's probes by size, by traffic class and by flow.
class LossBreakdown {
 public:
  LossBreakdown(const Evidence& evidence, const LocatedFault& fault);

  LossShape shape() const;
  void add_evidence(Finding& finding) const;

 private:
  struct Class {
    Tally tally;
    size_t legs = 0;
  };

  std::optional<LossShape> shape_by_size() const;
  std::optional<LossShape> shape_by_class() const;

  const Evidence& evidence_;
  const LocatedFault& fault_;
  std::map<uint32_t, Tally> by_size_;  // the largest size is 0 in a plan, and last here
  uint32_t largest_bytes_ = 0;
  Tally largest_later_;  // from a second after the start
  std::map<uint32_t, Class> by_class_;
};

}  // namespace fabricscope::analyzer
