#include "agent/switches/gnmi_channel.h"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>

#include "agent/switches/module.h"
#include "common/base/files.h"

namespace fabricscope::agent {
namespace {

using ConnectGrpc = decltype(&fabricscope_connect_grpc);

Result<ConnectGrpc> load_grpc() {
  const auto entry = load_module("grpc.so", "fabricscope_connect_grpc");
  if (!entry) return fail("cannot load the gRPC module: {}", entry.error().message);
  return reinterpret_cast<ConnectGrpc>(*entry);
}

Result<GrpcTarget> target_of(const SwitchConfig& config) {
  GrpcTarget target{
      .address = config.address(), .tls = config.tls, .server_name = config.server_name};
  for (const auto& [file, pem] : {std::pair(&config.ca_file, &target.authorities),
                                  std::pair(&config.certificate_file, &target.certificate),
                                  std::pair(&config.key_file, &target.key)}) {
    if (file->empty()) continue;
    auto content = read_file(*file);
    FABRICSCOPE_TRY(content);
    if (content->find("-----BEGIN ") == std::string::npos)
      return fail("{} is not PEM", file->string());
    *pem = std::move(*content);
  }
  if (config.username.empty()) return target;
  // gRPC ends the program over anything else.
  if (std::any_of(config.username.begin(), config.username.end(),
                  [](char c) { return c < ' ' || c > '~'; })) {
    return fail("a gNMI username must be printable ASCII");
  }
  const auto password = read_secret(config.password_file);
  FABRICSCOPE_TRY(password);
  target.metadata = {{"username", config.username}, {"password", *password}};
  return target;
}

}  // namespace

void GnmiChannel::hide_password(std::string& message) const {
  if (!password.empty()) boost::replace_all(message, password, "...");
}

Result<GnmiChannel> open_gnmi_channel(const SwitchConfig& config) {
  const auto connect_grpc = load_grpc();
  FABRICSCOPE_TRY(connect_grpc);
  const auto target = target_of(config);
  FABRICSCOPE_TRY(target);
  GnmiChannel channel;
  channel.grpc.reset((*connect_grpc)(*target));
  if (!target->metadata.empty()) channel.password = target->metadata.back().second;
  return channel;
}

std::string why_unreachable(std::string_view message, bool tls) {
  constexpr std::string_view kLastError = "last error: ";
  if (const size_t at = message.find(kLastError); at != std::string_view::npos) {
    message.remove_prefix(at + kLastError.size());
  }
  const auto says = [&](std::string_view words) {
    return message.find(words) != std::string_view::npos;
  };
  if (tls && says("empty address list")) {
    return "TLS cannot be set up; check ca_file, and that key_file is that of certificate_file";
  }
  const char* hint = "";
  if (says("wrong version number")) {
    hint = "; it does not speak TLS on this port";
  } else if (says("verify failed") || says("not in peer certificate")) {
    hint = "; check ca_file and server_name";
  } else if (says("Socket closed") || says("reset by peer") || says("Broken pipe") ||
             says("andshake")) {
    hint = tls ? "; it may want a certificate_file that it trusts" : "; it may want TLS";
  }
  return std::string(message) + hint;
}

}  // namespace fabricscope::agent
