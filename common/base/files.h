#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/result.h"

namespace fabricscope {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

Result<std::string> read_file(const std::filesystem::path& path, size_t max_bytes = 256 << 20);

// kFlushed survives a power cut; kBuffered only the death of the process.
enum class Durability { kBuffered, kFlushed };

// Replaces the file in one step. Only its owner can read it.
Result<> write_file(const std::filesystem::path& path, std::string_view content,
                    Durability durability);

// Creates `directory` if need be and claims it for `program` while the descriptor lives.
Result<Descriptor> lock_data_dir(const std::filesystem::path& directory, std::string_view program);

}  // namespace fabricscope
