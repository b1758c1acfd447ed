#include "agent/jobs/file_follower.h"

#include <unistd.h>

#include "agent/jobs/users_file.h"

namespace fabricscope::agent {
namespace {

// Enough to hold a counter or a time of most lines.
constexpr size_t kLastBytesKept = 512;
// A writer may go on with a file that has been renamed to what no pattern matches.
constexpr Duration kIdleFileLimit = 5min;
// An open file that was deleted holds its space, and on NFS keeps its folder from being removed.
constexpr Duration kDeletedFileLimit = 5s;
constexpr Duration kCopyLimit = 60s;
// Between a file server's clock and this host's.
constexpr Duration kFileClockSlack = 60s;

Time last_change_of(const struct stat& status) {
  return from_micros(status.st_mtim.tv_sec * 1'000'000 + status.st_mtim.tv_nsec / 1000);
}

// Fewer at the end of the file.
Result<std::string> bytes_at(const Descriptor& file, uint64_t offset, uint64_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(file.get(), bytes.data(), size, static_cast<off_t>(offset));
  if (count < 0) return fail("{}", errno_text());
  bytes.resize(static_cast<size_t>(count));
  return bytes;
}

// An error is no sign that it does not.
bool holds_before(const Descriptor& file, uint64_t offset, const std::string& bytes) {
  return bytes_at(file, offset - bytes.size(), bytes.size()).value_or(bytes) == bytes;
}

}  // namespace

bool FileFollower::pass(Time now) {
  complete_ = true;
  if (now >= next_listing_) list(now);
  uint64_t budget = options_.bytes_per_pass;
  auto at = files_.lower_bound(next_);
  for (size_t left = files_.size(); left > 0; --left, ++at) {
    if (at == files_.end()) at = files_.begin();
    auto& [id, file] = *at;
    if (budget == 0) {
      next_ = id;
      break;
    }
    if (!file.descriptor && (!file.due || !open(id, file))) continue;
    budget -= read(now, file, std::min(budget, options_.bytes_per_file));
    close_if_idle(now, file);
  }
  // Forgotten at once, a file that one listing missed would be read again as new.
  for (auto it = files_.begin(); it != files_.end();) {
    const bool gone = !it->second.descriptor && *listed_at_ - it->second.listed_at > kIdleFileLimit;
    if (gone) flush(now, it->second);
    it = gone ? files_.erase(it) : std::next(it);
  }
  return complete_;
}

void FileFollower::list(Time now) {
  const auto began = std::chrono::steady_clock::now();
  problem_.clear();
  std::erase_if(truncated_, [now](const auto& it) { return now - it.second.first > kCopyLimit; });

  for (const FilePattern::Match& match : list_(problem_)) {
    struct stat status {};
    if (::stat(match.path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      enter(now, match, status);
    }
  }
  listed_at_ = now;
  const auto took = std::chrono::floor<Duration>(std::chrono::steady_clock::now() - began);
  next_listing_ =
      now + std::max(options_.listing_interval,
                     took + std::min(took * options_.listing_rest, options_.longest_listing_rest));
}

// Empty if the path no longer leads to that file, or may not.
Descriptor FileFollower::open_if_still(const FileId& id, const std::string& path) {
  auto opened = open_users_file(path);
  if (!opened) problem_ = opened.error().message;
  struct stat status {};
  if (!opened || ::fstat(opened->get(), &status) != 0 || FileId(status.st_dev, status.st_ino) != id)
    return Descriptor();
  return std::move(*opened);
}

void FileFollower::enter(Time now, const FilePattern::Match& match, const struct stat& status) {
  const FileId id(status.st_dev, status.st_ino);
  const auto size = static_cast<uint64_t>(status.st_size);
  const Time changed_at = last_change_of(status);
  if (const auto known = files_.find(id); known != files_.end()) {
    File& file = known->second;
    if (file.match.path != match.path && !open_if_still(id, match.path)) return;
    if (std::exchange(file.listed_at, now) == now) return;
    const bool changed = std::exchange(file.changed_at, changed_at) != changed_at;
    if (!file.descriptor && file.match.path != match.path) {
      // With no bytes to know it by, a change and a new name mean that its inode has been reused.
      if (changed && file.position.last_bytes.empty()) file.position = {};
      file.position.reader = nullptr;
      file.match = match;
    }
    file.due = changed || size != file.position.offset;
    return;
  }

  const bool is_stale = changed_at < now - options_.oldest_file;
  if (files_.size() >= (is_stale ? options_.most_files / 2 : options_.most_files)) {
    if (!is_stale) problem_ = fmt::format("more than {} files match", options_.most_files);
    return;
  }
  // Or a link to another user's file would give it the wrong name.
  if (!is_stale && !open_if_still(id, match.path)) return;
  File& file = files_[id];
  file.match = match;
  file.changed_at = changed_at;
  file.listed_at = now;
  if (!listed_at_ || changed_at < *listed_at_ - kFileClockSlack) {
    file.position.old_size = size;
    file.position.old_change = std::min(changed_at, now);
    file.position.jumped = is_stale || options_.old_bytes == 0;
    file.position.offset = file.position.jumped ? size : 0;
  }
  file.due = size != file.position.offset;
  if (listed_at_ && file.due) resume_if_copy(id, file);
}

// logrotate's copytruncate leaves what has been read under a longer name, which may match too.
void FileFollower::resume_if_copy(const FileId& id, File& file) {
  const auto resume = [&](const std::string& path, const Position& position) {
    if (position.offset <= file.position.offset || path == file.match.path ||
        !file.match.path.starts_with(path)) {
      return;
    }
    // Rank 10's file is no copy of rank 1's.
    if (std::isalnum(static_cast<unsigned char>(file.match.path[path.size()])) != 0) return;
    const Descriptor copy = open_if_still(id, file.match.path);
    if (copy && holds_before(copy, position.offset, position.last_bytes)) file.position = position;
  };
  for (const auto& [other_id, other] : files_) resume(other.match.path, other.position);
  for (const auto& [path, was] : truncated_) resume(path, was.second);
}

bool FileFollower::open(const FileId& id, File& file) {
  file.due = false;
  file.descriptor = open_if_still(id, file.match.path);
  if (!file.descriptor) return false;
  ++open_;
  return true;
}

void FileFollower::restart_if_rewritten(Time now, File& file) {
  struct stat status {};
  Position& position = file.position;
  if (::fstat(file.descriptor.get(), &status) != 0) return;
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size < position.offset ||
      !holds_before(file.descriptor, position.offset, position.last_bytes)) {
    flush(now, file);
    truncated_[file.match.path] = {now, std::exchange(position, {})};
  }
  const bool is_old = position.offset < position.old_size;
  const bool lags = !is_old && size - position.offset > options_.longest_lag;
  if (lags || (is_old && position.offset >= options_.old_bytes)) {
    position.offset = lags ? size : std::min(size, position.old_size);
    position.jumped = true;
    complete_ = complete_ && !lags;
  }
}

uint64_t FileFollower::read(Time now, File& file, uint64_t most_bytes) {
  restart_if_rewritten(now, file);
  Position& position = file.position;
  if (std::exchange(position.jumped, false)) {
    const uint64_t size = std::min<uint64_t>(position.offset, kLastBytesKept);
    position.last_bytes = bytes_at(file.descriptor, position.offset - size, size).value_or("");
    position.partial.clear();
    position.skipping = size > 0 && !position.last_bytes.ends_with('\n');
  }
  constexpr uint64_t kBlockBytes = 64 << 10;
  uint64_t total = 0;
  while (total < most_bytes) {
    const bool is_old = position.offset < position.old_size;
    const uint64_t end = is_old ? std::min(position.old_size, options_.old_bytes) : UINT64_MAX;
    if (position.offset >= end) break;
    const auto bytes = bytes_at(file.descriptor, position.offset,
                                std::min({kBlockBytes, most_bytes - total, end - position.offset}));
    if (!bytes)
      problem_ = fmt::format("cannot read {}: {}", file.match.path, bytes.error().message);
    if (!bytes || bytes->empty()) break;
    split(now, file, *bytes);
    total += bytes->size();
    position.offset += bytes->size();
    std::string& last = position.last_bytes;
    last.append(*bytes, bytes->size() - std::min(bytes->size(), kLastBytesKept));
    last.erase(0, last.size() - std::min(last.size(), kLastBytesKept));
  }
  if (total > 0 && position.offset > position.old_size) file.active_at = now;
  file.due = total == most_bytes || position.offset < position.old_size;
  return total;
}

void FileFollower::split(Time now, File& file, std::string_view bytes) {
  Position& position = file.position;
  const bool is_old = position.offset < position.old_size;
  while (!bytes.empty()) {
    // A progress bar ends its lines with a carriage return alone. A writer that does not append
    // leaves zeros where its file was truncated.
    const auto* const stop = std::find_if(
        bytes.begin(), bytes.end(), [](char it) { return it == '\n' || it == '\r' || it == '\0'; });
    const bool ends = stop != bytes.end();
    const std::string_view piece(bytes.begin(), stop);
    bytes.remove_prefix(piece.size() + (ends ? 1 : 0));
    if (!position.skipping) {
      const size_t room = options_.longest_line - position.partial.size();
      position.partial += piece.substr(0, room);
      position.skipping = piece.size() > room;
      if (ends || position.skipping) {
        give(file,
             {position.partial, !position.skipping, is_old ? position.old_change : now, is_old});
        position.partial.clear();
      }
    }
    if (ends) position.skipping = false;
  }
}

void FileFollower::give(File& file, const FollowedLine& line) {
  if (line.text.empty()) return;
  if (!file.position.reader) file.position.reader = make_reader_(file.match);
  file.position.reader(line);
}

void FileFollower::flush(Time now, File& file) {
  const Position& position = file.position;
  const bool is_old = position.offset <= position.old_size;
  give(file, {position.partial, false, is_old ? position.old_change : now, is_old});
}

void FileFollower::close_if_idle(Time now, File& file) {
  struct stat status {};
  const bool is_deleted = ::fstat(file.descriptor.get(), &status) == 0 && status.st_nlink == 0;
  const bool is_idle = now - file.active_at > (is_deleted ? kDeletedFileLimit : kIdleFileLimit);
  if (!is_idle && open_ <= options_.most_open) return;
  if (is_deleted) {
    flush(now, file);
    file.position = {};
    file.due = false;
  } else if (file.position.partial.size() > options_.longest_waiting_line && !file.due) {
    flush(now, file);
    file.position.partial.clear();
    file.position.skipping = true;
  }
  file.descriptor = Descriptor();
  file.position.partial.shrink_to_fit();
  --open_;
}

}  // namespace fabricscope::agent
