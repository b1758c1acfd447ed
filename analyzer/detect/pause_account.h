#pragma once

#include "analyzer/counters/pause_trees.h"
#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

// The host if several of its NICs pause, or else the one that does.
Component receiver_of(const Topology& topology, const PauseTree& tree);

// Gives a finding that has its suspects the tree's times and evidence.
void add_tree_evidence(const Topology& topology, const PauseTree& tree, Finding& finding);
// Makes it cover the tree's switches, cables and hosts.
void cover_tree(const Topology& topology, const PauseTree& tree, Finding& finding);
// The origin of one tree is no part of another, though it may be held back by it.
void uncover_origins(std::vector<Finding>& findings);

}  // namespace fabricscope::analyzer
