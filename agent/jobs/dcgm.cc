#include "agent/jobs/dcgm.h"

#include <array>

#include "common/base/text.h"
#include "common/jobs/log_text.h"

namespace fabricscope::agent {
namespace {

constexpr uint32_t kMostDcgmGpus = 64;

// NVML's clock event reasons. The others are idleness, and settings that someone chose.
constexpr std::array<std::pair<uint32_t, const char*>, 5> kThrottleReasons = {{
    {0x04, "software power cap"},
    {0x08, "hardware slowdown"},
    {0x20, "software thermal slowdown"},
    {0x40, "hardware thermal slowdown"},
    {0x80, "hardware power brake"},
}};

std::string_view dcgm_label(std::string_view labels, const std::string& name) {
  const std::string mark = name + "=\"";
  for (size_t at = labels.find(mark); at != std::string_view::npos;
       at = labels.find(mark, at + 1)) {
    if (at == 0 || labels[at - 1] == ',' || labels[at - 1] == ' ') {
      return jobs::log_text::until(labels.substr(at + mark.size()), "\"");
    }
  }
  return {};
}

// `field` follows "DCGM_FI_DEV_". DCGM has renamed each of these once. False if it is none of them.
bool take_dcgm_field(std::string_view field, double value, wire::GpuReport& gpu) {
  if (field == "SM_CLOCK_HERTZ") value /= 1e6;
  // DCGM's marks for "no value" start here.
  if (!(value >= 0 && value < 0x7ffffff0)) return false;
  const auto number = static_cast<uint32_t>(value);
  if (field == "SM_CLOCK" || field == "SM_CLOCK_HERTZ") {
    gpu.set_sm_clock_mhz(number);
  } else if (field == "GPU_TEMP" || field == "GPU_TEMP_CELSIUS") {
    gpu.set_temperature_c(number);
  } else if (field == "XID_ERRORS" || field == "XID_ERROR") {
    // Each MIG instance has a sample.
    gpu.set_xid(std::max(gpu.xid(), number));
  } else if (field == "CLOCK_THROTTLE_REASONS" || field == "CLOCKS_EVENT_REASONS") {
    gpu.set_throttling_known(true);
    gpu.clear_throttle_reasons();
    for (const auto& [bit, reason] : kThrottleReasons) {
      if ((number & bit) != 0) gpu.add_throttle_reasons(reason);
    }
  } else {
    return false;
  }
  return true;
}

void take_dcgm_sample(std::string_view line, std::map<uint32_t, wire::GpuReport>& gpus) {
  constexpr std::string_view kPrefix = "DCGM_FI_DEV_";
  const size_t open = line.find('{');
  const size_t close = line.rfind('}');
  if (!line.starts_with(kPrefix) || close == std::string_view::npos || open > close) return;
  const std::string_view labels = line.substr(open + 1, close - open - 1);
  const auto index = parse_number<uint32_t>(dcgm_label(labels, "gpu"));
  const auto value = parse_number<double>(jobs::log_text::until(trim(line.substr(close + 1))));
  if (!index || *index >= kMostDcgmGpus || !value) return;
  const auto [gpu, is_new] = gpus.try_emplace(*index);
  if (!take_dcgm_field(line.substr(kPrefix.size(), open - kPrefix.size()), *value, gpu->second)) {
    if (is_new) gpus.erase(gpu);
    return;
  }
  gpu->second.set_index(*index);
  gpu->second.set_uuid(printable(dcgm_label(labels, "UUID")));
}

}  // namespace

Result<std::vector<wire::GpuReport>> DcgmReader::read(Time now, std::string_view scrape) {
  std::map<uint32_t, wire::GpuReport> gpus;
  jobs::log_text::for_each_line(scrape, [&gpus](std::string_view line, bool whole) {
    if (whole) take_dcgm_sample(line, gpus);
  });
  if (gpus.empty()) return fail("it gives no GPU's clock, temperature, throttling or Xid");
  std::vector<wire::GpuReport> reports;
  reports.reserve(gpus.size());
  for (auto& [index, gpu] : gpus) {
    // The exporter may have no sample for a GPU until its first Xid.
    Xid& last = xids_.try_emplace(index, Xid{gpu.xid(), 0}).first->second;
    if (gpu.has_xid() && gpu.xid() != last.code) last = {gpu.xid(), to_micros(now)};
    if (gpu.xid() != 0) gpu.set_xid_at_us(last.at_us);
    reports.push_back(std::move(gpu));
  }
  return reports;
}

}  // namespace fabricscope::agent
