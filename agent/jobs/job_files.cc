#include "agent/jobs/job_files.h"

#include <strings.h>

#include "common/base/text.h"
#include "common/fabric/naming.h"
#include "common/jobs/log_event.h"

namespace fabricscope::agent {
namespace {

// A log tells of a process's set-up only at its beginning.
constexpr uint64_t kOldLogBytes = 16 << 20;
// Old timings are of no use, but one record names the process, which may be hung.
constexpr uint64_t kOldInspectorBytes = 32 << 10;
// So many in a row are no torn write.
constexpr uint64_t kLeastForeignLines = 10;

}  // namespace

struct JobFiles::InspectorFile {
  FilePattern::Match match;
  bool shared = false;
  uint64_t bad_in_a_row = 0;
};

struct JobFiles::LogFile {
  bool shared = false;
  jobs::NcclLogParser parser;
  // Of the last line that named a host, which is the best guess for one that names none.
  LineSource writer;
  bool named_a_host = false;
};

JobFiles::JobFiles(const JobOptions& options, const std::vector<std::string>& host_names,
                   WithWatch with_watch)
    : with_watch_(std::move(with_watch)) {
  for (const std::string& name : host_names) {
    host_names_.push_back(name);
    host_names_.emplace_back(name_before_domain(name));
  }
  for (const std::string& text : options.inspector_files) {
    const FilePattern pattern(text, host_names_);
    const bool shared = options.files_are_shared && !pattern.names_host();
    const auto list = [this, pattern, shared](std::string& problem) {
      auto matches = pattern.list(problem);
      std::erase_if(matches,
                    [&](const auto& it) { return shared && is_other_hosts_output(it.path); });
      return matches;
    };
    const auto make_reader = [this, shared](const FilePattern::Match& match) -> LineReader {
      InspectorFile file{match, shared};
      return [this, file](const FollowedLine& line) mutable { read_inspector_line(file, line); };
    };
    followers_.emplace_back(list, make_reader, FollowerOptions{.old_bytes = kOldInspectorBytes});
  }
  for (const std::string& text : options.log_files) {
    const FilePattern pattern(text, host_names_);
    const bool shared = options.files_are_shared && !pattern.names_host();
    const auto make_reader = [this, shared](const FilePattern::Match& match) -> LineReader {
      LogFile file{.shared = shared, .writer = {.job = match.job}};
      return [this, file](const FollowedLine& line) mutable { read_log_line(file, line); };
    };
    followers_.emplace_back([pattern](std::string& problem) { return pattern.list(problem); },
                            make_reader, FollowerOptions{.old_bytes = kOldLogBytes});
  }
}

void JobFiles::pass(Time now) {
  now_ = now;
  counts_.open_files = 0;
  problem_.clear();
  for (FileFollower& follower : followers_) {
    if (!follower.pass(now)) with_watch_([now](JobWatch& watch) { watch.note_loss(now); });
    counts_.open_files += follower.open_files();
    if (problem_.empty()) problem_ = follower.problem();
  }
  if (problem_.empty() && now < format_problem_until_) problem_ = format_problem_;
}

bool JobFiles::is_this_host(std::string_view name) const {
  name = name_before_domain(name);
  return std::any_of(host_names_.begin(), host_names_.end(), [name](const std::string& own) {
    return own.size() == name.size() && ::strncasecmp(own.data(), name.data(), own.size()) == 0;
  });
}

// Inspector calls its files HOST-pidN.log, which spares every agent from opening every rank's.
bool JobFiles::is_other_hosts_output(const std::string& path) const {
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  const size_t mark = name.rfind("-pid");
  return mark != std::string_view::npos && !is_this_host(name.substr(0, mark));
}

void JobFiles::read_inspector_line(InspectorFile& file, const FollowedLine& line) {
  const auto record = inspector_.parse(line.text);
  if (!record || record->pid > UINT32_MAX) {
    ++counts_.bad_lines;
    if (++file.bad_in_a_row >= kLeastForeignLines) {
      format_problem_ = fmt::format(
          "cannot read {} as NCCL Inspector's output: its lines are no records of operations",
          file.match.path);
      format_problem_until_ = now_ + JobWatch::kRestateInterval;
    }
    return;
  }
  file.bad_in_a_row = 0;
  LineSource source{file.match.job, static_cast<uint32_t>(record->pid), "", line.written_by};
  if (!is_this_host(record->host)) {
    if (file.shared) return;
    source.other_host = record->host.substr(0, 255);
  }
  with_watch_([&](JobWatch& watch) {
    if (line.old) {
      watch.note_timed_before(now_, source);
    } else {
      watch.add_operation(now_, source, *record);
    }
  });
}

void JobFiles::read_log_line(LogFile& file, const FollowedLine& line) {
  if (!jobs::NcclLogParser::worth_parsing(line.text)) return;
  for (const jobs::NcclMessage& message : file.parser.parse(line.text, line.whole)) {
    LineSource& source = file.writer;
    if (!message.host.empty()) {
      file.named_a_host = true;
      source.pid = message.pid;
      source.other_host = is_this_host(message.host) ? "" : message.host;
    }
    if (file.shared && !source.other_host.empty()) continue;
    auto event = jobs::to_event(message);
    if (!event) continue;
    source.written_by = line.written_by;
    with_watch_([&](JobWatch& watch) {
      // A shared log that names no host is left to the hosts that are known to run its job.
      if (!file.shared || file.named_a_host || (!source.job.empty() && watch.follows(source.job))) {
        watch.add_event(now_, source, std::move(*event));
      }
    });
  }
}

}  // namespace fabricscope::agent
