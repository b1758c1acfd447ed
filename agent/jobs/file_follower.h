#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/jobs/file_pattern.h"
#include "common/base/files.h"
#include "common/base/time.h"

namespace fabricscope::agent {

struct FollowedLine {
  std::string_view text;
  bool whole = true;  // false if its end was cut off, or never written
  Time written_by;    // when it was read, or for old content the file's last change
  bool old = false;
};

// Takes the lines of one file.
using LineReader = std::function<void(const FollowedLine&)>;

struct FollowerOptions {
  // Of a file that was there before the start, or is moved in: how much of its beginning is read,
  // if it has changed within `oldest_file`. The rest of what it held is passed over.
  uint64_t old_bytes = 0;
  Duration oldest_file = 24h;
  Duration listing_interval = 2s;
  // The next listing waits so many times as long as the last took, as all hosts ask one server.
  int listing_rest = 20;
  Duration longest_listing_rest = 60s;
  size_t longest_line = 64 << 10;
  size_t longest_waiting_line = 4 << 10;  // of a file that is closed
  size_t most_files = 16'384;
  size_t most_open = 128;
  uint64_t bytes_per_file = 4 << 20;  // in one pass
  uint64_t bytes_per_pass = 16 << 20;
  uint64_t longest_lag = 64 << 20;  // beyond it, what is read would be taken for newer than it is
};

// Follows the files that a listing gives, through renaming, truncation, copying and deletion. A
// file is known by its inode and by the bytes last read from it. Every call may wait on the file
// system.
class FileFollower {
 public:
  // May name a problem in its argument.
  using Lister = std::function<std::vector<FilePattern::Match>(std::string&)>;
  using ReaderMaker = std::function<LineReader(const FilePattern::Match&)>;

  FileFollower(Lister list, ReaderMaker make_reader, FollowerOptions options)
      : list_(std::move(list)), make_reader_(std::move(make_reader)), options_(options) {}

  // Reads what is new. Returns false if something had to be passed over.
  bool pass(Time now);

  size_t open_files() const { return open_; }
  const std::string& problem() const { return problem_; }

 private:
  using FileId = std::pair<dev_t, ino_t>;

  // How far a file has been read.
  struct Position {
    uint64_t offset = 0;
    std::string last_bytes;  // those before `offset`, or none after a jump
    std::string partial;     // the line that is not yet whole
    bool skipping = false;   // the rest of a line
    bool jumped = false;
    uint64_t old_size = 0;
    Time old_change;
    LineReader reader;
  };
  struct File {
    FilePattern::Match match;
    Descriptor descriptor;
    Position position;
    Time changed_at;  // by the file system's clock
    Time active_at;
    Time listed_at;    // when it last matched
    bool due = false;  // it is closed, and has something to read
  };

  void list(Time now);
  void enter(Time now, const FilePattern::Match& match, const struct stat& status);
  Descriptor open_if_still(const FileId& id, const std::string& path);
  void resume_if_copy(const FileId& id, File& file);
  bool open(const FileId& id, File& file);
  uint64_t read(Time now, File& file, uint64_t most_bytes);
  void restart_if_rewritten(Time now, File& file);
  void split(Time now, File& file, std::string_view bytes);
  void give(File& file, const FollowedLine& line);
  void flush(Time now, File& file);
  void close_if_idle(Time now, File& file);

  Lister list_;
  ReaderMaker make_reader_;
  FollowerOptions options_;
  std::map<FileId, File> files_;
  // By path, where files were when they were truncated lately, for copies that are yet to be
  // listed.
  std::map<std::string, std::pair<Time, Position>> truncated_;
  std::optional<Time> listed_at_;
  Time next_listing_;
  FileId next_;  // to be read first, so that a busy file cannot starve the others
  size_t open_ = 0;
  bool complete_ = true;
  std::string problem_;
};

}  // namespace fabricscope::agent
