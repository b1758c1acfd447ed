#include "analyzer/metrics/gauges.h"

#include <cmath>
#include <set>

namespace fabricscope::analyzer {

void Gauges::add(const char* name, const char* help, double value, Scrape::Labels labels) {
  if (!std::isnan(value)) gauges_.push_back({name, help, value, std::move(labels)});
}

void Gauges::describe(Scrape& scrape) const {
  for (const Gauge& it : gauges_) scrape.gauge(it.name, it.help, it.value, it.labels);
}

void add_place(const Topology& topology, Component component, Scrape::Labels& labels) {
  if (component.is_device()) {
    const Device& device = topology.device(DeviceId{component.id});
    labels.add(device.is_host ? "host" : "switch", device.name);
    return;
  }
  bool has_switch = false;
  bool has_host = false;
  for (const PortId end : {PortId{component.id}, far_end(PortId{component.id})}) {
    const Device& device = topology.device(topology.owner(end));
    if (device.is_host) {
      if (!std::exchange(has_host, true)) labels.add("host", device.name);
      continue;
    }
    const bool is_far = std::exchange(has_switch, true);
    labels.add(is_far ? "far_switch" : "switch", device.name);
    labels.add(is_far ? "far_port" : "port", topology.port(end).name);
  }
}

std::vector<uint32_t> greatest_of(std::span<const float> values, size_t most) {
  std::set<std::pair<float, uint32_t>> kept;  // negated, so that the least is last
  for (uint32_t at = 0; at < values.size() && most > 0; ++at) {
    if (std::isnan(values[at])) continue;
    if (kept.size() == most) {
      if (-values[at] >= kept.rbegin()->first) continue;
      kept.erase(std::prev(kept.end()));
    }
    kept.emplace(-values[at], at);
  }
  std::vector<uint32_t> positions;
  positions.reserve(kept.size());
  for (const auto& [value, at] : kept) positions.push_back(at);
  return positions;
}

}  // namespace fabricscope::analyzer
