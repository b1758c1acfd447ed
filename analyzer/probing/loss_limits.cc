#include "analyzer/probing/loss_limits.h"

#include <boost/math/special_functions/gamma.hpp>

#include "analyzer/localize/distributions.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// Loss is worth a word when healthy links at their worst would cause it once in 100 times.
constexpr double kHealthyAtWorst = 5;
constexpr double kSurprisingNats = 4.6;
constexpr double kFewestNotable = 3;
constexpr double kAlwaysNotable = 1e-3;

}  // namespace

double upper_limit(const Tally& tally) {
  return round_to_digits(std::min(1.0, boost::math::gamma_p_inv(tally.lost + 1, 0.95) / tally.sent),
                         2);
}

double recovery_nats(const Tally& tally, double healthy, double added) {
  return tally.sent * added * 2 / 3 -
         tally.lost * std::log((healthy + added) / (healthy + added / 3));
}

bool is_notable_loss(const Tally& tally, double crossings, double background, double looks) {
  return tally.lost >= kFewestNotable &&
         (tally.ratio() >= kAlwaysNotable ||
          excess_nats(tally.lost, crossings * background * kHealthyAtWorst) >=
              kSurprisingNats + std::log(looks));
}

}  // namespace fabricscope::analyzer
