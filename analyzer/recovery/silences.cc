#include "analyzer/recovery/silences.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "analyzer/recovery/action.h"
#include "analyzer/recovery/comparison.h"
#include "analyzer/recovery/targets.h"
#include "common/base/text.h"
#include "common/formats/host_list.h"

namespace fabricscope::recovery {
namespace {

constexpr Duration kLongestSilence = 30 * 24h;
constexpr size_t kMostSilenced = 4096;
constexpr size_t kMostOperatorSilences = 10'000;
constexpr int kMostHeldBack = 1000;
// The comparison takes the minute that begins a report after the end, and waits up to the second
// for traces to find every cable again.
constexpr Duration kComparedAfter = 70s;
constexpr Duration kLongestSettling = 5min;
// By then any incident that it accounts for has opened.
constexpr Duration kKeptFor = 10min;

bool is_at(const stored::Silence& silence, const char* name) {
  return silence.shown().state() == name;
}

void move_to(stored::Silence& silence, const char* name) {
  api::Silence& shown = *silence.mutable_shown();
  shown.set_state(name);
  touch(silence);
  spdlog::info("silence {} on {} is {}{}", shown.id(),
               printable(list_of({shown.components().begin(), shown.components().end()}, 3)), name,
               shown.has_verdict() ? ": " + shown.verdict() : "");
}

// A link may be given either way round, and a cable by one of its ports.
Result<Component> find_cable(const Topology& topology, const std::string& text) {
  const size_t arrow = std::min(text.find("<->"), text.find("->"));
  const auto port = topology.port_named(text.substr(0, arrow));
  FABRICSCOPE_TRY(port);
  const Component cable = Component::cable(link_from(*port));
  if (arrow == std::string::npos) return cable;
  const auto other = topology.port_named(text.substr(text.find("->", arrow) + 2));
  FABRICSCOPE_TRY(other);
  if (*other == far_end(*port)) return cable;
  return fail("there is no link '{}'; that port's cable is {}", text, cable.name(topology));
}

Result<Component> find_device(const Topology& topology, const std::string& name) {
  if (const auto device = topology.match_device(name)) return Component::device(topology, *device);
  std::vector<std::string> names;
  for (const Device& it : topology.devices()) names.push_back(it.name);
  return fail("the topology has no device '{}'{}", name, suggestion(name, names));
}

Result<> add_components(const Topology& topology, const std::string& text,
                        std::set<Component>& components) {
  if (text.find(':') != std::string::npos)
    return find_cable(topology, text).map([&](const Component& it) { components.insert(it); });
  const auto names =
      topology.find_device(text) ? std::vector<std::string>{text} : expand_host_list(text);
  FABRICSCOPE_TRY(names);
  for (const std::string& name : *names) {
    const auto device = find_device(topology, name);
    FABRICSCOPE_TRY(device);
    components.insert(*device);
  }
  return {};
}

void begin_silence(const Situation& situation, stored::Silence& silence) {
  if (!situation.stale)
    record_before(situation, components_of(situation.topology(), silence), silence);
  move_to(silence, silence_state::kActive);
}

stored::Silence& open_silence(const api::Silence& shown, Silences& silences) {
  const std::string id = make_id("sil-", shown.SerializeAsString());
  stored::Silence& silence = silences[id];
  if (silence.has_shown()) return silence;
  *silence.mutable_shown() = shown;
  silence.mutable_shown()->set_id(id);
  move_to(silence, silence_state::kPending);
  return silence;
}

void follow_schedulers(const Situation& situation, Silences& silences) {
  const Topology& topology = situation.topology();
  std::map<std::pair<std::string, std::string>, std::string> reasons;  // by source and host
  for (const auto& [source, listed] : situation.evidence.maintenance()) {
    for (const wire::Maintenance::Host& it : listed.hosts()) {
      if (const auto host = topology.find_host(it.name()))
        reasons[{source, topology.device(*host).name}] = printable(it.reason());
    }
  }
  for (auto& [id, silence] : silences) {
    api::Silence& shown = *silence.mutable_shown();
    if (shown.source() == kOperatorSource || shown.has_ends_at()) continue;
    if (const auto listed = reasons.extract({shown.source(), shown.components(0)})) {
      shown.set_reason(listed.mapped());
      continue;
    }
    *shown.mutable_ends_at() = to_timestamp(situation.now);
    shown.set_ended_by(shown.source());
  }
  for (const auto& [key, reason] : reasons) {
    api::Silence shown;
    shown.set_source(key.first);
    shown.set_by(key.first);
    shown.add_components(key.second);
    shown.set_reason(reason);
    *shown.mutable_starts_at() = to_timestamp(situation.now);
    open_silence(shown, silences);
  }
}

void advance(const Situation& situation, stored::Silence& silence) {
  const api::Silence& shown = silence.shown();
  if (is_at(silence, silence_state::kPending) && situation.now >= from_timestamp(shown.starts_at()))
    begin_silence(situation, silence);
  if (!shown.has_ends_at()) return;
  const Duration since_end = situation.now - from_timestamp(shown.ends_at());
  if (is_at(silence, silence_state::kActive) && since_end >= Duration())
    move_to(silence, silence_state::kSettling);
  if (!is_at(silence, silence_state::kSettling) || since_end < kComparedAfter || situation.stale)
    return;
  stored::Silence compared = silence;
  if (!compare_after(situation, components_of(situation.topology(), silence), compared) &&
      since_end < kLongestSettling)
    return;
  silence = std::move(compared);
  silence.clear_before();
  move_to(silence, silence_state::kEnded);
}

void note_held_back(const std::string& incident, stored::Silence& silence) {
  const auto& held = silence.shown().held_back();
  if (held.size() == kMostHeldBack || std::find(held.begin(), held.end(), incident) != held.end())
    return;
  silence.mutable_shown()->add_held_back(incident);
  touch(silence);
}

}  // namespace

std::vector<Component> components_of(const Topology& topology, const stored::Silence& silence) {
  std::vector<Component> components;
  for (const std::string& name : silence.shown().components()) {
    if (const auto device = topology.find_device(name)) {
      components.push_back(Component::device(topology, *device));
      continue;
    }
    // Either of its ports may have been given another far end.
    const size_t arrow = name.find("<->");
    if (arrow == std::string::npos) continue;
    std::set<Component> cables;
    for (const std::string& end : {name.substr(0, arrow), name.substr(arrow + 3)}) {
      if (const auto port = topology.find_port(end))
        cables.insert(Component::cable(link_from(*port)));
    }
    components.insert(components.end(), cables.begin(), cables.end());
  }
  return components;
}

Result<std::string> add_silence(const Situation& situation, const api::SilenceRequest& request,
                                Silences& silences) {
  const Topology& topology = situation.topology();
  const Duration length = request.seconds() * 1s;
  if (length == Duration() || length > kLongestSilence)
    return fail("a silence must last from 1 s to {}", format_duration(kLongestSilence));
  const int64_t now_s = to_timestamp(situation.now).seconds();
  if (request.starts_at().seconds() > now_s + kLongestSilence / 1s)
    return fail("a silence must start within {}", format_duration(kLongestSilence));
  const Time start(std::max(now_s, request.starts_at().seconds()) * 1s);
  std::set<Component> components;
  for (const std::string& text : request.components())
    FABRICSCOPE_TRY(add_components(topology, text, components));
  if (components.empty() || components.size() > kMostSilenced)
    return fail("a silence must cover from 1 to {} components", format_count(kMostSilenced));
  const auto is_an_operators = [](const auto& it) {
    return it.second.shown().source() == kOperatorSource;
  };
  if (std::ranges::count_if(silences, is_an_operators) >= std::ptrdiff_t{kMostOperatorSilences})
    return fail("there are {} silences already", format_count(kMostOperatorSilences));

  api::Silence shown;
  for (const Component& it : components) shown.add_components(it.name(topology));
  shown.set_reason(request.reason());
  shown.set_by(request.by());
  shown.set_source(kOperatorSource);
  *shown.mutable_starts_at() = to_timestamp(start);
  *shown.mutable_ends_at() = to_timestamp(start + length);
  stored::Silence& silence = open_silence(shown, silences);
  advance(situation, silence);
  return silence.shown().id();
}

Result<> end_silence(Time now, const std::string& by, stored::Silence& silence) {
  api::Silence& shown = *silence.mutable_shown();
  const bool was_pending = is_at(silence, silence_state::kPending);
  if (!was_pending && !is_at(silence, silence_state::kActive)) return {};
  if (shown.source() != kOperatorSource)
    return fail("{} lasts until {} takes its host out of maintenance", shown.id(), shown.source());
  *shown.mutable_ends_at() = to_timestamp(now);
  shown.set_ended_by(by);
  silence.set_retired(was_pending);
  move_to(silence, was_pending ? silence_state::kEnded : silence_state::kSettling);
  return {};
}

void follow_silences(const Situation& situation, Silences& silences) {
  // A log that is being read back tells of maintenance that is long over.
  if (!situation.stale) follow_schedulers(situation, silences);
  std::set<std::string_view> in_use;
  for (const OpenFault& it : situation.faults) {
    const auto silence = silences.find(it.silenced_by);
    if (silence == silences.end()) continue;
    in_use.insert(it.silenced_by);
    note_held_back(it.incident().id(), silence->second);
  }
  for (auto& [id, silence] : silences) {
    advance(situation, silence);
    if (situation.stale || !is_at(silence, silence_state::kEnded) || in_use.contains(id) ||
        situation.now - from_timestamp(silence.shown().ends_at()) < kKeptFor)
      continue;
    silence.set_retired(true);
    touch(silence);
  }
}

std::vector<LinkId> cables_in_maintenance(const Topology& topology, const Silences& silences) {
  std::vector<LinkId> cables;
  for (const auto& [id, silence] : silences) {
    if (!is_at(silence, silence_state::kActive)) continue;
    for (const Component& component : components_of(topology, silence)) {
      for (const PortId port : component.ports(topology)) cables.push_back(cable_at(port));
    }
  }
  return cables;
}

std::vector<analyzer::Comeback> comebacks_of(const Topology& topology, const Silences& silences) {
  std::vector<analyzer::Comeback> comebacks;
  for (const auto& [id, silence] : silences) {
    if (!is_at(silence, silence_state::kSettling)) continue;
    for (const Component& it : components_of(topology, silence)) {
      if (!host_at(topology, it)) comebacks.push_back({it.type(), it.name(topology)});
    }
  }
  return comebacks;
}

}  // namespace fabricscope::recovery
