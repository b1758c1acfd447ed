#include "analyzer/jobs/examiners.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/jobs/log_text.h"

namespace fabricscope::jobs {

std::vector<std::unique_ptr<Examiner>> make_examiners() {
  std::vector<std::unique_ptr<Examiner>> examiners;
  examiners.push_back(make_flight_recorder_examiner());
  examiners.push_back(make_ras_examiner());
  examiners.push_back(make_inspector_examiner());
  examiners.push_back(make_kineto_examiner());
  examiners.push_back(make_operation_table_examiner());
  examiners.push_back(make_nccl_log_examiner());
  examiners.push_back(make_nccl_tests_examiner());
  return examiners;
}

std::vector<std::string> hosts_in_name(std::string_view name, const std::set<std::string>& known) {
  const auto in_word = [name](size_t at) {
    return at < name.size() && (log_text::is_letter(name[at]) || log_text::is_digit(name[at]));
  };
  std::set<std::string> found;
  for (size_t start = 0; start < name.size(); ++start) {
    if (start > 0 && in_word(start - 1)) continue;
    for (size_t end = name.size(); end > start; --end) {
      if (in_word(end) || !known.contains(std::string(name.substr(start, end - start)))) continue;
      found.emplace(name.substr(start, end - start));
      start = end;
    }
  }
  return {found.begin(), found.end()};
}

std::string ranks_text(std::vector<uint32_t> ranks) {
  constexpr size_t kMostRuns = 8;
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  if (ranks.empty()) return "no rank";
  std::vector<std::string> runs;
  size_t first = 0;
  while (first < ranks.size() && runs.size() < kMostRuns) {
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last - first < 2) last = first;
    runs.push_back(last == first ? std::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
    first = last + 1;
  }
  if (first < ranks.size()) runs.push_back(format_count(ranks.size() - first) + " more");
  return (ranks.size() == 1 ? "rank " : "ranks ") + list_of(runs, runs.size());
}

}  // namespace fabricscope::jobs
