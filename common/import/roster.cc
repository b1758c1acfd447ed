#include "common/import/roster.h"

#include <fnmatch.h>

#include <algorithm>

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/base/text.h"

namespace fabricscope::import {
namespace {

std::string folded_name(std::string_view name) {
  if (name.size() > 1 && name.ends_with('.')) name.remove_suffix(1);
  std::string folded(name);
  for (char& c : folded) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return folded;
}

// A short name matches an agent in any domain, and host names are mostly in lower case.
bool is_better_device_name(std::string_view name, std::string_view than) {
  const auto rank = [](std::string_view it) {
    return std::pair(it.size(), std::count_if(it.begin(), it.end(),
                                              [](unsigned char c) { return std::isupper(c); }));
  };
  return rank(name) < rank(than);
}

const char* role_word(bool is_host) { return is_host ? "host" : "switch"; }

class RosterBuilder {
 public:
  RosterBuilder(Ledger& ledger, const ImportOptions& options)
      : ledger_(ledger), options_(options) {}

  Result<Roster> build() && {
    const auto sources = ledger_.sources();
    size_t listings = 0;
    for (const Source& source : sources) listings += source.survey.cables.size();
    roster_.listings.reserve(listings);
    for (uint32_t source = 0; source < sources.size(); ++source) collect_domains(source);
    for (uint32_t source = 0; source < sources.size(); ++source) {
      std::vector<uint32_t> members;
      for (const Survey::Device& device : sources[source].survey.devices) {
        const auto member = add_device(device, {source, device.line});
        if (!member) return fail(member.error());
        members.push_back(*member);
      }
      for (const Survey::Cable& cable : sources[source].survey.cables) {
        FABRICSCOPE_TRY(add_listing({&cable,
                                     {members[cable.a.device], members[cable.b.device]},
                                     {source, cable.line},
                                     sources[source].is_topology}));
      }
    }
    for (const auto* patterns : {&options_.hosts, &options_.switches}) {
      for (const std::string& pattern : *patterns) {
        if (!matched_.contains(&pattern)) return fail("no device's name matches '{}'", pattern);
      }
    }
    return std::move(roster_);
  }

 private:
  struct FullName {
    std::string folded;
    Place place;
  };
  // Who first said each thing of a member.
  struct Origins {
    Place name, role, rack, position;
    bool role_is_forced = false;
  };

  // Two full names are enough to show that a short one is ambiguous.
  void collect_domains(uint32_t source) {
    for (const Survey::Device& device : ledger_.sources()[source].survey.devices) {
      const std::string folded = folded_name(device.name);
      const std::string_view short_name = name_before_domain(folded);
      if (short_name.size() == folded.size()) continue;
      auto& known = full_names_[std::string(short_name)];
      if (known.empty() || (known.size() == 1 && known[0].folded != folded))
        known.push_back({folded, {source, device.line}});
    }
  }

  Result<uint32_t> add_device(const Survey::Device& device, Place place) {
    if (const auto problem = device_name_problem(device.name))
      return ledger_.refuse(place,
                            fmt::format("the device name '{:.80}' {}", device.name, *problem));
    std::string key = folded_name(device.name);
    if (const auto full = full_names_.find(key); full != full_names_.end()) {
      const auto& names = full->second;
      if (names.size() > 1) {
        return ledger_.refuse(
            place, fmt::format("{} may be {} ({}) or {} ({}); write its domain", device.name,
                               names[0].folded, ledger_.name_of(names[0].place), names[1].folded,
                               ledger_.name_of(names[1].place)));
      }
      key = names[0].folded;
    }
    const auto [found, fresh] = by_key_.try_emplace(key, static_cast<uint32_t>(by_key_.size()));
    const uint32_t at = found->second;
    if (fresh) {
      roster_.members.push_back({device.name});
      origins_.push_back({place});
      FABRICSCOPE_TRY(force_role(key, at));
    }
    Roster::Member& member = roster_.members[at];
    Origins& origins = origins_[at];
    if (origins.name.source == place.source && is_better_device_name(device.name, member.name))
      member.name = device.name;
    FABRICSCOPE_TRY(add_role(at, device.is_host, place));
    FABRICSCOPE_TRY(add_whereabouts(member.name, "rack", device.location.rack, place,
                                    member.location.rack, origins.rack));
    FABRICSCOPE_TRY(add_whereabouts(member.name, "position", device.location.position, place,
                                    member.location.position, origins.position));
    if (member.segment == 0) member.segment = device.segment;
    if (device.segment != 0 && device.segment != member.segment)
      return ledger_.refuse(place, member.name + " has another segment in an earlier file");
    return at;
  }

  Result<> force_role(const std::string& name, uint32_t at) {
    const std::string short_name(name_before_domain(name));
    const auto matches = [&](const std::vector<std::string>& patterns) {
      bool any = false;
      for (const std::string& pattern : patterns) {
        if (::fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0 ||
            ::fnmatch(pattern.c_str(), short_name.c_str(), FNM_CASEFOLD) == 0)
          any = matched_[&pattern] = true;
      }
      return any;
    };
    const bool is_host = matches(options_.hosts);
    const bool is_switch = matches(options_.switches);
    if (is_host && is_switch) return fail("{} matches both --host and --switch", name);
    origins_[at].role_is_forced = is_host || is_switch;
    if (is_host || is_switch) roster_.members[at].is_host = is_host;
    return {};
  }

  Result<> add_role(uint32_t at, std::optional<bool> is_host, Place place) {
    Roster::Member& member = roster_.members[at];
    if (!is_host || origins_[at].role_is_forced || member.is_host == is_host) return {};
    if (member.is_host) {
      return ledger_.conflict(place, fmt::format("{} is a {}", member.name, role_word(*is_host)),
                              origins_[at].role,
                              fmt::format("makes it a {}", role_word(*member.is_host)));
    }
    member.is_host = is_host;
    origins_[at].role = place;
    return {};
  }

  // No diagnosis rests on these, so a disagreement refuses nothing.
  Result<> add_whereabouts(const std::string& device, const char* what, const std::string& text,
                           Place place, std::string& kept, Place& origin) {
    if (text.empty()) return {};
    if (const auto problem = free_text_problem(text))
      return ledger_.refuse(place, fmt::format("the {} of {} {}", what, device, *problem));
    if (kept.empty()) {
      kept = text;
      origin = place;
    } else if (folded_name(kept) != folded_name(text)) {
      ledger_.warn(place, fmt::format("{} has the {} {}", device, what, text), origin,
                   "gives " + kept);
    }
    return {};
  }

  Result<> add_listing(const Roster::Listing& listing) {
    if (const auto problem = free_text_problem(listing.cable->label))
      return ledger_.refuse(listing.place, "the cable's label " + *problem);
    for (const size_t side : {0, 1}) {
      const std::string& port = listing.end(side).port;
      if (port.empty()) continue;
      if (const auto problem = port.starts_with('?') ? "begins with '?'" : port_name_problem(port))
        return ledger_.refuse(listing.place,
                              fmt::format("the port name '{:.80}' {}", port, *problem));
    }
    if (listing.devices[0] != listing.devices[1]) {
      roster_.listings.push_back(listing);
    } else if (!std::exchange(looped_[listing.devices[0]], true)) {
      ledger_.note(fmt::format("{}: left out what joins {} to itself",
                               ledger_.name_of(listing.place),
                               roster_.members[listing.devices[0]].name));
    }
    return {};
  }

  Ledger& ledger_;
  const ImportOptions& options_;
  Roster roster_;
  std::vector<Origins> origins_;
  boost::unordered_flat_map<std::string, std::vector<FullName>> full_names_;  // by short name
  boost::unordered_flat_map<std::string, uint32_t> by_key_;
  boost::unordered_flat_map<const std::string*, bool> matched_;
  boost::unordered_flat_map<uint32_t, bool> looped_;
};

}  // namespace

Result<Roster> draw_up_roster(Ledger& ledger, const ImportOptions& options) {
  return RosterBuilder(ledger, options).build();
}

}  // namespace fabricscope::import
