#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace fabricscope::collector {

inline constexpr size_t kLongestVarint = 10;

// Returns the end of what it wrote.
inline char* put_varint(uint64_t value, char* out) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

inline void add_varint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

// Reads bytes that may be anything. Once something is wrong it stays failed, and seems empty.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  // Only in its shortest form, so that writing it again gives the same bytes.
  uint64_t varint() {
    uint64_t value = 0;
    for (size_t at = 0; at < rest_.size() && at < kLongestVarint; ++at) {
      const auto byte = static_cast<uint8_t>(rest_[at]);
      value |= uint64_t{byte & 0x7fU} << (7 * at);
      if (byte >= 0x80) continue;
      if (at > 0 && (byte == 0 || (at == kLongestVarint - 1 && byte > 1))) break;
      rest_.remove_prefix(at + 1);
      return value;
    }
    give_up();
    return 0;
  }

  std::string_view bytes(uint64_t count) {
    if (count > rest_.size()) {
      give_up();
      return {};
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view delimited() { return bytes(varint()); }

  void give_up() {
    failed_ = true;
    rest_ = {};
  }

  std::string_view rest() const { return rest_; }
  bool empty() const { return rest_.empty(); }
  bool failed() const { return failed_; }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace fabricscope::collector
