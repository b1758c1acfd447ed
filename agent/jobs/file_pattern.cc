#include "agent/jobs/file_pattern.h"

#include <fnmatch.h>
#include <glob.h>

#include <filesystem>
#include <memory>

#include <boost/algorithm/string/replace.hpp>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

constexpr std::string_view kJobMark = "{job}";
constexpr std::string_view kHostMark = "{host}";

// glob() gives its error function no argument of the caller's.
thread_local std::string unreadable_folder;

int note_unreadable_folder(const char* path, int error) {
  if (error != ENOENT && error != ENOTDIR) {
    unreadable_folder = fmt::format("cannot list {}: {}", path, errno_text(error));
  }
  return 0;
}

// What `{job}` stands for in a path that matches. The wildcards before it take as little as they
// can, and then so does it.
std::string job_in_path(const std::string& pattern, const std::string& path) {
  const size_t mark = pattern.find(kJobMark);
  if (mark == std::string::npos) return "";
  const std::string before = pattern.substr(0, mark);
  const std::string after = pattern.substr(mark + kJobMark.size());
  for (size_t start = 0; start < path.size(); ++start) {
    if (::fnmatch(before.c_str(), path.substr(0, start).c_str(), FNM_PATHNAME) != 0) continue;
    for (size_t end = start + 1; end <= std::min(path.size(), path.find('/', start)); ++end) {
      if (::fnmatch(after.c_str(), path.c_str() + end, FNM_PATHNAME) == 0) {
        return printable(path.substr(start, end - start));
      }
    }
  }
  return "";
}

}  // namespace

Result<> FilePattern::check(const std::string& text) {
  if (!text.starts_with('/')) return fail("'{}' must be an absolute path", printable(text));
  if (text.find("**") != std::string::npos) {
    return fail("'{}' has **, which is not supported; write */ for each folder", printable(text));
  }
  std::string rest = boost::replace_first_copy(text, kJobMark, "");
  boost::replace_all(rest, kHostMark, "");
  if (rest.find_first_of("{}") != std::string::npos) {
    return fail("'{}' may have braces only in {{host}} and in one {{job}}", printable(text));
  }
  return {};
}

FilePattern::FilePattern(const std::string& text, const std::vector<std::string>& host_names)
    : names_host_(text.find(kHostMark) != std::string::npos) {
  const std::string input = std::filesystem::path(text).lexically_normal();
  for (const std::string& name : host_names) {
    std::string own = boost::replace_all_copy(input, kHostMark, name);
    if (std::count(texts_.begin(), texts_.end(), own) == 0) texts_.push_back(std::move(own));
  }
}

std::vector<FilePattern::Match> FilePattern::list(std::string& problem) const {
  std::vector<Match> matches;
  for (const std::string& text : texts_) {
    glob_t found{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, ::globfree);
    const std::string wild = boost::replace_first_copy(text, kJobMark, "?*");
    // NOLINTNEXTLINE(concurrency-mt-unsafe): that is so only of expanding a tilde.
    ::glob(wild.c_str(), 0, note_unreadable_folder, &found);
    for (size_t at = 0; at < found.gl_pathc; ++at) {
      matches.push_back({found.gl_pathv[at], job_in_path(text, found.gl_pathv[at])});
    }
  }
  if (!unreadable_folder.empty()) problem = std::exchange(unreadable_folder, {});
  return matches;
}

}  // namespace fabricscope::agent
