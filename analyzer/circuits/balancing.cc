#include "analyzer/circuits/balancing.h"

#include <algorithm>
#include <random>

namespace fabricscope::circuits {
namespace {

// In strands moved.
constexpr size_t kLeastBalancingWork = 400'000;
constexpr size_t kBalancingWorkAStrand = 100;
// Each costs a walk over the fabric for every spine.
constexpr size_t kMostPlacesExamined = 4;

class Balancer {
 public:
  explicit Balancer(SpineChoice& choice)
      : choice_(choice),
        shape_(choice.shape()),
        limit_(choice.even_load()),
        longest_walk_(size_t{2} * shape_.leaves() * limit_ + 8),
        work_left_(kLeastBalancingWork + kBalancingWorkAStrand * choice.strands().size()) {
    for (uint32_t leaf = 0; leaf < shape_.leaves(); ++leaf) {
      for (uint32_t spine = 0; spine < shape_.spines; ++spine) {
        if (is_over({leaf, spine})) over_.push_back({leaf, spine});
      }
    }
  }

  uint32_t run() {
    settle();
    const bool is_impossible = has_a_crowded_group();
    // A walk keeps to two spines, so what is left needs a third brought in.
    while (!over_.empty() && work_left_ > 0) {
      const std::vector<Place> before = over_;
      undoing_.clear();
      is_trying_ = true;
      shake(over_[below(over_.size())]);
      settle();
      is_trying_ = false;
      if (over_.size() <= before.size() && is_within_one()) continue;
      for (; !undoing_.empty(); undoing_.pop_back())
        choice_.move(undoing_.back().first, undoing_.back().second);
      over_ = before;
    }
    return limit_ + (!over_.empty() && (is_impossible || has_a_crowded_group()) ? 1 : 0);
  }

 private:
  struct Place {
    uint32_t leaf;
    uint32_t spine;

    auto operator<=>(const Place&) const = default;
  };

  uint32_t load(Place place) const { return choice_.load(place.leaf, place.spine); }
  bool is_over(Place place) const { return load(place) > limit_; }
  bool is_within_one() const {
    return std::ranges::all_of(over_, [&](Place it) { return load(it) == limit_ + 1; });
  }
  uint32_t below(size_t count) { return static_cast<uint32_t>(random_() % count); }

  // Any but `spared`. Requires that there is another.
  uint32_t some_strand(Place place, uint32_t spared) {
    const auto strands = choice_.on(place.leaf, place.spine);
    const uint32_t at = below(strands.size());
    return strands[strands[at] != spared ? at : (at + 1) % strands.size()];
  }

  // A leaf with too much on one spine has room on another.
  uint32_t spine_with_room(uint32_t leaf) {
    uint32_t spine = below(shape_.spines);
    while (load({leaf, spine}) >= limit_) spine = (spine + 1) % shape_.spines;
    return spine;
  }

  void move(uint32_t strand, uint32_t spine) {
    if (is_trying_) undoing_.emplace_back(strand, choice_.strands()[strand].spine);
    choice_.move(strand, spine);
    work_left_ -= std::min<size_t>(work_left_, 1);
  }

  // Passes a link too many from leaf to leaf, to and fro between two spines, until a leaf has room
  // for it. Returns where it was left.
  Place walk(Place place) {
    uint32_t spine = spine_with_room(place.leaf);
    uint32_t strand = ~0U;
    for (size_t step = 0; is_over(place); ++step) {
      // It does not stop where it has made a load 2 too high.
      if ((step >= longest_walk_ || work_left_ == 0) && load(place) == limit_ + 1) break;
      if (load({place.leaf, spine}) >= limit_) spine = spine_with_room(place.leaf);
      strand = some_strand(place, strand);
      move(strand, spine);
      if (is_over(place)) over_.push_back(place);
      spine = std::exchange(place, {choice_.strands()[strand].other(place.leaf), spine}).spine;
    }
    return place;
  }

  // Walks never add to the excess.
  void settle() {
    for (size_t before = SIZE_MAX; over_.size() < before;) {
      before = over_.size();
      for (const Place place : std::exchange(over_, {})) {
        if (is_over(place)) over_.push_back(walk(place));
      }
      std::erase_if(over_, [&](Place it) { return !is_over(it); });
      std::ranges::sort(over_);
      over_.erase(std::unique(over_.begin(), over_.end()), over_.end());
    }
  }

  void shake(Place place) {
    const uint32_t strand = some_strand(place, ~0U);
    const uint32_t spine = below(shape_.spines);
    move(strand, spine);
    for (const uint32_t leaf : {choice_.strands()[strand].a, choice_.strands()[strand].b})
      over_.push_back({leaf, spine});
  }

  // The leaves that strands on these two spines join to `leaf`.
  std::vector<bool> group_of(uint32_t leaf, std::array<uint32_t, 2> spines) const {
    std::vector<bool> is_in(shape_.leaves());
    is_in[leaf] = true;
    for (std::vector<uint32_t> open = {leaf}; !open.empty();) {
      leaf = open.back();
      open.pop_back();
      for (const uint32_t spine : spines) {
        for (const uint32_t strand : choice_.on(leaf, spine)) {
          const uint32_t other = choice_.strands()[strand].other(leaf);
          if (!is_in[other]) open.push_back(other);
          is_in[other] = true;
        }
      }
    }
    return is_in;
  }

  // A strand takes two links. So an odd number of leaves, each with an odd number of links to a
  // spine, cannot use them all among themselves.
  bool is_crowded(const std::vector<bool>& is_in) const {
    const auto strands = std::ranges::count_if(
        choice_.strands(), [&](const auto& it) { return is_in[it.a] && is_in[it.b]; });
    return strands > std::count(is_in.begin(), is_in.end(), true) * limit_ / 2 * shape_.spines;
  }

  bool has_a_crowded_group() const {
    for (size_t at = 0; at < std::min(over_.size(), kMostPlacesExamined); ++at) {
      for (uint32_t spine = 0; spine < shape_.spines; ++spine) {
        if (is_crowded(group_of(over_[at].leaf, {over_[at].spine, spine}))) return true;
      }
    }
    return false;
  }

  SpineChoice& choice_;
  PodShape shape_;
  uint32_t limit_;
  size_t longest_walk_;
  size_t work_left_;
  std::minstd_rand random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same demand, the same plan
  std::vector<Place> over_;
  bool is_trying_ = false;
  std::vector<std::pair<uint32_t, uint32_t>> undoing_;  // strands, and the spines that they were on
};

}  // namespace

uint32_t balance(SpineChoice& choice) { return Balancer(choice).run(); }

}  // namespace fabricscope::circuits
