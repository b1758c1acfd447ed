#include "agent/jobs/users_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// With O_PATH, which opens nothing. Notes the owner of a link, unless that is root.
Descriptor step_along_path(const Descriptor& folder, const std::filesystem::path& name,
                           std::set<uid_t>& link_owners) {
  const auto locate = [&](int flags) {
    return Descriptor(::openat(folder.get(), name.c_str(), O_PATH | O_CLOEXEC | flags));
  };
  // Only O_DIRECTORY sets off an automount.
  if (Descriptor next = locate(O_NOFOLLOW | O_DIRECTORY); next || errno != ENOTDIR) return next;
  Descriptor next = locate(O_NOFOLLOW);
  struct stat status {};
  if (!next || ::fstat(next.get(), &status) != 0 || !S_ISLNK(status.st_mode)) return next;
  if (status.st_uid != 0) link_owners.insert(status.st_uid);
  return locate(0);
}

}  // namespace

Result<Descriptor> open_users_file(const std::filesystem::path& path) {
  std::set<uid_t> link_owners;
  Descriptor place;
  for (const std::filesystem::path& name : path) {
    place = step_along_path(place, name, link_owners);
    if (!place) break;
  }
  struct stat status {};
  if (!place || ::fstat(place.get(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return Descriptor();
    return fail("cannot read {}: {}", path.string(), errno_text());
  }
  if (!S_ISREG(status.st_mode)) return Descriptor();
  link_owners.erase(status.st_uid);
  if (!link_owners.empty()) {
    return fail("will not read {}: a symbolic link of user {} leads to a file of user {}",
                path.string(), *link_owners.begin(), status.st_uid);
  }
  const std::string found = fmt::format("/proc/self/fd/{}", place.get());
  Descriptor file(::open(found.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return fail("cannot read {}: {}", path.string(), errno_text());
  return file;
}

}  // namespace fabricscope::agent
