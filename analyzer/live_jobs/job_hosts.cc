#include "analyzer/live_jobs/job_hosts.h"

#include <fmt/core.h>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr int kMostGpusOfHost = 64;
constexpr int kMostProblemsOfHost = 8;

// In floating point, as an agent may send any number.
Duration age_between(int64_t earlier_us, int64_t later_us) {
  constexpr double kOldestS = 365 * 86400.0;
  const double age_s = (static_cast<double>(later_us) - static_cast<double>(earlier_us)) / 1e6;
  return from_seconds(std::clamp(age_s, 0.0, kOldestS));
}

std::string throttling_text(const std::string& host, const wire::GpuReport& gpu) {
  std::string text =
      fmt::format("GPU {} of {} is throttled by {}", gpu.index(), host,
                  list_of({gpu.throttle_reasons().begin(), gpu.throttle_reasons().end()}));
  if (gpu.has_sm_clock_mhz()) text += fmt::format(", to {} MHz", gpu.sm_clock_mhz());
  if (gpu.has_temperature_c()) text += fmt::format(", at {} C", gpu.temperature_c());
  return text + ".";
}

}  // namespace

ReportClock::ReportClock(const wire::Record& record)
    : cut_us_(record.job_report().report().at_us()),
      cut_at_(from_micros(record.at_us()) -
              age_between(cut_us_, record.job_report().report().sent_at_us())) {}

Time ReportClock::time_of(int64_t agent_us) const {
  return cut_at_ - age_between(agent_us, cut_us_);
}

bool JobHost::is_news(const wire::JobReport& report) {
  constexpr size_t kCutsKept = 16;
  if (report.at_us() == 0) return true;
  if (std::find(cuts_us.begin(), cuts_us.end(), report.at_us()) != cuts_us.end()) return false;
  if (cuts_us.size() == kCutsKept) cuts_us.erase(cuts_us.begin());
  cuts_us.push_back(report.at_us());
  return true;
}

void JobHost::take(const std::string& name, const wire::JobReport& report,
                   const ReportClock& clock) {
  reported_at = clock.cut_at();
  following_since = clock.time_of(report.following_since_us());
  problems.assign(
      report.problems().begin(),
      report.problems().begin() + std::min(report.problems_size(), kMostProblemsOfHost));
  if (!report.gpus().empty()) gpu_troubles.clear();
  for (int i = 0; i < std::min(report.gpus_size(), kMostGpusOfHost); ++i) {
    const wire::GpuReport& gpu = report.gpus(i);
    if (!gpu.throttle_reasons().empty())
      gpu_troubles.push_back({throttling_text(name, gpu), reported_at});
    if (gpu.xid() == 0) continue;
    const bool dated = gpu.xid_at_us() != 0;
    gpu_troubles.push_back({fmt::format("GPU {} of {} had Xid error {}{}.", gpu.index(), name,
                                        gpu.xid(), dated ? "" : " before its agent started"),
                            dated ? clock.time_of(gpu.xid_at_us()) : Time()});
  }
}

}  // namespace fabricscope::analyzer
