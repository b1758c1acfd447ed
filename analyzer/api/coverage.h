#pragma once

#include "analyzer/api/edition.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// Which links the recent probes have crossed, why the others have not been, and which links the
// flows cannot tell apart. It may be spread over time, and is of one edition of the evidence.
class CoverageSurvey {
 public:
  // Of more links than `most_listed`, it lists only those that are not covered, and no more.
  explicit CoverageSurvey(const Evidence& evidence, uint32_t most_listed = 5000);

  const Edition& edition() const { return edition_; }
  // `work` is in flows, or in links that are covered.
  void advance(const Evidence& evidence, size_t work);
  bool has_seen_all() const { return next_link_ == coverage_.links(); }
  api::Coverage conclude(const Evidence& evidence) const;

 private:
  // Returns the work that it took.
  size_t look_at_link(const Evidence& evidence, LinkId link);

  Edition edition_;
  uint32_t most_listed_;
  uint32_t next_device_ = 0;
  uint32_t next_link_ = 0;
  Blocks<Tally> tallies_;  // by leg
  // The first link that each set of legs crosses, and by those the links that have the same.
  boost::unordered_flat_map<uint64_t, LinkId> first_links_;
  std::map<LinkId, api::LinkGroup> twins_;
  uint32_t twins_listed_ = 0;
  api::Coverage coverage_;
};

// In one go.
api::Coverage describe_coverage(const Evidence& evidence);
api::LinkCoverage describe_link(const Evidence& evidence, LinkId link);

}  // namespace fabricscope::analyzer
