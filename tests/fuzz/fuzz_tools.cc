// What other programs print or send: every reader here gets the whole input.

#include <algorithm>

#include "agent/jobs/dcgm.h"
#include "agent/jobs/process_info.h"
#include "agent/jobs/step.h"
#include "agent/surveys/findings.h"
#include "collector/jobs/job_roster.h"
#include "collector/jobs/scheduler.h"
#include "common/base/text.h"
#include "common/http/message.h"
#include "deploy/hooks/names.h"
#include "deploy/hooks/request.h"
#include "deploy/hooks/slurm_nodes.h"
#include "proto/jobs.pb.h"
#include "proto/log.pb.h"
#include "tests/fuzz/targets.h"

namespace fabricscope::fuzz {
namespace {

constexpr std::string_view kFieldMark = "|";

void try_scheduler(const collector::Scheduler& scheduler, std::string_view text, Reached& reached) {
  auto listed = scheduler.read(text, kFieldMark);
  if (!listed || listed->empty()) return;
  reached.insert(scheduler.source + " jobs");
  for (const wire::Job& job : *listed) require(!job.hosts().empty(), "a job has hosts", job.id());
  collector::JobRoster roster;
  roster.follow(kNow, scheduler.source, std::move(listed));
  for (const wire::Job& job : roster.take_changes()) require_sendable(job);
}

void try_maintenance(const std::string& source, const collector::MaintenanceQuery& query,
                     std::string_view text, Reached& reached) {
  for (const auto& [host, reason] :
       query.read(text, kFieldMark).value_or(collector::MaintainedHosts())) {
    reached.insert(source + " maintenance");
    require(printable(host) == host && printable(reason) == reason,
            "a host in maintenance can be shown", reason);
  }
}

void try_dcgm(std::string_view text, Reached& reached) {
  agent::DcgmReader reader;
  for (const std::string_view scrape : files_in(text)) {
    const auto gpus = reader.read(kNow, scrape);
    if (!accepted(gpus, "dcgm", reached)) continue;
    require(!gpus->empty() && std::ranges::is_sorted(*gpus, {}, &wire::GpuReport::index),
            "GPUs are in order");
    for (const wire::GpuReport& gpu : *gpus) require_sendable(gpu);
  }
}

void try_procfs(std::string_view text, Reached& reached) {
  if (const std::string job = agent::job_in_control_groups(text); !job.empty()) {
    reached.insert("cgroup");
    require(printable(job) == job, "a control group's job can be shown", job);
  }
  for (const char* name : {"proc/7/stat", "proc/7/status", "proc/uptime"})
    write_scratch(name, text);
  agent::ProcessFiles files(scratch_folder() / "proc");
  files.is_unmistakable(kNow, 7);
  if (const auto process = files.look_at(7)) {
    reached.insert("process");
    files.age_of(*process);
  }
}

void try_lldpd(const std::string& text, Reached& reached) {
  const auto dump = import::lldp_dump_in_json({"lldpcli", text});
  if (!dump) return;
  for (const agent::LldpNeighbor& it : dump->neighbors) {
    const auto far_end = agent::far_end_of({&it, 1});
    if (!far_end) continue;
    reached.insert("lldpd");
    require_sendable(*far_end);
  }
}

void try_hooks(const std::string& text, Reached& reached) {
  if (const auto request = hooks::parse_request(text)) {
    reached.insert("hook request");
    require(request->action() == "apply" || request->action() == "undo", "an action is known");
    const std::string mark = hooks::mark_for(request->action_id());
    require(hooks::is_plain_name(mark) && mark.size() <= 63, "a mark fits a label", mark);
  }
  for (const hooks::SlurmNode& node : hooks::read_slurm_nodes(text)) {
    if (node.is("DRAIN") && node.likeness_to("gpu-01") != hooks::Likeness::kNone)
      reached.insert("scontrol");
  }
}

void try_step(const std::string& text, Reached& reached) {
  api::Step step;
  if (http::decode(http::kJson, text, step)) accepted(agent::check_step(step), "step", reached);
}

}  // namespace

Reached fuzz_tools(std::string_view input) {
  static const collector::Scheduler slurm = collector::slurm_scheduler();
  static const collector::Scheduler kubernetes = collector::kubernetes_scheduler({}, "");
  static const auto sinfo = collector::slurm_maintenance(slurm.command, {"NHC"});
  static const auto cordons = collector::kubernetes_maintenance(kubernetes.command);
  const std::string text(input);
  Reached reached;
  try_scheduler(slurm, input, reached);
  try_scheduler(kubernetes, input, reached);
  try_maintenance("slurm", sinfo, input, reached);
  try_maintenance("kubernetes", cordons, input, reached);
  try_dcgm(input, reached);
  try_procfs(input, reached);
  try_lldpd(text, reached);
  try_hooks(text, reached);
  try_step(text, reached);
  return reached;
}

}  // namespace fabricscope::fuzz
