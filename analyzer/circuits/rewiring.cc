#include "analyzer/circuits/rewiring.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <random>

namespace fabricscope::circuits {
namespace {

// What one too many costs: a port that a spine lacks, a load above a leaf's links to a spine, a
// circuit to connect, and one beyond or short of a bundle's even share.
constexpr int64_t kPortCost = 1 << 20;
constexpr int64_t kContentionCost = 1 << 10;
constexpr int kConnectingCost = 2;
constexpr int kUnevennessCost = 1;

// In strands looked at. The most takes about a second.
constexpr size_t kRewiringWorkAStrand = 4000;
constexpr size_t kMostRewiringWork = 40'000'000;
constexpr size_t kMostLooksForATrail = 2000;
constexpr int kFruitlessRounds = 8;

// Moves a strand to a spine where its circuit costs less. Where that overloads a leaf, strands
// along a trail from it change places between the two spines, as far as a leaf that has room.
class Rewirer {
 public:
  Rewirer(SpineChoice& choice, const Wiring* today)
      : choice_(choice),
        shape_(choice.shape()),
        knows_today_(today != nullptr),
        worst_(choice.worst_load()),
        work_left_(std::min(kMostRewiringWork, kRewiringWorkAStrand * choice.strands().size())),
        ports_(ports_in_use(shape_, choice.wiring())),
        steps_(size_t{2} * shape_.leaves()) {
    std::map<std::pair<uint32_t, uint32_t>, uint32_t> numbers;
    for (const SpineChoice::Strand& it : choice.strands()) {
      const auto pods = std::pair(shape_.pod_of(it.a), shape_.pod_of(it.b));
      const auto [entry, fresh] = numbers.try_emplace(pods, pairs_.size());
      if (fresh) pairs_.push_back({pods.first, pods.second, 0, std::vector<Count>(shape_.spines)});
      pair_of_.push_back(entry->second);
      ++pairs_[entry->second].strands;
      ++pairs_[entry->second].by_spine[it.spine].now;
    }
    for (const auto& [bundle, count] : today != nullptr ? *today : Wiring()) {
      if (const auto pair = numbers.find({bundle.pod_a, bundle.pod_b}); pair != numbers.end())
        pairs_[pair->second].by_spine[bundle.spine].today = static_cast<int>(count);
    }
  }

  // Any spine can take over all that another carries.
  void renumber_spines() {
    const size_t spines = shape_.spines;
    std::vector<std::tuple<int, bool, uint32_t, uint32_t>> offers;
    std::vector<int> to_connect(spines * spines);
    for (const PodPair& pair : pairs_) {
      for (size_t from = 0; pair.needs_circuits() && from < spines; ++from) {
        for (size_t to = 0; pair.by_spine[from].now > 0 && to < spines; ++to)
          to_connect[from * spines + to] +=
              std::max(0, pair.by_spine[from].now - pair.by_spine[to].today);
      }
    }
    int saved = 0;
    for (uint32_t from = 0; from < spines; ++from) {
      saved += to_connect[from * spines + from];
      for (uint32_t to = 0; to < spines; ++to)
        offers.emplace_back(to_connect[from * spines + to], from != to, from, to);
    }
    std::ranges::sort(offers);
    std::vector<std::optional<uint32_t>> successors(spines);
    std::vector<bool> is_taken(spines);
    for (const auto& [count, is_another, from, to] : offers) {
      if (successors[from] || is_taken[to]) continue;
      successors[from] = to;
      is_taken[to] = true;
      saved -= count;
    }
    for (uint32_t strand = 0; saved > 0 && strand < pair_of_.size(); ++strand)
      move(strand, successors[spine_of(strand)].value_or(0));
  }

  void run() {
    std::vector<uint32_t> order(pair_of_.size());
    std::iota(order.begin(), order.end(), 0);
    for (int fruitless = 0; fruitless < kFruitlessRounds && work_left_ > 0; ++fruitless) {
      for (size_t at = order.size(); at > 1; --at) std::swap(order[at - 1], order[random_() % at]);
      for (const uint32_t strand : order) {
        if (work_left_ > 0 && try_to_move(strand) < 0) fruitless = -1;
      }
    }
  }

 private:
  struct Count {
    int now = 0;
    int today = 0;
  };
  struct PodPair {
    uint32_t a;
    uint32_t b;
    int strands;
    std::vector<Count> by_spine;

    bool needs_circuits() const { return a != b; }
  };
  // How a search came to a leaf that must then give up a strand on one of the two spines.
  struct Step {
    uint64_t search = 0;
    int distance = 0;
    uint32_t strand = 0;
  };

  uint32_t spine_of(uint32_t strand) const { return choice_.strands()[strand].spine; }
  void spend(size_t work) { work_left_ -= std::min(work_left_, work); }

  // Of a bundle's `count`th circuit.
  int cost_of(const PodPair& pair, uint32_t spine, int count) const {
    if (!pair.needs_circuits()) return 0;
    const auto spines = static_cast<int>(shape_.spines);
    const bool is_beyond = count > (pair.strands + spines - 1) / spines;
    return kUnevennessCost * (is_beyond ? 1 : (count <= pair.strands / spines ? -1 : 0)) +
           (knows_today_ && count > pair.by_spine[spine].today ? kConnectingCost : 0);
  }

  int circuit_change(uint32_t strand, uint32_t to) const {
    const PodPair& pair = pairs_[pair_of_[strand]];
    const uint32_t from = spine_of(strand);
    return cost_of(pair, to, pair.by_spine[to].now + 1) -
           cost_of(pair, from, pair.by_spine[from].now);
  }

  int64_t port_change(uint32_t strand, uint32_t to) const {
    const PodPair& pair = pairs_[pair_of_[strand]];
    if (!pair.needs_circuits()) return 0;
    int64_t lacking = 0;
    for (const uint32_t pod : {pair.a, pair.b}) {
      lacking += ports_[pod * shape_.spines + to] >= shape_.circuit_ports() ? 1 : 0;
      lacking -= ports_[pod * shape_.spines + spine_of(strand)] > shape_.circuit_ports() ? 1 : 0;
    }
    return lacking * kPortCost;
  }

  bool lacks_a_port(uint32_t strand) const {
    const PodPair& pair = pairs_[pair_of_[strand]];
    return pair.needs_circuits() &&
           std::max(ports_[pair.a * shape_.spines + spine_of(strand)],
                    ports_[pair.b * shape_.spines + spine_of(strand)]) > shape_.circuit_ports();
  }

  // Returns what that costs.
  int64_t move(uint32_t strand, uint32_t to) {
    const auto [a, b, from] = choice_.strands()[strand];
    if (from == to) return 0;
    int64_t cost = circuit_change(strand, to) + port_change(strand, to);
    for (const uint32_t leaf : {a, b}) {
      cost += choice_.load(leaf, to) >= shape_.links ? kContentionCost : 0;
      cost -= choice_.load(leaf, from) > shape_.links ? kContentionCost : 0;
    }
    PodPair& pair = pairs_[pair_of_[strand]];
    --pair.by_spine[from].now;
    ++pair.by_spine[to].now;
    for (const uint32_t pod : {pair.a, pair.b}) {
      ports_[pod * shape_.spines + from] -= pair.needs_circuits() ? 1 : 0;
      ports_[pod * shape_.spines + to] += pair.needs_circuits() ? 1 : 0;
    }
    choice_.move(strand, to);
    return cost;
  }

  // The cheapest that it comes upon, from a leaf that must give up a strand on `spines[0]` to one
  // with room for one more. Empty if there is none.
  std::vector<uint32_t> find_trail(uint32_t start, std::array<uint32_t, 2> spines, uint32_t limit,
                                   uint32_t spared) {
    using Entry = std::pair<int, uint32_t>;  // a distance; twice the leaf, plus which spine
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
    open.emplace(0, 2 * start);
    steps_[size_t{2} * start] = {++search_};
    for (size_t looks = 0; !open.empty() && looks < kMostLooksForATrail;) {
      const auto [distance, state] = open.top();
      open.pop();
      if (distance > steps_[state].distance) continue;
      const uint32_t leaf = state / 2;
      const uint32_t side = state % 2;
      if (state != 2 * start && choice_.load(leaf, spines[side]) < limit)
        return trail_to(state, start);
      for (const uint32_t strand : choice_.on(leaf, spines[side])) {
        ++looks;
        spend(1);
        const uint32_t next = 2 * choice_.strands()[strand].other(leaf) + 1 - side;
        const int further =
            distance + std::max(1, 3 + 4 * circuit_change(strand, spines[1 - side]));
        if (strand == spared ||
            (steps_[next].search == search_ && steps_[next].distance <= further))
          continue;
        steps_[next] = {search_, further, strand};
        open.emplace(further, next);
      }
    }
    return {};
  }

  std::vector<uint32_t> trail_to(uint32_t state, uint32_t start) const {
    std::vector<uint32_t> trail;
    while (state != 2 * start) {
      trail.push_back(steps_[state].strand);
      state = 2 * choice_.strands()[trail.back()].other(state / 2) + 1 - state % 2;
    }
    return trail;
  }

  // Returns the change in cost, which is never a rise.
  int64_t try_to_move(uint32_t strand) {
    const SpineChoice::Strand before = choice_.strands()[strand];
    const uint32_t from = before.spine;
    const bool must_move = lacks_a_port(strand);
    std::optional<uint32_t> found;
    for (uint32_t turn = 0, first = static_cast<uint32_t>(random_() % shape_.spines);
         !found && turn < shape_.spines; ++turn) {
      const uint32_t to = (first + turn) % shape_.spines;
      if (to != from && (must_move || circuit_change(strand, to) < 0)) found = to;
    }
    spend(shape_.spines / 8 + 1);
    if (!found) return 0;
    const uint32_t to = *found;
    const uint32_t limit = must_move ? worst_ : std::min(worst_, shape_.links);
    std::vector<uint32_t> moved = {strand};
    int64_t cost = move(strand, to);
    const auto swap_spine = [&](uint32_t it) { return move(it, from + to - spine_of(it)); };
    for (const uint32_t leaf : {before.a, before.b}) {
      if (choice_.load(leaf, to) <= limit) continue;
      for (const uint32_t it : find_trail(leaf, {to, from}, limit, strand))
        cost += swap_spine(moved.emplace_back(it));
    }
    // A trail may take one strand twice, and then does not do what it was found for.
    const auto is_too_much = [&](uint32_t it) {
      const SpineChoice::Strand& now = choice_.strands()[it];
      return std::ranges::any_of(std::array{from, to}, [&](uint32_t spine) {
        return std::max(choice_.load(now.a, spine), choice_.load(now.b, spine)) > worst_;
      });
    };
    // One that gains nothing may open the way for another, but is no reason to touch a circuit.
    if (cost <= (knows_today_ ? -1 : 0) && std::ranges::none_of(moved, is_too_much)) return cost;
    for (const uint32_t it : moved) swap_spine(it);
    return 0;
  }

  SpineChoice& choice_;
  PodShape shape_;
  bool knows_today_;
  uint32_t worst_;
  size_t work_left_;
  std::vector<PodPair> pairs_;
  std::vector<uint32_t> pair_of_;  // by strand
  std::vector<uint32_t> ports_;
  std::vector<Step> steps_;
  uint64_t search_ = 0;
  std::minstd_rand random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same demand, the same plan
};

}  // namespace

void even_out(SpineChoice& choice) { Rewirer(choice, nullptr).run(); }

void start_from(Steering earlier, SpineChoice& choice) {
  const uint32_t spines = choice.shape().spines;
  std::vector<uint32_t> loads(size_t{choice.shape().leaves()} * spines);
  const auto place = [&](uint32_t strand, uint32_t spine) {
    choice.move(strand, spine);
    for (const uint32_t leaf : {choice.strands()[strand].a, choice.strands()[strand].b})
      ++loads[leaf * spines + spine];
  };
  std::vector<uint32_t> fresh;
  for (uint32_t strand = 0; strand < choice.strands().size(); ++strand) {
    const auto [a, b, spine] = choice.strands()[strand];
    const auto end = earlier.lower_bound({a, b, spines});
    const auto was = std::find_if(earlier.lower_bound({a, b, 0}), end,
                                  [](const auto& it) { return it.second > 0; });
    if (was == end) {
      fresh.push_back(strand);
    } else {
      --was->second;
      place(strand, was->first[2]);
    }
  }
  std::vector<uint32_t> all(spines);
  std::iota(all.begin(), all.end(), 0);
  for (const uint32_t strand : fresh) {
    const SpineChoice::Strand it = choice.strands()[strand];
    place(strand, std::ranges::min(all, {}, [&](uint32_t spine) {
            return std::max(loads[it.a * spines + spine], loads[it.b * spines + spine]);
          }));
  }
}

void keep_close_to(const Wiring& today, SpineChoice& choice) {
  Rewirer rewirer(choice, &today);
  rewirer.renumber_spines();
  rewirer.run();
}

}  // namespace fabricscope::circuits
