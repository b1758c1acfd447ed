#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/jobs/file_follower.h"
#include "agent/jobs/job_options.h"
#include "agent/jobs/job_watch.h"

namespace fabricscope::agent {

// Follows NCCL Inspector's output and NCCL's logs, and tells a JobWatch what they say of this host.
class JobFiles {
 public:
  // Lends the watch to its argument, which never waits on a followed file.
  using WithWatch = std::function<void(const std::function<void(JobWatch&)>&)>;

  struct Counts {
    size_t open_files = 0;
    uint64_t bad_lines = 0;  // of Inspector's
  };

  JobFiles(const JobOptions& options, const std::vector<std::string>& host_names,
           WithWatch with_watch);
  JobFiles(const JobFiles&) = delete;
  JobFiles& operator=(const JobFiles&) = delete;

  // It may wait on the file system.
  void pass(Time now);

  const Counts& counts() const { return counts_; }
  const std::string& problem() const { return problem_; }

 private:
  struct InspectorFile;
  struct LogFile;

  bool is_this_host(std::string_view name) const;
  bool is_other_hosts_output(const std::string& path) const;
  void read_inspector_line(InspectorFile& file, const FollowedLine& line);
  void read_log_line(LogFile& file, const FollowedLine& line);

  std::vector<std::string> host_names_;
  WithWatch with_watch_;
  jobs::InspectorLineParser inspector_;
  std::vector<FileFollower> followers_;  // one for each pattern
  Time now_;
  Counts counts_;
  std::string problem_;
  std::string format_problem_;
  Time format_problem_until_;
};

}  // namespace fabricscope::agent
