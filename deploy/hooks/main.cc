#include <cstdio>

#include <google/protobuf/stubs/logging.h>

#include "deploy/hooks/arguments.h"
#include "deploy/hooks/call_log.h"
#include "deploy/hooks/request.h"
#include "deploy/hooks/worker.h"

namespace fabricscope::hooks {
namespace {

Outcome answer_request(const Arguments& arguments, std::chrono::steady_clock::time_point deadline) {
  try {
    auto request = read_request();
    FABRICSCOPE_STEP(request);
    const Hook& hook = *arguments.hook;
    return run_logged(
        hook, {std::move(*request), arguments.flags, arguments.state_dir / hook.name, deadline});
  } catch (const std::exception& error) {
    return unsure("{}", error.what());
  }
}

int run_program(const std::vector<std::string>& words) {
  const auto arguments = read_arguments(words);
  if (!arguments) return report(tl::unexpected(arguments.error()));
  if (!arguments->hook) return std::fputs(arguments->text.c_str(), stdout) < 0 ? 1 : 0;
  google::protobuf::SetLogHandler(nullptr);
  const auto deadline = std::chrono::steady_clock::now() + arguments->timeout;
  return run_in_worker(deadline, [&] { return answer_request(*arguments, deadline); });
}

}  // namespace
}  // namespace fabricscope::hooks

int main(int argc, char** argv) { return fabricscope::hooks::run_program({argv + 1, argv + argc}); }
