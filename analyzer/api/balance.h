#pragma once

#include <string>
#include <vector>

#include "analyzer/api/edition.h"
#include "analyzer/detect/avoided_links.h"
#include "analyzer/hashing/link_groups.h"
#include "common/base/result.h"
#include "proto/balance.pb.h"

namespace fabricscope::analyzer {

// A look at the groups of equal-cost links of one switch or of all, which may be spread over time.
// It is of one edition of the evidence.
class BalanceSurvey {
 public:
  BalanceSurvey(const Evidence& evidence, const std::vector<api::Incident>& open,
                std::optional<DeviceId> only = std::nullopt);

  const Edition& edition() const { return edition_; }
  // Looks at devices until it has seen that many ports, or them all.
  void advance(const Evidence& evidence, size_t ports);
  bool has_seen_all() const { return next_device_ == end_device_; }
  api::Balance conclude(const Evidence& evidence) const;

 private:
  Edition edition_;
  std::optional<DeviceId> only_;
  uint32_t next_device_;
  uint32_t end_device_;
  api::Balance balance_;
  std::multimap<DeviceId, std::string> incidents_;  // ids
  LinksOutOfUse out_;
  LinkGroups groups_;
  std::vector<api::BalancedGroup> all_;
};

// One switch's groups of equal-cost links, or with no name the fabric's worst. Fails for a name
// that is no switch's.
Result<api::Balance> describe_balance(const Evidence& evidence,
                                      const std::vector<api::Incident>& open,
                                      const std::string& name);

}  // namespace fabricscope::analyzer
