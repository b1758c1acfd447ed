#include "collector/config.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// From a packet's header to the largest jumbo frame.
constexpr int64_t kSmallestProbe = 96;
constexpr int64_t kLargestProbe = 9216;
constexpr size_t kMostSizes = 8;
constexpr size_t kMostTrafficClasses = 4;

std::vector<uint32_t> read_sizes(const YamlValue& list) {
  std::vector<uint32_t> sizes;
  for (const YamlValue& size : list.items("a size other than 'mtu'")) {
    sizes.push_back(size.text() == "mtu"
                        ? 0
                        : static_cast<uint32_t>(size.integer(kSmallestProbe, kLargestProbe)));
  }
  if (sizes.empty() || sizes.size() > kMostSizes) {
    list.refuse(fmt::format("'sizes' must list from 1 to {} sizes", kMostSizes));
  }
  return sizes;
}

std::vector<uint32_t> read_traffic_classes(const YamlValue& list) {
  std::vector<uint32_t> classes;
  for (const YamlValue& item : list.items("a traffic class")) {
    const auto value = static_cast<uint32_t>(item.integer(0, 255));
    if (std::count(classes.begin(), classes.end(), value) > 0) {
      item.refuse(fmt::format("traffic class {} is listed twice", value));
    }
    classes.push_back(value);
  }
  if (classes.size() > kMostTrafficClasses) {
    list.refuse(fmt::format("'traffic_classes' may list {} at most", kMostTrafficClasses));
  }
  return classes;
}

void read_probes(const YamlValue& section, ProbeOptions& probes) {
  section.expect_keys({"rate_per_nic", "flows_per_nic", "timeout_ms", "sizes", "burst_rate_per_nic",
                       "traffic_classes"});
  if (const auto rate = section.find("rate_per_nic")) {
    probes.rate_per_nic = static_cast<uint32_t>(rate->integer(1, 1000));
  }
  if (const auto rate = section.find("burst_rate_per_nic")) {
    probes.burst_rate_per_nic = static_cast<uint32_t>(rate->integer(0, 1000));
  }
  if (const auto flows = section.find("flows_per_nic")) {
    probes.flows_per_nic = static_cast<uint32_t>(flows->integer(2, 64));
  }
  if (const auto timeout = section.find("timeout_ms")) {
    probes.timeout = std::chrono::milliseconds(timeout->integer(200, 5000));
  }
  if (const auto sizes = section.find("sizes")) probes.sizes = read_sizes(*sizes);
  if (const auto classes = section.find("traffic_classes")) {
    probes.traffic_classes = read_traffic_classes(*classes);
  }
  // Any slower, and a dead flow would not be known for one while its evidence is still current.
  constexpr uint32_t kLongestIntervalSeconds = 4;
  if (probes.flows_per_nic > probes.rate_per_nic * kLongestIntervalSeconds) {
    section.refuse(fmt::format(
        "{} probes a second over {} flows is less than one per flow in {} s; raise rate_per_nic or "
        "lower flows_per_nic",
        probes.rate_per_nic, probes.flows_per_nic, kLongestIntervalSeconds));
  }
}

}  // namespace

Program describe_program(Config& config) {
  const auto retention = [&config](const YamlValue& value) {
    config.retention = std::chrono::hours(value.integer(1, 8760));
  };
  return {
      .name = "fabricscope-collector",
      .description = "Plans the agents' probes, and keeps what they report in the evidence log.",
      .default_port = 7410,
      .settings = {
          path_setting("topology", config.topology, "FILE",
                       "The fabric's devices and links; without it they are discovered"),
          yaml_setting("retention_hours", retention),
          yaml_setting("probes",
                       [&config](const YamlValue& it) { read_probes(it, config.probes); }),
      }};
}

}  // namespace fabricscope::collector
