#pragma once

#include <span>

#include "analyzer/localize/component.h"
#include "common/daemon/metrics.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// By severity, and otherwise in the order given.
std::vector<const api::Incident*> gravest_incidents(std::span<const api::Incident> open,
                                                    size_t most);
// Nothing for a job, or for what the topology lacks.
std::optional<Component> first_suspect_of(const Topology& topology, const api::Incident& incident);

// Counts them all, and gives the gravest `most` series of their own.
void describe_incidents(const Topology& topology, std::span<const api::Incident> open, size_t most,
                        Scrape& scrape);

}  // namespace fabricscope::analyzer
