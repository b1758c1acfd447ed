#include "common/jobs/log_event.h"

#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

struct LogEventWriter {
  wire::LogEvent& event;

  void operator()(std::monostate /*nothing*/) const {}
  void operator()(const NcclBootstrap& it) const {
    auto& body = *event.mutable_bootstrap();
    for (const std::string& address : it.addresses) body.add_addresses(printable(address));
  }
  void operator()(const NcclDevices& it) const {
    auto& body = *event.mutable_devices();
    for (const std::string& port : it.ports) body.add_ports(printable(port));
    body.set_address(printable(it.address));
  }
  void operator()(const NcclNetwork& it) const { event.set_network(printable(it.name)); }
  void operator()(const NcclIdentity& it) const {
    auto& body = *event.mutable_identity();
    body.set_rank(it.rank);
    body.set_ranks(it.ranks);
    body.set_nodes(it.nodes);
    body.set_id(printable(it.id));
    body.set_complete(it.complete);
  }
  void operator()(const NcclConnection& it) const {
    auto& body = *event.mutable_connection();
    body.set_network(printable(it.network));
    body.set_device(it.device);
    body.set_sends(it.sends);
    body.set_gpu_direct(it.gpu_direct);
  }
  void operator()(const NcclCall& it) const { event.set_call_count(it.count); }
  void operator()(const CompletionError& it) const {
    auto& body = *event.mutable_completion_error();
    body.set_hca(printable(it.hca));
    body.set_local_gid(printable(it.local_gid));
    body.set_remote_gid(printable(it.remote_gid));
    body.set_peer(printable(it.peer));
    body.set_peer_port(it.peer_port);
    body.set_status(it.status);
    if (it.vendor_error) body.set_vendor_error(*it.vendor_error);
  }
  void operator()(const NcclAsyncEvent& it) const {
    auto& body = *event.mutable_async_event();
    body.set_port(printable(it.port));
    body.set_text(printable(it.text));
    body.set_fatal(it.fatal);
  }
  void operator()(const NcclWarning& it) const { event.set_warning(printable(it.text)); }
  void operator()(const WatchdogTimeout& it) const {
    auto& body = *event.mutable_timeout();
    if (it.rank) body.set_rank(*it.rank);
    body.set_operation(printable(it.operation));
    body.set_sequence(it.sequence);
  }
};

NcclMessage::Event log_event_body(const wire::LogEvent& event) {
  switch (event.body_case()) {
    case wire::LogEvent::kBootstrap: {
      const auto& addresses = event.bootstrap().addresses();
      return NcclBootstrap{{addresses.begin(), addresses.end()}};
    }
    case wire::LogEvent::kDevices: {
      const auto& it = event.devices();
      return NcclDevices{{it.ports().begin(), it.ports().end()}, it.address()};
    }
    case wire::LogEvent::kNetwork:
      return NcclNetwork{event.network()};
    case wire::LogEvent::kIdentity: {
      const auto& it = event.identity();
      if (it.rank() >= it.ranks()) return {};
      return NcclIdentity{it.rank(), it.ranks(), it.nodes(), it.id(), it.complete()};
    }
    case wire::LogEvent::kConnection: {
      const auto& it = event.connection();
      return NcclConnection{it.network(), it.device(), it.sends(), it.gpu_direct()};
    }
    case wire::LogEvent::kCallCount:
      return NcclCall{event.call_count()};
    case wire::LogEvent::kCompletionError: {
      const auto& it = event.completion_error();
      return CompletionError{
          .host = event.host(),
          .hca = it.hca(),
          .local_gid = it.local_gid(),
          .remote_gid = it.remote_gid(),
          .peer = it.peer(),
          .peer_port = static_cast<uint16_t>(it.peer_port()),
          .status = it.status(),
          .vendor_error = it.has_vendor_error() ? std::optional(it.vendor_error()) : std::nullopt};
    }
    case wire::LogEvent::kAsyncEvent: {
      const auto& it = event.async_event();
      return NcclAsyncEvent{it.port(), it.text(), it.fatal()};
    }
    case wire::LogEvent::kWarning:
      return NcclWarning{event.warning()};
    case wire::LogEvent::kTimeout: {
      const auto& it = event.timeout();
      return WatchdogTimeout{it.has_rank() ? std::optional(it.rank()) : std::nullopt,
                             it.operation(), it.sequence()};
    }
    case wire::LogEvent::BODY_NOT_SET:
      break;
  }
  return {};
}

}  // namespace

std::optional<wire::LogEvent> to_event(const NcclMessage& message) {
  if (std::holds_alternative<std::monostate>(message.event)) return std::nullopt;
  wire::LogEvent event;
  event.set_host(printable(message.host));
  event.set_pid(message.pid);
  std::visit(LogEventWriter{event}, message.event);
  return event;
}

NcclMessage from_event(const wire::LogEvent& event) {
  NcclMessage message;
  message.host = event.host();
  message.pid = event.pid();
  if (event.at_us() != 0) message.time = std::chrono::seconds(event.at_us() / 1'000'000);
  message.event = log_event_body(event);
  return message;
}

}  // namespace fabricscope::jobs
