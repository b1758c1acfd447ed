#include "analyzer/api/balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analyzer/counters/link_counters.h"
#include "analyzer/hashing/fair_share.h"
#include "common/base/text.h"
#include "common/fabric/provisional.h"

namespace fabricscope::analyzer {
namespace {

constexpr Duration kBalanceWindow = 5min;
// Every leg is traced again within this, so a link that has come back has its flows by then.
constexpr Duration kRetracedWithin = 10min;
constexpr size_t kMostGroupsListed = 20;
// That any link of a fair fabric is below its range.
constexpr double kFalseImbalance = 1e-3;
// Follow-up adds flows across a suspect link, so the fullest is forgiven this many.
constexpr uint32_t kAimedFlows = 32;
// While it loses probes, follow-up may go on to propose this many, which spread over its group.
constexpr uint32_t kAimedProposals = 216;
// Below these a link carries little but probes. The second is for an unknown speed.
constexpr double kIdleLinkLoad = 0.01;
constexpr double kIdleLinkGbps = 0.1;
// Ports are read at different moments, so rates this near to their share are level.
constexpr double kLevelWithin = 0.1;

struct GroupMember {
  LinkId link{};
  const char* state = nullptr;  // null while it is in use
  bool is_shared = false;       // with another group
  uint32_t flows = 0;
  uint64_t groups = 0;  // equal for links that are in the same ones
  std::optional<double> speed_gbps;
  std::optional<double> gbps;
  std::optional<double> fair_share;
  std::optional<FlowRange> range;
  std::optional<double> byte_share;
};
using GroupMembers = std::vector<GroupMember*>;

// Equal, if any speed is unknown.
std::vector<double> shares_by_speed(const GroupMembers& members) {
  const bool known = std::all_of(members.begin(), members.end(),
                                 [](const GroupMember* it) { return it->speed_gbps > 0; });
  std::vector<double> shares;
  shares.reserve(members.size());
  for (const GroupMember* it : members) shares.push_back(known ? *it->speed_gbps : 1);
  const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= sum;
  return shares;
}

// One group's links, and what is made of them.
class GroupBalance {
 public:
  GroupBalance(const Evidence& evidence, const LinkGroup& group, std::vector<GroupMember> members)
      : evidence_(evidence),
        topology_(evidence.topology()),
        group_(group),
        members_(std::move(members)) {}

  api::BalancedGroup describe(bool with_links) && {
    const DeviceId device = topology_.from_device(group_.links[0]);
    GroupMembers compared;
    for (GroupMember& it : members_) {
      count_flows(it);
      if (it.state == nullptr) compared.push_back(&it);
    }
    for (const LegTable::Open& gap : evidence_.legs().gaps_from(device))
      out_.set_unnamed_flows(out_.unnamed_flows() + (is_ours(gap.leg) ? 1 : 0));
    for (const GroupMember* it : compared) out_.set_flows(out_.flows() + it->flows);
    out_.set_switch_(topology_.device(device).name);
    out_.set_towards(towards());
    out_.set_link_count(static_cast<uint32_t>(members_.size()));
    out_.set_links_in_use(static_cast<uint32_t>(compared.size()));
    judge_flows(compared);
    judge_bytes(compared);
    for (const GroupMember& it : members_) {
      if (with_links) describe_member(it, *out_.add_links());
    }
    return std::move(out_);
  }

 private:
  bool is_ours(LegId leg) const {
    return group_.leads_to(topology_.owner(far_end(evidence_.flows().receiver(leg))));
  }

  // Flows that have just been retired count too, since the planner judged them by their paths.
  void count_flows(GroupMember& member) const {
    const auto legs = evidence_.legs().on(member.link);
    member.flows = static_cast<uint32_t>(
        member.is_shared
            ? std::count_if(legs.begin(), legs.end(), [&](LegId leg) { return is_ours(leg); })
            : std::ssize(legs));
  }

  std::string towards() const {
    const size_t more = group_.destinations.size() - 1;
    const std::string& first = topology_.device(group_.destinations[0]).name;
    return more == 0 ? first : fmt::format("{} and {} more", first, format_count(more));
  }

  void say_of_flows(const char* verdict, std::string summary) {
    out_.set_flow_verdict(verdict);
    out_.set_flow_summary(std::move(summary));
  }
  void say_of_bytes(const char* verdict, std::string summary) {
    out_.set_byte_verdict(verdict);
    out_.set_byte_summary(std::move(summary));
  }

  // With no source port a leg's path is a subnet manager's choice.
  bool is_routed() const {
    return std::any_of(members_.begin(), members_.end(), [&](const GroupMember& it) {
      const auto legs = evidence_.legs().on(it.link);
      return !legs.empty() && evidence_.flows().state(legs[0]).source_port == 0;
    });
  }

  void judge_flows(const GroupMembers& compared) {
    if (std::any_of(group_.links.begin(), group_.links.end(),
                    [&](LinkId link) { return joins_stand_in(topology_, from_port(link)); })) {
      return say_of_flows("stand_in", "Some of these links join a stand-in, and are no cables.");
    }
    const std::vector<double> shares = shares_by_speed(compared);
    for (size_t at = 0; at < compared.size(); ++at) compared[at]->fair_share = shares[at];
    if (evidence_.last_tick().sprayed()) {
      say_of_flows("sprayed", "Packets are sprayed or routed adaptively, so no hash is judged.");
    } else if (compared.size() < 2) {
      say_of_flows("no_choice", "Fewer than two links are in steady use.");
    } else if (is_routed()) {
      say_of_flows("routed", "Forwarding tables choose these links, so no hash is judged.");
    } else {
      judge_hash(compared, shares);
    }
  }

  // The planner only ever adds flows to a link or keeps them there, so only a shortfall counts.
  void judge_hash(const GroupMembers& compared, const std::vector<double>& shares) {
    const double tail = kFalseImbalance / topology_.link_count();
    const auto ranges = fair_ranges(out_.flows(), shares, tail);
    std::vector<uint32_t> counts;
    bool within = true;
    bool telling = true;
    for (size_t at = 0; at < compared.size(); ++at) {
      compared[at]->range = ranges[at];
      counts.push_back(compared[at]->flows);
      within &= counts[at] >= ranges[at].fewest && counts[at] <= ranges[at].most;
      telling &= ranges[at].fewest > 0;
    }
    if (within && telling)
      return say_of_flows("fair", "Every link's flows are within what chance allows.");

    std::sort(counts.rbegin(), counts.rend());
    const auto lenient = fair_ranges(
        out_.flows() - std::min(aimed_flows(compared), counts[0] - counts[1]), shares, tail);
    std::vector<std::string> starved;
    size_t worst = 0;
    for (size_t at = 0; at < compared.size(); ++at) {
      if (compared[at]->flows >= lenient[at].fewest) continue;
      if (starved.empty() || compared[at]->flows < compared[worst]->flows) worst = at;
      starved.push_back(topology_.port(from_port(compared[at]->link)).name);
    }
    if (starved.empty() ? out_.unnamed_flows() > out_.flows()
                        : may_carry(compared[worst]->link) >= lenient[worst].fewest) {
      say_of_flows("unnamed",
                   "Not enough evidence: too many flows have no trace that names their link, as "
                   "when a hop is silent or answers from another address.");
    } else if (!starved.empty()) {
      say_of_flows("uneven",
                   fmt::format("Fewer flows than chance allows take {}. The cause may be a "
                               "polarized hash, configured weights, or a drain or failure that "
                               "was not seen, here or further on.",
                               list_of(starved)));
    } else if (within) {
      say_of_flows("too_few", fmt::format("Not enough evidence: with {}, chance could leave a "
                                          "link unused.",
                                          count_of(out_.flows(), "traced flow")));
    } else {
      say_of_flows("too_few",
                   "Not enough evidence: a link is outside its range, but flows that were added "
                   "to probe a suspect could do that.");
    }
  }

  uint32_t aimed_flows(const GroupMembers& compared) const {
    const GroupMember* fullest = *std::max_element(
        compared.begin(), compared.end(),
        [](const GroupMember* a, const GroupMember* b) { return a->flows < b->flows; });
    const auto legs = evidence_.legs().on(fullest->link);
    const bool lossy = std::any_of(legs.begin(), legs.end(),
                                   [&](LegId leg) { return evidence_.flows().may_be_lossy(leg); });
    return kAimedFlows + (lossy ? kAimedProposals / static_cast<uint32_t>(compared.size()) : 0);
  }

  // With the legs whose paths leave it open.
  size_t may_carry(LinkId link) const {
    std::vector<Crossing> crossings;
    evidence_.legs().add_crossings(link, crossings);
    return std::count_if(crossings.begin(), crossings.end(),
                         [&](const Crossing& it) { return is_ours(it.leg); });
  }

  // A counter does not tell destinations apart, so only links that serve the same are compared.
  void judge_bytes(GroupMembers compared) {
    const size_t in_use = compared.size();
    std::erase_if(compared, [](const GroupMember* it) { return !it->gbps; });
    const size_t uncounted = in_use - compared.size();
    if (uncounted > 0 && compared.size() < 2) {
      return say_of_bytes("no_counters",
                          "Too few of these links have current byte counters; `fabricscope "
                          "status --counters` lists the sources.");
    }
    std::map<uint64_t, size_t> alike;
    uint64_t commonest = 0;
    for (const GroupMember* it : compared) {
      if (++alike[it->groups] > alike[commonest]) commonest = it->groups;
    }
    std::erase_if(compared, [&](const GroupMember* it) { return it->groups != commonest; });
    if (compared.size() < 2 || out_.flow_verdict() == "stand_in")
      return say_of_bytes("not_comparable", "No two cables in use serve the same destinations.");
    if (std::all_of(compared.begin(), compared.end(), [](const GroupMember* it) {
          return *it->gbps < (it->speed_gbps ? *it->speed_gbps * kIdleLinkLoad : kIdleLinkGbps);
        })) {
      say_of_bytes("idle", "The links are idle, so their bytes say nothing.");
    } else {
      compare_bytes(compared);
    }
    if (compared.size() == in_use) return;
    *out_.mutable_byte_summary() +=
        fmt::format(" Left out: {} with no counters, and {} with other destinations.",
                    count_of(uncounted, "link"), in_use - uncounted - compared.size());
  }

  void compare_bytes(const GroupMembers& compared) {
    const std::vector<double> fair = shares_by_speed(compared);
    double total = 0;
    for (const GroupMember* it : compared) total += *it->gbps;
    std::vector<double> shares;
    double peak = 0;
    bool level = true;
    for (size_t at = 0; at < compared.size(); ++at) {
      compared[at]->byte_share = shares.emplace_back(*compared[at]->gbps / total);
      peak = std::max(peak, shares[at] / fair[at]);
      level &= std::abs(shares[at] / fair[at] - 1) <= kLevelWithin;
    }
    out_.set_byte_peak(round_to_digits(peak, 3));
    if (level) return say_of_bytes("even", "Each link is within a tenth of its fair share.");
    std::string text = fmt::format("The busiest link carries {:.2f} times its fair share.", peak);
    const double flows = equal_flows_for(shares, fair);
    const double equal = 1 / static_cast<double>(shares.size());
    if (std::all_of(shares.begin(), shares.end(),
                    [&](double it) { return std::abs(it / equal - 1) <= kLevelWithin; })) {
      text += " The links carry about the same, though their speeds differ.";
    } else if (out_.flow_verdict() != "sprayed" && out_.flow_verdict() != "routed") {
      out_.set_equal_flows(std::max(1.0, std::round(round_to_digits(flows, 2))));
      text += fmt::format(
          " A fair hash would typically do that with {}. The number of flows is not known: only "
          "with many more would this point to the hash.",
          count_of(static_cast<uint64_t>(out_.equal_flows()), "equal flow"));
    }
    say_of_bytes("skewed", std::move(text));
  }

  void describe_member(const GroupMember& it, api::BalancedLink& link) const {
    link.set_port(topology_.port_name(from_port(it.link)));
    link.set_far_end(topology_.port_name(to_port(it.link)));
    link.set_state(it.state == nullptr ? "in_use" : it.state);
    if (it.speed_gbps) link.set_speed_gbps(*it.speed_gbps);
    if (it.fair_share) link.set_fair_share(round_to_digits(*it.fair_share, 3));
    if (it.gbps) link.set_gbps(round_to_digits(*it.gbps, 4));
    if (it.byte_share) link.set_byte_share(round_to_digits(*it.byte_share, 3));
    if (!it.range || (it.flows == 0 && out_.flow_verdict() == "unnamed")) return;
    link.set_flows(it.flows);
    if (out_.flows() == 0 || out_.flow_verdict() == "unnamed") return;
    link.set_flow_share(round_to_digits(static_cast<double>(it.flows) / out_.flows(), 3));
    link.set_fewest_flows(it.range->fewest);
    link.set_most_flows(it.range->most);
  }

  const Evidence& evidence_;
  const Topology& topology_;
  const LinkGroup& group_;
  std::vector<GroupMember> members_;
  api::BalancedGroup out_;
};

GroupMember read_group_member(const Evidence& evidence, const LinksOutOfUse& out, LinkId link) {
  const LinkCounters counters(evidence, link);
  GroupMember member{.link = link, .speed_gbps = counters.speed_gbps()};
  if (evidence.ports().current(from_port(link)) != nullptr ||
      evidence.ports().current(to_port(link)) != nullptr) {
    member.gbps = counters.gbps({evidence.now() - kBalanceWindow, evidence.now()});
  }
  const Interval lately{evidence.now() - kRetracedWithin, evidence.now()};
  if (const auto found = out.find(link); found != out.end()) {
    member.state = found->second;
  } else if (counters.was_interrupted(lately) &&
             counters.sender().total(Metric::LINK_DOWNS, lately) +
                     counters.receiver().total(Metric::LINK_DOWNS, lately) >
                 0) {
    member.state = "interrupted";
  }
  return member;
}

std::vector<api::BalancedGroup> balance_groups(const Evidence& evidence, const LinksOutOfUse& out,
                                               const std::vector<LinkGroup>& groups,
                                               bool with_links) {
  std::map<LinkId, GroupMember> known;
  for (size_t at = 0; at < groups.size(); ++at) {
    for (const LinkId link : groups[at].links) {
      const auto [entry, is_new] = known.try_emplace(link);
      if (is_new) entry->second = read_group_member(evidence, out, link);
      entry->second.is_shared = !is_new;
      entry->second.groups = (entry->second.groups + at + 1) * 0x9e3779b97f4a7c15;
    }
  }
  std::vector<api::BalancedGroup> described;
  described.reserve(groups.size());
  for (const LinkGroup& group : groups) {
    std::vector<GroupMember> members;
    members.reserve(group.links.size());
    for (const LinkId link : group.links) {
      // A link may be the only way to some leaf, which is no group. Looking costs a cache miss a
      // leg, which a whole large fabric cannot afford.
      members.emplace_back(known.at(link)).is_shared |= !evidence.legs().is_large();
    }
    described.push_back(GroupBalance(evidence, group, std::move(members)).describe(with_links));
  }
  return described;
}

Result<DeviceId> switch_to_balance(const Topology& topology, const std::string& name) {
  const auto found = topology.match_device(name);
  if (found && !topology.device(*found).is_host) return *found;
  std::vector<std::string> known;
  if (found) {
    for (const PortId nic : topology.device(*found).ports) {
      const Device& far = topology.device(topology.owner(far_end(nic)));
      if (!far.is_host && std::count(known.begin(), known.end(), far.name) == 0)
        known.push_back(far.name);
    }
    return fail("{} is a host, not a switch{}", topology.device(*found).name,
                known.empty() ? "" : "; it is cabled to " + list_of(known));
  }
  for (const Device& it : topology.devices()) {
    if (!it.is_host) known.push_back(it.name);
  }
  const std::string hint = suggestion(name, known);
  return fail("the topology has no switch named '{}'{}", printable(name),
              hint.empty() && !known.empty() ? "; it has " + list_of(known) : hint);
}

// Adds them to `balance`, and returns their ids by switch.
std::multimap<DeviceId, std::string> add_polarizations(const Topology& topology,
                                                       const std::vector<api::Incident>& open,
                                                       std::optional<DeviceId> only,
                                                       api::Balance& balance) {
  std::multimap<DeviceId, std::string> ids;
  for (const api::Incident& incident : open) {
    if (incident.kind() != "hash_polarization") continue;
    bool wanted = !only;
    for (const api::Suspect& suspect : incident.suspects()) {
      const auto device = topology.find_device(suspect.name());
      if (device) ids.emplace(*device, incident.id());
      wanted |= device == only;
    }
    if (wanted) *balance.add_incidents() = incident;
  }
  return ids;
}

bool is_worse_balanced(const api::BalancedGroup& a, const api::BalancedGroup& b) {
  const auto rank = [](const api::BalancedGroup& it) {
    return std::tuple(it.flow_verdict() == "uneven", !it.incidents().empty(),
                      it.byte_verdict() == "skewed" ? it.byte_peak() : 0,
                      it.link_count() - it.links_in_use(), it.flow_verdict() != "fair");
  };
  return rank(a) > rank(b);
}

LinksOutOfUse links_not_to_balance(const Evidence& evidence,
                                   const std::vector<api::Incident>& open) {
  StarvingSwitches starving;
  for (const api::Incident& it : open) add_starving_switches(evidence.topology(), it, starving);
  return find_links_out_of_use(evidence, starving);
}

LinkGroups groups_without(const Topology& topology, const LinksOutOfUse& out) {
  std::vector<LinkId> unusable;
  unusable.reserve(out.size());
  for (const auto& [link, state] : out) unusable.push_back(link);
  return LinkGroups(topology, unusable);
}

}  // namespace

BalanceSurvey::BalanceSurvey(const Evidence& evidence, const std::vector<api::Incident>& open,
                             std::optional<DeviceId> only)
    : edition_(Edition::of(evidence)),
      only_(only),
      next_device_(only ? number(*only) : 0),
      end_device_(only ? next_device_ + 1
                       : static_cast<uint32_t>(evidence.topology().devices().size())),
      incidents_(add_polarizations(evidence.topology(), open, only, balance_)),
      out_(links_not_to_balance(evidence, open)),
      groups_(groups_without(evidence.topology(), out_)) {
  if (only) balance_.set_switch_(evidence.topology().device(*only).name);
  balance_.set_window_seconds(static_cast<uint32_t>(kBalanceWindow / 1s));
}

void BalanceSurvey::advance(const Evidence& evidence, size_t ports) {
  for (size_t seen = 0; seen < ports && !has_seen_all(); ++next_device_) {
    const DeviceId device{next_device_};
    seen += evidence.topology().device(device).ports.size();
    for (auto& group : balance_groups(evidence, out_, groups_.of(device), only_.has_value())) {
      for (auto [it, end] = incidents_.equal_range(device); it != end; ++it)
        group.add_incidents(it->second);
      ++(*balance_.mutable_flow_verdicts())[group.flow_verdict()];
      all_.push_back(std::move(group));
    }
    if (only_ || all_.size() < 2 * kMostGroupsListed) continue;
    std::stable_sort(all_.begin(), all_.end(), is_worse_balanced);
    balance_.set_groups_left_out(
        static_cast<uint32_t>(balance_.groups_left_out() + all_.size() - kMostGroupsListed));
    all_.resize(kMostGroupsListed);
  }
}

api::Balance BalanceSurvey::conclude(const Evidence& evidence) const {
  api::Balance balance = balance_;
  std::vector<api::BalancedGroup> all = all_;
  std::stable_sort(all.begin(), all.end(), is_worse_balanced);
  if (!only_ && all.size() > kMostGroupsListed) {
    balance.set_groups_left_out(
        static_cast<uint32_t>(balance.groups_left_out() + all.size() - kMostGroupsListed));
    all.resize(kMostGroupsListed);
  }
  for (api::BalancedGroup& group : all) *balance.add_groups() = std::move(group);
  if (only_ && evidence.topology().device(*only_).is_stand_in())
    balance.add_notes("This is a stand-in for switches that are not known, and has no one hash.");
  if (all.empty()) return balance;
  balance.add_notes("Fair shares go by speed. Weights configured on a switch are not known.");
  if (!evidence.last_tick().sprayed()) {
    balance.add_notes(
        "Flows are those of probes, which are chosen to cover every link, so they understate an "
        "imbalance.");
  }
  return balance;
}

Result<api::Balance> describe_balance(const Evidence& evidence,
                                      const std::vector<api::Incident>& open,
                                      const std::string& name) {
  std::optional<DeviceId> only;
  if (!name.empty()) {
    const auto found = switch_to_balance(evidence.topology(), name);
    FABRICSCOPE_TRY(found);
    only = *found;
  }
  BalanceSurvey survey(evidence, open, only);
  survey.advance(evidence, SIZE_MAX);
  return survey.conclude(evidence);
}

}  // namespace fabricscope::analyzer
