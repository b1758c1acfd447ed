#include "analyzer/engine.h"

#include <spdlog/spdlog.h>

#include "analyzer/detect/straggler.h"
#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/job_paths/obstacles.h"
#include "analyzer/port_plans/port_planning.h"

namespace fabricscope::analyzer {

namespace {

constexpr int kReadAhead = 8;

}  // namespace

google::protobuf::ArenaOptions arena_for_batches() {
  google::protobuf::ArenaOptions options;
  options.start_block_size = 1 << 14;
  options.max_block_size = 1 << 20;
  return options;
}

Engine::Engine(const stored::Progress& progress)
    : log_id_(progress.log_id()),
      judged_(progress.cursor()),
      job_fabric_(std::make_shared<JobFabric>()),
      tracker_(make_detectors(loss_search_, job_fabric_),
               {{progress.tracked().begin(), progress.tracked().end()},
                {progress.ended().begin(), progress.ended().end()}}) {}

bool Engine::apply(const wire::LogBatch& batch, int first, int end) {
  const bool same_log = std::exchange(log_id_, batch.log_id()) == batch.log_id();
  if (judged_ > 0 && (!same_log || batch.head() < judged_)) {
    spdlog::warn("the collector's log is not the one read so far; reading it from its beginning");
    applied_ = judged_ = 0;
    evidence_ = Evidence();
    follow_up_ = FollowUp();
    impact_ = ImpactAssessor();
    job_fabric_->forget();
    tracker_.forget_flows();
    checks_.clear();
    plannings_.clear();
    return false;
  }
  if (first == 0 && judged_ > 0 && batch.has_gap())
    spdlog::warn("the collector has lost records that were not yet read");
  for (int at = first; at < end; ++at) {
    const wire::Record& record = batch.records(at);
    for (int next = at; at % kReadAhead == 0 && next < std::min(at + kReadAhead, end); ++next)
      evidence_.prefetch_for(batch.records(next));
    evidence_.apply(record);
    applied_ = record.cursor();
    if (applied_ <= judged_ && record.has_tick()) job_fabric_->recall(evidence_);
    if (applied_ <= judged_) continue;
    judged_ = applied_;
    if (!record.has_tick()) continue;
    judge();
    if (listener_) listener_();
    if (following_up_) follow_up();
  }
  return true;
}

void Engine::judge() {
  hold_jobs_to_incidents(evidence_, tracker_.tracked());
  job_fabric_->update(evidence_, loss_search_->background(), tracker_.tracked());
  tracker_.step(evidence_);
  impact_.survey(evidence_, tracker_.tracked());
  tracker_.amend_open([&](stored::Tracked& it) {
    list_also_hit(evidence_.topology(), it);
    job_fabric_->add_affected_jobs(evidence_, *it.mutable_incident());
    impact_.assess(evidence_, *job_fabric_, *it.mutable_incident());
  });
}

void Engine::follow_up() {
  wire::ProbeRequest request;
  std::vector<std::vector<FlowSlot>> checked;
  std::erase_if(checks_, [](const auto& it) { return it.expired(); });
  for (const auto& check : checks_) {
    auto slots =
        check.lock()->step(evidence_, loss_search_->background(), tracker_.tracked(), request);
    if (!slots.empty()) checked.push_back(std::move(slots));
  }
  for (auto& slots : job_fabric_->ask(evidence_, request)) checked.push_back(std::move(slots));
  tracker_.ask(evidence_, request);
  std::erase_if(plannings_, [](const auto& it) { return it.expired(); });
  for (const auto& it : plannings_) it.lock()->step(evidence_, tracker_.tracked(), request);
  request.MergeFrom(follow_up_.plan(evidence_, loss_search_->background(), tracker_.tracked(),
                                    checked, comebacks_));
  request_.reset();
  if (request.bursts_size() + request.widen_size() + request.meshes_size() + request.pins_size() +
          request.lookups_size() >
      0)
    request_ = std::move(request);
}

Result<std::shared_ptr<const Check>> Engine::start_check(const api::CheckRequest& request) {
  auto started = Check::start(evidence_, request);
  FABRICSCOPE_TRY(started);
  auto check = std::make_shared<Check>(std::move(*started));
  checks_.push_back(check);
  return check;
}

stored::Progress Engine::progress() const {
  stored::Progress progress;
  progress.set_log_id(log_id_);
  progress.set_cursor(judged_);
  const Memory& memory = tracker_.memory();
  progress.mutable_tracked()->Add(memory.tracked.begin(), memory.tracked.end());
  progress.mutable_ended()->Add(memory.ended.begin(), memory.ended.end());
  return progress;
}

}  // namespace fabricscope::analyzer
