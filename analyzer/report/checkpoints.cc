#include "analyzer/report/checkpoints.h"

#include <cmath>

#include <boost/math/special_functions/gamma.hpp>

namespace fabricscope::analyzer {

api::CheckpointAdvice advise_on_checkpoints(uint32_t interruptions, double host_hours,
                                            uint32_t job_hosts, Duration checkpoint_cost) {
  const double cost_s = to_seconds(checkpoint_cost);
  api::CheckpointAdvice advice;
  advice.set_job_hosts(job_hosts);
  advice.set_checkpoint_seconds(cost_s);
  advice.set_interruptions(interruptions);
  advice.set_host_hours(host_hours);
  if (host_hours <= 0 || job_hosts == 0) return advice;

  const auto job_mtbf_s = [&](double count) { return 3600 * host_hours / count / job_hosts; };
  const auto interval_s = [&](double count) { return std::sqrt(2 * cost_s * job_mtbf_s(count)); };
  // Garwood's limits for the mean of a Poisson count.
  const auto count = static_cast<double>(interruptions);
  advice.set_least_interval_seconds(interval_s(boost::math::gamma_p_inv(count + 1, 0.975)));
  if (interruptions == 0) return advice;
  advice.set_most_interval_seconds(interval_s(boost::math::gamma_p_inv(count, 0.025)));
  advice.set_host_mtbf_hours(host_hours / count);
  advice.set_job_mtbf_hours(job_mtbf_s(count) / 3600);
  advice.set_interval_seconds(interval_s(count));
  // At the optimum, checkpoints and the work done again cost the same.
  advice.set_lost_share(std::min(1.0, 2 * cost_s / interval_s(count)));
  return advice;
}

}  // namespace fabricscope::analyzer
