#include "analyzer/ticket/ends.h"

#include <algorithm>

#include "analyzer/detect/detector.h"
#include "common/base/timestamp.h"
#include "common/fabric/provisional.h"

namespace fabricscope::ticket {
namespace {

constexpr size_t kMostNicsOfAHost = 32;

// In `form`, '#' is any hexadecimal digit.
bool has_form(std::string_view text, std::string_view form) {
  return std::equal(text.begin(), text.end(), form.begin(), form.end(), [](char it, char wanted) {
    return wanted == '#' ? std::isxdigit(static_cast<unsigned char>(it)) != 0 : it == wanted;
  });
}

void read_device(const analyzer::Evidence& evidence, DeviceId id, api::TicketEnd& end) {
  const Device& device = evidence.topology().device(id);
  const char* unless_host = device.is_stand_in() ? "unseen" : "switch";
  end.set_role(device.is_host ? "host" : unless_host);
  end.set_rack(device.location.rack);
  end.set_position(device.location.position);
  end.set_made_up_name(device.standing == Standing::kTraced);
  if (!device.is_host && has_form(device.name, "S-################"))
    end.set_guid("0x" + device.name.substr(2));
  if (const analyzer::AgentHistory* agent = evidence.agent_on(id))
    *end.mutable_placement() = agent->registration.labels();
}

void read_port(const analyzer::Evidence& evidence, PortId port, api::TicketEnd& end) {
  const Topology& topology = evidence.topology();
  end.set_far_end(topology.port_name(far_end(port)));
  if (is_unseen(end)) return;
  end.set_cable_label(std::string(topology.label(port)));
  end.set_made_up_name(has_made_up_name(topology, port) || !topology.has_name(port));
  if (const auto speed = topology.speed_gbps(port)) end.set_speed_gbps(*speed);
  if (const auto& address = topology.port(port).address) end.set_address(address->text());
  if (const analyzer::PortHistory* history = evidence.ports().find(port)) {
    end.set_transceiver(history->facts().transceiver());
    end.set_model(history->facts().model());
    end.set_firmware(history->facts().firmware());
    // What was last read of a port that is no longer read may have been replaced since.
    if (evidence.ports().current(port) == nullptr)
      *end.mutable_as_of() = to_timestamp(history->read_at());
  }
  const wire::Nic* nic = topology.is_nic(port) ? evidence.registered(port) : nullptr;
  if (nic == nullptr) return;
  for (const std::string& alias : nic->aliases()) {
    if (has_form(alias, "##:##:##:##:##:##")) end.set_mac(alias);
    if (has_form(alias, "0x################")) end.set_guid(alias);
  }
}

}  // namespace

std::string name_of(const api::TicketEnd& end) {
  return end.port().empty() ? end.device() : end.device() + ":" + end.port();
}

std::vector<std::string> ends_named_by(const api::Suspect& suspect) {
  if (suspect.type() == "job") return {};
  const std::string& name = suspect.name();
  const size_t arrow = name.find("->");
  if (suspect.type() != "link" || arrow == std::string::npos) return {name};
  return {name.substr(0, std::min(arrow, name.find("<->"))), name.substr(arrow + 2)};
}

std::vector<std::string> ends_around(const Topology& topology, const api::Suspect& suspect) {
  std::vector<std::string> names = ends_named_by(suspect);
  if (suspect.type() == "nic") {
    if (const auto port = topology.find_port(suspect.name()))
      names.push_back(topology.port_name(far_end(*port)));
  }
  const auto host = suspect.type() == "host" ? topology.find_device(suspect.name()) : std::nullopt;
  if (!host) return names;
  for (const PortId port : topology.device(*host).ports) {
    if (names.size() <= kMostNicsOfAHost) names.push_back(topology.port_name(port));
  }
  return names;
}

std::vector<std::string> flow_ends(const api::Incident& incident) {
  constexpr std::string_view kFrom = "From ";
  constexpr std::string_view kTo = " to ";
  std::vector<std::string> names;
  if (!incident.suspects(0).has_link() && !analyzer::has_evidence(incident, "stand_in"))
    return names;
  for (const api::Evidence& it : incident.evidence()) {
    if (it.type() != "flow" || !it.text().starts_with(kFrom)) continue;
    const std::string& text = it.text();
    const size_t to = text.find(kTo, text.find(':'));
    const size_t stop = std::min(text.rfind(", source port "), text.rfind(": "));
    if (to == std::string::npos || stop < to + kTo.size()) continue;
    for (std::string name : {text.substr(kFrom.size(), to - kFrom.size()),
                             text.substr(to + kTo.size(), stop - to - kTo.size())}) {
      if (std::count(names.begin(), names.end(), name) == 0) names.push_back(std::move(name));
    }
  }
  return names;
}

std::optional<api::TicketEnd> read_end(const analyzer::Evidence& evidence,
                                       const std::string& name) {
  api::TicketEnd end = end_known_by_name(name);
  const auto device = evidence.topology().find_device(end.device());
  const auto port = device ? evidence.topology().find_port(*device, end.port()) : std::nullopt;
  if (!device || (!port && !end.port().empty())) return std::nullopt;
  end.set_source("present");
  *end.mutable_as_of() = to_timestamp(evidence.now());
  read_device(evidence, *device, end);
  if (port) read_port(evidence, *port, end);
  return end;
}

api::TicketEnd end_known_by_name(const std::string& name) {
  api::TicketEnd end;
  const size_t colon = name.find(':');
  end.set_device(name.substr(0, colon));
  if (colon != std::string::npos) end.set_port(name.substr(colon + 1));
  end.set_role("unknown");
  end.set_source("name");
  return end;
}

}  // namespace fabricscope::ticket
