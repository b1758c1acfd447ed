#include "tests/bench/observations.h"

#include <numeric>
#include <unordered_set>

namespace fabricscope::bench {
namespace {

// Longer than any report is held back.
constexpr Duration kKeepOldPlansFor = 1min;
// By then the prober is asking for receipts.
constexpr Duration kReceiptAfter = 2s;

}  // namespace

void Observer::read(const wire::Record& record) {
  if (record.has_plan()) read_plan(from_micros(record.at_us()), record.plan());
  if (record.has_report() && counting_) read_report(record.report());
  if (!record.has_path()) return;
  const auto flow = flows_.find(record.path().flow());
  if (flow != flows_.end()) flow->second.apply(record.path(), topology_, routes_);
}

void Observer::read_plan(Time at, const wire::PlanRecord& plan) {
  std::map<uint64_t, Plan>& versions = plans_[plan.agent()];
  while (versions.size() > 1 && at - std::next(versions.begin())->second.at > kKeepOldPlansFor) {
    versions.erase(versions.begin());
  }
  Plan& entry = versions[plan.version()] = {at};
  for (const wire::PlanRecord::Flow& flow : plan.flows()) {
    entry.flows.push_back(flow.id());
    if (flows_.contains(flow.id())) continue;
    flows_.emplace(flow.id(), Flow::from_record(flow, topology_).value());
  }
}

void Observer::read_report(const wire::ReportRecord& record) {
  const wire::Report& report = record.report();
  const auto corrected = [&](int64_t us) { return from_micros(us + record.clock_offset_us()); };
  const Time end = corrected(report.end_us());
  const Device& host = topology_.device(topology_.find_device(report.agent()).value());
  for (const wire::NicReport& nic : report.nics()) {
    listening_[host.ports.at(nic.port())] = {corrected(nic.listening_since_us()), end,
                                             nic.fingerprint()};
  }
  for (const wire::Receipt& receipt : report.receipts()) {
    counts_[receipt.flow()].received.insert(receipt.sequences().begin(), receipt.sequences().end());
  }

  const std::map<uint64_t, Plan>& versions = plans_[report.agent()];
  const auto plan = versions.find(report.plan_version());
  if (plan == versions.end() || plan->second.flows.empty()) return;
  const std::vector<uint64_t>& flows = plan->second.flows;
  const std::ptrdiff_t sizes = report.delivered_size() / std::ssize(flows);
  const auto* delivered = report.delivered().data();
  for (const uint64_t flow : flows) {
    counts_[flow].delivered += std::accumulate(delivered, delivered + sizes, 0U);
    delivered += sizes;
  }
  for (const wire::FlowTrouble& trouble : report.troubles()) {
    Counts& counts = counts_[flows.at(trouble.index())];
    for (const uint32_t sequence : trouble.retracted()) counts.unanswered.erase(sequence);
    for (const wire::LostProbe& lost : trouble.lost()) {
      if (lost.fate() == wire::LostProbe::FATE_UNANSWERED) {
        counts.unanswered[lost.sequence()] = {end - Duration(lost.age_us()), trouble.target()};
      } else {
        ++counts.lost[lost.fate() == wire::LostProbe::FATE_PROBE_LOST ? 0 : 1];
      }
    }
  }
}

void Observer::begin_window() {
  counting_ = true;
  counts_.clear();
  std::unordered_set<uint64_t> planned;
  for (const auto& [agent, versions] : plans_) {
    for (const auto& [version, plan] : versions) {
      planned.insert(plan.flows.begin(), plan.flows.end());
    }
  }
  std::erase_if(flows_, [&](const auto& flow) { return !planned.contains(flow.first); });
}

std::array<uint32_t, 2> Observer::losses(const Flow& flow, const Counts& counts) const {
  std::array<uint32_t, 2> lost = counts.lost;
  const auto responder = listening_.find(flow.dst());
  if (responder == listening_.end()) return lost;
  const Listening& spell = responder->second;
  for (const auto& [sequence, probe] : counts.unanswered) {
    if (probe.target == spell.fingerprint && spell.from <= probe.sent_at &&
        probe.sent_at + kReceiptAfter <= spell.to) {
      ++lost[counts.received.contains(sequence) ? 1 : 0];
    }
  }
  return lost;
}

std::vector<Observation> Observer::observations() const {
  std::vector<Observation> observations;
  for (const auto& [id, counts] : counts_) {
    const auto flow = flows_.find(id);
    if (flow == flows_.end()) continue;
    const std::array<uint32_t, 2> lost = losses(flow->second, counts);
    const std::array<uint32_t, 2> sent = {counts.delivered + lost[0] + lost[1],
                                          counts.delivered + lost[1]};
    for (const size_t at : {0, 1}) {
      const Leg& leg = flow->second.legs[at];
      if (sent[at] == 0) continue;
      observations.push_back(
          {sent[at], lost[at],
           leg.traced().empty() ? routes_.paths(leg.from, leg.to) : routes_.expand(leg.traced())});
    }
  }
  return observations;
}

}  // namespace fabricscope::bench
