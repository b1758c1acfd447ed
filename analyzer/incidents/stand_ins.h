#pragma once

#include <vector>

#include "analyzer/detect/detector.h"

// Detectors take every device of the topology for a switch, and every link for a cable. Where
// discovery has had to put a stand-in, this makes their findings say what is really known.
namespace fabricscope::analyzer {

// Findings of one kind on most of a group's links to other groups become one, at that group.
void join_at_groups(const Topology& topology, std::vector<Finding>& findings);

// A link between a NIC and a stand-in becomes that NIC, and the advice one that a tenant can
// follow. The subjects stay as they are.
void retell_for_stand_ins(const Topology& topology, Finding& finding);

// Says so, if the names of its first suspect are only addresses.
void note_address_names(const Topology& topology, Finding& finding);

}  // namespace fabricscope::analyzer
