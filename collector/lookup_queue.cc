#include "collector/lookup_queue.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// They share their NIC's pace of tracing, so more would only wait longer.
constexpr size_t kMostLookupsPerNic = 64;
constexpr size_t kMostOpenLookups = 1 << 18;
constexpr Duration kLookupLapsesAfter = 2min;

}  // namespace

bool LookupQueue::add(Time now, const wire::PathQuestion& question) {
  const PortId src{question.src()};
  std::vector<FlowId>& ids = by_sender_[src];
  for (const FlowId id : ids) {
    wire::PathQuestion& known = open_.at(id).question;
    if (known.dst() != question.dst() || known.source_port() != question.source_port()) continue;
    known.set_of_a_job(known.of_a_job() || question.of_a_job());
    return false;
  }
  if (ids.size() == kMostLookupsPerNic || open_.size() == kMostOpenLookups ||
      !pool_.can_pair(src, PortId{question.dst()}) ||
      !pool_.can_send_from(src, static_cast<uint16_t>(question.source_port()))) {
    ++totals_.refused;
    return false;
  }
  // Starting from the clock keeps a trace for an earlier collector from passing for this one.
  last_id_ = std::max(last_id_ + 1, static_cast<uint64_t>(to_micros(now)));
  const FlowId id = ids.emplace_back(FlowId{last_id_ | kLookupBit});
  open_.emplace(id, Open{question, now});
  unfetched_[pool_.topology().owner(src)].push_back(id);
  ++totals_.granted;
  return true;
}

std::vector<wire::Lookup> LookupQueue::take(DeviceId host) {
  std::vector<wire::Lookup> lookups;
  const auto entry = unfetched_.extract(host);
  if (!entry) return lookups;
  for (const FlowId id : entry.mapped()) {
    const wire::PathQuestion& question = open_.at(id).question;
    const PortId src{question.src()};
    const PortId dst{question.dst()};
    if (!pool_.can_pair(src, dst)) continue;
    wire::Lookup& lookup = lookups.emplace_back();
    lookup.set_id(number(id));
    lookup.set_port(pool_.topology().port(src).name);
    pool_.contact(dst).write(*lookup.mutable_peer());
    lookup.set_source_port(question.source_port());
    lookup.set_switches(pool_.routes().switches_between(src, dst).value_or(0));
  }
  return lookups;
}

std::optional<wire::PathQuestion> LookupQueue::answer(FlowId id, DeviceId host) {
  const auto entry = open_.find(id);
  if (entry == open_.end() || pool_.topology().owner(PortId{entry->second.question.src()}) != host)
    return std::nullopt;
  wire::PathQuestion question = entry->second.question;
  close(entry);
  return question;
}

void LookupQueue::close(std::map<FlowId, Open>::iterator entry) {
  const PortId src{entry->second.question.src()};
  std::erase(by_sender_[src], entry->first);
  if (const auto ids = unfetched_.find(pool_.topology().owner(src)); ids != unfetched_.end())
    std::erase(ids->second, entry->first);
  open_.erase(entry);
}

void LookupQueue::expire(Time now) {
  while (!open_.empty() && now - open_.begin()->second.since >= kLookupLapsesAfter)
    close(open_.begin());
  if (open_.empty()) by_sender_.clear();
}

}  // namespace fabricscope::collector
