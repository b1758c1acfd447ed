#include "analyzer/archive/retention_settings.h"

namespace fabricscope::archive {

RetentionSettings read_retention(const YamlValue& value) {
  constexpr int64_t kMostDays = 3650;
  constexpr int64_t kMostDaysByTheHour = 150;
  value.expect_keys({"incident_days", "incident_gigabytes", "recovery_gigabytes", "hourly_days",
                     "daily_days", "history_gigabytes", "job_history_gigabytes"});
  RetentionSettings settings;
  if (const auto it = value.find("incident_days"))
    settings.incidents = std::chrono::days(it->integer(1, kMostDays));
  if (const auto it = value.find("hourly_days"))
    settings.hourly_days = static_cast<uint32_t>(it->integer(1, kMostDaysByTheHour));
  if (const auto it = value.find("daily_days"))
    settings.daily_days = static_cast<uint32_t>(it->integer(1, kMostDays));
  for (const auto& [key, bytes] : {std::pair("incident_gigabytes", &settings.incident_bytes),
                                   {"recovery_gigabytes", &settings.recovery_bytes},
                                   {"history_gigabytes", &settings.history_bytes},
                                   {"job_history_gigabytes", &settings.job_history_bytes}}) {
    if (const auto it = value.find(key))
      *bytes = static_cast<uint64_t>(1e9 * it->number(0.001, 1e6));
  }
  return settings;
}

}  // namespace fabricscope::archive
