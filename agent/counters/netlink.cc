#include "agent/counters/netlink.h"

#include <libmnl/libmnl.h>

#include <cerrno>
#include <memory>

namespace fabricscope::agent {
namespace {

// More than any request or reply of ours.
constexpr size_t kNetlinkBytes = 16384;
// Bounds a list at 64 MiB.
constexpr size_t kMostNetlinkMessages = 4096;

nlmsghdr* message_in(std::vector<char>& buffer) {
  return reinterpret_cast<nlmsghdr*>(buffer.data());
}

using NetlinkSocket = std::unique_ptr<mnl_socket, decltype(&mnl_socket_close)>;

// The kernel has answered by the time that a request is sent, or the last part of a list read.
NetlinkSocket open_netlink(int protocol) {
  return {mnl_socket_open2(protocol, SOCK_CLOEXEC | SOCK_NONBLOCK), mnl_socket_close};
}

std::string_view payload_after(size_t header_bytes, const nlmsghdr* message) {
  const std::string_view payload(static_cast<const char*>(mnl_nlmsg_get_payload(message)),
                                 mnl_nlmsg_get_payload_len(message));
  return payload.substr(std::min(payload.size(), MNL_ALIGN(header_bytes)));
}

int errno_in(const nlmsghdr* message) {
  return -value_of<int>(payload_after(0, message)).value_or(-EBADMSG);
}

}  // namespace

NetlinkRequest::NetlinkRequest(int protocol, uint16_t type, const void* header, size_t header_bytes)
    : protocol_(protocol), header_bytes_(header_bytes), buffer_(kNetlinkBytes) {
  nlmsghdr* message = mnl_nlmsg_put_header(buffer_.data());
  message->nlmsg_type = type;
  message->nlmsg_flags = NLM_F_REQUEST;
  std::memcpy(mnl_nlmsg_put_extra_header(message, header_bytes), header, header_bytes);
}

void NetlinkRequest::add_bytes(uint16_t type, const void* bytes, size_t size) {
  mnl_attr_put_check(message_in(buffer_), buffer_.size(), type, size, bytes);
}

void NetlinkRequest::add_text(uint16_t type, const std::string& text) {
  add_bytes(type, text.c_str(), text.size() + 1);
}

void NetlinkRequest::nest(uint16_t type, const std::function<void()>& fill) {
  nlattr* start = mnl_attr_nest_start(message_in(buffer_), type);
  fill();
  mnl_attr_nest_end(message_in(buffer_), start);
}

tl::expected<std::string, int> NetlinkRequest::send() {
  const nlmsghdr* message = message_in(buffer_);
  const NetlinkSocket socket = open_netlink(protocol_);
  if (!socket || mnl_socket_sendto(socket.get(), message, message->nlmsg_len) < 0) {
    return tl::unexpected(errno);
  }
  const ssize_t size = mnl_socket_recvfrom(socket.get(), buffer_.data(), buffer_.size());
  if (size < 0) return tl::unexpected(errno);
  if (!mnl_nlmsg_ok(message, static_cast<int>(size))) return tl::unexpected(EBADMSG);
  if (message->nlmsg_type == NLMSG_ERROR) return tl::unexpected(errno_in(message));
  return std::string(payload_after(header_bytes_, message));
}

tl::expected<std::vector<std::string>, int> NetlinkRequest::dump() {
  nlmsghdr* request = message_in(buffer_);
  request->nlmsg_flags |= NLM_F_DUMP;
  const NetlinkSocket socket = open_netlink(protocol_);
  if (!socket || mnl_socket_sendto(socket.get(), request, request->nlmsg_len) < 0) {
    return tl::unexpected(errno);
  }
  std::vector<std::string> messages;
  while (messages.size() < kMostNetlinkMessages) {
    auto left = static_cast<int>(mnl_socket_recvfrom(socket.get(), buffer_.data(), buffer_.size()));
    if (left < 0) return tl::unexpected(errno);
    if (!mnl_nlmsg_ok(message_in(buffer_), left)) return tl::unexpected(EBADMSG);
    for (const nlmsghdr* it = message_in(buffer_); mnl_nlmsg_ok(it, left);
         it = mnl_nlmsg_next(it, &left)) {
      if (it->nlmsg_type == NLMSG_DONE || it->nlmsg_type == NLMSG_ERROR) {
        if (const int code = errno_in(it); code != 0) return tl::unexpected(code);
        return messages;
      }
      messages.emplace_back(payload_after(header_bytes_, it));
    }
  }
  return tl::unexpected(EMSGSIZE);
}

std::string_view attribute(std::string_view attributes, uint16_t type) {
  const std::vector<std::string_view> all = all_attributes(attributes, type);
  return all.empty() ? std::string_view() : all.front();
}

std::vector<std::string_view> all_attributes(std::string_view attributes, uint16_t type) {
  std::vector<std::string_view> found;
  const char* end = attributes.data() + attributes.size();
  for (const auto* it = reinterpret_cast<const nlattr*>(attributes.data());
       mnl_attr_ok(it, static_cast<int>(end - reinterpret_cast<const char*>(it)));
       it = mnl_attr_next(it)) {
    if (mnl_attr_get_type(it) != type) continue;
    found.emplace_back(static_cast<const char*>(mnl_attr_get_payload(it)),
                       mnl_attr_get_payload_len(it));
  }
  return found;
}

}  // namespace fabricscope::agent
