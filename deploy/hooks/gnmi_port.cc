#include <algorithm>
#include <map>

#include "agent/switches/gnmi_channel.h"
#include "deploy/hooks/json.h"
#include "deploy/hooks/names.h"
#include "deploy/hooks/port_action.h"
#include "proto/gnmi.pb.h"

namespace fabricscope::hooks {
namespace {

// So that a silent switch leaves time for the others. A Set may take all the time that is left.
constexpr Duration kGetLimit = 5s;
constexpr std::string_view kMarkOpening = "[fabricscope:";

// Less the mark at its end, whichever action's that is.
std::string without_mark(const std::string& description) {
  const size_t at = description.rfind(kMarkOpening);
  if (at == std::string::npos || description.find(']', at) != description.size() - 1)
    return description;
  return description.substr(0, at > 0 && description[at - 1] == ' ' ? at - 1 : at);
}

// Switches give a leaf as a scalar, as JSON, or as a JSON object with that one member.
Json leaf_in(const gnmi::TypedValue& typed) {
  Json value;
  if (typed.has_bool_val()) value.set_bool_value(typed.bool_val());
  if (typed.has_string_val()) value.set_string_value(typed.string_val());
  if (typed.has_json_val()) value = parse_json(typed.json_val()).value_or(Json());
  if (typed.has_json_ietf_val()) value = parse_json(typed.json_ietf_val()).value_or(Json());
  const auto& members = value.struct_value().fields();
  return members.size() == 1 ? members.begin()->second : value;
}

// The leaves of /interfaces/interface[name=PORT]/config on one switch.
class InterfaceConfig {
 public:
  // Nothing stands for a leaf that is to be deleted.
  using Changes = std::map<std::string, std::optional<Json>>;

  InterfaceConfig(const Call& call, const agent::SwitchConfig& config, agent::GnmiChannel channel)
      : call_(call), config_(config), channel_(std::move(channel)) {
    for (const agent::Subscription& it : config.profile->subscriptions) {
      if (it.path.empty() || it.path.front().name != "interfaces") continue;
      origin_ = it.origin;
      target_ = it.target;
      break;
    }
  }

  // Nothing if the switch has no such leaf.
  Step<std::optional<Json>> get(const std::string& port, const std::string& leaf) {
    using List = gnmi::SubscriptionList;
    gnmi::GetRequest request;
    if (!target_.empty()) request.mutable_prefix()->set_target(target_);
    *request.add_path() = path_of(port, leaf);
    request.set_type(gnmi::GetRequest::CONFIG);
    if (encoding() != "json")
      request.set_encoding(encoding() == "proto" ? List::PROTO : List::JSON_IETF);
    const auto reply = ask("/gnmi.gNMI/Get", request, std::min(kGetLimit, call_.time_left()));
    if (reply.status == agent::kGrpcNotFound) return std::nullopt;
    if (reply.status != 0) return failure(reply, "read", port);
    gnmi::GetResponse response;
    if (!response.ParseFromString(reply.bytes))
      return unsure("{} sent a reply that is not gNMI", config_.name);
    std::optional<Json> value;
    for (const gnmi::Notification& notification : response.notification()) {
      for (const gnmi::Update& update : notification.update()) {
        if (value) return hindered("'{}' names several ports of {}", port, config_.name);
        value = leaf_in(update.val());
      }
    }
    return value;
  }

  Step<> set(const std::string& port, const Changes& changes) {
    gnmi::SetRequest request;
    if (!target_.empty()) request.mutable_prefix()->set_target(target_);
    for (const auto& [leaf, value] : changes) {
      if (!value) {
        *request.add_removed() = path_of(port, leaf);
        continue;
      }
      gnmi::Update& update = *request.add_update();
      *update.mutable_path() = path_of(port, leaf);
      *update.mutable_val() = encoded(*value);
    }
    const auto reply = ask("/gnmi.gNMI/Set", request, call_.time_left());
    if (reply.status != 0) return failure(reply, "change", port);
    return {};
  }

 private:
  const std::string& encoding() const { return config_.profile->encoding; }

  gnmi::Path path_of(const std::string& port, const std::string& leaf) const {
    gnmi::Path path;
    path.set_origin(origin_);
    for (const char* name : {"interfaces", "interface", "config", leaf.c_str()})
      path.add_elem()->set_name(name);
    (*path.mutable_elem(1)->mutable_key())["name"] = port;
    return path;
  }

  gnmi::TypedValue encoded(const Json& value) const {
    gnmi::TypedValue typed;
    if (encoding() == "json") {
      typed.set_json_val(print_json(value));
    } else if (encoding() == "json_ietf") {
      typed.set_json_ietf_val(print_json(value));
    } else if (value.has_bool_value()) {
      typed.set_bool_val(value.bool_value());
    } else {
      typed.set_string_val(value.string_value());
    }
    return typed;
  }

  agent::GrpcStreams::Reply ask(const char* method, const google::protobuf::Message& request,
                                Duration limit) {
    auto reply = channel_.grpc->ask(method, request.SerializeAsString(),
                                    std::chrono::ceil<std::chrono::milliseconds>(limit));
    if (reply.status != 0) channel_.hide_password(reply.bytes);
    return reply;
  }

  // A Set is a transaction, so one that the switch has turned down has changed nothing.
  tl::unexpected<Setback> failure(const agent::GrpcStreams::Reply& reply, const char* verb,
                                  const std::string& port) const {
    const std::string what = fmt::format("cannot {} {}:{}", verb, config_.name, port);
    switch (reply.status) {
      case agent::kGrpcUnauthenticated:
      case agent::kGrpcPermissionDenied:
        return hindered("{}: it refuses the credentials: {}", what, reply.bytes);
      case agent::kGrpcInvalidArgument:
      case agent::kGrpcNotFound:
      case agent::kGrpcFailedPrecondition:
      case agent::kGrpcUnimplemented:
        return hindered("{}: {}", what, reply.bytes);
      case agent::kGrpcUnavailable:
        return unsure("{}: cannot reach {}: {}", what, config_.address(),
                      agent::why_unreachable(reply.bytes, config_.tls));
      default:
        return unsure("{}: {}", what, reply.bytes);
    }
  }

  const Call& call_;
  const agent::SwitchConfig& config_;
  agent::GnmiChannel channel_;
  std::string origin_;
  std::string target_;
};

// The mark goes at the end of the port's description, in the same transaction that disables it.
class GnmiPorts : public PortDriver {
 public:
  static constexpr std::string_view kProtocol = "gnmi";

  GnmiPorts(const Call& call, std::vector<agent::SwitchConfig> switches)
      : call_(call),
        switches_(std::move(switches)),
        mark_(fmt::format("{}{}]", kMarkOpening, mark_for(call.request.action_id()))) {}

  Step<std::optional<SwitchPort>> locate(const End& near, const End& /*far*/) override {
    if (entry_named(near.device()) == nullptr) return std::nullopt;
    // Wildcards, and what a switch that turns paths into text or commands could misread.
    if (has_any_of(near.port(), {"*", "...", "[", "]", "\\", ",", "\"", "'", ";"}))
      return refused("'{}' could stand for more than one port of {}", near.port(), near.device());
    return SwitchPort{near.device(), near.device(), near.device(), near.port()};
  }

  Step<PortState> read(const SwitchPort& port) override {
    const auto config = connect(port);
    FABRICSCOPE_STEP(config);
    const auto enabled = (*config)->get(port.port, "enabled");
    FABRICSCOPE_STEP(enabled);
    // A Set would create the interface.
    if (!*enabled || !(*enabled)->has_bool_value()) {
      return hindered("{} has no config/enabled for '{}'; check the port's name in the topology",
                      port.device, port.port);
    }
    const auto description = (*config)->get(port.port, "description");
    FABRICSCOPE_STEP(description);
    const Json text = description->value_or(Json());
    const bool is_absent = !*description || text.has_null_value() ||
                           (text.has_struct_value() && text.struct_value().fields().empty());
    if (!is_absent && !text.has_string_value())
      return hindered("the description of {} is not text, so it cannot be marked", port.name());
    const Seen& seen = seen_[port.name()] = {(*enabled)->bool_value(), text.string_value()};
    return PortState{seen.enabled, seen.description.ends_with(mark_)};
  }

  Step<> disable(const SwitchPort& port) override {
    const std::string own = without_mark(seen_.at(port.name()).description);
    return write(port, false, own.empty() ? mark_ : own + ' ' + mark_);
  }

  Step<> restore(const SwitchPort& port) override {
    return write(port, true, without_mark(seen_.at(port.name()).description));
  }

 private:
  struct Seen {
    bool enabled = false;
    std::string description;
  };

  const agent::SwitchConfig* entry_named(const std::string& name) const {
    const auto found = std::find_if(switches_.begin(), switches_.end(),
                                    [&](const auto& it) { return it.name == name; });
    return found == switches_.end() ? nullptr : &*found;
  }

  Step<InterfaceConfig*> connect(const SwitchPort& port) {
    if (const auto open = open_.find(port.entry); open != open_.end()) return &open->second;
    const agent::SwitchConfig* config = entry_named(port.entry);
    if (config == nullptr)
      return hindered("{} is no longer in the file that --config names; add it", port.entry);
    auto channel = agent::open_gnmi_channel(*config);
    if (!channel) return hindered("{}: {}", port.entry, channel.error().message);
    return &open_.try_emplace(port.entry, call_, *config, std::move(*channel)).first->second;
  }

  Step<> write(const SwitchPort& port, bool enabled, const std::string& description) {
    InterfaceConfig::Changes changes = {{"description", std::nullopt}};
    if (!description.empty()) changes["description"].emplace().set_string_value(description);
    if (enabled != seen_.at(port.name()).enabled)
      changes["enabled"].emplace().set_bool_value(enabled);
    return open_.at(port.entry).set(port.port, changes);
  }

  const Call& call_;
  std::vector<agent::SwitchConfig> switches_;
  std::string mark_;
  std::map<std::string, InterfaceConfig> open_;
  std::map<std::string, Seen> seen_;
};

}  // namespace

Hook gnmi_port_hook() {
  return {"gnmi-port",
          "Disable a switch port on each of the target's cables, over gNMI",
          {switches_flag()},
          with_driver<GnmiPorts, disable_cables>,
          with_driver<GnmiPorts, enable_cables>};
}

}  // namespace fabricscope::hooks
