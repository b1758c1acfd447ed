#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fabricscope {

// An IPv6 address, an IPv4 address mapped into IPv6 as in a RoCE GID, or an InfiniBand GID.
struct IpAddress {
  std::array<uint8_t, 16> octets{};

  static std::optional<IpAddress> parse(std::string_view text);
  // From 16 bytes, or from the 4 of an IPv4 address.
  static std::optional<IpAddress> from_bytes(std::string_view bytes);

  std::string bytes() const { return {octets.begin(), octets.end()}; }
  std::string text() const;
  bool is_v4() const;
  bool is_link_local() const;
  bool is_loopback() const;

  auto operator<=>(const IpAddress&) const = default;
};

}  // namespace fabricscope
