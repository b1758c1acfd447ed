#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/sqlite/database.h"
#include "proto/journal.pb.h"

namespace fabricscope::recovery {

using Actions = std::map<std::string, stored::Action>;  // by id
using Silences = std::map<std::string, stored::Silence>;

// Recovery's memory, and the file that keeps it. Entries that still bear on decisions are held here
// and changed in place. Once retired they are only in the file.
class Journal {
 public:
  static Result<Journal> open(const std::filesystem::path& path);

  Actions& actions() { return actions_; }
  const Actions& actions() const { return actions_; }
  Silences& silences() { return silences_; }
  const Silences& silences() const { return silences_; }
  stored::Controls& controls() { return controls_; }
  const stored::Controls& controls() const { return controls_; }

  // Stores every entry that has been touched, all or none, and lets go of those that are retired.
  Result<> commit();
  // Why the last commit failed; empty if it did not.
  const std::string& problem() const { return problem_; }
  uint64_t failed_commits() const { return failed_commits_; }

  // Those whose id begins so: the ones in memory, and up to `limit` others, the newest first.
  Result<std::vector<api::Action>> find_actions(std::string_view id_prefix, size_t limit);
  Result<std::vector<api::Silence>> find_silences(std::string_view id_prefix, size_t limit);

  // Drops the first to begin of the retired entries that had ended by then, and returns how many.
  Result<size_t> drop_retired(Time ended_before, size_t most);
  Result<uint64_t> bytes();

 private:
  explicit Journal(sqlite::Database database) : database_(std::move(database)) {}

  template <class Entry>
  Result<> load(const char* table, std::map<std::string, Entry>& entries);
  template <class Entry>
  Result<> store(const char* table, const std::map<std::string, Entry>& entries);
  template <class Entry>
  bool is_stored(const std::pair<const std::string, Entry>& entry) const;
  template <class Entry>
  void mark_stored(std::map<std::string, Entry>& entries);
  template <class Shown, class Entry>
  Result<std::vector<Shown>> find(const char* table, const std::map<std::string, Entry>& entries,
                                  std::string_view id_prefix, size_t limit);

  sqlite::Database database_;
  Actions actions_;
  Silences silences_;
  stored::Controls controls_;
  std::map<std::string, uint32_t> stored_revisions_;  // by id
  uint32_t stored_controls_ = 0;
  std::string problem_;
  uint64_t failed_commits_ = 0;
};

}  // namespace fabricscope::recovery
