#include "agent/jobs/job_reporter.h"

#include <condition_variable>
#include <mutex>
#include <thread>

#include <google/protobuf/empty.pb.h>
#include <spdlog/spdlog.h>

#include "agent/jobs/dcgm.h"
#include "agent/jobs/job_files.h"
#include "agent/jobs/queue_pairs.h"
#include "agent/jobs/step.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

constexpr Duration kJobFileInterval = 500ms;
constexpr Duration kQueuePairInterval = 10s;
constexpr Duration kGpuInterval = 10s;
constexpr Duration kJobCallLimit = 5s;
// A pass over the files that takes longer than this is stuck on a file system.
constexpr Duration kStuckFilesLimit = 10s;
constexpr Duration kUnwantedPause = 60s;
constexpr size_t kMostQueuedJobReports = 150;  // five minutes' worth
constexpr size_t kMostQueuedJobBytes = 4 << 20;
constexpr size_t kMostReportedQueuePairs = 65'536;
constexpr size_t kLongestStepBody = 4096;
constexpr size_t kLongestGpuScrape = 8 << 20;

// Nothing waits for the thread, so `work` must own all that it uses. Slow work gets longer rests.
void repeat_on_thread(std::stop_token stop, Duration interval, std::function<void()> work) {
  std::thread([stop = std::move(stop), interval, work = std::move(work)] {
    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    while (!stop.stop_requested()) {
      const auto began = std::chrono::steady_clock::now();
      work();
      const auto took = std::chrono::floor<Duration>(std::chrono::steady_clock::now() - began);
      never.wait_for(lock, stop, std::clamp(took, interval, 4 * interval), [] { return false; });
    }
  }).detach();
}

}  // namespace

struct JobReporter::Shared {
  using NicNames = std::map<std::pair<std::string, uint32_t>, std::string>;  // by device and port

  Shared(const Config& config, SmoothClock own_clock)
      : clock(own_clock), watch(config.name, ProcessFiles(config.jobs.proc_root), clock.now()) {}

  // With `mutex` held.
  void set_problem(const std::string& source, const std::string& problem) {
    if (!problem.empty() && !failing[source]) spdlog::warn("{}", printable(problem));
    failing[source] = !problem.empty();
    watch.set_problem(source, problem);
  }

  void read_files(JobFiles& files) {
    const Time began = clock.now();
    std::unique_lock lock(mutex);
    reading_files_since = began;
    lock.unlock();
    files.pass(began);
    lock.lock();
    reading_files_since.reset();
    file_counts = files.counts();
    set_problem("files", files.problem());
  }

  void read_queue_pairs() {
    std::unique_lock lock(mutex);
    const NicNames names = nics;
    lock.unlock();
    if (names.empty()) return;
    const auto listed = list_connected_queue_pairs();
    lock.lock();
    set_problem("queue_pairs", listed ? "" : listed.error().message);
    if (!listed) return;
    std::map<uint32_t, std::vector<wire::QueuePair>> pairs;
    size_t count = 0;
    for (const ConnectedQueuePair& it : *listed) {
      const auto name = names.find({it.device, it.port});
      if (name == names.end() || it.pid == static_cast<uint32_t>(::getpid())) continue;
      if (++count > kMostReportedQueuePairs) break;
      wire::QueuePair& pair = pairs[it.pid].emplace_back();
      pair.set_nic(name->second);
      pair.set_number(it.number);
      pair.set_peer_number(it.peer_number);
    }
    watch.set_queue_pairs(clock.now(), pairs);
  }

  const SmoothClock clock;
  std::mutex mutex;  // for all that follows
  JobWatch watch;
  NicNames nics;
  std::optional<Time> reading_files_since;
  JobFiles::Counts file_counts;
  std::map<std::string, bool> failing;  // by source
};

JobReporter::JobReporter(asio::io_context& io, const Config& config, const http::Peer& collector,
                         SmoothClock clock, const uint32_t& agents)
    : io_(io),
      config_(config),
      shared_(std::make_shared<Shared>(config, clock)),
      client_(io, collector),
      retry_(fmt::format("report jobs to the collector at {}", collector.url.text())),
      backoff_(agents) {}

void JobReporter::start(http::Server& server) {
  const JobOptions& options = config_.jobs;
  if (!options.enabled) return;
  server.route(
      "POST", "/v1/steps", [this](const http::Request& request) { return take_step(request); },
      http::Access::kLocal);
  spawn(io_, cut_reports());
  spawn(io_, deliver_reports());
  if (options.dcgm_exporter) spawn(io_, scrape_gpus());
  if (options.inspector_files.empty() && options.log_files.empty()) return;
  const auto files =
      std::make_shared<JobFiles>(options, std::vector{config_.name, config_.system_name},
                                 [shared = shared_](const std::function<void(JobWatch&)>& use) {
                                   const std::lock_guard lock(shared->mutex);
                                   use(shared->watch);
                                 });
  repeat_on_thread(stop_.get_token(), kJobFileInterval,
                   [shared = shared_, files] { shared->read_files(*files); });
}

void JobReporter::set_nics(const std::vector<NicChoice>& nics) {
  Shared::NicNames names;
  for (const NicChoice& it : nics) {
    if (!it.rdma_device.empty()) names[{it.rdma_device, it.rdma_port}] = it.port;
  }
  if (names.empty() || !config_.jobs.enabled) return;
  const std::lock_guard lock(shared_->mutex);
  if (!std::exchange(shared_->nics, std::move(names)).empty()) return;
  repeat_on_thread(stop_.get_token(), kQueuePairInterval,
                   [shared = shared_] { shared->read_queue_pairs(); });
}

http::Response JobReporter::take_step(const http::Request& request) {
  if (request.body.size() > kLongestStepBody) {
    return http::refusal(413, fmt::format("a step may have {} bytes", kLongestStepBody));
  }
  api::Step step;
  Result<> valid = http::decode(http::kJson, request.body, step);
  if (valid) valid = check_step(step);
  if (!valid) return http::refusal(400, valid.error().message);
  const std::lock_guard lock(shared_->mutex);
  const Result<> added = shared_->watch.add_step(shared_->clock.now(), step);
  if (!added) return http::refusal(429, added.error().message);
  return {200, http::kJson, "{}\n"};
}

void JobReporter::drop_oldest() {
  lost_until_us_ = std::max(lost_until_us_, queue_.front().at_us());
  queued_bytes_ -= queue_.front().ByteSizeLong();
  queue_.pop_front();
  ++dropped_;
}

Task<> JobReporter::cut_reports() {
  for (;;) {
    co_await sleep_for(JobWatch::kReportInterval);
    const std::lock_guard lock(shared_->mutex);
    const Time now = shared_->clock.now();
    if (now - shared_->reading_files_since.value_or(now) > kStuckFilesLimit) {
      shared_->set_problem("files", "reading the files of jobs is stuck; check their file system");
      shared_->watch.note_loss(now);
    }
    auto report = shared_->watch.cut(now);
    if (!report) continue;
    queued_bytes_ += report->ByteSizeLong();
    queue_.push_back(std::move(*report));
    while (queue_.size() > kMostQueuedJobReports ||
           (queue_.size() > 1 && queued_bytes_ > kMostQueuedJobBytes)) {
      drop_oldest();
    }
    waiting_.notify();
  }
}

Task<> JobReporter::deliver_reports() {
  for (;;) {
    if (queue_.empty()) {
      co_await waiting_.wait(JobWatch::kRestateInterval);
      continue;
    }
    wire::JobReport report = queue_.front();
    report.set_sent_at_us(to_micros(shared_->clock.now()));
    report.set_following_since_us(std::max(report.following_since_us(), lost_until_us_));
    google::protobuf::Empty reply;
    const http::CallResult called =
        co_await client_.post("/v1/job-reports", report, reply, kJobCallLimit);
    // Meanwhile it may have been dropped to make room.
    const bool is_queued = queue_.front().at_us() == report.at_us();
    const unsigned status = called ? 200 : called.error().status;
    if (called) {
      if (is_queued) {
        queued_bytes_ -= queue_.front().ByteSizeLong();
        queue_.pop_front();
      }
      ++sent_;
      unwanted_ = false;
      retry_.succeeded();
      backoff_.on_success();
    } else if (status == 404) {
      if (!std::exchange(unwanted_, true)) {
        spdlog::info("the collector takes no reports of jobs; upgrade it to follow them");
      }
      co_await sleep_for(kUnwantedPause);
      while (queue_.size() > 1) drop_oldest();
    } else {
      if (is_queued && (status == 400 || status == 413)) drop_oldest();
      retry_.failed(called.error().message);
      const std::optional<Duration> asked = called.error().retry_after;
      const Duration rest =
          asked ? backoff_.after_being_put_off(*asked)
                : backoff_.after_failure(shared_->clock.now(), Backoff::Turn::kSecond);
      co_await sleep_for(rest);
    }
  }
}

Task<> JobReporter::scrape_gpus() {
  const http::Peer exporter{*config_.jobs.dcgm_exporter};
  http::Client client(io_, exporter);
  DcgmReader reader;
  for (;; co_await sleep_for(kGpuInterval)) {
    std::string text;
    const std::string path = "/metrics";
    const http::CallResult called =
        co_await client.get_text(path, text, kLongestGpuScrape, kJobCallLimit);
    Result<std::vector<wire::GpuReport>> gpus =
        called ? reader.read(shared_->clock.now(), text) : fail("{}", called.error().message);
    const std::lock_guard lock(shared_->mutex);
    shared_->set_problem("dcgm_exporter",
                         gpus ? ""
                              : fmt::format("cannot read dcgm-exporter at {}: {}",
                                            exporter.url.text(), gpus.error().message));
    shared_->watch.set_gpus(std::move(gpus).value_or(std::vector<wire::GpuReport>()));
  }
}

void JobReporter::describe(Scrape& scrape) const {
  if (!config_.jobs.enabled) return;
  const std::lock_guard lock(shared_->mutex);
  const JobWatch& watch = shared_->watch;
  const auto gauge = [&scrape](const char* name, const char* help, size_t value) {
    scrape.gauge(name, help, static_cast<double>(value));
  };
  gauge("agent_job_processes", "Processes of jobs that are followed.", watch.processes());
  gauge("agent_job_queue_pairs", "Their connected queue pairs.", watch.queue_pairs());
  gauge("agent_job_gpus", "GPUs that dcgm-exporter tells of.", watch.gpus());
  gauge("agent_job_open_files", "Files of jobs that are open.", shared_->file_counts.open_files);
  gauge("agent_job_queued_reports", "Reports of jobs that are yet to be sent.", queue_.size());
  for (const auto& [kind, count] :
       {std::pair("step", watch.counts().steps), std::pair("operation", watch.counts().operations),
        std::pair("log_event", watch.counts().events)}) {
    scrape.counter("agent_job_signals_total", "Signals taken from jobs.", count, {{"kind", kind}});
  }
  for (const auto& [reason, count] :
       {std::pair("thinned", watch.counts().thinned), std::pair("no_room", watch.counts().refused),
        std::pair("malformed", shared_->file_counts.bad_lines)}) {
    scrape.counter("agent_job_signals_left_out_total", "Signals of jobs that were not reported.",
                   count, {{"reason", reason}});
  }
  for (const auto& [source, failing] : shared_->failing) {
    scrape.gauge("agent_job_source_up", "Whether a source of signals was last read in full.",
                 failing ? 0 : 1, {{"source", source}});
  }
  scrape.counter("agent_job_reports_total", "Reports of jobs that the collector took.", sent_);
  scrape.counter("agent_job_reports_dropped_total",
                 "Reports of jobs that were refused, or lost to a full queue.", dropped_);
}

}  // namespace fabricscope::agent
