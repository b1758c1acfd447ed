#include <infiniband/mad.h>

#include "agent/switches/mad_port.h"
#include "agent/switches/sources.h"

namespace fabricscope::agent {
namespace {

using Attribute = MadPort::Attribute;

// One count, where it is in PortCounters, and where in PortCountersExtended with 64 bits.
struct MadCounter {
  Metric::Id metric;
  MAD_FIELDS narrow;
  uint64_t ceiling;
  MAD_FIELDS wide;
  uint32_t scale = 1;
};

constexpr std::array<MadCounter, 4> kMadTraffic = {{
    {Metric::RX_BYTES, IB_PC_RCV_BYTES_F, 0xffffffff, IB_PC_EXT_RCV_BYTES_F, 4},
    {Metric::TX_BYTES, IB_PC_XMT_BYTES_F, 0xffffffff, IB_PC_EXT_XMT_BYTES_F, 4},
    {Metric::RX_PACKETS, IB_PC_RCV_PKTS_F, 0xffffffff, IB_PC_EXT_RCV_PKTS_F},
    {Metric::TX_PACKETS, IB_PC_XMT_PKTS_F, 0xffffffff, IB_PC_EXT_XMT_PKTS_F},
}};
constexpr std::array<MadCounter, 6> kMadErrors = {{
    {Metric::RX_ERRORS, IB_PC_ERR_RCV_F, 0xffff, IB_PC_EXT_ERR_RCV_F},
    {Metric::RX_SYMBOL_ERRORS, IB_PC_ERR_SYM_F, 0xffff, IB_PC_EXT_ERR_SYM_F},
    {Metric::LINK_DOWNS, IB_PC_LINK_DOWNED_F, 0xff, IB_PC_EXT_LINK_DOWNED_F},
    {Metric::LINK_RECOVERIES, IB_PC_LINK_RECOVERS_F, 0xff, IB_PC_EXT_LINK_RECOVERS_F},
    {Metric::RX_DISCARDS, IB_PC_ERR_EXCESS_OVR_F, 0xf, IB_PC_EXT_ERR_EXCESS_OVR_F},
    {Metric::TX_DISCARDS, IB_PC_XMT_DISCARDS_F, 0xffff, IB_PC_EXT_XMT_DISCARDS_F},
}};
constexpr std::array<MadCounter, 1> kMadWait = {
    {{Metric::TX_WAIT_TICKS, IB_PC_XMT_WAIT_F, 0xffffffff, IB_PC_EXT_XMT_WAIT_F}}};

// Of the performance agent's CapabilityMask and CapabilityMask2, and of port 0's CapabilityMask.
constexpr uint32_t kHasWideTraffic = 1U << 9 | 1U << 10;
constexpr uint32_t kHasWait = 1U << 12;
constexpr uint32_t kHasWideErrors = 1U << 1;
constexpr uint32_t kHasExtendedSpeeds = 1U << 14;

uint32_t mad_field(Attribute& attribute, MAD_FIELDS field) {
  return mad_get_field(attribute.data(), 0, field);
}

void add_mad_counts(std::span<const MadCounter> counters, Attribute& from, bool wide,
                    PortReading& port) {
  for (const MadCounter& it : counters) {
    port.add_count(it.metric,
                   wide ? mad_get_field64(from.data(), 0, it.wide) : mad_field(from, it.narrow),
                   {.ceiling = wide ? 0 : it.ceiling, .scale = it.scale});
  }
}

void add_port_info(Attribute& info, bool extended_speeds, PortReading& port) {
  constexpr std::array kPhysicalStates = {"",
                                          "Sleep",
                                          "Polling",
                                          "Disabled",
                                          "PortConfigurationTraining",
                                          "LinkUp",
                                          "LinkErrorRecovery",
                                          "PhyTest"};
  const uint32_t physical = mad_field(info, IB_PORT_PHYS_STATE_F);
  if (physical < kPhysicalStates.size()) port.facts.set_physical_state(kPhysicalStates[physical]);
  const bool up = mad_field(info, IB_PORT_STATE_F) > 1;
  port.add_level(Metric::UP, up ? 1 : 0);
  port.add_level(Metric::ENABLED, port.facts.physical_state() == "Disabled" ? 0 : 1);
  if (!up) return;
  const std::map<uint32_t, double> lanes = {{1, 1}, {2, 4}, {4, 8}, {8, 12}, {16, 2}};
  const auto width = lanes.find(mad_field(info, IB_PORT_LINK_WIDTH_ACTIVE_F));
  if (width == lanes.end()) return;
  port.add_level(Metric::WIDTH_LANES, width->second);
  // Gb/s a lane: SDR, DDR and QDR, or else FDR, EDR, HDR and NDR.
  const uint32_t extended = extended_speeds ? mad_field(info, IB_PORT_LINK_SPEED_EXT_ACTIVE_F) : 0;
  const auto speeds = extended == 0
                          ? std::map<uint32_t, double>{{1, 2.5}, {2, 5}, {4, 10}}
                          : std::map<uint32_t, double>{{1, 14}, {2, 25}, {4, 50}, {8, 100}};
  const auto speed =
      speeds.find(extended == 0 ? mad_field(info, IB_PORT_LINK_SPEED_ACTIVE_F) : extended);
  if (speed != speeds.end()) port.add_level(Metric::SPEED_GBPS, speed->second * width->second);
}

class InfinibandSource : public Source {
 public:
  explicit InfinibandSource(SwitchConfig config)
      : config_(std::move(config)),
        local_(MadPort::at(config_.local_device, config_.local_port, config_.m_key_file)) {}

  Result<Reading> read(const std::stop_token& stop) override {
    auto reading = read_all(stop);
    if (!reading) found_.reset();
    return reading;
  }

 private:
  struct Found {
    MadPort::Switch place;
    bool wide_traffic = false;
    bool wide_errors = false;
    bool has_wait = false;
    bool extended_speeds = false;
  };

  Result<Found> find() {
    const auto place = config_.guid != 0 ? local_->find(config_.guid) : local_->find(config_.name);
    FABRICSCOPE_TRY(place);
    auto abilities = local_->get_performance(place->lid, CLASS_PORT_INFO, 0);
    FABRICSCOPE_TRY(abilities);
    auto own_port = local_->get_subnet(place->lid, IB_ATTR_PORT_INFO, 0);
    FABRICSCOPE_TRY(own_port);
    const uint32_t mask = mad_field(*abilities, IB_CPI_CAPMASK_F);
    const bool wide = (mask & kHasWideTraffic) != 0;
    return Found{*place, wide,
                 wide && (mad_field(*abilities, IB_CPI_CAPMASK2_F) & kHasWideErrors) != 0,
                 (mask & kHasWait) != 0,
                 (mad_field(*own_port, IB_PORT_CAPMASK_F) & kHasExtendedSpeeds) != 0};
  }

  Result<PortReading> read_port(const Found& found, unsigned number) {
    PortReading port{.port = std::to_string(number)};
    auto info = local_->get_subnet(found.place.lid, IB_ATTR_PORT_INFO, number);
    FABRICSCOPE_TRY(info);
    add_port_info(*info, found.extended_speeds, port);
    for (const bool wide : {true, false}) {
      if (wide ? !found.wide_traffic : found.wide_errors) continue;
      auto counts = local_->get_performance(
          found.place.lid, wide ? IB_GSI_PORT_COUNTERS_EXT : IB_GSI_PORT_COUNTERS, number);
      FABRICSCOPE_TRY(counts);
      if (wide == found.wide_traffic) add_mad_counts(kMadTraffic, *counts, wide, port);
      if (wide == found.wide_errors) add_mad_counts(kMadErrors, *counts, wide, port);
      if (wide == found.wide_errors && found.has_wait)
        add_mad_counts(kMadWait, *counts, wide, port);
    }
    return port;
  }

  Result<Reading> read_all(const std::stop_token& stop) {
    const Result<Found> found = found_ ? *found_ : find();
    FABRICSCOPE_TRY(found);
    found_ = *found;
    // The subnet manager may have given its LID to another.
    auto node = local_->get_subnet(found->place.lid, IB_ATTR_NODE_INFO, 0);
    FABRICSCOPE_TRY(node);
    if (mad_get_field64(node->data(), 0, IB_NODE_GUID_F) != found->place.guid ||
        mad_field(*node, IB_NODE_TYPE_F) != IB_NODE_SWITCH) {
      return fail("LID {} is not that of a switch with the GUID {:#018x}", found->place.lid,
                  found->place.guid);
    }
    // A switch may refuse a port that is not in use; one that refuses many is not answering.
    constexpr uint32_t kMostFailedPorts = 3;
    Reading reading;
    for (unsigned number = 1;
         number <= mad_field(*node, IB_NODE_NPORTS_F) && !stop.stop_requested(); ++number) {
      auto port = read_port(*found, number);
      if (port) {
        reading.ports.push_back(std::move(*port));
      } else if (++reading.errors > kMostFailedPorts) {
        return fail(port.error());
      } else {
        reading.problem = fmt::format("port {}: {}", number, port.error().message);
      }
    }
    return reading;
  }

  SwitchConfig config_;
  std::shared_ptr<MadPort> local_;
  std::optional<Found> found_;
};

}  // namespace

std::unique_ptr<Source> make_infiniband_source(SwitchConfig config) {
  return std::make_unique<InfinibandSource>(std::move(config));
}

}  // namespace fabricscope::agent
