#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tl/expected.hpp>

namespace fabricscope::agent {

// One small question to the kernel.
class NetlinkRequest {
 public:
  // `header` is the protocol's own, which the reply has too.
  template <class Header>
  NetlinkRequest(int protocol, uint16_t type, const Header& header)
      : NetlinkRequest(protocol, type, &header, sizeof header) {}
  NetlinkRequest(int protocol, uint16_t type) : NetlinkRequest(protocol, type, "", 0) {}

  template <class Number>
  void add(uint16_t type, Number value) {
    add_bytes(type, &value, sizeof value);
  }
  void add_text(uint16_t type, const std::string& text);
  void nest(uint16_t type, const std::function<void()>& fill);

  // The reply's attributes, or an errno.
  tl::expected<std::string, int> send();
  // Asks for a list. The attributes of each message of the reply, or an errno.
  tl::expected<std::vector<std::string>, int> dump();

 private:
  NetlinkRequest(int protocol, uint16_t type, const void* header, size_t header_bytes);
  void add_bytes(uint16_t type, const void* bytes, size_t size);

  int protocol_;
  size_t header_bytes_;
  std::vector<char> buffer_;
};

// The content of the first attribute of this type; empty if there is none.
std::string_view attribute(std::string_view attributes, uint16_t type);
std::vector<std::string_view> all_attributes(std::string_view attributes, uint16_t type);

template <class T>
std::optional<T> value_of(std::string_view bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace fabricscope::agent
