#pragma once

#include "analyzer/jobs/examiner.h"
#include "analyzer/rings/node_model.h"

namespace fabricscope::jobs {

// The NCCL topology files among a job's. They tell a ring that is as fast as the links inside its
// hosts allow from one that the fabric holds back.
class HostLayouts {
 public:
  static constexpr const char* kFormat = "nccl_topology";

  // Returns false for a file of another kind, and fails for one that lacks rates or is damaged.
  Result<bool> add(const JobFile& file);
  bool empty() const { return files_.empty(); }
  // Takes the blame off the network if every slow ring of the finding is bound inside a host.
  void weigh(JobFinding& finding) const;

 private:
  struct File {
    std::string path;
    rings::NodeModel model;
    rings::LogicalNode whole;
  };
  struct Bound {
    std::string host;
    const File* file = nullptr;
  };
  using ByHost = std::map<std::string, const File*>;

  ByHost files_of(const JobFinding& finding) const;
  static std::optional<Bound> bound_of(const MeasuredRing& ring, const JobFinding& finding,
                                       const ByHost& files);
  static std::string explain(const MeasuredRing& ring, const Bound& bound);
  static std::string advice_on_a_split(const Bound& bound);

  std::vector<File> files_;
};

}  // namespace fabricscope::jobs
