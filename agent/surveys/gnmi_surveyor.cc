#include "agent/surveys/gnmi_surveyor.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace fabricscope::agent {
namespace {
namespace lldp_leaves {

constexpr Duration kFirstSampleWithin = 30s;
constexpr Duration kShunRefusedFor = 5min;
// A switch that makes names up must not use up the memory.
constexpr size_t kMostRows = 16'384;
constexpr size_t kLongestText = 255;

// gRPC's UNKNOWN, INVALID_ARGUMENT, NOT_FOUND, PERMISSION_DENIED and UNIMPLEMENTED.
bool is_refusal(int status) {
  constexpr std::array kRefusals = {2, 3, 5, 7, 12};
  return std::ranges::count(kRefusals, status) > 0;
}

// An identity may carry its module's name.
std::string_view bare(std::string_view identity) {
  return identity.substr(identity.rfind(':') + 1);
}

std::string text_of(const GnmiWalker::Make& make) {
  const auto field = make();
  return field ? field->text().substr(0, kLongestText) : "";
}

// `path` is what follows the neighbour's id.
void set_openconfig(LldpNeighbor& neighbour, std::span<const std::string_view> path,
                    const std::string& text) {
  // In the order of LLDP's numbers, from 1.
  constexpr std::array<std::string_view, 7> kSubtypes = {
      "INTERFACE_ALIAS", "PORT_COMPONENT",   "MAC_ADDRESS", "NETWORK_ADDRESS",
      "INTERFACE_NAME",  "AGENT_CIRCUIT_ID", "LOCAL"};
  const std::string_view leaf = path.back();
  if (path.size() == 5 && path[0] == "capabilities" && leaf == "enabled" && text == "true") {
    const std::string_view name = bare(path[2]);
    neighbour.chassis.forwards |= name == "MAC_BRIDGE" || name == "ROUTER";
    neighbour.chassis.is_station |= name == "STATION_ONLY";
  }
  if (path.size() != 2 || path[0] != "state") return;
  if (leaf == "system-name") neighbour.chassis.name = text;
  if (leaf == "system-description") neighbour.chassis.description = text;
  if (leaf == "port-description") neighbour.port_description = text;
  if (leaf == "port-id") neighbour.port_id = text;
  if (leaf == "port-id-type") {
    set_port_id(neighbour, 1 + std::ranges::find(kSubtypes, bare(text)) - kSubtypes.begin(),
                std::string(neighbour.port_id));
  }
}

void set_sonic(LldpNeighbor& neighbour, std::string_view leaf, const std::string& text) {
  if (leaf == "lldp_rem_sys_name") neighbour.chassis.name = text;
  if (leaf == "lldp_rem_sys_desc") neighbour.chassis.description = text;
  if (leaf == "lldp_rem_port_desc") neighbour.port_description = text;
  if (leaf == "lldp_rem_port_id") neighbour.port_id = text;
  // "7", and two bytes such as "28 00".
  uint8_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, 16);
  if (leaf == "lldp_rem_port_id_subtype")
    set_port_id(neighbour, number, std::string(neighbour.port_id));
  if (leaf == "lldp_rem_sys_cap_enabled") set_capabilities(neighbour, number);
}

}  // namespace lldp_leaves
}  // namespace

GnmiSurveyor::GnmiSurveyor(std::shared_ptr<const Profile> profile, Streams streams)
    : profile_(std::move(profile)),
      streams_(std::move(streams)),
      walker_({"name", "id", "index", "ip"}, *this),
      tables_(profile_->survey.size()),
      shunned_until_(tables_.size()),
      first_stream_(streams_.first_stream) {}

void GnmiSurveyor::begin(Moment now) {
  // The last survey's streams may not have ended yet.
  first_stream_ += parts_.size();
  parts_.assign(profile_->survey.size(), {});
  if (parts_.empty()) return;
  began_at_ = now;
  for (size_t at = 0; at < parts_.size(); ++at) {
    if (now < shunned_until_[at]) {
      parts_[at].state = Part::State::kShunned;
    } else {
      streams_.open(first_stream_ + at, profile_->survey[at]);
    }
  }
}

GnmiSurveyor::Part* GnmiSurveyor::open_part(size_t stream) {
  if (!is_busy() || stream < first_stream_) return nullptr;
  Part& part = parts_.at(stream - first_stream_);
  return part.state == Part::State::kOpen ? &part : nullptr;
}

void GnmiSurveyor::close(size_t stream, Part& part, Part::State state) {
  part.state = state;
  streams_.cancel(stream);
}

void GnmiSurveyor::on_message(size_t stream, const gnmi::SubscribeResponse* response) {
  part_ = open_part(stream);
  if (part_ == nullptr) return;
  spoilt_ = response == nullptr;
  if (response != nullptr) walker_.walk(response->update());
  if (spoilt_) {
    close(stream, *part_, Part::State::kFailed);
  } else if (response != nullptr && response->sync_response()) {
    close(stream, *part_, Part::State::kWhole);
  }
}

void GnmiSurveyor::on_end(size_t stream, int status) {
  if (Part* part = open_part(stream))
    part->state = lldp_leaves::is_refusal(status) ? Part::State::kRefused : Part::State::kFailed;
}

LldpNeighbor* GnmiSurveyor::neighbour(std::string_view port, std::string_view id) {
  spoilt_ |= part_->heard.size() == lldp_leaves::kMostRows ||
             std::max(port.size(), id.size()) > lldp_leaves::kLongestText;
  return spoilt_ ? nullptr : &part_->heard[{std::string(port), std::string(id)}];
}

void GnmiSurveyor::take_address(std::string_view port, std::string_view address) {
  spoilt_ |=
      part_->addresses.size() == lldp_leaves::kMostRows || port.size() > lldp_leaves::kLongestText;
  const auto parsed = IpAddress::parse(address.substr(0, address.find('/')));
  if (parsed && !spoilt_) part_->addresses.emplace(port, *parsed);
}

void GnmiSurveyor::take_leaf(Path path, const GnmiWalker::Make& make, bool /*first*/) {
  if (path.size() > 7 && path[0] == "lldp" && path[5] == "neighbor") {
    // lldp/interfaces/interface/PORT/neighbors/neighbor/ID/...
    if (LldpNeighbor* it = neighbour(path[3], path[6]))
      lldp_leaves::set_openconfig(*it, path.subspan(7), lldp_leaves::text_of(make));
  } else if (path.size() > 3 && path[0] == "interfaces") {
    // interfaces/interface/PORT/.../addresses/address/IP/...
    const auto list = std::find(path.begin() + 3, path.end(), "addresses");
    if (path.end() - list > 2) take_address(path[2], list[2]);
  } else if (path.size() == 3 && path[0] == "LLDP_ENTRY_TABLE") {
    if (LldpNeighbor* it = neighbour(path[1], ""))
      lldp_leaves::set_sonic(*it, path[2], lldp_leaves::text_of(make));
  } else if (path.size() == 3 && path[0] == "INTF_TABLE") {
    // The key is "PORT", or "PORT:IP/LENGTH".
    if (const size_t colon = path[1].find(':'); colon != std::string_view::npos)
      take_address(path[1].substr(0, colon), path[1].substr(colon + 1));
  }
}

std::optional<Findings> GnmiSurveyor::finish(Moment now) {
  const auto is_open = [](const Part& it) { return it.state == Part::State::kOpen; };
  if (!began_at_ ||
      (std::ranges::any_of(parts_, is_open) && now - *began_at_ < lldp_leaves::kFirstSampleWithin))
    return std::nullopt;
  began_at_.reset();
  Findings findings;
  bool usable = true;
  for (size_t at = 0; at < parts_.size(); ++at) {
    Part part = std::exchange(parts_[at], {});
    if (is_open(part)) close(first_stream_ + at, part, Part::State::kFailed);
    if (part.state == Part::State::kRefused) {
      const bool gone = tables_[at].missing(now);
      if (gone) shunned_until_[at] = now + lldp_leaves::kShunRefusedFor;
      usable &= gone;
    }
    if (part.state == Part::State::kFailed) usable &= tables_[at].failed(now);
    if (part.state != Part::State::kWhole) continue;
    tables_[at].succeeded(!part.heard.empty() || !part.addresses.empty());
    for (auto& [key, it] : part.heard) findings[key.first].heard.push_back(std::move(it));
    for (const auto& [port, address] : part.addresses) findings[port].addresses.insert(address);
  }
  if (!usable) return std::nullopt;
  return findings;
}

}  // namespace fabricscope::agent
