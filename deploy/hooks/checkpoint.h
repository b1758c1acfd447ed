#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "deploy/hooks/hook.h"

// Asking one job of each scheduler to checkpoint.
namespace fabricscope::hooks {

enum class JobAnswer : uint8_t { kAsked, kPerhapsAsked, kNotOptedIn, kNotRunning, kUnreachable };

// Stores what a repeat of the call is to take as the job's answer, in place of asking it again.
// Nothing lets it be asked again.
using RecordAnswer = std::function<Step<>(std::optional<JobAnswer>)>;

// After a setback that is not unsure, the job has not been asked.
Step<JobAnswer> signal_slurm_job(const Call& call, const std::string& id,
                                 const RecordAnswer& record);
Step<JobAnswer> annotate_kubernetes_job(const Call& call, const std::string& id);

}  // namespace fabricscope::hooks
