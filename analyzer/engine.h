#pragma once

#include <functional>
#include <string>

#include "analyzer/incidents/impact.h"
#include "analyzer/incidents/tracker.h"
#include "analyzer/localize/loss_search.h"
#include "analyzer/probing/check.h"
#include "analyzer/probing/follow_up.h"

namespace fabricscope::analyzer {

class PortPlanning;

// Thousands of small records a second cost more to allocate one by one than to read.
google::protobuf::ArenaOptions arena_for_batches();

// The diagnosis: log records in, incidents and requests for probes out. It has no clock, socket or
// disk, so the same log gives the same incidents, whenever it is read and however often the
// analyzer restarts.
class Engine {
 public:
  // Records up to the cursor of `progress` only rebuild the evidence: they have been judged.
  explicit Engine(const stored::Progress& progress = {});

  // Returns false, having taken nothing, when the batch is of another log than the last one, or of
  // one that has been rolled back. The engine then expects that log from its beginning.
  bool apply(const wire::LogBatch& batch) { return apply(batch, 0, batch.records_size()); }
  // The same for the records from position `first` up to `end`.
  bool apply(const wire::LogBatch& batch, int first, int end);

  // The cursor of the last record applied; 0 before the first.
  uint64_t applied() const { return applied_; }
  // The cursor up to which incidents have been judged.
  uint64_t judged() const { return judged_; }
  stored::Progress progress() const;

  const Evidence& evidence() const { return evidence_; }
  const IncidentTracker& tracker() const { return tracker_; }
  const JobFabric& job_fabric() const { return *job_fabric_; }
  // The loss ratio of a healthy link.
  double background() const { return loss_search_->background(); }
  std::vector<api::Incident> take_resolved() { return tracker_.take_resolved(); }

  // The probes that the last tick called for; nothing if none, or if they have been taken.
  std::optional<wire::ProbeRequest> take_follow_up() { return std::exchange(request_, {}); }
  // Off for a log that is only read back, of which it then logs nothing. The incidents are the same
  // either way.
  void set_following_up(bool on) {
    following_up_ = on;
    tracker_.set_logging(on);
  }
  // Follows an open incident from here on, in place of any with its id.
  void adopt(stored::Tracked open) { tracker_.adopt(std::move(open)); }
  // `listener` is called whenever a tick has been judged, of which a batch may hold many.
  void after_each_tick(std::function<void()> listener) { listener_ = std::move(listener); }
  // The check runs with the ticks, until it has its result or the caller lets go of it.
  Result<std::shared_ptr<const Check>> start_check(const api::CheckRequest& request);
  // The same for a plan of source ports.
  void run(const std::shared_ptr<PortPlanning>& planning) { plannings_.push_back(planning); }
  // They are probed on each tick, until the next call.
  void set_comebacks(std::vector<Comeback> comebacks) { comebacks_ = std::move(comebacks); }

 private:
  void judge();
  void follow_up();

  std::string log_id_;
  uint64_t applied_ = 0;
  uint64_t judged_;
  Evidence evidence_;
  std::shared_ptr<LossSearch> loss_search_ = std::make_shared<LossSearch>();
  std::shared_ptr<JobFabric> job_fabric_;
  IncidentTracker tracker_;
  ImpactAssessor impact_;
  std::function<void()> listener_;
  bool following_up_ = true;
  FollowUp follow_up_;
  std::vector<std::weak_ptr<Check>> checks_;
  std::vector<std::weak_ptr<PortPlanning>> plannings_;
  std::vector<Comeback> comebacks_;
  std::optional<wire::ProbeRequest> request_;
};

}  // namespace fabricscope::analyzer
