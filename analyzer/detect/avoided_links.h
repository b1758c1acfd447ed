#pragma once

#include <map>
#include <set>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// A link between switches that routing has taken out of use.
struct AvoidedLink {
  LinkId link;
  Time since;
  uint32_t detours = 0;  // legs traced since then that could have taken it, and did not
  double expected = 0;   // how many of them hashing would have sent across it
};

// Switches that leave working links unused, so that traces cannot tell a drain from their hash.
using StarvingSwitches = std::set<DeviceId>;
// The suspects of a hash_polarization, but for leaves: no choice comes before theirs.
void add_starving_switches(const Topology& topology, const api::Incident& incident,
                           StarvingSwitches& starving);

// The links that legs have left, and that too many fresh traces have gone round for chance: by
// `margin` nats, plus the logarithm of the number of links.
std::vector<AvoidedLink> find_avoided_links(const Evidence& evidence,
                                            const StarvingSwitches& starving, double margin);

// Each with the word for it: drained, disabled or down.
using LinksOutOfUse = std::map<LinkId, const char*>;
LinksOutOfUse find_links_out_of_use(const Evidence& evidence, const StarvingSwitches& starving);

// Whether a leg of a present flow was traced across the link at that time or later.
bool is_traced_since(const Evidence& evidence, LinkId link, Time since);

}  // namespace fabricscope::analyzer
