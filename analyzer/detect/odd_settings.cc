#include "analyzer/detect/odd_settings.h"

#include <algorithm>

#include <fmt/format.h>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr uint32_t kFewestPeersAgreeing = 3;

// What one NIC has, and the name of those that should have the same.
struct NicSetting {
  std::string peers;
  std::string value;
};

struct SettingKind {
  const char* name;
  const char* severity;
  const char* consequence;
  std::optional<NicSetting> (*read)(const Evidence&, PortId);
};

std::string peers_by_name(const Evidence& evidence, PortId nic) {
  return fmt::format("{} {}", evidence.nic(nic).peer_group, evidence.topology().port(nic).name);
}

std::optional<NicSetting> read_pfc(const Evidence& evidence, PortId nic) {
  const PortHistory* history = evidence.ports().find(nic);
  const auto mask = history == nullptr ? std::nullopt : history->level(Metric::PFC_PRIORITIES);
  if (!mask || !evidence.nic(nic).open) return std::nullopt;
  const auto bits = static_cast<uint32_t>(std::clamp(*mask, 0.0, 255.0));
  std::vector<uint32_t> priorities;
  for (uint32_t priority = 0; bits >> priority != 0; ++priority) {
    if ((bits >> priority & 1) != 0) priorities.push_back(priority);
  }
  return NicSetting{peers_by_name(evidence, nic),
                    bits == 0 ? "none" : fmt::format("{}", fmt::join(priorities, ","))};
}

std::optional<NicSetting> read_traffic_class(const Evidence& evidence, PortId nic) {
  if (!evidence.nic(nic).open) return std::nullopt;
  return NicSetting{peers_by_name(evidence, nic), std::to_string(evidence.nic(nic).traffic_class)};
}

std::optional<NicSetting> read_firmware(const Evidence& evidence, PortId nic) {
  const PortHistory* history = evidence.ports().find(nic);
  if (history == nullptr || history->facts().firmware().empty()) return std::nullopt;
  const wire::PortFacts& facts = history->facts();
  return NicSetting{facts.model().empty()
                        ? facts.driver() + " " + evidence.topology().port(nic).name
                        : facts.model(),
                    printable(facts.firmware())};
}

// The gravest first.
constexpr std::array kSettingKinds = {
    SettingKind{
        "PFC priorities", "ticket",
        "Without PFC on the jobs' priority, it drops packets under load that its peers would not.",
        read_pfc},
    SettingKind{"traffic class", "ticket",
                "In another class, its traffic takes other queues, which may be lossy or starved.",
                read_traffic_class},
    SettingKind{"firmware", "info", "Congestion control and link training differ between releases.",
                read_firmware},
};

struct Oddity {
  const SettingKind* kind;
  PortId nic;
  std::string value;
  std::string usual;
};
using OdditiesByHost = std::map<DeviceId, std::vector<Oddity>>;

OdditiesByHost find_oddities(const Evidence& evidence, const SettingKind& kind,
                             const OddSettingsOptions& options, const std::set<std::string>& open) {
  std::map<std::string, std::map<std::string, std::vector<PortId>>> nics;  // by peers, then value
  for (const PortId nic : evidence.topology().nics()) {
    if (const auto setting = kind.read(evidence, nic))
      nics[setting->peers][setting->value].push_back(nic);
  }
  OdditiesByHost odd;
  for (const auto& [peers, by_value] : nics) {
    double all = 0;
    for (const auto& [value, having] : by_value) all += static_cast<double>(having.size());
    const auto usual = std::max_element(
        by_value.begin(), by_value.end(),
        [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });
    if (usual->second.size() < kFewestPeersAgreeing ||
        static_cast<double>(usual->second.size()) < options.least_agreement * all)
      continue;
    for (const auto& [value, having] : by_value) {
      if (value == usual->first) continue;
      for (const PortId nic : having)
        odd[evidence.topology().owner(nic)].push_back({&kind, nic, value, usual->first});
    }
  }
  if (odd.size() > options.most_hosts) {
    std::erase_if(odd, [&](const auto& it) {
      return !open.contains(evidence.topology().device(it.first).name);
    });
  }
  return odd;
}

Finding describe_oddities(const Topology& topology, DeviceId host,
                          std::span<const Oddity> oddities) {
  const std::string& name = topology.device(host).name;
  std::vector<std::string> settings;
  std::string consequences;
  // NICs that differ alike share a line.
  std::map<std::tuple<const SettingKind*, std::string, std::string>, std::vector<std::string>>
      lines;
  for (const Oddity& it : oddities) {
    lines[{it.kind, it.value, it.usual}].push_back(topology.port(it.nic).name);
    if (!settings.empty() && settings.back() == it.kind->name) continue;
    settings.emplace_back(it.kind->name);
    consequences += fmt::format(" {}", it.kind->consequence);
  }
  Finding finding;
  finding.add_suspect(topology, Component::device(topology, host), 1);
  finding.describe("misconfiguration", oddities[0].kind->severity,
                   fmt::format("{} differs from its peers in {}", name, list_of(settings)),
                   fmt::format("Leave the hardware alone, and set {} up as its peers are.{}", name,
                               consequences));
  for (const auto& [line, nics] : lines) {
    const auto& [kind, value, usual] = line;
    finding.add_evidence("setting", fmt::format("On {}: {} {}, and its peers have {}.",
                                                list_of(nics, 8), kind->name, value, usual));
  }
  return finding;
}

}  // namespace

void OddSettingsDetector::recall(const Evidence& /*evidence*/, const Memory& memory) {
  open_ = memory.open_subjects(name());
}

std::vector<Finding> OddSettingsDetector::detect(const Evidence& evidence) {
  const std::tuple changes(evidence.generation(), evidence.nic_changes(),
                           evidence.ports().setting_changes());
  if (std::exchange(changes_, changes) != changes) {
    OdditiesByHost all;
    for (const SettingKind& kind : kSettingKinds) {
      for (const auto& [host, own] : find_oddities(evidence, kind, options_, open_))
        all[host].insert(all[host].end(), own.begin(), own.end());
    }
    findings_.clear();
    for (const auto& [host, own] : all)
      findings_.push_back(describe_oddities(evidence.topology(), host, own));
  }
  for (Finding& it : findings_) {
    it.seen = {evidence.now(), evidence.now()};
    it.confirm_for = options_.settle_for;
  }
  return findings_;
}

std::optional<std::string> OddSettingsDetector::recovered(const Evidence& evidence,
                                                          stored::Tracked& tracked) const {
  const auto host = first_suspect(evidence.topology(), tracked.incident());
  if (!host) return "its suspect is no longer in the topology";
  const std::vector<PortId> nics = host->ports(evidence.topology());
  const bool probing = std::any_of(nics.begin(), nics.end(), [&](PortId nic) {
    return evidence.nic(nic).open && evidence.is_attended(nic);
  });
  if (!probing || evidence.now() - from_micros(tracked.last_found_us()) < options_.settle_for)
    return std::nullopt;
  return "it is no longer the odd one out";
}

}  // namespace fabricscope::analyzer
