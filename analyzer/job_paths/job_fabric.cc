#include "analyzer/job_paths/job_fabric.h"

namespace fabricscope::analyzer {

JobFabric::JobFabric() = default;
JobFabric::~JobFabric() = default;
void JobFabric::update(const Evidence&, double, std::span<const stored::Tracked>) {}
void JobFabric::add_affected_jobs(const Evidence&, api::Incident&) const {}
std::vector<std::vector<FlowSlot>> JobFabric::ask(const Evidence&, wire::ProbeRequest&) {
  return {};
}
const api::JobNetwork& JobFabric::network_of(const LiveJob&) const {
  return api::JobNetwork::default_instance();
}

}  // namespace fabricscope::analyzer
