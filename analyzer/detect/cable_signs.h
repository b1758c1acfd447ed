#pragma once

#include "analyzer/counters/damage.h"
#include "analyzer/detect/detector.h"

// What the two ends of a link have counted, in words for an incident.
namespace fabricscope::analyzer {

// The errors by counter, then the lane and the light where they are known.
void add_damage_evidence(const Evidence& evidence, LinkId link, const Damage& damage,
                         Finding& finding);
void add_signal_evidence(const Evidence& evidence, LinkId link, Finding& finding);
// Which part to clean or replace first, as the light at the two ends suggests.
std::string cable_advice(const Evidence& evidence, LinkId link);

// What shows that the sender's queue is full, such as "ran at 97% of its speed"; empty if nothing.
std::vector<std::string> signs_of_a_queue(const Evidence& evidence, LinkId link, Interval interval);
void add_queue_evidence(const Evidence& evidence, LinkId link, const Count& discards,
                        Finding& finding);
std::string queue_advice(const Topology& topology, LinkId link);

// For a switch port that discards what arrives.
std::string ingress_advice(const std::string& name);
// For a NIC, or the NICs of a host, that cannot take what arrives.
std::string receiver_advice(const std::string& name);

}  // namespace fabricscope::analyzer
