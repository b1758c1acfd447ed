#include "common/backup/backup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "common/backup/snapshot.h"
#include "common/base/files.h"
#include "common/base/time.h"
#include "common/base/version.h"

// The file system's errors are thrown within this file, and caught at its two entries.
namespace fabricscope::backup {
namespace {

namespace fs = std::filesystem;

// A collector on the same disk would drop evidence to make room.
constexpr uint64_t kLeftFreeBytes = 32 << 20;
constexpr const char* kStagingFolder = "restoring";

Result<> catching(const std::function<Result<>()>& work) {
  try {
    return work();
  } catch (const fs::filesystem_error& error) {
    return fail("{}: {}", error.path1().string(), error.code().message());
  }
}

// Not counting what a file system of its own has.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const auto& it : fs::directory_iterator(folder)) {
    if (it.path().filename() != "lost+found") entries.push_back(it.path());
  }
  return entries;
}

Result<> flush_path(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file && ::fsync(file.get()) == 0) return {};
  return fail("cannot write {}: {}", path.string(), errno_text());
}

std::vector<fs::path> all_within(const fs::path& folder) {
  std::vector<fs::path> paths = entries_of(folder);
  for (size_t at = 0; at < paths.size(); ++at) {
    if (!fs::is_directory(fs::symlink_status(paths[at]))) continue;
    for (fs::path& it : entries_of(paths[at])) paths.push_back(std::move(it));
  }
  return paths;
}

Result<> make_empty_folder(const fs::path& into, const fs::path& data_dir) {
  const fs::path way =
      fs::weakly_canonical(fs::absolute(into)).lexically_relative(fs::canonical(data_dir));
  if (!way.empty() && *way.begin() != "..")
    return fail("{} is within the data directory; choose a folder elsewhere", into.string());
  if (fs::create_directories(into)) fs::permissions(into, fs::perms::owner_all);
  if (entries_of(into).empty()) return {};
  return fail("{} is not empty; a backup needs a folder of its own", into.string());
}

Result<> write_backup(const fs::path& data_dir, const fs::path& into, Manifest& manifest) {
  auto snapshot = Snapshot::take(data_dir);
  FABRICSCOPE_TRY(snapshot);
  manifest.taken_at = format_time(wall_time());
  const uint64_t needed = snapshot->bytes() + kLeftFreeBytes;
  if (const uint64_t free = fs::space(into).available; free < needed) {
    return fail("{} has {} MiB free, and the backup needs {}", into.string(), free >> 20,
                (needed >> 20) + 1);
  }
  FABRICSCOPE_TRY(std::move(*snapshot).write_to(into));
  for (const fs::path& path : all_within(into)) {
    FABRICSCOPE_TRY(flush_path(path));
    if (fs::is_directory(path)) continue;
    const auto digest = sha256_of_file(path);
    FABRICSCOPE_TRY(digest);
    manifest.digests[path.lexically_relative(into)] = *digest;
  }
  FABRICSCOPE_TRY(write_file(into / Manifest::kFileName, manifest.text(), Durability::kFlushed));
  return flush_path(into);
}

Result<Manifest> read_manifest(const Keeping& keeping, const fs::path& from) {
  const fs::path path = from / Manifest::kFileName;
  const auto text = read_file(path, 16 << 20);
  if (!text) return fail("{} is not a finished backup: {}", from.string(), text.error().message);
  auto manifest = Manifest::parse(*text);
  if (!manifest) return fail("cannot use {}: {}", path.string(), manifest.error().message);
  if (manifest->program != keeping.program) {
    return fail("{} is a backup of {}; restore it with that program", from.string(),
                manifest->program);
  }
  if (!manifest->digests.contains(keeping.main_file))
    return fail("cannot use {}: it does not list {}", path.string(), keeping.main_file);
  return manifest;
}

// It is the copies that are checked, as it is they that will be used.
Result<> copy_checked(const Manifest& manifest, const fs::path& from, const fs::path& into) {
  for (const auto& [name, expected] : manifest.digests) {
    if (!fs::is_regular_file(fs::symlink_status(from / name)))
      return fail("the backup lacks {}; use another", (from / name).string());
    fs::create_directories((into / name).parent_path());
    fs::copy_file(from / name, into / name);
    fs::permissions(into / name, fs::perms::owner_read | fs::perms::owner_write);
    const auto digest = sha256_of_file(into / name);
    FABRICSCOPE_TRY(digest);
    if (*digest != expected) {
      return fail("{} is damaged: its SHA-256 is not the manifest's; use another backup",
                  (from / name).string());
    }
  }
  return {};
}

// Root may restore for a daemon that has a user of its own.
Result<> give_to_owner_of(const fs::path& folder, const std::vector<fs::path>& paths) {
  struct stat owner {};
  if (::geteuid() != 0 || ::stat(folder.c_str(), &owner) != 0) return {};
  for (const fs::path& path : paths) {
    if (::lchown(path.c_str(), owner.st_uid, owner.st_gid) != 0)
      return fail("cannot give {} to its folder's owner: {}", path.string(), errno_text());
  }
  return {};
}

Result<> restore_through(const fs::path& staging, const Keeping& keeping, const Manifest& manifest,
                         const fs::path& from) {
  const fs::path data_dir = staging.parent_path();
  fs::create_directory(staging);
  fs::permissions(staging, fs::perms::owner_all);
  FABRICSCOPE_TRY(copy_checked(manifest, from, staging));
  if (const auto opened = keeping.after_restore(staging); !opened) {
    return fail("cannot restore {}, of release {}: {}", from.string(), manifest.release,
                opened.error().message);
  }
  const std::vector<fs::path> staged = all_within(staging);
  for (const fs::path& path : staged) FABRICSCOPE_TRY(flush_path(path));
  FABRICSCOPE_TRY(give_to_owner_of(data_dir, staged));
  for (const fs::path& path : entries_of(staging)) fs::rename(path, data_dir / path.filename());
  return flush_path(data_dir);
}

}  // namespace

Result<Manifest> back_up(const Keeping& keeping, const fs::path& data_dir, const fs::path& into) {
  Manifest manifest{keeping.program, std::string(kVersion)};
  FABRICSCOPE_TRY(catching([&]() -> Result<> {
    if (fs::exists(data_dir / keeping.main_file)) return make_empty_folder(into, data_dir);
    return fail("{} has no {}; name the daemon's data directory with --data-dir or --config",
                data_dir.string(), keeping.main_file);
  }));
  const Result<> written = catching([&] { return write_backup(data_dir, into, manifest); });
  if (written) return manifest;
  std::ignore = catching([&] {
    for (const fs::path& it : entries_of(into)) fs::remove_all(it);
    return Result<>();
  });
  return fail(written.error());
}

Result<Manifest> restore(const Keeping& keeping, const fs::path& from, const fs::path& data_dir) {
  auto manifest = read_manifest(keeping, from);
  FABRICSCOPE_TRY(manifest);
  const auto lock = lock_data_dir(data_dir, keeping.program);
  if (!lock) return fail("{}. A restore needs the daemon stopped", lock.error().message);
  const fs::path staging = data_dir / kStagingFolder;
  FABRICSCOPE_TRY(catching([&]() -> Result<> {
    const fs::path lock_file = data_dir / (keeping.program + ".lock");
    FABRICSCOPE_TRY(give_to_owner_of(data_dir, {lock_file}));
    for (const fs::path& it : entries_of(data_dir)) {
      if (it == lock_file || it == staging) continue;
      return fail(
          "{} is not empty: it has {}. Move its content aside, or choose another --data-dir",
          data_dir.string(), it.filename().string());
    }
    // Of a restore that was interrupted.
    fs::remove_all(staging);
    return {};
  }));
  const Result<> restored =
      catching([&] { return restore_through(staging, keeping, *manifest, from); });
  std::error_code ignored;
  fs::remove_all(staging, ignored);
  FABRICSCOPE_TRY(restored);
  return manifest;
}

}  // namespace fabricscope::backup
