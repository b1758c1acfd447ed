#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/api/counter_sources.h"
#include "analyzer/api/edition.h"
#include "analyzer/api/warnings.h"

namespace fabricscope::analyzer {

// Which agents a status lists: those in trouble first.
struct AgentChoice {
  // An agent of 8 NICs is 3 kB of JSON, and takes a quarter of a millisecond.
  static constexpr size_t kUsualMost = 64;

  std::vector<std::string> hosts;  // empty for any
  size_t most = kUsualMost;
};

// The part of the status that takes a look at every flow, NIC and port.
class StatusSurvey {
 public:
  explicit StatusSurvey(const Evidence& evidence);

  static size_t work_of(const Evidence& evidence);

  const Edition& edition() const { return edition_; }
  // Looks at devices until it has done that much work, or has seen them all.
  void advance(const Evidence& evidence, size_t work);
  bool has_seen_all() const { return next_device_ == devices_; }
  api::Status conclude(const Evidence& evidence) const;

 private:
  void look_at_flows(const Evidence& evidence, DeviceId host);
  void look_at_nics(const Evidence& evidence, DeviceId host);

  Edition edition_;
  size_t devices_;
  uint32_t next_device_ = 0;
  uint32_t flows_ = 0;
  uint32_t flows_traced_ = 0;
  uint32_t nics_probing_ = 0;
  std::vector<bool> covered_;  // by link
  std::vector<bool> probing_;  // by port: it has flows of its own
  CounterSources sources_;
  SurveyWarnings warnings_;
};

// Answers for a fabric of any size in a few milliseconds. A small one is surveyed for each answer.
// A large one is surveyed over and over, a step with each tick; its verdict, incidents, probes and
// agents are still those of the moment.
class StatusKeeper {
 public:
  // The most ticks that a survey takes to see every device.
  static constexpr size_t kSurveyTicks = 40;

  // `work_at_once` is in flows and ports.
  explicit StatusKeeper(size_t work_at_once = 50'000) : work_at_once_(work_at_once) {}

  // Call on each tick, and as often as it takes before an answer. Returns `is_ready`.
  bool step(const Evidence& evidence);
  // Until it is, `describe` makes a whole survey in one go.
  bool is_ready(const Evidence& evidence) const;

  // `stale` says why the evidence is not current, if it is not.
  api::Status describe(const Evidence& evidence, const std::vector<api::Incident>& open,
                       const std::optional<std::string>& stale,
                       const AgentChoice& agents = {}) const;

 private:
  struct Finished {
    Edition edition;
    Time began;
    Time ended;
    api::Status figures;
  };

  bool is_small(const Evidence& evidence) const {
    return StatusSurvey::work_of(evidence) <= work_at_once_;
  }
  bool has_survey_of(const Evidence& evidence) const;

  size_t work_at_once_;
  std::optional<StatusSurvey> under_way_;
  Time began_;
  Finished last_;
};

// In one go, whatever the size.
inline api::Status describe_status(const Evidence& evidence, const std::vector<api::Incident>& open,
                                   const std::optional<std::string>& stale) {
  return StatusKeeper().describe(evidence, open, stale);
}

}  // namespace fabricscope::analyzer
