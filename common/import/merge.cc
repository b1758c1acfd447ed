#include "common/import/merge.h"

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/base/text.h"
#include "common/fabric/planes.h"
#include "common/import/cable_matcher.h"
#include "common/import/management.h"
#include "common/import/roles.h"

namespace fabricscope::import {
namespace {

// The range that a topology file allows.
constexpr double kSlowestCableGbps = 0.001;
constexpr double kFastestCableGbps = 100'000;

// Gathers what the listings of each cable say of it.
class CableFacts {
 public:
  CableFacts(const Roster& roster, const PortIndex& ports, const Cabling& cabling, Ledger& ledger)
      : roster_(roster),
        ports_(ports),
        cabling_(cabling),
        ledger_(ledger),
        facts_(cabling.cables.size()) {}

  Result<> gather() {
    for (size_t at = 0; at < roster_.listings.size(); ++at) {
      const uint32_t id = cabling_.of_listing[at];
      if (id == Cabling::kOverruled) continue;
      const Roster::Listing& listing = roster_.listings[at];
      if (!std::exchange(facts_[id].is_listed, true)) order_.push_back(id);
      FABRICSCOPE_TRY(add_address(id, listing, 0));
      FABRICSCOPE_TRY(add_address(id, listing, 1));
      FABRICSCOPE_TRY(add_speed(id, listing));
      FABRICSCOPE_TRY(add_segments(id, listing));
      add_label(id, listing);
      facts_[id].is_circuit |= listing.cable->is_circuit;
    }
    return {};
  }

  void add_cables(Topology& topology, const std::vector<DeviceId>& devices) const {
    for (const uint32_t id : order_) {
      const Facts& facts = facts_[id];
      const Cabling::Cable& cable = cabling_.cables[id];
      const auto port = [&](size_t side) {
        const Survey::End* end = facts.addresses[side].end;
        return Port{devices[cable.devices[side]],
                    std::string(port_name(cable, side)),
                    end != nullptr ? end->address : std::nullopt,
                    false,
                    facts.is_circuit,
                    facts.segments[side]};
      };
      topology.add_cable(port(0), port(1),
                         facts.speed != nullptr ? facts.speed->cable->speed_gbps : std::nullopt,
                         facts.label != nullptr ? facts.label->cable->label : "");
    }
  }

 private:
  struct Addressed {
    const Survey::End* end = nullptr;
    Place place;
  };
  // The first listing to give each.
  struct Facts {
    std::array<Addressed, 2> addresses;
    const Roster::Listing* speed = nullptr;
    const Roster::Listing* label = nullptr;
    std::array<Segment, 2> segments{};
    bool is_circuit = false;
    bool is_listed = false;
  };

  std::string_view port_name(const Cabling::Cable& cable, size_t side) const {
    return cable.ports[side] == PortIndex::kUnnamed ? "" : ports_.names[cable.ports[side]];
  }

  std::string end_name(uint32_t id, size_t side) const {
    const Cabling::Cable& cable = cabling_.cables[id];
    const std::string_view port = port_name(cable, side);
    return fmt::format("{}{}{}", roster_.members[cable.devices[side]].name, port.empty() ? "" : ":",
                       port);
  }

  Result<> add_address(uint32_t id, const Roster::Listing& listing, size_t listed_side) {
    const Survey::End& end = listing.end(listed_side);
    if (!end.address) return {};
    const uint32_t device = listing.devices[listed_side];
    const size_t side = cabling_.cables[id].devices[0] == device ? 0 : 1;
    const auto claim = [&] {
      return fmt::format("{} has the address {}", end_name(id, side), end.address->text());
    };
    Addressed& kept = facts_[id].addresses[side];
    if (kept.end != nullptr) {
      if (kept.end->address == end.address) return {};
      return ledger_.conflict(listing.place, claim(), kept.place,
                              "gives " + kept.end->address->text());
    }
    const auto [owner, fresh] = owners_.try_emplace(end.address->octets, id, side);
    const auto [first, first_side] = owner->second;
    // The ports of one switch share an address when it is a VLAN's or a loopback's.
    if (!fresh && (cabling_.cables[first].devices[first_side] != device ||
                   *roster_.members[device].is_host)) {
      return ledger_.conflict(listing.place, claim(), facts_[first].addresses[first_side].place,
                              "gives it to " + end_name(first, first_side));
    }
    kept = {&end, listing.place};
    return {};
  }

  Result<> add_speed(uint32_t id, const Roster::Listing& listing) {
    const auto speed = listing.cable->speed_gbps;
    // Tools give zero for a port that is down.
    if (!speed || !(*speed >= kSlowestCableGbps && *speed <= kFastestCableGbps)) return {};
    const Roster::Listing*& kept = facts_[id].speed;
    if (kept == nullptr) kept = &listing;
    if (kept->cable->speed_gbps == speed) return {};
    return ledger_.conflict(listing.place,
                            fmt::format("the cable at {} runs at {} Gb/s", end_name(id, 0), *speed),
                            kept->place, fmt::format("gives {} Gb/s", *kept->cable->speed_gbps));
  }

  Result<> add_segments(uint32_t id, const Roster::Listing& listing) {
    for (size_t listed_side = 0; listed_side < 2; ++listed_side) {
      const size_t side = cabling_.cables[id].devices[0] == listing.devices[listed_side] ? 0 : 1;
      const Segment segment = listing.end(listed_side).segment;
      Segment& kept = facts_[id].segments[side];
      if (kept == 0) kept = segment;
      if (segment == 0 || segment == kept) continue;
      return ledger_.refuse(listing.place,
                            end_name(id, side) + " has another segment in an earlier file");
    }
    return {};
  }

  // The two ends of a cable may well be labelled differently, so this refuses nothing.
  void add_label(uint32_t id, const Roster::Listing& listing) {
    const std::string& label = listing.cable->label;
    if (label.empty()) return;
    const Roster::Listing*& kept = facts_[id].label;
    if (kept == nullptr) kept = &listing;
    if (kept->cable->label == label) return;
    ledger_.warn(listing.place,
                 fmt::format("the cable at {} is labelled {}", end_name(id, 0), label), kept->place,
                 "gives " + kept->cable->label);
  }

  const Roster& roster_;
  const PortIndex& ports_;
  const Cabling& cabling_;
  Ledger& ledger_;
  std::vector<Facts> facts_;
  std::vector<uint32_t> order_;
  // The cable and side that first had each address.
  boost::unordered_flat_map<std::array<uint8_t, 16>, std::pair<uint32_t, size_t>> owners_;
};

// Returns, by member, whether it is left out too, for having no other cable.
std::vector<bool> leave_out_management(Roster& roster, const ImportOptions& options,
                                       Ledger& ledger) {
  std::vector<bool> left_out(roster.members.size());
  const size_t cables = mark_management(roster);
  if (cables == 0 || options.keep_management) return left_out;
  std::optional<Place> first;
  for (const Roster::Listing& it : roster.listings) {
    if (!it.is_management) continue;
    left_out[it.devices[0]] = left_out[it.devices[1]] = true;
    if (!first) first = it.place;
  }
  std::erase_if(roster.listings, [](const Roster::Listing& it) { return it.is_management; });
  for (const Roster::Listing& it : roster.listings)
    left_out[it.devices[0]] = left_out[it.devices[1]] = false;
  std::vector<std::string> names;
  for (size_t at = 0; at < left_out.size(); ++at) {
    if (left_out[at]) names.push_back(roster.members[at].name);
  }
  ledger.note(fmt::format("left out {} (the first at {}){}; --keep-management keeps them",
                          count_of(cables, "management link"), ledger.name_of(*first),
                          names.empty() ? "" : ", and with them " + list_of(names)));
  return left_out;
}

void note_inferred_roles(const Roster& roster, const std::vector<uint32_t>& inferred,
                         const std::vector<bool>& left_out, Ledger& ledger) {
  for (const bool is_host : {true, false}) {
    std::vector<std::string> names;
    for (const uint32_t at : inferred) {
      if (!left_out[at] && roster.members[at].is_host == is_host)
        names.push_back(roster.members[at].name);
    }
    if (names.empty()) continue;
    ledger.note(fmt::format(
        "no file gives a role to {}; inferred {} from names and cabling, which {} PATTERN corrects",
        list_of(names), count_of(names.size(), is_host ? "host" : "switch"),
        is_host ? "--switch" : "--host"));
  }
}

tl::unexpected<Error> refuse_for_no_cables(Ledger& ledger) {
  std::vector<std::string> names;
  for (const Source& source : ledger.sources()) names.push_back(source.name);
  std::vector<std::string> reasons = ledger.take_notes();
  std::string message = list_of(names) + ": there is no fabric cable to import";
  for (size_t at = 0; at < std::min<size_t>(reasons.size(), 5); ++at) message += "; " + reasons[at];
  return fail(Error{message});
}

}  // namespace

Result<Imported> merge(std::span<const Source> sources, const ImportOptions& options) {
  Ledger ledger(sources);
  auto roster = draw_up_roster(ledger, options);
  if (!roster) return fail(roster.error());
  const std::vector<uint32_t> inferred = infer_roles(*roster);
  const std::vector<bool> left_out = leave_out_management(*roster, options, ledger);
  if (roster->listings.empty()) return refuse_for_no_cables(ledger);
  note_inferred_roles(*roster, inferred, left_out, ledger);

  const PortIndex ports = index_ports(*roster);
  const auto cabling = match_cables(*roster, ports, ledger);
  if (!cabling) return fail(cabling.error());
  CableFacts facts(*roster, ports, *cabling, ledger);
  FABRICSCOPE_TRY(facts.gather());

  Imported imported;
  std::vector<DeviceId> devices(roster->members.size());
  for (size_t at = 0; at < devices.size(); ++at) {
    const Roster::Member& member = roster->members[at];
    if (!left_out[at])
      devices[at] = imported.topology.add_device(member.name, *member.is_host, member.location,
                                                 Standing::kNamed, member.segment);
  }
  facts.add_cables(imported.topology, devices);
  for (const Source& source : sources) {
    const auto& block = source.survey.segment_block;
    if (!block) continue;
    if (imported.topology.segment_block().value_or(*block) != *block)
      return fail("{}: an earlier file has another srv6_block", source.name);
    imported.topology.set_segment_block(block);
  }
  if (const auto problem = Planes(imported.topology).problem())
    ledger.note("the collector will refuse its segments: " + *problem);
  imported.notes = ledger.take_notes();
  return imported;
}

}  // namespace fabricscope::import
