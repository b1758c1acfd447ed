#include <algorithm>
#include <array>
#include <map>

#include "agent/switches/mad_handle.h"
#include "agent/switches/mad_port.h"
#include "common/base/text.h"
#include "deploy/hooks/names.h"
#include "deploy/hooks/port_action.h"
#include "deploy/hooks/swept_subnet.h"

namespace fabricscope::hooks {
namespace {

// Of PortInfo.
constexpr uint32_t kPhysicalPolling = 2;
constexpr uint32_t kPhysicalDisabled = 3;
constexpr uint32_t kIsSubnetManager = 1U << 1;
constexpr uint32_t kHasExtendedSpeeds = 1U << 14;
// In a Set's modifier.
constexpr uint32_t kKnowsExtendedSpeeds = 1U << 31;
// A switch's outer ports have no use for a LID, but a Set without a valid one may be rejected.
constexpr uint32_t kAnyUnicastLid = 0x1234;

using SmpData = std::array<uint8_t, IB_SMP_DATA_SIZE>;

uint32_t smp_field(SmpData data, MAD_FIELDS field) { return mad_get_field(data.data(), 0, field); }

// The subnet behind one local port. Directed routes need neither LIDs nor a subnet manager, whose
// tables may well lead over the cable that is being cut.
struct ManagedSubnet {
  SweptSubnet swept;
  agent::MadHandle handle;
  // Where there is one, a route that no port of the action is on.
  std::map<uint32_t, SweptSubnet::Node::Route> safe_routes;

  Step<ib_portid_t> address_of(uint32_t at) const {
    const auto safe = safe_routes.find(at);
    const auto to =
        agent::directed_address(safe == safe_routes.end() ? swept.node(at).route : safe->second);
    if (!to) return hindered("{}: {}", swept.name_of(at), to.error().message);
    return *to;
  }

  Step<SmpData> get(uint32_t at, unsigned attribute, unsigned modifier) const {
    auto to = address_of(at);
    FABRICSCOPE_STEP(to);
    SmpData data{};
    if (smp_query_via(data.data(), &*to, attribute, modifier, 0, handle.get()) == nullptr)
      return unsure("{} does not answer; check m_key_file", swept.name_of(at));
    return data;
  }

  Step<bool> is_disabled(uint32_t at, uint8_t port) const {
    return get(at, IB_ATTR_PORT_INFO, port).map([](const SmpData& info) {
      return smp_field(info, IB_PORT_PHYS_STATE_F) == kPhysicalDisabled;
    });
  }

  Step<> set_physical_state(uint32_t at, uint8_t port, uint32_t state) const {
    auto node = get(at, IB_ATTR_NODE_INFO, 0);
    FABRICSCOPE_STEP(node);
    if (mad_get_field64(node->data(), 0, IB_NODE_GUID_F) != swept.node(at).guid)
      return unsure("the route to {} has come to lead elsewhere", swept.name_of(at));
    const auto management = get(at, IB_ATTR_PORT_INFO, 0);
    FABRICSCOPE_STEP(management);
    auto info = get(at, IB_ATTR_PORT_INFO, port);
    FABRICSCOPE_STEP(info);
    // In these, 0 asks for no change.
    for (const MAD_FIELDS field : {IB_PORT_STATE_F, IB_PORT_LINK_WIDTH_ENABLED_F,
                                   IB_PORT_LINK_SPEED_ENABLED_F, IB_PORT_LINK_SPEED_EXT_ENABLED_F})
      mad_set_field(info->data(), 0, field, 0);
    for (const MAD_FIELDS field : {IB_PORT_LID_F, IB_PORT_SMLID_F}) {
      if (const uint32_t lid = smp_field(*info, field); lid == 0 || lid == UINT16_MAX)
        mad_set_field(info->data(), 0, field, kAnyUnicastLid);
    }
    mad_set_field(info->data(), 0, IB_PORT_PHYS_STATE_F, state);
    const bool extended = (smp_field(*management, IB_PORT_CAPMASK_F) & kHasExtendedSpeeds) != 0;
    auto to = address_of(at);
    FABRICSCOPE_STEP(to);
    int status = 0;
    if (smp_set_status_via(info->data(), &*to, IB_ATTR_PORT_INFO,
                           port | (extended ? kKnowsExtendedSpeeds : 0), 0, &status,
                           handle.get()) != nullptr) {
      return {};
    }
    // The lowest bit means busy.
    if (status != 0 && (status & 1) == 0)
      return hindered("{} rejects a change to port {}, with status {:#x}", swept.name_of(at), port,
                      status);
    return unsure("{} does not confirm a change to port {}; check m_key_file", swept.name_of(at),
                  port);
  }
};

// "mlx5_0" and "mlx5_1" are names of one kind, and "ib0" is of another.
bool are_other_adapters(const std::string& one, const std::string& other) {
  const auto stem = [](const std::string& name) {
    return name.substr(0, name.find_last_not_of("0123456789") + 1);
  };
  return one != other && stem(one) == stem(other);
}

// A port holds no text, so only the claim in the state directory says who disabled it.
class InfinibandPorts : public PortDriver {
 public:
  static constexpr std::string_view kProtocol = "infiniband";

  InfinibandPorts(const Call& call, std::vector<agent::SwitchConfig> switches)
      : call_(call), switches_(std::move(switches)) {
    // A switch's own entry comes before those of whole subnets.
    std::stable_partition(switches_.begin(), switches_.end(),
                          [](const auto& it) { return !it.is_subnet; });
  }

  Step<std::optional<SwitchPort>> locate(const End& near, const End& far) override {
    for (const agent::SwitchConfig& entry : switches_) {
      if (!entry.is_subnet && entry.name != near.device()) continue;
      const auto subnet = subnet_of(entry);
      FABRICSCOPE_STEP(subnet);
      const SweptSubnet& swept = (*subnet)->swept;
      const auto at = find_switch(swept, near.device());
      // Unless the sweep could have missed both ends, it is another subnet's or is dead.
      if (!at && entry.is_subnet && (!swept.has_gaps() || find_switch(swept, far.device())))
        continue;
      if (!at) return unsure("a sweep of the subnet did not find {}", near.device());
      const auto node = (*subnet)->get(*at, IB_ATTR_NODE_INFO, 0);
      FABRICSCOPE_STEP(node);
      // Port 0 is the switch's own management port.
      const uint8_t number = parse_number<uint8_t>(near.port()).value_or(0);
      if (number == 0 || number > smp_field(*node, IB_NODE_NPORTS_F))
        return refused("{} has no port numbered '{}'", near.device(), near.port());
      const SwitchPort port{entry.name, identity_of(swept, *at), near.device(),
                            std::to_string(number)};
      FABRICSCOPE_STEP(check_far_end({*subnet, *at, number}, port.name(), far));
      return port;
    }
    return std::nullopt;
  }

  Step<> check_together(const std::vector<SwitchPort>& ports,
                        const std::vector<SwitchPort>& held) override {
    for (auto& [local_port, subnet] : subnets_) {
      const SweptSubnet& swept = subnet.swept;
      const SweptSubnet::Cuts ours = cuts_in(swept, ports);
      SweptSubnet::Cuts all = cuts_in(swept, held);
      const auto before = swept.routes_without(all);
      all.insert(ours.begin(), ours.end());
      auto after = swept.routes_without(all);
      if (!ours.empty() && after.size() == 1 && !swept.is_switch(after.begin()->first))
        return refused(
            "it would cut this host's own link, by which the port is to be enabled again");
      for (const auto& [at, number] : all) {
        if (after.contains(at) || (!before.contains(at) && !ours.contains({at, number}))) continue;
        return refused("it would cut the last route to {}, where a port is to be enabled again",
                       swept.name_of(at));
      }
      for (const auto& [at, route] : before) {
        if (!after.contains(at)) FABRICSCOPE_STEP(check_dispensable(subnet, at));
      }
      subnet.safe_routes = std::move(after);
    }
    return {};
  }

  Step<PortState> read(const SwitchPort& port) override {
    const auto place = place_of(port);
    FABRICSCOPE_STEP(place);
    const auto disabled = place->subnet->is_disabled(place->at, place->number);
    FABRICSCOPE_STEP(disabled);
    return PortState{.enabled = !*disabled};
  }

  Step<> disable(const SwitchPort& port) override { return put(port, kPhysicalDisabled); }
  Step<> restore(const SwitchPort& port) override { return put(port, kPhysicalPolling); }

 private:
  struct Place {
    ManagedSubnet* subnet = nullptr;
    uint32_t at = 0;
    uint8_t number = 0;
  };

  static std::string identity_of(const SweptSubnet& swept, uint32_t at) {
    return fmt::format("{:#018x}", swept.node(at).guid);
  }

  static std::optional<uint32_t> switch_of(const SweptSubnet& swept, const SwitchPort& port) {
    return swept.switch_with(std::strtoull(port.identity.c_str(), nullptr, 16));
  }

  static SweptSubnet::Cuts cuts_in(const SweptSubnet& swept, const std::vector<SwitchPort>& ports) {
    SweptSubnet::Cuts cuts;
    for (const SwitchPort& port : ports) {
      if (const auto at = switch_of(swept, port))
        cuts.emplace(*at, parse_number<uint8_t>(port.port).value_or(0));
    }
    return cuts;
  }

  uint64_t configured_guid(const std::string& name) const {
    for (const agent::SwitchConfig& entry : switches_) {
      if (entry.name == name) return entry.guid;
    }
    return 0;
  }

  std::optional<uint32_t> find_switch(const SweptSubnet& swept, const std::string& name) const {
    const uint64_t guid = configured_guid(name);
    return guid == 0 ? swept.switch_named(name) : swept.switch_with(guid);
  }

  Step<ManagedSubnet*> subnet_of(const agent::SwitchConfig& entry) {
    const std::pair local_port(entry.local_device, entry.local_port);
    if (const auto known = subnets_.find(local_port); known != subnets_.end())
      return &known->second;
    const Result<uint64_t> m_key =
        entry.m_key_file.empty() ? 0 : agent::read_m_key(entry.m_key_file);
    if (!m_key) return hindered("{}", m_key.error().message);
    auto nodes =
        agent::MadPort::at(entry.local_device, entry.local_port, entry.m_key_file)->sweep();
    if (!nodes) return unsure("{}", nodes.error().message);
    if (nodes->size() < 2) return unsure("a sweep found no switch; check this host's own link");
    auto handle = agent::open_mad_handle(entry.local_device, entry.local_port, *m_key);
    if (!handle) return unsure("{}", handle.error().message);
    ManagedSubnet subnet{SweptSubnet(std::move(*nodes)), std::move(*handle)};
    return &subnets_.emplace(local_port, std::move(subnet)).first->second;
  }

  Step<Place> place_of(const SwitchPort& port) {
    const auto entry = std::find_if(switches_.begin(), switches_.end(),
                                    [&](const auto& it) { return it.name == port.entry; });
    if (entry == switches_.end())
      return hindered("{} is no longer in the file that --config names; add it", port.entry);
    const auto subnet = subnet_of(*entry);
    FABRICSCOPE_STEP(subnet);
    const auto at = switch_of((*subnet)->swept, port);
    if (!at) return unsure("a sweep of the subnet did not find {}, {}", port.device, port.identity);
    return Place{*subnet, *at, parse_number<uint8_t>(port.port).value_or(0)};
  }

  Step<> put(const SwitchPort& port, uint32_t state) {
    const auto place = place_of(port);
    FABRICSCOPE_STEP(place);
    return place->subnet->set_physical_state(place->at, place->number, state);
  }

  bool could_lead_to(const Place& place, const SweptSubnet::Node::Cable& cable,
                     const End& far) const {
    const SweptSubnet& swept = place.subnet->swept;
    const bool to_switch = swept.is_switch(cable.far_node);
    if (to_switch != (far.role() == "switch")) return false;
    if (to_switch) {
      if (parse_number<uint8_t>(far.port()).value_or(cable.far_port) != cable.far_port)
        return false;
      if (const auto wanted = find_switch(swept, far.device())) return *wanted == cable.far_node;
      if (configured_guid(far.device()) != 0) return false;
    }
    const wire::Survey::Neighbour* seen = swept.neighbour_on(place.at, place.number);
    // A node that goes by its GUID has no name to compare.
    if (seen == nullptr ||
        seen->device().ends_with(fmt::format("-{:016x}", swept.node(cable.far_node).guid))) {
      return true;
    }
    return (seen->device() == far.device() ||
            host_likeness(seen->device(), far.device()) != Likeness::kNone) &&
           !are_other_adapters(seen->port_names(0), far.port());
  }

  Step<> check_far_end(const Place& place, const std::string& name, const End& far) const {
    const SweptSubnet& swept = place.subnet->swept;
    if (const auto* cable = swept.cable_on(place.at, place.number);
        cable != nullptr && !could_lead_to(place, *cable, far)) {
      return refused("{} leads to port {} of {}, and not to {}:{}; correct the topology", name,
                     cable->far_port, swept.name_of(cable->far_node), far.device(), far.port());
    }
    const auto far_switch =
        far.role() == "switch" ? find_switch(swept, far.device()) : std::nullopt;
    const auto far_port = parse_number<uint8_t>(far.port());
    // Its silence may be the very fault, and is no reason to wait.
    if (far_switch && far_port && place.subnet->is_disabled(*far_switch, *far_port).value_or(false))
      return refused("{}:{} is already disabled, and not by this action", far.device(), far.port());
    return {};
  }

  // For a node that could no longer be reached.
  Step<> check_dispensable(const ManagedSubnet& subnet, uint32_t at) const {
    const SweptSubnet& swept = subnet.swept;
    const api::Target& target = call_.request.target();
    if (swept.is_switch(at) &&
        (target.type() != "switch" || find_switch(swept, target.name()) != at)) {
      return refused("it would cut the last route to the switch {}", swept.name_of(at));
    }
    // With no subnet manager, a port that is enabled again never becomes active.
    const auto info = subnet.get(at, IB_ATTR_PORT_INFO, 0);
    if (info && (smp_field(*info, IB_PORT_CAPMASK_F) & kIsSubnetManager) != 0)
      return refused("it would cut off the subnet manager on {}", swept.name_of(at));
    return {};
  }

  const Call& call_;
  std::vector<agent::SwitchConfig> switches_;
  std::map<std::pair<std::string, uint8_t>, ManagedSubnet> subnets_;
};

}  // namespace

Hook infiniband_port_hook() {
  return {"infiniband-port",
          "Disable an InfiniBand switch port on each of the target's cables",
          {switches_flag()},
          with_driver<InfinibandPorts, disable_cables>,
          with_driver<InfinibandPorts, enable_cables>};
}

}  // namespace fabricscope::hooks
