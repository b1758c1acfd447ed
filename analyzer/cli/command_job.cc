#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/render_job.h"
#include "analyzer/jobs/diagnosis.h"
#include "common/daemon/settings.h"
#include "common/http/message.h"

namespace fabricscope::cli {

int run_job_diagnose(const Arguments& arguments) {
  const auto diagnosis = jobs::diagnose_files(arguments.job_files);
  if (!diagnosis) return complain(kExitBadInput, diagnosis.error().message);
  return print_answer(arguments.json ? http::to_json(*diagnosis) : render_job(*diagnosis));
}

}  // namespace fabricscope::cli
