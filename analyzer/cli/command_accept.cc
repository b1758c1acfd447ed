#include <csignal>
#include <thread>

#include <fmt/format.h>

#include "analyzer/acceptance/criteria.h"
#include "analyzer/acceptance/trial.h"
#include "analyzer/cli/cable_feed.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/progress.h"
#include "analyzer/cli/render_acceptance.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/formats/host_list.h"

namespace fabricscope::cli {
namespace {

constexpr int kExitNotAccepted = 3;
constexpr size_t kMostHostsAccepted = 4096;
constexpr Duration kNap = 50ms;
constexpr Duration kReadingsLimit = 30s;
// A run that does not wait for readings is over by this much after its length, come what may.
constexpr Duration kShortOvertime = 1500ms;
constexpr Duration kShortRetry = 300ms;
constexpr Duration kLastLookLimit = 1s;
// Many hosts are asked about less often, to leave the analyzer nine tenths of its time.
constexpr Duration kShortestPause = 5s;
constexpr Duration kLongestPause = 1min;
constexpr int kPausePerReading = 9;

volatile std::sig_atomic_t interrupted = 0;

void catch_interruptions() {
  // OpenSSL writes with no MSG_NOSIGNAL.
  std::signal(SIGPIPE, SIG_IGN);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // As under nohup.
    if (std::signal(number, [](int) { interrupted = 1; }) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

// Drives a trial by the clock, and says how it is going.
class AcceptanceRun {
 public:
  AcceptanceRun(const acceptance::Rules& rules, CableFeed& feed)
      : feed_(feed),
        trial_(rules),
        waits_(rules.waits_for_readings()),
        ends_at_(began_at_ + rules.length),
        // The last readings take 100 s at most, and an analyzer that is away is given longer.
        gives_up_at_(ends_at_ +
                     (waits_ ? std::clamp<Duration>(rules.length, 2min, 12min) : kShortOvertime)),
        progress_(std::clamp<Duration>(rules.length / 20, 15s, 10min)) {}

  // It fails only if the analyzer does not answer at the start.
  tl::expected<api::Acceptance, http::CallError> run() {
    const auto first = feed_.read(trial_.next_question(), time_to_read(), is_interrupted);
    if (!first) return tl::unexpected(first.error());
    trial_.add(*first);
    if (first->has_stale()) return trial_.result(first->stale());
    const api::Acceptance start = trial_.so_far();
    if (start.cables().empty()) return trial_.result("There is no cable to watch.");
    progress_.tell(fmt::format("Watching {} of {} for {}", count_of(start.cables_size(), "cable"),
                               count_of(start.hosts_size(), "host"),
                               format_duration(trial_.rules().length)));
    Time next = waits_ ? clock_.now() + kShortestPause : ends_at_;
    while (!trial_.is_over() && clock_.now() < gives_up_at_ && wait_until(next)) {
      const Time asked_at = clock_.now();
      look(time_to_read(), is_interrupted);
      const Duration pause = (clock_.now() - asked_at) * kPausePerReading;
      next =
          clock_.now() + (waits_ ? std::clamp(pause, kShortestPause, kLongestPause) : kShortRetry);
    }
    if (trial_.is_over() || !is_interrupted())
      return trial_.result(trouble_.empty() ? "The analyzer's evidence stopped." : trouble_);
    // Near its end, one more look would finish a short run.
    if (waits_ || clock_.now() + kShortestPause < ends_at_)
      look(kLastLookLimit, [] { return false; });
    return trial_.result("It was interrupted.");
  }

 private:
  static bool is_interrupted() { return interrupted != 0; }

  Duration time_to_read() const {
    return std::clamp<Duration>(gives_up_at_ - clock_.now(), kNap, kReadingsLimit);
  }

  // Returns false if it was interrupted.
  bool wait_until(Time time) {
    while (!is_interrupted() && clock_.now() < std::min(time, gives_up_at_)) {
      progress_.show(clock_.now(), status());
      std::this_thread::sleep_for(kNap);
    }
    return !is_interrupted();
  }

  std::string status() const {
    const Duration length = trial_.rules().length;
    const Duration done = std::chrono::floor<std::chrono::seconds>(clock_.now() - began_at_);
    const std::string stage = done < length
                                  ? fmt::format("{} of {} ({}%)", format_duration(done),
                                                format_duration(length), 100 * done / length)
                                  : "Waiting for the last readings";
    if (!trouble_.empty()) return stage + ": no news from the analyzer";
    return standing_.empty() ? stage : stage + ": " + standing_;
  }

  void look(Duration limit, const std::function<bool()>& give_up) {
    const auto readings = feed_.read(trial_.next_question(), limit, give_up);
    if (!readings && is_interrupted()) return;
    const std::string trouble =
        readings ? readings->stale()
                 : fmt::format("The analyzer cannot be asked: {}.", readings.error().message);
    if (waits_ && trouble.empty() != trouble_.empty())
      progress_.tell(trouble.empty() ? "The analyzer has current evidence again"
                                     : "Trying again. " + trouble);
    trouble_ = trouble;
    if (!trouble.empty()) return;
    trial_.add(*readings);
    if (waits_) tell_standing(trial_.so_far());
  }

  // A technician can start on a failed cable while the run goes on.
  void tell_standing(const api::Acceptance& so_far) {
    standing_ = render_standing(so_far);
    for (const api::CableResult& cable : so_far.cables()) {
      for (const api::CriterionResult& it : cable.criteria()) {
        if (it.verdict() == acceptance::kFailed && told_.emplace(cable.name(), it.name()).second)
          progress_.tell(
              fmt::format("{} is failing on {}: {}", cable.name(), it.name(), it.reason()));
      }
    }
  }

  CableFeed& feed_;
  acceptance::Trial trial_;
  bool waits_;
  SmoothClock clock_;
  Time began_at_ = clock_.now();
  Time ends_at_;
  Time gives_up_at_;
  Progress progress_;
  std::string trouble_;  // with the last look
  std::string standing_;
  std::set<std::pair<std::string, std::string>> told_;
};

}  // namespace

int run_accept(const Arguments& arguments) {
  const auto rules = rules_of(arguments.accept);
  if (!rules) return complain(kExitBadInput, rules.error().message);
  const auto hosts = expand_host_list(fmt::format("{}", fmt::join(arguments.accept.hosts, " ")));
  if (!hosts) return complain(kExitBadInput, hosts.error().message);
  if (hosts->size() > kMostHostsAccepted)
    return complain(kExitBadInput, "a run takes at most " + count_of(kMostHostsAccepted, "host"));
  const Remote remote = analyzer_of(arguments);
  auto peer = remote.peer();
  if (!peer) return complain(kExitBadInput, peer.error().message);

  catch_interruptions();
  CableFeed feed(remote, std::move(*peer), *hosts);
  const auto result = AcceptanceRun(*rules, feed).run();
  if (!result && interrupted != 0) return complain(kExitFailure, "interrupted before any reading");
  if (!result) return remote.explain(result.error());
  const int status = print_answer(
      arguments.json ? http::to_json(*result) : render_acceptance(*result, arguments.accept.all));
  return status == 0 && result->verdict() != acceptance::kPassed ? kExitNotAccepted : status;
}

}  // namespace fabricscope::cli
