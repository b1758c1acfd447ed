#include "agent/counters/counter_files.h"

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <memory>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// 64 readings are about ten minutes.
constexpr uint32_t kMostRestDoublings = 6;

// Nothing for a counter that the device says it lacks.
Result<std::optional<uint64_t>> read_counter(int folder, const char* name) {
  const Descriptor file(::openat(folder, name, O_RDONLY | O_CLOEXEC));
  std::array<char, 64> block{};
  const ssize_t size = file ? ::read(file.get(), block.data(), block.size()) : -1;
  if (size < 0) return fail("{}", errno_text());
  const std::string_view text = trim({block.data(), static_cast<size_t>(size)});
  if (text.starts_with("N/A")) return std::nullopt;
  if (const auto value = parse_number<uint64_t>(text)) return value;
  return fail("'{}' is not a count", text);
}

}  // namespace

bool CounterFiles::is_resting(const std::string& path) {
  const auto found = failures_.find(path);
  if (found == failures_.end() || readings_ >= found->second.retry_at) return false;
  found->second.seen_at = readings_;
  return true;
}

void CounterFiles::note_failure(const std::string& path, std::string cause) {
  Failure& failure = failures_[path];
  failure.cause = std::move(cause);
  failure.retry_at = readings_ + (uint64_t{1} << std::min(failure.count++, kMostRestDoublings));
  failure.seen_at = readings_;
  ++errors_;
}

void CounterFiles::read(const std::filesystem::path& folder, const Visit& visit, Filter wanted) {
  if (!failures_.empty() && is_resting(folder)) return;
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(folder.c_str()), ::closedir);
  if (!entries) {
    if (errno != ENOENT) note_failure(folder, errno_text());
    return;
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
  while (const dirent* entry = ::readdir(entries.get())) {
    const char* name = entry->d_name;
    if (name[0] == '.' || entry->d_type == DT_DIR || (wanted != nullptr && !wanted(name))) continue;
    if (!failures_.empty() && is_resting(folder / name)) continue;
    const auto value = read_counter(::dirfd(entries.get()), name);
    if (!value) {
      note_failure(folder / name, value.error().message);
    } else if (*value) {
      visit(name, **value);
    }
  }
}

void CounterFiles::finish(Reading& reading) {
  std::erase_if(failures_, [&](const auto& it) { return it.second.seen_at != readings_; });
  ++readings_;
  reading.errors += std::exchange(errors_, 0);
  if (failures_.empty()) return;
  const auto& [path, failure] = *failures_.begin();
  reading.problem = fmt::format("cannot read {}: {}", path, failure.cause);
  if (failures_.size() > 1) {
    reading.problem += fmt::format("; nor {}", count_of(failures_.size() - 1, "other file"));
  }
}

}  // namespace fabricscope::agent
