#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "analyzer/evidence/evidence.h"

namespace fabricscope::analyzer {

// One direction of a running job's connection.
struct RunningFlow {
  Header header;
  const std::string* job = nullptr;  // its id
  // Queue pairs do not tell which way their data goes, so each gives a flow both ways.
  bool is_declared = false;
};

// The flows of all running jobs, by NIC. It is brought up to date only when it is needed.
class RunningFlows {
 public:
  // What it returned before is then void.
  void update(const Evidence& evidence);

  std::span<const RunningFlow> from(PortId nic) const { return listed(by_sender_, nic); }
  std::span<const RunningFlow> to(PortId nic) const { return listed(by_receiver_, nic); }
  // In order of their headers. Empty for a job whose connections are not known.
  std::span<const RunningFlow> of(const std::string& job) const;
  template <class Visit>
  void each(Visit visit) const {
    for (const auto& [id, job] : jobs_) {
      for (const RunningFlow& flow : job.flows) visit(flow);
    }
  }

 private:
  struct Job {
    uint64_t changes = 0;
    std::vector<RunningFlow> flows;
  };
  using ByNic = std::map<PortId, std::vector<RunningFlow>>;

  static std::span<const RunningFlow> listed(const ByNic& flows, PortId nic);
  void unlist(const Job& job);

  uint64_t generation_ = 0;
  std::map<std::string, Job> jobs_;
  ByNic by_sender_;
  ByNic by_receiver_;
};

}  // namespace fabricscope::analyzer
