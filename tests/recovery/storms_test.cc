// Whatever faults, jobs, orders and crashes come, no call of a hook breaks a guard. The checks go
// by the simulator's truth and by the calls alone.
#include "tests/recovery/matchers.h"
#include "tests/recovery/operated.h"

namespace fabricscope::recovery {
namespace {

using sim::FaultKind;

constexpr uint64_t kUsualStorms = 8;
constexpr size_t kMostLinksOut = 5;
constexpr size_t kMostAnHour = 9;
constexpr Duration kCooldown = 4min;
// The analyzer cannot know of a cable that went down, or a job that started, this lately.
constexpr Duration kKnownAfter = 30s;

class Storm {
 public:
  explicit Storm(uint64_t seed) : dice_(seed), fabric_(policy(), options(seed)) {
    fabric_.on_call = [this](const api::HookRequest& request) { check(request); };
    fabric_.outcome_of = [this](const auto&) -> std::optional<HookOutcome> {
      if (dice_.chance(0.1)) return HookOutcome{HookOutcome::kInDoubt, "timed out"};
      return std::nullopt;
    };
    fabric_.before = [this](const std::string&) {
      if (dice_.chance(0.03)) fabric_.restart();
    };
  }

  void run() {
    // They gather under two leaves and on one host, where the guards are soon reached.
    for (int event = 0; event < 24; ++event) {
      happen();
      fabric_.run_for(dice_.between(10s, 70s));
      for (const std::string& state : fabric_.states()) seen.insert(state);
    }
  }

  std::set<std::string> seen;
  size_t applies = 0;

 private:
  struct Trouble {
    Place at;
    bool is_down;
    Interval lasts;
  };

  static std::string policy() {
    return one_hook(
        "", fmt::format("trial_after_seconds: 120, guards: {{max_links_out: {}, "
                        "max_actions_per_hour: {}, cooldown_seconds: {}, breaker_share: 0.5}}",
                        kMostLinksOut, kMostAnHour, kCooldown / 1s));
  }
  static sim::Options options(uint64_t seed) {
    sim::Options options = small_fabric(seed);
    options.fabric = {sim::Shape::kRailOptimized, 16, 1, 2, 8};
    options.counters.emplace();
    options.noise = {};
    options.probes.burst_rate_per_nic = 100;
    return options;
  }

  Time now() const { return fabric_.sim.now(); }
  const Topology& topology() const { return fabric_.sim.topology(); }

  std::string some_port() {
    if (dice_.chance(0.3)) return fmt::format("gpu-0{}:eth{}", 1 + dice_.below(2), dice_.below(2));
    return fmt::format("leaf-{}:swp{}", dice_.below(2), 5 + dice_.below(4));
  }

  void happen() {
    sim::Simulation& sim = fabric_.sim;
    const uint64_t what = dice_.below(20);
    const Duration length = dice_.between(90s, 8min);
    if (what < 14) {
      const bool is_down = what < 2;
      const Place at = what == 2  ? sim.device(fmt::format("spine-{}", dice_.below(4)))
                       : what < 4 ? sim.cable(some_port())
                                  : sim.link(some_port());
      const FaultKind unless_down = what == 3 ? FaultKind::kFlap : FaultKind::kLoss;
      sim.inject({.kind = is_down ? FaultKind::kDown : unless_down,
                  .at = at,
                  .loss = what == 4 ? 1 : std::pow(10, -1.0 - dice_.below(2)),
                  .lasting = length});
      troubles_.push_back({at, is_down, {now(), now() + length}});
    } else if (what < 16) {
      api::JobDeclaration job;
      job.set_id("1");
      job.add_hosts("gpu-01");
      job.set_ended(job_since_.has_value());
      must(sim.declare(job));
      job_since_ = job_since_ ? std::nullopt : std::optional(now());
    } else if (what < 17) {
      const std::string port = some_port();
      fabric_.silence({port}, std::chrono::floor<std::chrono::seconds>(length));
      silenced_.push_back({sim.cable(port), false, {now(), now() + length - 2s}});
    } else if (what < 18) {
      fabric_.recovery().pause(now(), order_by("root"));
      held_ = true;
      fabric_.run_for(40s);
      fabric_.recovery().resume(order_by("root"));
      held_ = false;
    } else {
      fabric_.stale = "behind";
      held_ = true;
      fabric_.run_for(30s);
      fabric_.stale.reset();
      held_ = false;
    }
  }

  std::set<uint32_t> cables_of(const Place& place) const {
    std::set<uint32_t> cables;
    for (const LinkId link : place.links(topology())) cables.insert(number(link) / 2);
    return cables;
  }

  void check_fabric(const std::set<uint32_t>& target) {
    std::set<uint32_t> lost = target;
    for (const auto& [id, cables] : fabric_.out) {
      for (const Place& it : cables) lost.insert(it.id / 2);
    }
    for (const Trouble& it : troubles_) {
      if (it.is_down && it.lasts.from + kKnownAfter <= now() && now() < it.lasts.to)
        lost.merge(cables_of(it.at));
    }
    for (const Device& device : topology().devices()) {
      size_t left = 0;
      bool is_touched = false;
      for (const PortId port : device.ports) {
        if (topology().is_nic(far_end(port))) continue;
        left += lost.contains(number(port) / 2) ? 0 : 1;
        is_touched |= target.contains(number(port) / 2);
      }
      if (!is_touched || device.name.starts_with("spine")) continue;
      EXPECT_GE(left, device.is_host ? 1 : 2) << device.name << "\n" << fabric_.told();
      EXPECT_FALSE(device.name == "gpu-01" && job_since_ && *job_since_ + 2s < now())
          << fabric_.told();
    }
  }

  void check_first(const api::HookRequest& request, const std::set<uint32_t>& target) {
    ++applies;
    EXPECT_FALSE(fabric_.recovery().journal().controls().has_breaker());
    const auto is_on_target = [&](const Trouble& it) {
      return std::ranges::any_of(cables_of(it.at),
                                 [&](uint32_t id) { return target.contains(id); });
    };
    EXPECT_TRUE(std::ranges::any_of(troubles_,
                                    [&](const Trouble& it) {
                                      return is_on_target(it) &&
                                             now() <= it.lasts.to + kKnownAfter + 10s;
                                    }))
        << "it has no fault\n"
        << fabric_.told();
    EXPECT_TRUE(incidents_.insert(request.incident().id()).second) << fabric_.told();
    EXPECT_LE(applies, kMostAnHour);
    if (request.target().type() != "link") return;
    for (const Trouble& it : silenced_)
      EXPECT_FALSE(is_on_target(it) && it.lasts.contains(now())) << fabric_.told();
    EXPECT_GE(now() - undone_at_[request.target().name()], kCooldown) << fabric_.told();
  }

  void check(const api::HookRequest& request) {
    const std::string& name = request.target().name();
    if (request.action() == "undo") {
      EXPECT_FALSE(held_) << fabric_.told();
      undone_at_[name] = now();
      return;
    }
    EXPECT_FALSE(held_) << fabric_.told();
    std::set<uint32_t> target;
    for (const api::Target::Cable& it : request.target().cables())
      target.insert(fabric_.sim.cable(it.ends(0).device() + ":" + it.ends(0).port()).id / 2);
    check_fabric(target);
    if (request.reason() == "fault" && actions_.insert(request.action_id()).second)
      check_first(request, target);
    const auto is_alike = [&](const auto& it) {
      return it.first != request.action_id() && (it.second.size() == 1) == (target.size() == 1);
    };
    EXPECT_LT(std::ranges::count_if(fabric_.out, is_alike), target.size() == 1 ? kMostLinksOut : 1);
  }

  sim::Dice dice_;
  Operated fabric_;
  std::vector<Trouble> troubles_;
  std::vector<Trouble> silenced_;
  std::optional<Time> job_since_;
  bool held_ = false;
  std::set<std::string> actions_;
  std::set<std::string> incidents_;
  std::map<std::string, Time> undone_at_;
};

// FABRICSCOPE_STORMS asks for another number of them.
TEST(Storms, NeverBreakAGuard) {
  const char* asked = std::getenv("FABRICSCOPE_STORMS");  // NOLINT(concurrency-mt-unsafe)
  const uint64_t storms = asked == nullptr ? kUsualStorms : std::stoul(asked);
  std::set<std::string> seen;
  size_t applies = 0;
  for (uint64_t seed = 1; seed <= storms; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Storm storm(seed);
    storm.run();
    seen.merge(storm.seen);
    applies += storm.applies;
  }
  fmt::print("{} storms, {} actions\n", storms, applies);
  // Otherwise the storms would prove nothing.
  EXPECT_GE(applies, 3 * storms);
  if (storms < kUsualStorms) return;
  EXPECT_THAT(seen, ::testing::IsSupersetOf({"refused: uplinks", "refused: cut_off", "refused: cap",
                                             "refused: running_job", "refused: silenced",
                                             "refused: stale", "undone"}));
}

}  // namespace
}  // namespace fabricscope::recovery
