#include "analyzer/page/fabric_map.h"

#include <algorithm>

#include "analyzer/page/device_view.h"
#include "analyzer/page/drawing.h"
#include "analyzer/page/failing_flows.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::page {
namespace {

using analyzer::Component;
using analyzer::Evidence;
using analyzer::Interval;

constexpr size_t kSinglesInOverview = 4;
constexpr size_t kSinglesInFocus = 8;
constexpr size_t kMostMarks = 200;
constexpr size_t kMostSuspectsMarked = 12;
constexpr size_t kMostFollowed = 64;
constexpr Duration kBar = 5s;

struct Marked {
  Component component;
  api::MapMark mark;
};

// A link's are in its direction.
std::vector<DeviceId> ends_of(const Topology& topology, const Component& component) {
  if (component.is_device()) return {DeviceId{component.id}};
  return {topology.from_device(LinkId{component.id}), topology.to_device(LinkId{component.id})};
}

std::vector<DeviceId> devices_on(const Topology& topology, const Path& path) {
  std::vector<DeviceId> devices{path.from()};
  path.each_step(
      topology, [&](LinkId link) { devices.push_back(topology.to_device(link)); },
      [&](DeviceId /*from*/, DeviceId to) { devices.push_back(to); });
  return devices;
}

class MapMaker {
 public:
  MapMaker(const Evidence& evidence, const Atlas& atlas, const Focus& focus)
      : evidence_(evidence),
        topology_(evidence.topology()),
        focus_(focus),
        is_overview_(!focus.incident && focus.devices.empty() && !focus.port),
        drawing_(topology_, atlas, is_overview_ ? kSinglesInOverview : kSinglesInFocus) {}

  api::FabricMap make(std::span<const api::Incident> open, size_t most_paths) && {
    const std::vector<Component> subjects = focus_.incident ? mark_suspects() : mark_subjects();
    if (!subjects.empty()) open_up(subjects.front());
    if (!focus_.incident) mark_incidents(open, subjects);
    const std::vector<FailingLeg> failing = follow_flows(subjects, most_paths);
    // Some of the room goes to the likeliest suspects before any path takes it.
    for (size_t at = 0; at < std::min(subjects.size(), kSinglesInFocus / 3); ++at)
      drawing_.single_out(ends_of(topology_, subjects[at]));
    for (const FailingLeg& it : failing)
      drawing_.single_out(devices_on(topology_, evidence_.legs().path(it.leg)));
    for (const Component& it : subjects) drawing_.single_out(ends_of(topology_, it));
    if (focus_.devices.size() == 1) show_leaves_of(focus_.devices.front());

    nodes_ = drawing_.draw(map_);
    add_states();
    for (const Marked& it : marked_) add_mark(it);
    for (const FailingLeg& it : failing) add_path(it);
    return std::move(map_);
  }

 private:
  std::optional<Component> mark(const api::Incident& incident, int rank) {
    const api::Suspect& suspect = incident.suspects(rank);
    auto component =
        suspect.has_link() ? Component::find(topology_, "link", suspect.link()) : std::nullopt;
    if (!component) component = Component::find(topology_, suspect.type(), suspect.name());
    if (!component || static_cast<size_t>(rank) >= kMostSuspectsMarked) return component;
    api::MapMark& mark = marked_.emplace_back(Marked{*component, {}}).mark;
    mark.set_type(suspect.type());
    mark.set_name(suspect.name());
    mark.set_incident(incident.id());
    mark.set_severity(incident.severity());
    mark.set_confidence(suspect.confidence());
    mark.set_alternative(rank > 0);
    return component;
  }

  std::vector<Component> mark_suspects() {
    // Flows across a far less likely suspect would only blur those across the fault.
    constexpr double kLeastOdds = 0.1;
    const api::Incident& incident = *focus_.incident;
    std::vector<Component> suspects;
    for (int rank = 0; rank < std::min<int>(incident.suspects_size(), kMostFollowed); ++rank) {
      if (incident.suspects(rank).confidence() < kLeastOdds * incident.suspects(0).confidence())
        break;
      if (const auto it = mark(incident, rank)) suspects.push_back(*it);
    }
    if (suspects.empty()) map_.add_notes("No suspect is a part of the present topology.");
    return suspects;
  }

  std::vector<Component> mark_subjects() {
    std::vector<Component> subjects;
    if (focus_.port) {
      subjects.push_back(Component::cable(link_from(*focus_.port)));
      api::MapMark& mark = marked_.emplace_back(Marked{subjects.back(), {}}).mark;
      mark.set_type("link");
      mark.set_name(subjects.back().name(topology_));
    }
    for (size_t at = 0; at < std::min(focus_.devices.size(), kMostFollowed); ++at)
      subjects.push_back(Component::device(topology_, focus_.devices[at]));
    if (focus_.devices.size() > kMostFollowed) {
      map_.add_notes(fmt::format("Flows are those of the first {} of {}.", kMostFollowed,
                                 count_of(focus_.devices.size(), "host")));
    }
    return subjects;
  }

  void open_up(const Component& subject) {
    const std::vector<DeviceId> ends = ends_of(topology_, subject);
    drawing_.single_out(ends);
    for (const DeviceId it : ends) drawing_.open_around(it);
  }

  void mark_incidents(std::span<const api::Incident> open, const std::vector<Component>& subjects) {
    std::set<DeviceId> near;
    for (const Component& it : subjects) {
      for (const DeviceId end : ends_of(topology_, it)) near.insert(end);
    }
    for (const api::Incident& incident : open.first(std::min(open.size(), kMostMarks))) {
      const auto suspect = incident.suspects().empty() ? std::nullopt : mark(incident, 0);
      if (!suspect) continue;
      const std::vector<DeviceId> ends = ends_of(topology_, *suspect);
      if (is_overview_ || near.contains(ends.front()) || near.contains(ends.back()))
        drawing_.single_out(ends);
    }
    if (open.size() > kMostMarks)
      map_.add_notes(fmt::format("Only the {} gravest incidents are marked.", kMostMarks));
  }

  void show_leaves_of(DeviceId device) {
    if (!topology_.device(device).is_host) return;
    for (const PortId nic : topology_.device(device).ports)
      drawing_.single_out(std::array{topology_.owner(far_end(nic))});
  }

  std::vector<FailingLeg> follow_flows(const std::vector<Component>& subjects, size_t most) {
    if (subjects.empty()) return {};
    period_ = evidence_.window();
    if (const auto& it = focus_.incident) {
      period_.from = std::max(period_.from, from_timestamp(it->opened_at()));
      if (it->has_resolved_at())
        period_.to = std::min(period_.to, from_timestamp(it->resolved_at()));
    }
    if (period_.to < period_.from) {
      map_.add_notes(fmt::format(
          "Each flow's results are kept for {}, so its failing paths are no longer known.",
          format_duration(Evidence::kWindow)));
      return {};
    }
    const bool slow_is_failing = focus_.incident && focus_.incident->state() == "open" &&
                                 focus_.incident->has_added_latency_us();
    FlowsAcross across = find_flows_across(evidence_, subjects, period_, slow_is_failing);
    *map_.mutable_from() = to_timestamp(period_.from);
    *map_.mutable_to() = to_timestamp(period_.to);
    map_.set_flows(across.legs);
    map_.set_flows_failing(static_cast<uint32_t>(across.failing.size()));
    map_.set_flows_uncertain(across.uncertain);
    map_.set_sampled(across.sampled);
    add_series(across.series);
    across.failing.resize(std::min(across.failing.size(), most));
    return std::move(across.failing);
  }

  void add_series(const analyzer::Series& series) {
    // On the clock's own five seconds, so that a bar stays as it is from one look to the next.
    std::map<Time, analyzer::Tally> bars;
    for (size_t slot = 0; slot < series.slots.size(); ++slot) {
      const Time from = series.start_of(slot);
      const Time bar = from - from.time_since_epoch() % kBar;
      if (bar >= series.start) bars[bar] += series.slots[slot];
    }
    map_.set_slot_seconds(static_cast<uint32_t>(kBar / 1s));
    for (const auto& [from, tally] : bars) {
      api::MapSlot& slot = *map_.add_series();
      *slot.mutable_from() = to_timestamp(from);
      slot.set_sent(tally.whole_sent());
      slot.set_lost(tally.whole_lost());
    }
  }

  void add_states() {
    for (uint32_t id = 0; id < nodes_.size(); ++id) {
      if (!topology_.devices()[id].is_host || agent_state(evidence_, DeviceId{id}) == "reporting")
        continue;
      api::MapNode& node = *map_.mutable_nodes(static_cast<int>(nodes_[id]));
      node.set_unattended(node.unattended() + 1);
    }
    for (const DeviceId it : focus_.devices) {
      if (drawing_.is_single(it))
        map_.mutable_nodes(static_cast<int>(nodes_[index(it)]))->set_subject(true);
    }
  }

  void add_mark(const Marked& marked) {
    const Component& component = marked.component;
    const std::vector<DeviceId> ends = ends_of(topology_, component);
    api::MapMark& mark = *map_.add_marks() = marked.mark;
    mark.set_from(nodes_[index(ends.front())]);
    if (component.is_device()) return;
    mark.set_to(nodes_[index(ends.back())]);
    mark.set_from_port(topology_.port(PortId{component.id}).name);
    mark.set_to_port(topology_.port(far_end(PortId{component.id})).name);
    mark.set_one_way(component.kind == Component::Kind::kLink);
  }

  void add_path(const FailingLeg& failing) {
    const analyzer::FlowTable& flows = evidence_.flows();
    api::MapPath& path = *map_.add_paths();
    path.set_src(topology_.port_name(flows.sender(failing.leg)));
    path.set_dst(topology_.port_name(flows.receiver(failing.leg)));
    if (const uint16_t port = flows.state(failing.leg).source_port) path.set_source_port(port);
    path.set_sent(std::max(failing.lost, flows.tally(failing.leg, period_).whole_sent()));
    path.set_lost(failing.lost);
    if (failing.added_ns > 0)
      path.set_added_latency_us(round_to_digits(failing.added_ns / 1000, 3));
    const auto add_step = [&](DeviceId device, std::string link) {
      api::MapPath::Step& step = *path.add_steps();
      step.set_node(nodes_[index(device)]);
      step.set_device(topology_.device(device).name);
      step.set_link(std::move(link));
    };
    const Path& way = flows.legs().path(failing.leg);
    add_step(way.from(), "");
    way.each_step(
        topology_,
        [&](LinkId link) { add_step(topology_.to_device(link), topology_.link_name(link)); },
        [&](DeviceId /*from*/, DeviceId to) { add_step(to, ""); });
  }

  const Evidence& evidence_;
  const Topology& topology_;
  const Focus& focus_;
  bool is_overview_;
  Drawing drawing_;
  std::vector<Marked> marked_;
  Interval period_;
  std::vector<uint32_t> nodes_;  // by device
  api::FabricMap map_;
};

}  // namespace

api::FabricMap draw_map(const Evidence& evidence, const Atlas& atlas, const Focus& focus,
                        std::span<const api::Incident> open, size_t most_paths) {
  return MapMaker(evidence, atlas, focus).make(open, most_paths);
}

}  // namespace fabricscope::page
