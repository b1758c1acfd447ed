#include "analyzer/cli/render.h"

#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Render, AnExplanationShowsADozenSuspectsAndCountsTheRest) {
  api::Incident incident;
  for (int number = 1; number <= 400; ++number) {
    api::Suspect& suspect = *incident.add_suspects();
    suspect.set_name(fmt::format("spine-{}", number));
    suspect.set_confidence(0.0025);
  }
  EXPECT_THAT(cli::render_explanation(incident, kStart),
              AllOf(HasSubstr("0.25%"), HasSubstr("spine-12\n  and 388 more, with 97.00% in all"),
                    Not(HasSubstr("spine-13"))));
}

TEST(Render, AnAnalysisHasNoTimesAndRoundsNothingToCertainty) {
  api::Incidents found;
  found.add_incidents()->add_suspects()->set_confidence(0.9999);
  found.mutable_incidents(0)->add_suspects()->set_confidence(0);
  EXPECT_THAT(cli::render_analysis(found),
              AllOf(HasSubstr("99.99%"), HasSubstr("<0.01%"), Not(HasSubstr("UTC"))));
}

}  // namespace
}  // namespace fabricscope::testing
