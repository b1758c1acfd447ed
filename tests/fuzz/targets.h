#pragma once

#include <functional>

#include "tests/fuzz/harness.h"

namespace fabricscope::wire {
class LogBatch;
}

// Each gives one input to a family of readers, and throws if an invariant is broken.
namespace fabricscope::fuzz {

Reached fuzz_agent(std::string_view input);
Reached fuzz_collector(std::string_view input);
Reached fuzz_config(std::string_view input);
Reached fuzz_devices(std::string_view input);
Reached fuzz_imports(std::string_view input);
Reached fuzz_jobs(std::string_view input);
Reached fuzz_plans(std::string_view input);
Reached fuzz_stored(std::string_view input);
Reached fuzz_text(std::string_view input);
Reached fuzz_tools(std::string_view input);

// As fuzz_collector, and passes on what goes into the evidence log.
Reached drive_collector(std::string_view input,
                        const std::function<void(const wire::LogBatch&)>& on_log);

}  // namespace fabricscope::fuzz
