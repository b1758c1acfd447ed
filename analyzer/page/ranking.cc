#include "analyzer/page/ranking.h"

#include <algorithm>

namespace fabricscope::page {

void sort_gravest_first(std::vector<api::Incident>& incidents) {
  const auto gravity = [](const api::Incident& it) {
    const api::Impact& impact = it.impact();
    return std::tuple(it.severity() == "page", it.severity() == "ticket", !it.has_silenced_by(),
                      impact.job_hosts(), impact.jobs_hurt(), impact.hosts(),
                      impact.has_capacity_left() ? 1 - impact.capacity_left() : 0);
  };
  std::ranges::stable_sort(incidents, std::greater(), gravity);
}

void abridge(api::Incident& incident) {
  if (incident.suspects_size() > 1)
    incident.mutable_suspects()->DeleteSubrange(1, incident.suspects_size() - 1);
  incident.clear_evidence();
  incident.clear_ruled_out();
  incident.clear_timeline();
  incident.clear_notes();
  incident.clear_affected_jobs();
  incident.clear_culprit_ranks();
}

}  // namespace fabricscope::page
