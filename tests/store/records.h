#pragma once

#include <random>
#include <string>
#include <vector>

#include "collector/store/store.h"
#include "tests/support/scratch.h"

namespace fabricscope::testing {

inline wire::Record tick_record(Time at = kStart) {
  wire::Record record;
  record.set_at_us(to_micros(at));
  record.mutable_tick()->set_listening_since_us(to_micros(kStart));
  return record;
}

inline wire::Record topology_record(uint64_t version, Time at = kStart) {
  wire::Record record;
  record.set_at_us(to_micros(at));
  record.mutable_topology()->set_version(version);
  for (uint64_t device = 0; device < version; ++device)
    record.mutable_topology()->add_devices()->set_name(fmt::format("device-{}", device));
  return record;
}

// Of healthy flows, whose round trips are 5 to 15 us and whose hosts take 20 to 80 us.
inline wire::Record report_record(const std::string& agent, uint64_t sequence, int flows = 0,
                                  uint64_t epoch = 10) {
  std::minstd_rand random(static_cast<uint32_t>(sequence + std::hash<std::string>()(agent)));
  wire::Record record;
  record.set_at_us(to_micros(kStart));
  wire::Report& report = *record.mutable_report()->mutable_report();
  report.set_agent(agent);
  report.set_epoch(epoch);
  report.set_sequence(sequence);
  for (int flow = 0; flow < flows; ++flow) {
    for (int size = 0; size < 3; ++size) report.add_delivered(random() % 3 == 0 ? 11 : 10);
    report.add_network_rtt_ns(static_cast<uint32_t>(5'000 + random() % 10'000));
    report.add_host_delay_ns(static_cast<uint32_t>(20'000 + random() % 60'000));
  }
  return record;
}

// It does not compress.
inline wire::Record noise_record(size_t bytes, uint32_t seed) {
  std::minstd_rand random(seed + 1);
  std::string noise(bytes, 0);
  for (char& byte : noise) byte = static_cast<char>(random() >> 8);
  wire::Record record = report_record("noisy", seed + 1);
  record.mutable_report()->mutable_report()->add_traces()->add_hops(noise);
  return record;
}

inline void add_partition(collector::Store& store, Time at, uint64_t topology = 1) {
  must(store.begin_partition(at, {topology_record(topology, at), tick_record(at)}));
  must(store.complete_partition());
}

struct WholeLog {
  std::vector<wire::Record> records;
  int gaps = 0;

  // Such as "gpu-01/10/3".
  std::vector<std::string> report_keys() const {
    std::vector<std::string> keys;
    for (const wire::Record& record : records) {
      if (!record.has_report()) continue;
      const wire::Report& it = record.report().report();
      keys.push_back(fmt::format("{}/{}/{}", it.agent(), it.epoch(), it.sequence()));
    }
    return keys;
  }
};

inline WholeLog read_whole(collector::Store& store, uint64_t after = 0, size_t batch = 1 << 20) {
  WholeLog log;
  while (after < store.head()) {
    const wire::LogBatch read = must(store.read(after, batch));
    log.gaps += read.has_gap() ? 1 : 0;
    if (read.records().empty()) break;
    log.records.insert(log.records.end(), read.records().begin(), read.records().end());
    after = log.records.back().cursor();
  }
  return log;
}

}  // namespace fabricscope::testing
