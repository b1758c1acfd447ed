#pragma once

#include <cstdint>

#include "common/base/time.h"
#include "common/config/yaml.h"

namespace fabricscope::archive {

struct RetentionSettings {
  // A year, and a month to compare it with.
  Duration incidents = std::chrono::days(400);
  uint64_t incident_bytes = 2'000'000'000;
  uint64_t recovery_bytes = 500'000'000;
  uint32_t hourly_days = 7;
  uint32_t daily_days = 400;
  uint64_t history_bytes = 8'000'000'000;
  uint64_t job_history_bytes = 2'000'000'000;  // of each of two files
};

RetentionSettings read_retention(const YamlValue& value);

}  // namespace fabricscope::archive
