#include "tests/bench/discovery.h"

#include <ctime>

#include <fmt/core.h>

#include "tests/bench/heap_meter.h"
#include "tests/bench/tables.h"
#include "tests/sim/trace_feed.h"

namespace fabricscope::bench {
namespace {

// A NIC is placed after the first, and its routine flows bring the second.
constexpr std::array<uint32_t, 2> kRoundsOfLegs = {12, 32};

template <class Work>
double cpu_seconds_of(Work work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

bool discover(const sim::Fabric& fabric, const char* habit, sim::TraceFeed::Habits habits,
              uint64_t seed, bool verbose) {
  const Topology truth = sim::build(fabric);
  Topology none;
  none.mark_discovered();
  heap_meter::reset();
  heap_meter::set_running(true);
  collector::Discovery discovery(none);
  sim::TraceFeed feed(truth, discovery, habits, seed);
  sim::DrawingScore score;
  double drawing = 0;
  for (const uint32_t legs : kRoundsOfLegs) {
    feed.trace(Time(), legs);
    Topology drawn;
    drawing = cpu_seconds_of([&] { drawn = discovery.draw(); });
    score = feed.score(drawn);
    if (verbose) fmt::print("    after {} more legs: {}\n", legs, score.text());
  }
  heap_meter::set_running(false);
  fmt::print("{:<26} {:<10} {:>6.2f} s {:>6} MB  {}\n", label_of(fabric), habit, drawing,
             heap_meter::peak_bytes() >> 20, score.text());
  return score.exact();
}

}  // namespace

void run_discovery(uint64_t seed, bool verbose) {
  fmt::print("\n{:<26} {:<10} {:>8} {:>9}\n", "discovery", "answers", "drawing", "heap");
  uint32_t inexact = 0;
  const auto run = [&](const sim::Fabric& fabric, const char* habit,
                       sim::TraceFeed::Habits habits) {
    inexact += discover(fabric, habit, habits, seed, verbose) ? 0 : 1;
  };
  for (const sim::Shape shape : sim::kShapes) run({shape, 1024}, "ingress", {});
  run({sim::Shape::kRailOptimized, 1024, 4}, "ingress", {});
  for (const sim::Fabric& fabric :
       {sim::Fabric{sim::Shape::kRailOptimized, 8192}, sim::Fabric{sim::Shape::kThreeTier, 8192}}) {
    run(fabric, "ingress", {});
    run(fabric, "loopback", {.loopbacks = true});
    run(fabric, "anycast", {.anycast = true});
    run(fabric, "1% silent", {.silent_share = 0.01});
    run(fabric, "1% torn", {.straddling_share = 0.01});
  }
  run({sim::Shape::kThreeTier, 131072}, "ingress", {});
  print_target("discovery: fabrics not drawn exactly", std::to_string(inexact), "none",
               inexact == 0);
}

}  // namespace fabricscope::bench
