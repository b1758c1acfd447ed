#include "common/base/files.h"

#include <fcntl.h>
#include <sys/file.h>

#include <array>

namespace fabricscope {

Result<std::string> read_file(const std::filesystem::path& path, size_t max_bytes) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail("cannot read {}: {}", path.string(), errno_text());
  std::string content;
  std::array<char, 16384> block{};
  for (;;) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count == 0) return content;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail("cannot read {}: {}", path.string(), errno_text());
    content.append(block.data(), static_cast<size_t>(count));
    if (content.size() > max_bytes) {
      return fail("cannot read {}: it is larger than {} bytes", path.string(), max_bytes);
    }
  }
}

Result<> write_file(const std::filesystem::path& path, std::string_view content,
                    Durability durability) {
  const std::string draft = path.string() + ".new";
  const auto give_up = [&] {
    const std::string cause = errno_text();
    ::unlink(draft.c_str());
    return fail("cannot write {}: {}", path.string(), cause);
  };
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file) return give_up();
  while (!content.empty()) {
    const ssize_t count = ::write(file.get(), content.data(), content.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return give_up();
    content.remove_prefix(static_cast<size_t>(count));
  }
  if (durability == Durability::kFlushed && ::fsync(file.get()) != 0) return give_up();
  if (::rename(draft.c_str(), path.c_str()) != 0) return give_up();
  return {};
}

Result<Descriptor> lock_data_dir(const std::filesystem::path& directory, std::string_view program) {
  const auto unusable = [&](const std::string& cause) {
    return fail("cannot use {} as the data directory: {}; choose another with --data-dir",
                directory.string(), cause);
  };
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return unusable(error.message());
  const auto path = directory / fmt::format("{}.lock", program);
  Descriptor lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) return unusable(errno_text());
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return unusable(errno == EWOULDBLOCK ? fmt::format("another {} is using it", program)
                                         : errno_text());
  }
  return lock;
}

}  // namespace fabricscope
