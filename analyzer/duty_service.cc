#include "analyzer/duty_service.h"

#include <spdlog/spdlog.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/trusted_time.h"
#include "common/daemon/own_name.h"

namespace fabricscope::analyzer {
namespace {

constexpr uint32_t kDutyFormat = 1;
constexpr Duration kAskForDutyEvery = 2s;
constexpr Duration kDutyRequestLimit = 6s;

wire::DutyState load_duty(const std::filesystem::path& path) {
  wire::DutyState state;
  const auto bytes = read_file(path);
  if (bytes && state.ParseFromString(*bytes) && state.format() == kDutyFormat &&
      !state.id().empty())
    return state;
  if (std::error_code unreadable; std::filesystem::exists(path, unreadable))
    spdlog::error("{} cannot be read; the collector will take this for a new analyzer",
                  path.string());
  state.Clear();
  std::random_device random;
  state.set_id(fmt::format("{:08x}{:08x}", random(), random()));
  return state;
}

}  // namespace

DutyService::DutyService(asio::io_context& io, const DaemonSettings& settings,
                         const http::Peer& collector, RecoveryService& recovery)
    : file_(settings.data_dir / "duty.state"), recovery_(recovery), client_(io, collector) {
  const wire::DutyState state = load_duty(file_);
  wire::Candidate own;
  id_ = state.id();
  // A copy of the folder has a journal of its own from then on, and so is another analyzer.
  std::error_code ignored;
  own.set_id(id_ + printable(std::filesystem::canonical(settings.data_dir, ignored).string()));
  own.set_started_us(to_micros(trusted_time()));
  own.set_name(name_of_daemon(settings));
  recovery_.duty() = recovery::Duty(own, state.duty());
  save();
}

Task<> DutyService::run() {
  const std::string route = "/v1/duty";
  for (;;) {
    wire::Candidate own = recovery_.duty().own();
    for (std::string& it : recovery::in_hand(recovery_.recovery().journal()))
      own.add_in_hand(std::move(it));
    const auto asked = std::chrono::steady_clock::now();
    wire::Duty duty;
    const http::CallResult called = co_await client_.post(route, own, duty, kDutyRequestLimit);
    has_asked_ = true;
    if (!called && called.error().status != 404) {
      co_await sleep_for(ask_retry_.failed(called.error().message));
      continue;
    }
    // An older collector has room for one analyzer only.
    if (!called) *duty.mutable_holder() = own;
    ask_retry_.succeeded();
    hear(asked, duty);
    co_await sleep_for(kAskForDutyEvery);
  }
}

void DutyService::hear(recovery::Duty::Instant asked, const wire::Duty& duty) {
  const auto stood_by = recovery_.duty().stands_by();
  if (const auto taken = recovery_.duty().hear(asked, duty)) {
    spdlog::warn(*taken);
    api::Order order;
    order.set_by(recovery::kByTakeover);
    order.set_note(*taken);
    if (std::ranges::any_of(recovery_.recovery().policy().hooks, &recovery::Hook::live))
      recovery_.recovery().pause(trusted_time(), order);
  }
  if (const auto why = recovery_.duty().stands_by(); why && why != stood_by) spdlog::info(*why);
  // Until the pause is stored, a restart must find the takeover new again.
  if (recovery_.recovery().journal().problem().empty()) save();
}

void DutyService::save() {
  wire::DutyState state;
  state.set_format(kDutyFormat);
  state.set_id(id_);
  *state.mutable_duty() = recovery_.duty().known();
  const std::string bytes = state.SerializeAsString();
  if (bytes == saved_) return;
  if (const auto written = write_file(file_, bytes, Durability::kFlushed)) {
    saved_ = bytes;
    save_retry_.succeeded();
  } else {
    save_retry_.failed(written.error().message);
  }
}

std::vector<std::string> DutyService::warnings(bool reads_the_log) const {
  std::vector<std::string> warnings;
  if (const auto why = recovery_.duty().stands_by())
    warnings.push_back(*why + " This one calls no hook, raises no alert and asks for no probes.");
  if (reads_the_log && !ask_retry_.problem().empty() &&
      recovery_.duty().doubt(std::chrono::steady_clock::now()))
    warnings.push_back("The analyzer calls no hook, since it " + ask_retry_.problem() + ".");
  if (!save_retry_.problem().empty())
    warnings.push_back("The analyzer " + save_retry_.problem() + ".");
  return warnings;
}

void DutyService::describe(Scrape& scrape) const {
  scrape.gauge("analyzer_acting", "Whether this is the analyzer that acts, as last told.",
               recovery_.duty().holds() ? 1 : 0);
}

}  // namespace fabricscope::analyzer
