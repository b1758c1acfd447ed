#pragma once

#include <map>
#include <span>

#include "analyzer/on_call/alert_settings.h"
#include "common/base/time.h"
#include "proto/alerts.pb.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// What Alertmanager should know. Any change of a label notifies anew, so an incident is one alert
// until its severity changes or it widens.
class AlertBook {
 public:
  static constexpr Duration kResendEvery = 1min;
  // An alert that is not sent again resolves by itself. An analyzer that has died must not say so.
  static constexpr Duration kHoldsFor = 24h;
  // For an Alertmanager that was away. It has forgotten the alert itself after `kHoldsFor`.
  static constexpr Duration kResolvedKept = kHoldsFor;
  static constexpr Duration kResolvedResent = 15min;
  // An analyzer that catches up passes through incidents that are long over.
  static constexpr Duration kWaitWhileBehind = 30s;
  static constexpr size_t kMostFiring = 2000;
  static constexpr size_t kMostResolved = 10'000;

  AlertBook(AlertSettings settings, const stored::Alerts& saved);

  void step(Time now, std::span<const api::Incident> open, bool is_behind);
  // Every Alertmanager has everything up to then.
  void forget_what_all_have(Time told_at);

  // It changes with anything that should be sent at once, and saved before that.
  uint64_t revision() const { return revision_; }
  stored::Alerts to_save() const;
  // For an Alertmanager that has everything up to `told_at`.
  std::vector<stored::Alert> to_send(Time now, Time told_at) const;

  const AlertSettings& settings() const { return settings_; }
  size_t left_out() const { return left_out_; }

 private:
  void describe(const api::Incident& incident, stored::Alert& alert) const;
  void resolve(Time now, stored::Alert alert);

  AlertSettings settings_;
  std::map<std::string, stored::Alert> firing_;  // by incident
  std::vector<stored::Alert> resolved_;          // oldest first
  std::map<std::string, Time> waiting_;
  uint64_t revision_ = 0;
  size_t left_out_ = 0;
};

}  // namespace fabricscope::analyzer
