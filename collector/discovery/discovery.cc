#include "collector/discovery/discovery.h"

#include <algorithm>

#include "collector/discovery/moved_cables.h"
#include "collector/discovery/neighbours.h"
#include "collector/discovery/stand_ins.h"
#include "collector/discovery/traced_cables.h"
#include "proto/fabric.pb.h"

namespace fabricscope::collector {
namespace {

constexpr size_t kVersionsRemembered = 4;
// A drawing takes seconds at the largest size, and mostly for nothing.
constexpr int kGapsWithoutNews = 10;

std::vector<std::string> leaves_of(const NicBook& book, const Draft& draft) {
  std::vector<std::string> leaves;
  leaves.reserve(book.nics().size());
  for (const NicBook::Nic& it : book.nics()) {
    const auto nic = draft.find_nic(it.name);
    leaves.push_back(nic ? draft.device(draft.neighbour(*nic)).name : "");
  }
  return leaves;
}

}  // namespace

Discovery::Discovery(Topology plan, const stored::Sightings& sightings, uint64_t seed,
                     DiscoveryOptions options)
    : options_(options),
      nics_(sightings),
      surveys_(sightings),
      traces_(sightings),
      scouts_(seed),
      gap_(options.first_gap) {
  set_plan(std::move(plan));
}

void Discovery::set_plan(Topology plan) {
  plan_ = std::make_shared<const Topology>(std::move(plan));
  lacks_addresses_ = plan_->discovered();
  for (uint32_t id = 0; id < plan_->link_count(); ++id)
    lacks_addresses_ |= !plan_->is_nic(PortId{id}) && !plan_->port(PortId{id}).address;
}

void Discovery::on_news(Time now) {
  first_news_at_ = first_news_at_.value_or(now);
  last_news_at_ = now;
}

void Discovery::on_registration(Time now, const std::string& host,
                                const wire::Registration& registration) {
  if (nics_.note(stamp_of(now), host, registration) &&
      (plan_->discovered() || !surveys_.entries().empty()))
    on_news(now);
}

void Discovery::on_survey(Time now, const wire::Survey& survey) {
  if (surveys_.add(stamp_of(now), survey)) on_news(now);
}

void Discovery::on_counters(Time now, const std::string& switch_name) {
  if (lacks_addresses_ && surveys_.note_polled(stamp_of(now), switch_name)) on_news(now);
}

void Discovery::on_trace(Time now, const std::string& src, const std::string& dst,
                         const wire::Trace& trace) {
  std::vector<std::optional<IpAddress>> hops;
  hops.reserve(trace.hops_size());
  for (const std::string& hop : trace.hops()) hops.push_back(IpAddress::from_bytes(hop));
  if (traces_.add(stamp_of(now), src, dst, hops, trace.whole())) on_news(now);
  has_evidence_ = true;
  // Its length came with a packet of the peer's.
  if (trace.whole() && plan_->discovered())
    note_distance(now, src, dst, {.routers = static_cast<uint8_t>(hops.size())});
}

void Discovery::on_delivery(Time now, const std::string& src, const std::string& dst,
                            uint32_t round_trip_ns) {
  note_distance(now, src, dst, {.round_trip_ns = round_trip_ns});
}

void Discovery::note_distance(Time now, const std::string& src, const std::string& dst,
                              NicBook::Distance distance) {
  const auto from = nics_.find(src);
  const auto to = nics_.find(dst);
  if (!from || !to) return;
  distance.peer = *to;
  if (nics_.on_delivery(*from, distance)) on_news(now);
  has_evidence_ = true;
}

void Discovery::place(Time now, const std::string& nic) {
  const auto id = nics_.find(nic);
  if (id && nics_.place(*id)) on_news(now);
}

void Discovery::review_scouts(Time now) {
  for (const std::string& nic : scouts_.review(now)) place(now, nic);
  if (!plan_->discovered()) return;
  scouts_.bridge_islands(
      now, [&](const std::string& nic) { return nics_.island(nics_.find(nic).value_or(0)); });
}

Topology Discovery::known_devices() const {
  std::map<std::string, bool> devices;  // whether each is a host
  for (const NicBook::Nic& nic : nics_.nics()) devices.emplace(host_of(nic.name), true);
  for (const auto& [name, entry] : surveys_.entries()) {
    if (!entry.survey().is_host()) devices.emplace(name, false);
  }
  Topology topology;
  topology.mark_discovered();
  for (const auto& [name, is_host] : devices) topology.add_device(name, is_host);
  return topology;
}

// Each step trusts those before it: what devices say goes before what traces suggest.
Topology Discovery::draw() {
  const Topology devices = plan_->discovered() ? known_devices() : Topology();
  Draft draft(plan_->discovered() ? devices : *plan_);
  if (plan_->discovered() || !surveys_.entries().empty() || !traces_.nodes().empty()) {
    const PlugNames names(draft.base(), surveys_, nics_);
    add_neighbours(surveys_, nics_, names, draft);
    const AddressBook book = add_addresses(surveys_, names, traces_, draft);
    const TracedFabric traced = trace_fabric(traces_, resolve_aliases(traces_, book, draft));
    SwitchMatch match = match_switches(traced, book, draft);
    if (draft.has_file()) move_cables(traced, match, book, draft);
    add_traced_cables(traced, std::move(match), book, nics_, surveys_, draft);
    if (!draft.has_file()) nics_.set_leaves(leaves_of(nics_, draft));
    add_stand_ins(nics_, draft);
  }
  for (const NicBook::Nic& it : nics_.nics()) {
    const auto nic = draft.has_file() ? std::nullopt : draft.find_nic(it.name);
    if (nic) draft.port(*nic).address = it.address;
  }
  confirmed_ = draft.confirmed();
  Topology topology = std::move(draft).finish();
  const uint64_t version = topology.version();
  if (versions_.empty() || versions_.front() != version) {
    // One that comes back without news is wavering, and must not keep resetting the evidence.
    const bool is_back = std::count(versions_.begin(), versions_.end(), version) > 0;
    if (!is_back) gap_ = options_.first_gap;
    versions_.push_front(version);
    versions_.resize(std::min(versions_.size(), kVersionsRemembered));
  }
  least_gap_ = options_.gap_per_link * topology.link_count();
  first_news_at_.reset();
  has_evidence_ = false;
  return topology;
}

std::shared_ptr<const Topology> Discovery::share(Topology drawn) const {
  return drawn == *plan_ ? plan_ : std::make_shared<const Topology>(std::move(drawn));
}

std::optional<Topology> Discovery::review(Time now) {
  forget(now);
  const bool is_due =
      first_news_at_
          ? now - last_news_at_ >= options_.pause || now - *first_news_at_ >= options_.longest_wait
          : has_evidence_ && now - drawn_at_ >= std::max(gap_, kGapsWithoutNews * least_gap_);
  if (!is_due || now - drawn_at_ < least_gap_) return std::nullopt;
  if (!first_news_at_) gap_ = std::min(2 * gap_, options_.last_gap);
  drawn_at_ = now;
  const std::optional<uint64_t> before =
      versions_.empty() ? std::nullopt : std::optional(versions_.front());
  Topology topology = draw();
  return versions_.front() == before ? std::nullopt : std::optional(std::move(topology));
}

// Not at once, since a collector that has been down has seen nothing for that long.
void Discovery::forget(Time now) {
  forgot_at_ = forgot_at_.value_or(now);
  if (now - *forgot_at_ < options_.forget_every) return;
  forgot_at_ = now;
  const stored::Sightings kept = sightings_since(stamp_of(now - options_.remember_for));
  nics_ = NicBook(kept);
  surveys_ = SurveyBook(kept);
  traces_ = TraceGraph(kept);
  has_evidence_ |=
      plan_->discovered() || kept.nodes_size() + kept.surveys_size() > 0 || versions_.size() > 1;
}

stored::Sightings Discovery::sightings() const { return sightings_since(0); }

stored::Sightings Discovery::sightings_since(Stamp oldest) const {
  stored::Sightings sightings;
  nics_.save(oldest, sightings);
  surveys_.save(oldest, sightings);
  traces_.save(oldest, sightings);
  return sightings;
}

}  // namespace fabricscope::collector
