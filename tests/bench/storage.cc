// What the evidence log takes on disk and in CPU. The simulator's log goes into a real store, in
// commits of a given number of reports, and ten minutes are measured, with one restatement.
//
//   storage_bench FOLDER [NICS [REPORTS_PER_COMMIT]]

#include <cmath>
#include <ctime>
#include <map>
#include <random>

#include <fmt/format.h>

#include "collector/log_keeper.h"
#include "collector/store/block.h"
#include "common/base/text.h"
#include "tests/sim/simulation.h"

namespace fabricscope {
namespace {

// Spreads of the logarithm. The simulator's medians are steadier than real hosts' are likely to be.
constexpr double kRoundTripNoise = 0.1;
constexpr double kHostDelayNoise = 0.3;

template <class T>
T or_throw(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

class StorageMeter {
 public:
  StorageMeter(collector::Store& store, size_t reports_per_commit)
      : store_(store), reports_per_commit_(reports_per_commit) {}

  void take(wire::Record record) {
    if (record.has_topology()) {
      commit();
      restating_ = true;
      or_throw(store_.begin_partition(from_micros(record.at_us()), {record}));
      return;
    }
    if (record.has_report()) add_noise(*record.mutable_report()->mutable_report());
    const bool ticked = record.has_tick();
    pending_.push_back(std::move(record));
    if (ticked || reports_ == reports_per_commit_ ||
        pending_.size() == collector::Restatement::kUsualSlice) {
      commit();
    }
    if (ticked && std::exchange(restating_, false)) or_throw(store_.complete_partition());
  }

  void start() {
    began_at_bytes_ = store_.state().disk_bytes;
    began_at_cursor_ = store_.head();
    flow_reports_ = write_seconds_ = 0;
    bytes_by_kind_.clear();
  }

  void print() {
    const auto bytes = static_cast<double>(store_.state().disk_bytes - began_at_bytes_);
    fmt::print("{:.0f} flow reports: {:.2f} bytes and {:.0f} ns of CPU each to store\n",
               flow_reports_, bytes / flow_reports_, 1e9 * write_seconds_ / flow_reports_);
    for (const auto& [kind, packed] : bytes_by_kind_)
      fmt::print("  {:.2f} {}, packed apart\n", packed / flow_reports_, kind);
    const double began = cpu_seconds();
    for (uint64_t cursor = began_at_cursor_; cursor < store_.head();)
      cursor = or_throw(store_.read(cursor, 2 << 20)).records().rbegin()->cursor();
    fmt::print("{:.0f} ns each to read back and parse\n",
               1e9 * (cpu_seconds() - began) / flow_reports_);
  }

 private:
  void add_noise(wire::Report& report) {
    const auto shake = [&](auto& values, double spread) {
      for (uint32_t& it : values)
        it = static_cast<uint32_t>(it * std::exp(spread * normal_(random_)));
    };
    shake(*report.mutable_network_rtt_ns(), kRoundTripNoise);
    shake(*report.mutable_host_delay_ns(), kHostDelayNoise);
    flow_reports_ += report.network_rtt_ns_size();
    // The simulator sends counters in reports of their own, where an agent adds them to its next.
    reports_ += report.network_rtt_ns().empty() ? 0 : 1;
  }

  void commit() {
    std::map<std::string, std::vector<wire::Record>> kinds;
    for (const wire::Record& it : pending_) {
      std::string kind = wire::Record::descriptor()->FindFieldByNumber(it.body_case())->name();
      if (!it.report().report().counters().empty()) kind = "counters";
      collector::coarsen_delays(kinds[restating_ ? "restatement" : kind].emplace_back(it));
    }
    for (const auto& [kind, records] : kinds)
      bytes_by_kind_[kind] += static_cast<double>(collector::pack_records(records).size());
    const double began = cpu_seconds();
    if (!pending_.empty()) or_throw(store_.append(std::exchange(pending_, {})));
    write_seconds_ += cpu_seconds() - began;
    reports_ = 0;
  }

  collector::Store& store_;
  size_t reports_per_commit_;
  std::mt19937_64 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs are to be alike
  std::normal_distribution<double> normal_;
  std::vector<wire::Record> pending_;
  size_t reports_ = 0;
  bool restating_ = false;
  uint64_t began_at_bytes_ = 0;
  uint64_t began_at_cursor_ = 0;
  double flow_reports_ = 0;
  double write_seconds_ = 0;
  std::map<std::string, double> bytes_by_kind_;
};

// The collector does nothing else during a slice.
void time_restatement(collector::Collector& collector, collector::Store& store, Time now) {
  collector::Restatement restatement(collector);
  std::vector<double> slices;
  while (!restatement.done()) {
    const double began = cpu_seconds();
    if (slices.empty()) {
      or_throw(store.begin_partition(now, restatement.next_slice(now)));
    } else {
      or_throw(store.append(restatement.next_slice(now)));
    }
    slices.push_back(1e3 * (cpu_seconds() - began));
  }
  fmt::print("a restatement's slices take {:.0f} ms of CPU\n", fmt::join(slices, ", "));
}

void measure_storage(const std::filesystem::path& folder, uint32_t nics, size_t per_commit) {
  if (!std::filesystem::create_directory(folder)) throw std::runtime_error("the folder exists");
  const auto store = or_throw(collector::open_sqlite_store(folder / "collector.db"));
  sim::Simulation sim({.fabric = {sim::Shape::kThreeTier, nics},
                       .noise = {.background_loss = 1e-5},
                       .counters = sim::CounterOptions{.polls_switches = false}});
  StorageMeter meter(*store, per_commit);
  sim.analyzing = false;
  sim.on_record = [&](const wire::Record& it) { meter.take(it); };
  sim.run_for(collector::LogKeeper::kPartitionLength / 2);
  meter.start();
  sim.run_for(collector::LogKeeper::kPartitionLength);
  meter.print();
  time_restatement(sim.collector(), *store, sim.now());
}

}  // namespace
}  // namespace fabricscope

int main(int argc, char** argv) {
  using fabricscope::parse_number;
  const auto nics = parse_number<uint32_t>(argc > 2 ? argv[2] : "8192");
  const auto per_commit = parse_number<size_t>(argc > 3 ? argv[3] : "35");
  try {
    if (argc < 2 || !nics || !per_commit)
      throw std::runtime_error("usage: storage_bench NEW_FOLDER [NICS [REPORTS_PER_COMMIT]]");
    fabricscope::measure_storage(argv[1], *nics, *per_commit);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
