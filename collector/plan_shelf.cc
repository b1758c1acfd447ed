#include "collector/plan_shelf.h"

#include <zstd.h>

#include <stdexcept>

namespace fabricscope::collector {
namespace {

// A third of a plan is random, and slower levels gain little on the rest.
constexpr int kPlanCompression = 1;

size_t checked_size(size_t result) {
  if (ZSTD_isError(result) != 0) throw std::runtime_error(ZSTD_getErrorName(result));
  return result;
}

// Keeps the flows' memory, since the writer writes over them.
void clear_but_flows(wire::Plan& plan) {
  wire::Plan fresh;
  fresh.mutable_probed()->Swap(plan.mutable_probed());
  fresh.mutable_answered()->Swap(plan.mutable_answered());
  plan.Swap(&fresh);
}

}  // namespace

PlanShelf::PlanShelf(const Planner& planner, const ProbeOptions& probes)
    : planner_(planner),
      writer_(planner, probes),
      packer_(ZSTD_createCCtx(), ZSTD_freeCCtx),
      unpacker_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!packer_ || !unpacker_) throw std::bad_alloc();
}

wire::PlanRecord PlanShelf::publish(Time now, const std::string& agent, bool sprayed,
                                    const std::function<void(wire::Plan&)>& complete) {
  const auto [entry, fresh] = plans_.try_emplace(agent);
  Shelved& shelved = entry->second;
  if (fresh) shelved.host = planner_.pool().topology().find_host(agent);
  clear_but_flows(draft_);
  writer_.write(shelved.host, sprayed, draft_);
  complete(draft_);
  // Starting from the clock keeps versions fresh even for a collector that has lost its store.
  last_version_ = std::max(last_version_ + 1, static_cast<uint64_t>(to_micros(now)));
  draft_.set_version(last_version_);

  std::swap(shelved.current, shelved.earlier);
  shelved.current.version = last_version_;
  shelved.current.probed.clear();
  shelved.current.probed.reserve(draft_.probed_size());
  for (const wire::Plan::Flow& flow : draft_.probed())
    shelved.current.probed.push_back(FlowId{flow.id()});
  shelved.trace_interval = Duration(draft_.trace_interval_us());
  pack(shelved);
  return writer_.record(agent, shelved.host, last_version_, shelved.current.probed);
}

void PlanShelf::pack(Shelved& shelved) {
  const std::string bytes = draft_.SerializeAsString();
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = checked_size(ZSTD_compressCCtx(packer_.get(), packed.data(), packed.size(),
                                                     bytes.data(), bytes.size(), kPlanCompression));
  shelved.size = bytes.size();
  shelved.packed = std::vector<char>(packed.data(), packed.data() + size);
}

uint64_t PlanShelf::version(const std::string& agent) const {
  const auto found = plans_.find(agent);
  return found == plans_.end() ? 0 : found->second.current.version;
}

void PlanShelf::on_held(const std::string& agent, uint64_t version) {
  const auto found = plans_.find(agent);
  if (found != plans_.end() && found->second.current.version == version)
    found->second.packed = std::vector<char>();
}

bool PlanShelf::can_give(const std::string& agent) const {
  const auto found = plans_.find(agent);
  return found != plans_.end() && !found->second.packed.empty();
}

std::string PlanShelf::serialized(const std::string& agent) const {
  const Shelved& shelved = plans_.at(agent);
  std::string bytes(shelved.size, '\0');
  checked_size(ZSTD_decompressDCtx(unpacker_.get(), bytes.data(), bytes.size(),
                                   shelved.packed.data(), shelved.packed.size()));
  return bytes;
}

const wire::Plan* PlanShelf::find(const std::string& agent) const {
  if (!can_give(agent)) return nullptr;
  const uint64_t wanted = version(agent);
  if (opened_.version() != wanted && !opened_.ParseFromString(serialized(agent))) return nullptr;
  return &opened_;
}

std::optional<FlowId> PlanShelf::probed(const std::string& agent, uint64_t version,
                                        uint32_t position) const {
  const auto found = plans_.find(agent);
  if (found == plans_.end()) return std::nullopt;
  for (const Edition* it : {&found->second.current, &found->second.earlier}) {
    if (version == it->version && position < it->probed.size()) return it->probed[position];
  }
  return std::nullopt;
}

std::vector<DeviceId> PlanShelf::hosts_tracing_too_fast() const {
  std::vector<DeviceId> hosts;
  for (const auto& [agent, shelved] : plans_) {
    // Tracing slower than it might does no harm, and is put right with the host's next plan.
    if (shelved.host && planner_.trace_interval(*shelved.host) > shelved.trace_interval)
      hosts.push_back(*shelved.host);
  }
  return hosts;
}

std::optional<wire::PlanRecord> PlanShelf::record(const std::string& agent) const {
  const auto found = plans_.find(agent);
  if (found == plans_.end()) return std::nullopt;
  const Shelved& shelved = found->second;
  return writer_.record(agent, shelved.host, shelved.current.version, shelved.current.probed);
}

}  // namespace fabricscope::collector
