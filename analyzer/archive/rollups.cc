#include "analyzer/archive/rollups.h"

#include "analyzer/archive/suspects.h"

namespace fabricscope::archive {
namespace {

// In the time that a flow takes.
constexpr size_t kWorkOfAPort = 2;
constexpr size_t kWorkOfARow = 30;

size_t work_of_writing(size_t devices, size_t ports) {
  return kWorkOfARow * devices + kWorkOfAPort * ports;
}

}  // namespace

void Rollups::give_up() {
  if (!std::exchange(pass_.is_over, true)) ++minutes_missed_;
}

Result<> Rollups::begin(const analyzer::Evidence& evidence, Time minute) {
  const auto is_written = store_.has(RollupStore::kWholeFabric, minute);
  FABRICSCOPE_TRY(is_written);
  const Topology& topology = evidence.topology();
  pass_ = {.minute = minute,
           .is_over = *is_written || evidence.window().from > minute,
           .work_left = evidence.legs().count() / 2 +
                        work_of_writing(topology.devices().size(), topology.link_count())};
  if (!pass_.is_over) links_.begin(topology, minute);
  return {};
}

Result<bool> Rollups::step(const analyzer::Engine& engine) {
  const analyzer::Evidence& evidence = engine.evidence();
  const Time minute = std::chrono::floor<std::chrono::minutes>(evidence.now() - kBegunAfter);
  if (std::exchange(edition_, analyzer::Edition::of(evidence)) != edition_) {
    give_up();
    entries_.clear();
  }
  if (minute != pass_.minute) {
    give_up();
    FABRICSCOPE_TRY(begin(evidence, minute));
  }
  const size_t devices = evidence.topology().devices().size();
  if (pass_.next_to_count < devices && evidence.window().from > minute) give_up();
  if (pass_.is_over) return false;

  const int64_t ticks_left = (minute + kDoneAfter - evidence.now()) / 1s;
  size_t work = ticks_left <= 0 ? SIZE_MAX : std::max(least_work_, pass_.work_left / ticks_left);
  if (pass_.next_to_count < devices) {
    const analyzer::ComponentSet faults = places_of_loss(engine);
    for (; work > 0 && pass_.next_to_count < devices; ++pass_.next_to_count) {
      const DeviceId host{pass_.next_to_count};
      links_.add_flows_of(evidence, host, faults);
      const size_t flows = evidence.flows().probes_of(host).current.size();
      work -= std::min(work, flows);
      pass_.work_left -= std::min(pass_.work_left, flows);
    }
  }
  if (work == 0) return false;
  FABRICSCOPE_TRY(write(evidence, work));
  return true;
}

Result<> Rollups::write(const analyzer::Evidence& evidence, size_t work) {
  const std::vector<Device>& devices = evidence.topology().devices();
  if (std::exchange(forgettings_, store_.forgettings()) != forgettings_) entries_.clear();
  entries_.resize(devices.size());
  uint32_t next = pass_.next_to_write;
  size_t done = 0;
  auto written = store_.transaction([&]() -> Result<> {
    for (; done < work && next < devices.size(); ++next) {
      FABRICSCOPE_TRY(write_device(evidence, DeviceId{next}));
      done += work_of_writing(1, devices[next].ports.size());
    }
    return next < devices.size() ? Result<>() : write_fabric();
  });
  if (!written) {
    // Their ids may have been rolled back.
    entries_.clear();
    // A backlog is not to be tried in one go on every tick.
    if (work == SIZE_MAX) give_up();
    return written;
  }
  pass_.next_to_write = next;
  pass_.work_left -= std::min(pass_.work_left, done);
  pass_.is_over = next == devices.size();
  return {};
}

Result<> Rollups::write_device(const analyzer::Evidence& evidence, DeviceId device) {
  const Topology& topology = evidence.topology();
  const Device& it = topology.device(device);
  PortRecords counted;
  counted.reserve(it.ports.size());
  for (const PortId port : it.ports) counted.push_back(links_.of_port(evidence, port));
  if (std::ranges::count(counted, PortRecord()) == std::ssize(counted)) return {};

  Entry& entry = entries_[index(device)];
  if (entry.id == 0) {
    std::vector<RollupStore::End> ends;
    ends.reserve(it.ports.size());
    for (const PortId port : it.ports)
      ends.push_back({topology.port(port).name, topology.port_name(far_end(port))});
    const auto id = store_.enter(it.name, it.is_host, ends, entry.positions);
    FABRICSCOPE_TRY(id);
    entry.id = *id;
  }
  PortRecords records(std::min<size_t>(std::ranges::max(entry.positions) + 1, kMostPorts));
  for (size_t at = 0; at < counted.size(); ++at) {
    if (entry.positions[at] < records.size()) records[entry.positions[at]] = counted[at];
  }
  return store_.add(entry.id, pass_.minute, records);
}

Result<> Rollups::write_fabric() {
  if (links_.of_fabric() == PortRecord()) return {};
  std::vector<uint32_t> positions;
  const auto id = store_.enter(RollupStore::kWholeFabric, false, {{}}, positions);
  FABRICSCOPE_TRY(id);
  return store_.add(*id, pass_.minute, {links_.of_fabric()});
}

}  // namespace fabricscope::archive
