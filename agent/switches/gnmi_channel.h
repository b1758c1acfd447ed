#pragma once

#include <memory>
#include <string>

#include "agent/switches/grpc_streams.h"
#include "agent/switches/switch_config.h"

namespace fabricscope::agent {

// A connection to a switch's gNMI server, with its credentials.
struct GnmiChannel {
  std::unique_ptr<GrpcStreams> grpc;
  std::string password;

  // A switch may quote what it was sent.
  void hide_password(std::string& message) const;
};

// Reads the files that `config` names. The network is not touched before the first call.
Result<GnmiChannel> open_gnmi_channel(const SwitchConfig& config);

// gRPC has one code for every failure to connect, so its words must tell them apart.
std::string why_unreachable(std::string_view message, bool tls);

}  // namespace fabricscope::agent
