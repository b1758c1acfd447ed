// How soon a dead cable is on the denylist, in a simulated fabric of 8 planes.
//
//   planes_bench [HOSTS [FAULTS [LOOP_INTERVAL_MS]]]
//
// The collector's and the analyzer's logic run on the whole fabric, and a report waits for as long
// as each is really busy. The hosts under the faults' leaves run the agent's logic, packet by
// packet. Only the reports of the others are made up.
#include <sys/resource.h>

#include <algorithm>

#include <boost/unordered/unordered_flat_set.hpp>
#include <spdlog/spdlog.h>

#include "analyzer/engine.h"
#include "analyzer/planes/denylist.h"
#include "collector/collector.h"
#include "common/base/text.h"
#include "tests/designs/fabrics.h"
#include "tests/support/network.h"
#include "tests/support/scratch.h"
#include "tests/support/segment_network.h"

namespace fabricscope::bench {
namespace {

constexpr Duration kStep = 20ms;
constexpr int kHostsPerLeaf = 256;
constexpr double kBackground = 1e-5;
// The longest wait for a commit, and then for the answer to a held request.
constexpr Duration kCommitAndAnswer = 220ms;
constexpr Duration kFaultEvery = 300ms;

// One thread of a daemon, in simulated time.
struct Server {
  template <class Work>
  Time serve(Time arrival, Work work) {
    const auto began = std::chrono::steady_clock::now();
    work();
    const auto taken =
        std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now() - began);
    busy += taken;
    return free_at = std::max(free_at, arrival) + taken;
  }

  Time free_at;
  Duration busy{};
};

class PlaneTrial {
 public:
  PlaneTrial(int hosts, Duration interval)
      : collector_(testing::make_planes({hosts, 8, 8, kHostsPerLeaf, kHostsPerLeaf}),
                   {.flows_per_nic = 0, .loop_interval = interval}, key(), 1),
        plans_(hosts) {
    pass_on(collector_.restate(now_));
    for (uint32_t host = 0; host < kHostsPerLeaf; ++host)
      agents_.push_back(make_agent(DeviceId{host}));
    for (uint32_t host = 0; host < plans_.size(); ++host) enrol(DeviceId{host});
  }

  void run(size_t faults) {
    while (now_ < testing::kStart + 30s || planned_at_ > now_ - 15s) step();
    const Time began = now_;
    collector_thread_ = analyzer_thread_ = {};
    std::vector<PortId> cables;
    for (const PortId nic : topology_.device(DeviceId{0}).ports) {
      const std::vector<PortId>& ports = topology_.device(topology_.owner(far_end(nic))).ports;
      cables.insert(cables.end(), ports.begin(), ports.end());
    }
    std::ranges::shuffle(cables, random_);
    for (const PortId cable : std::span(cables).first(std::min(faults, cables.size()))) {
      // It dies just after the last probes that it carried.
      dead_.insert(link_from(cable));
      awaited_[analyzer::LoopTable::cable_at(cable)] = now_;
      for (const Time next = now_ + kFaultEvery; now_ < next;) step();
    }
    for (const Time end = now_ + 15s; now_ < end;) step();
    print(now_ - began);
  }

 private:
  static wire::ProbeKey key() {
    wire::ProbeKey key;
    key.set_secret("0123456789abcdef");
    return key;
  }

  std::unique_ptr<agent::Agent> make_agent(DeviceId host) {
    const auto port = [=, this](const auto& nic) {
      return topology_.find_port(host, nic.port).value();
    };
    auto agent = std::make_unique<agent::Agent>(
        now_, topology_.device(host).name, 1,
        [=, this](const auto& nic) { return network_.open(port(nic)); },
        [=, this](const auto& nic, const IpAddress& home) {
          return segments_.open(port(nic), home);
        });
    wire::Plan plan;
    plan.set_version(1);
    *plan.mutable_key() = key();
    agent->set_plan(now_, plan);
    std::vector<agent::NicChoice> nics;
    for (const PortId nic : topology_.device(host).ports)
      nics.push_back({.port = topology_.port(nic).name, .transport = wire::TRANSPORT_UDP});
    agent->set_nics(now_, nics);
    agent->take_reports();
    return agent;
  }

  void enrol(DeviceId host) {
    testing::must(collector_.enrol(now_, index(host) < agents_.size()
                                             ? agents_[index(host)]->registration()
                                             : make_agent(host)->registration()));
  }

  wire::Report model_report(uint32_t host) {
    const wire::Plan& plan = plans_[host];
    wire::Report report;
    report.set_agent(topology_.device(DeviceId{host}).name);
    report.set_epoch(1);
    report.set_sequence(1 + (now_ - testing::kStart) / 10s);
    report.set_plan_version(plan.version());
    report.set_start_us(to_micros(now_ - 10s));
    report.set_end_us(to_micros(now_));
    for (const wire::Plan::Loops& loops : plan.loops()) {
      wire::NicReport& nic = *report.add_nics();
      nic.set_port(loops.port());
      nic.set_listening_since_us(to_micros(testing::kStart));
      wire::LoopReport& it = *report.add_loops();
      it.set_topology_version(plan.topology_version());
      it.set_nic(loops.nic());
      *it.mutable_uplinks() = loops.uplinks();
      const auto rounds = static_cast<uint32_t>(10s / Duration(loops.interval_us()));
      it.mutable_delivered()->Resize(loops.paths_size(), rounds);
      for (int loop = 0; loop < loops.paths_size(); ++loop) {
        if (!std::bernoulli_distribution(kBackground * rounds * (loop == 0 ? 2 : 4))(random_))
          continue;
        it.mutable_lost()->Resize(loops.paths_size(), 0);
        it.mutable_streaks()->Resize(loops.paths_size(), 0);
        it.set_lost(loop, 1);
        it.set_delivered(loop, rounds - 1);
      }
    }
    return report;
  }

  void step() {
    now_ += kStep;
    const auto steps = static_cast<uint32_t>((now_ - testing::kStart) / kStep);
    std::vector<wire::Report> reports;
    for (uint32_t host = 0; host < agents_.size(); ++host) {
      // Each gets its plan at another moment, which sets the beat of its probes and its reports.
      if ((steps + 7 * host) % 500 == 0 && plans_[host].version() > agents_[host]->plan().version())
        agents_[host]->set_plan(now_, plans_[host]);
      if (agents_[host]->plan().version() > 1) agents_[host]->run(now_);
      std::ranges::move(agents_[host]->take_reports(), std::back_inserter(reports));
    }
    for (size_t host = agents_.size() + steps % 500; host < plans_.size(); host += 500)
      reports.push_back(model_report(static_cast<uint32_t>(host)));
    collector_thread_.serve(now_, [&] {
      for (wire::Report& report : reports) {
        wire::ReportBatch batch;
        batch.set_sent_at_us(to_micros(now_));
        *batch.add_reports() = std::move(report);
        collector_.ingest(now_, std::move(batch));
      }
      if (steps % 50 == 0) collector_.tick(now_);
    });
    for (const std::string& name : collector_.take_news()) {
      plans_[index(topology_.find_host(name).value())] = *collector_.plan_for(name);
      planned_at_ = now_;
    }
    pass_on(collector_.take_records());
  }

  void pass_on(std::vector<wire::Record> records) {
    std::string bytes;
    const Time logged_at = collector_thread_.serve(now_, [&] {
      wire::LogBatch batch;
      for (wire::Record& record : records) {
        record.set_cursor(++cursor_);
        *batch.add_records() = std::move(record);
      }
      batch.set_head(cursor_);
      bytes = batch.SerializeAsString();
    });
    const Time judged_at = analyzer_thread_.serve(logged_at + kCommitAndAnswer, [&] {
      google::protobuf::Arena arena(analyzer::arena_for_batches());
      auto& batch = *google::protobuf::Arena::CreateMessage<wire::LogBatch>(&arena);
      batch.ParseFromString(bytes);
      engine_.apply(batch);
      const uint64_t changes = engine_.evidence().loops().changes();
      if (std::exchange(changes_, changes) != changes)
        entries_ = analyzer::describe_denylist(engine_.evidence()).entries_size();
    });
    std::erase_if(awaited_, [&](const auto& it) {
      if (!engine_.evidence().loops().is_denied(it.first)) return false;
      delays_.push_back(to_seconds(judged_at - it.second));
      return true;
    });
  }

  void print(Duration length) {
    std::ranges::sort(delays_);
    const wire::Plan::Loops& loops = plans_[0].loops(0);
    const double rate = loops.paths_size() / to_seconds(Duration(loops.interval_us()));
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    fmt::print("{} GPUs; {}\n", format_count(8 * plans_.size()), topology_.summary());
    fmt::print("{:g} probes a second from each port, and {:g} from a host\n", rate,
               rate * plans_[0].loops_size());
    fmt::print("{} dead cables, {} never denied, {} entries at the end\n", dead_.size(),
               awaited_.size(), entries_);
    if (delays_.empty()) return;
    fmt::print(
        "on the denylist after {:.2f} s at the median, {:.2f} at the 99th percentile, and {:.2f} "
        "at most\n",
        delays_[delays_.size() / 2], delays_[delays_.size() * 99 / 100], delays_.back());
    fmt::print("collector {:.2f} cores, analyzer {:.2f}; {} MB for the whole simulation\n",
               to_seconds(collector_thread_.busy) / to_seconds(length),
               to_seconds(analyzer_thread_.busy) / to_seconds(length), usage.ru_maxrss / 1024);
  }

  Time now_ = testing::kStart;
  std::mt19937_64 random_{1};
  collector::Collector collector_;
  const Topology& topology_ = collector_.topology();
  testing::Network network_{topology_, 1};
  testing::SegmentNetwork segments_{topology_, [this](LinkId link, size_t) {
                                      return dead_.contains(link) ||
                                             std::bernoulli_distribution(kBackground)(random_);
                                    }};
  std::vector<std::unique_ptr<agent::Agent>> agents_;
  std::vector<wire::Plan> plans_;  // by host
  Time planned_at_;
  analyzer::Engine engine_;
  Server collector_thread_;
  Server analyzer_thread_;
  uint64_t cursor_ = 0;
  uint64_t changes_ = 0;
  int entries_ = 0;
  boost::unordered_flat_set<LinkId> dead_;
  std::map<PortId, Time> awaited_;
  std::vector<double> delays_;
};

}  // namespace
}  // namespace fabricscope::bench

int main(int count, char** words) try {
  using namespace fabricscope;
  const auto argument = [&](int at, int usual) {
    return at < count ? parse_number<int>(words[at]).value_or(0) : usual;
  };
  const int hosts = argument(1, 16384);
  if (hosts <= bench::kHostsPerLeaf || hosts % bench::kHostsPerLeaf != 0 || argument(2, 1) < 1 ||
      argument(3, 40) < 40) {
    fmt::print(stderr,
               "usage: planes_bench [HOSTS [FAULTS [LOOP_INTERVAL_MS]]], with HOSTS a "
               "multiple of 256 from 512\n");
    return 2;
  }
  spdlog::set_level(spdlog::level::err);
  bench::PlaneTrial(hosts, argument(3, 200) * 1ms).run(argument(2, 200));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
