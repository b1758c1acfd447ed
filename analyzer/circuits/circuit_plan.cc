#include "analyzer/circuits/circuit_plan.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analyzer/circuits/balancing.h"
#include "analyzer/circuits/rewiring.h"
#include "analyzer/circuits/traffic.h"
#include "common/base/text.h"

namespace fabricscope::circuits {
namespace {

using CircuitList = google::protobuf::RepeatedPtrField<api::Circuits>;

// Lists what `more` has beyond `less`, spine by spine.
void list_beyond(const Wiring& more, const Wiring& less, CircuitList& list) {
  for (const auto& [bundle, count] : more) {
    if (count <= circuits_in(less, bundle)) continue;
    api::Circuits& it = *list.Add();
    it.set_spine(bundle.spine);
    it.set_pod_a(bundle.pod_a);
    it.set_pod_b(bundle.pod_b);
    it.set_links(count - circuits_in(less, bundle));
  }
  std::stable_sort(list.pointer_begin(), list.pointer_end(),
                   [](const auto* a, const auto* b) { return a->spine() < b->spine(); });
}

uint64_t total_of(const CircuitList& list) {
  uint64_t total = 0;
  for (const api::Circuits& it : list) total += it.links();
  return total;
}

// A circuit that no demand needs stays if its ports are free. Between pods with demand that goes
// only for as many as every spine has, since the rest would draw a hash to their spines.
void keep_spare(const PodShape& shape, const Wiring& today, Wiring& wiring) {
  std::set<std::pair<uint32_t, uint32_t>> busy;
  for (const auto& [bundle, count] : wiring) busy.emplace(bundle.pod_a, bundle.pod_b);
  std::vector<uint32_t> ports = ports_in_use(shape, wiring);
  for (const auto& [bundle, count] : today) {
    uint32_t wanted = count;
    const bool is_busy = busy.contains({bundle.pod_a, bundle.pod_b});
    for (uint32_t spine = 0; is_busy && wanted > 0 && spine < shape.spines; ++spine)
      wanted = std::min(wanted, circuits_in(today, {bundle.pod_a, bundle.pod_b, spine}));
    uint32_t& at_a = ports[bundle.pod_a * shape.spines + bundle.spine];
    uint32_t& at_b = ports[bundle.pod_b * shape.spines + bundle.spine];
    while (circuits_in(wiring, bundle) < wanted && std::max(at_a, at_b) < shape.circuit_ports()) {
      ++wiring[bundle];
      ++at_a;
      ++at_b;
    }
  }
}

// Where the demand cannot have a circuit for each link, the largest bundles give some up. Returns
// how many.
uint32_t fit_to_ports(const PodShape& shape, Wiring& wiring) {
  std::vector<uint32_t> ports = ports_in_use(shape, wiring);
  const auto at = [&](uint32_t pod, uint32_t spine) -> uint32_t& {
    return ports[pod * shape.spines + spine];
  };
  const auto ends_short = [&](const Bundle& it) {
    return (at(it.pod_a, it.spine) > shape.circuit_ports() ? 1 : 0) +
           (at(it.pod_b, it.spine) > shape.circuit_ports() ? 1 : 0);
  };
  std::vector<Wiring::value_type*> crowded;
  for (auto& it : wiring) {
    if (ends_short(it.first) > 0) crowded.push_back(&it);
  }
  uint32_t dropped = 0;
  for (; !crowded.empty(); ++dropped) {
    auto& [bundle, count] = **std::ranges::max_element(
        crowded, {}, [&](const auto* it) { return std::pair(ends_short(it->first), it->second); });
    --count;
    for (const uint32_t pod : {bundle.pod_a, bundle.pod_b}) --at(pod, bundle.spine);
    std::erase_if(crowded,
                  [&](const auto* it) { return it->second == 0 || ends_short(it->first) == 0; });
  }
  std::erase_if(wiring, [](const auto& it) { return it.second == 0; });
  return dropped;
}

// Two pods with demand and no circuit take one from pods that have several. Returns those that
// cannot.
std::vector<std::string> serve_every_pair(const PodShape& shape, const Wiring& wanted,
                                          Wiring& wiring) {
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> totals;
  for (const auto& [it, count] : wanted) totals[{it.pod_a, it.pod_b}] += circuits_in(wiring, it);
  const auto make_room = [&](Wiring& trial, uint32_t pod, uint32_t spine) {
    if (ports_in_use(shape, trial)[pod * shape.spines + spine] < shape.circuit_ports()) return true;
    const auto giver = std::ranges::find_if(trial, [&](const auto& entry) {
      const Bundle& it = entry.first;
      return it.spine == spine && (it.pod_a == pod || it.pod_b == pod) &&
             totals.at({it.pod_a, it.pod_b}) > 1;
    });
    if (giver == trial.end()) return false;
    if (--giver->second == 0) trial.erase(giver);
    return true;
  };
  // Each try copies the wiring.
  size_t work_left = 1 << 22;
  std::vector<std::string> unserved;
  for (auto& [pods, total] : totals) {
    for (uint32_t spine = 0; total == 0 && spine < shape.spines && work_left > wiring.size();
         ++spine) {
      work_left -= wiring.size();
      Wiring trial = wiring;
      if (!make_room(trial, pods.first, spine) || !make_room(trial, pods.second, spine)) continue;
      ++trial[{pods.first, pods.second, spine}];
      wiring = std::move(trial);
      for (auto& entry : totals) entry.second = 0;
      for (const auto& [it, count] : wiring) totals[{it.pod_a, it.pod_b}] += count;
    }
    if (total == 0) unserved.push_back(fmt::format("{}-{}", pods.first, pods.second));
  }
  return unserved;
}

// The lower, the better.
auto rank_of(const SpineChoice& choice, const Wiring& today) {
  const PodShape& shape = choice.shape();
  const Wiring wiring = choice.wiring();
  uint32_t lacking_ports = 0;
  for (const uint32_t it : ports_in_use(shape, wiring))
    lacking_ports += it - std::min(it, shape.circuit_ports());
  uint32_t to_connect = 0;
  for (const auto& [bundle, count] : wiring)
    to_connect += count - std::min(count, circuits_in(today, bundle));
  return std::tuple(choice.worst_load(), lacking_ports, choice.contended(), to_connect);
}

void add_assignments(const SpineChoice& choice, api::CircuitPlan& plan) {
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t> counts;
  for (const SpineChoice::Strand& it : choice.strands()) ++counts[{it.a, it.b, it.spine}];
  for (const auto& [key, links] : counts) {
    api::CircuitPlan::Assignment& it = *plan.add_assignments();
    it.set_a(std::get<0>(key));
    it.set_b(std::get<1>(key));
    it.set_spine(std::get<2>(key));
    it.set_links(links);
  }
  plan.set_contended(choice.contended());
}

api::HashedLoad load_on(const Demand& demand, const Wiring& wiring) {
  api::HashedLoad load = hashed_load(demand, wiring);
  for (const ForcedLoad& it : forced_loads(demand.shape, traffic_of(demand), wiring))
    load.set_least_load(std::max(load.least_load(), std::round(100 * it.load) / 100));
  return load;
}

std::string summary_of(const api::CircuitPlan& plan) {
  if (plan.assignments().empty()) return "There is no demand between leaves.";
  std::string text =
      fmt::format("The worst load between a leaf and a spine is {}, on {}: ", plan.worst_load(),
                  count_of(plan.links_per_leaf_spine(), "link"));
  text += plan.contended() == 0
              ? "there is no contention."
              : fmt::format("there is contention in {}.", count_of(plan.contended(), "such place"));
  text += plan.verdict() == "optimal"
              ? " No plan has a lower one."
              : fmt::format(" A plan with {} may exist, but was not found.", plan.lower_bound());
  if (!plan.has_before()) return text;
  if (plan.connect().empty() && plan.disconnect().empty())
    return text + " Today's circuits need no change.";
  return text + fmt::format(" Of {}, {} are new, and {} of today's are disconnected.",
                            count_of(total_of(plan.circuits()), "circuit"),
                            format_count(total_of(plan.connect())),
                            format_count(total_of(plan.disconnect())));
}

}  // namespace

api::CircuitPlan plan_circuits(const Demand& demand, const std::optional<Wiring>& today,
                               const Steering& earlier) {
  api::CircuitPlan plan;
  SpineChoice choice(demand);
  plan.set_lower_bound(balance(choice));
  even_out(choice);
  if (today) keep_close_to(*today, choice);
  if (today && !earlier.empty()) {
    SpineChoice other = choice;
    start_from(earlier, other);
    if (other.worst_load() > choice.worst_load()) balance(other);
    keep_close_to(*today, other);
    if (rank_of(other, *today) < rank_of(choice, *today)) choice = std::move(other);
  }
  Wiring wiring = choice.wiring();
  if (const uint32_t lacking = fit_to_ports(demand.shape, wiring); lacking > 0) {
    plan.add_warnings(fmt::format(
        "The spines' ports leave {} of the demand with no circuit of its own on its spine.",
        count_of(lacking, "link")));
    if (const auto pairs = serve_every_pair(demand.shape, choice.wiring(), wiring);
        !pairs.empty()) {
      plan.add_warnings(
          fmt::format("No circuit is left for the pods {}, whose traffic must go by "
                      "way of others.",
                      list_of(pairs)));
    }
  }
  if (today) {
    keep_spare(demand.shape, *today, wiring);
    *plan.mutable_before() = load_on(demand, *today);
    list_beyond(*today, wiring, *plan.mutable_disconnect());
    list_beyond(wiring, *today, *plan.mutable_connect());
  }
  list_beyond(wiring, {}, *plan.mutable_circuits());
  add_assignments(choice, plan);
  *plan.mutable_hashed() = load_on(demand, wiring);
  plan.set_links_per_leaf_spine(demand.shape.links);
  plan.set_worst_load(choice.worst_load());
  plan.set_verdict(plan.worst_load() == plan.lower_bound() ? "optimal" : "best_found");
  plan.set_summary(summary_of(plan));
  return plan;
}

}  // namespace fabricscope::circuits
