#include "analyzer/job_paths/job_probes.h"

#include <algorithm>

namespace fabricscope::analyzer {
namespace {

constexpr Duration kPinAgainAtLeastEvery = 30s;
// It outlasts two requests that go astray.
constexpr uint32_t kPinSeconds = 100;
constexpr size_t kMostNicsMeshed = 512;
constexpr size_t kMostSlowHostsProbed = 64;

// A host that bursts reports all its flows' round trips each second, so one flow of each will do.
void add_one_of_each(const Evidence& evidence, const std::vector<std::string>& hosts,
                     std::vector<FlowSlot>& slots) {
  for (size_t at = 0; at < std::min(hosts.size(), kMostSlowHostsProbed); ++at) {
    const auto host = evidence.topology().find_host(hosts[at]);
    if (!host) continue;
    std::optional<FlowSlot> chosen;
    evidence.flows().each_flow_of(*host, [&](FlowSlot slot, const HostProbes::Current& /*it*/) {
      if (!chosen && evidence.is_attended(evidence.flows().flow(slot).dst())) chosen = slot;
    });
    if (chosen) slots.push_back(*chosen);
  }
}

}  // namespace

void JobProbes::pin(Time now, const JoinedJob& joined, size_t most, wire::ProbeRequest& request) {
  most = std::min(most, joined.followed().size());
  if (now < pin_again_at_ && most <= pinned_) return;
  // Soon at first, since a collector drops what it is asked for NICs that are not yet probing.
  pin_again_at_ = now + pin_pause_;
  pin_pause_ = std::min(2 * pin_pause_, kPinAgainAtLeastEvery);
  pinned_ = most;
  for (const JobConnection& it : std::span(joined.followed()).first(most)) {
    wire::ProbeRequest::Pin& pin = *request.add_pins();
    pin.set_src(number(it.src));
    pin.set_dst(number(it.dst));
    pin.set_forward_port(it.port);
    pin.set_reverse_port(it.port);
    pin.set_seconds(kPinSeconds);
  }
}

std::vector<FlowSlot> JobProbes::burst(const Evidence& evidence, const LiveJob& job,
                                       const JoinedJob& joined, const JobSurvey& survey,
                                       const api::JobNetwork& network,
                                       wire::ProbeRequest& request) {
  const Time now = evidence.now();
  const bool slow = !job.slow_hosts.empty();
  if (!std::exchange(was_slow_, slow) && slow) spell_since_.reset();
  // An incident has follow-up probes of its own.
  if (!network.incidents().empty()) return {};
  const bool cleared = network.verdict() == "cleared";
  if (!spell_since_ || (!cleared && (answered_ || now - *spell_since_ > kLongestSpell + kRest))) {
    spell_since_ = now;
    answered_ = false;
  }
  const bool over = now - *spell_since_ >= kLongestSpell;
  answered_ |= cleared && (over || survey.links.wanted.empty());
  if (answered_ || over) return {};

  const std::vector<PortId>& nics = joined.connections().nics;
  if (!survey.links.has_coverage() && nics.size() <= kMostNicsMeshed) {
    wire::ProbeRequest::Mesh& mesh = *request.add_meshes();
    mesh.set_seconds(static_cast<uint32_t>(kLongestSpell / 1s));
    for (const PortId nic : nics) mesh.add_nics(number(nic));
  }
  std::vector<FlowSlot> slots = survey.links.wanted;
  slots.insert(slots.end(), joined.own_flows().begin(), joined.own_flows().end());
  add_one_of_each(evidence, job.slow_hosts, slots);
  std::sort(slots.begin(), slots.end());
  slots.erase(std::unique(slots.begin(), slots.end()), slots.end());
  return slots;
}

}  // namespace fabricscope::analyzer
