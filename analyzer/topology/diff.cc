#include "analyzer/topology/diff.h"

#include <fmt/format.h>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

class Comparison {
 public:
  Comparison(const Topology& before, const Topology& after)
      : before_(before),
        after_(after),
        done_before_(before.link_count() / 2),
        done_after_(after.link_count() / 2) {}

  api::TopologyDiff run() && {
    match_devices();
    match_ports();
    each_left(done_before_, [&](PortId port) { keep_if_same(port); });
    for (const bool named_only : {true, false}) match_unnamed(named_only);
    each_left(done_before_,
              [&](PortId port) { explain_swap(port) || explain_swap(far_end(port)); });
    each_left(done_before_,
              [&](PortId port) { explain_move(port) || explain_move(far_end(port)); });
    each_left(done_before_, [&](PortId port) {
      add("removed", {old_cable(port)}, {}, old_cable(port) + " is gone.");
    });
    each_left(done_after_, [&](PortId port) {
      add("added", {}, {new_cable(port)}, new_cable(port) + " is new.");
    });
    return std::move(diff_);
  }

 private:
  template <class Visit>
  static void each_left(const std::vector<bool>& done, Visit visit) {
    for (uint32_t cable = 0; cable < done.size(); ++cable) {
      if (!done[cable]) visit(PortId{2 * cable});
    }
  }

  std::string old_cable(PortId port) const { return before_.cable_name(link_from(port)); }
  std::string new_cable(PortId port) const { return after_.cable_name(link_from(port)); }
  bool is_left_after(PortId port) const { return !done_after_[index(port) / 2]; }
  void pair_off(PortId old_port, PortId new_port) {
    done_before_[index(old_port) / 2] = done_after_[index(new_port) / 2] = true;
  }

  void add(const char* type, const std::vector<std::string>& before,
           const std::vector<std::string>& after, std::string text) {
    api::TopologyChange& change = *diff_.add_changes();
    change.set_type(type);
    change.mutable_before()->Assign(before.begin(), before.end());
    change.mutable_after()->Assign(after.begin(), after.end());
    change.set_text(std::move(text));
  }

  void compare(const std::string& name, const char* what, std::string_view was,
               std::string_view is) {
    if (!was.empty() && !is.empty() && was != is)
      add("changed", {name}, {name},
          fmt::format("The {} of {} was {}, and is {}.", what, name, was, is));
  }

  void match_devices() {
    std::vector<bool> matched(after_.devices().size());
    for (const Device& old : before_.devices()) {
      auto id = after_.match_device(old.name);
      if (id && matched[index(*id)]) id.reset();
      devices_.push_back(id);
      if (!id) {
        add("removed", {old.name}, {}, old.name + " is gone.");
        continue;
      }
      matched[index(*id)] = true;
      const Device& now = after_.device(*id);
      compare(now.name, "role", old.is_host ? "host" : "switch", now.is_host ? "host" : "switch");
      compare(now.name, "rack", old.location.rack, now.location.rack);
      compare(now.name, "position", old.location.position, now.location.position);
    }
    for (size_t at = 0; at < matched.size(); ++at) {
      if (!matched[at])
        add("added", {}, {after_.devices()[at].name}, after_.devices()[at].name + " is new.");
    }
  }

  void match_ports() {
    ports_.resize(before_.link_count());
    old_ports_.resize(after_.link_count());
    for (uint32_t id = 0; id < before_.link_count(); ++id) {
      const Port& port = before_.port(PortId{id});
      const auto device =
          before_.has_name(PortId{id}) ? devices_[index(port.device)] : std::nullopt;
      const auto same = device ? after_.match_port(*device, port.name) : std::nullopt;
      if (!same || old_ports_[index(*same)]) continue;
      ports_[id] = same;
      old_ports_[index(*same)] = PortId{id};
    }
  }

  void compare_cables(PortId old, PortId now) {
    pair_off(old, now);
    const auto speed = [](std::optional<double> gbps) {
      return gbps ? fmt::format("{:g} Gb/s", *gbps) : "";
    };
    if (before_.speed_gbps(old) != after_.speed_gbps(now))
      compare(new_cable(now), "speed", speed(before_.speed_gbps(old)),
              speed(after_.speed_gbps(now)));
    if (before_.label(old) != after_.label(now))
      compare(new_cable(now), "label", before_.label(old), after_.label(now));
    for (const auto& [was, is] : {std::pair(old, now), std::pair(far_end(old), far_end(now))}) {
      const auto& from = before_.port(was).address;
      const auto& to = after_.port(is).address;
      if (from && to && from != to)
        compare(after_.port_name(is), "address", from->text(), to->text());
    }
  }

  void keep_if_same(PortId port) {
    const auto now = ports_[index(port)];
    if (now && ports_[index(far_end(port))] == far_end(*now)) compare_cables(port, *now);
  }

  // Whether two ends can be one, given that a port with no name may be any.
  bool may_be(PortId old, PortId now) const {
    return devices_[index(before_.owner(old))] == after_.owner(now) &&
           (!before_.has_name(old) || !after_.has_name(now) || ports_[index(old)] == now);
  }

  // A cable with one name has fewer to choose from, and so goes first.
  void match_unnamed(bool named_only) {
    each_left(done_before_, [&](PortId port) {
      const auto device = devices_[index(before_.owner(port))];
      if (!device) return;
      for (const PortId now : after_.device(*device).ports) {
        const bool by_name =
            ports_[index(port)] == now || ports_[index(far_end(port))] == far_end(now);
        if (is_left_after(now) && (by_name || !named_only) && may_be(port, now) &&
            may_be(far_end(port), far_end(now)))
          return compare_cables(port, now);
      }
    });
  }

  // `fixed` led to a plug, and now leads to where another cable's plug was, and the other way
  // round.
  bool explain_swap(PortId fixed) {
    const auto now = ports_[index(fixed)];
    const auto other_plug = now ? old_ports_[index(far_end(*now))] : std::nullopt;
    if (!other_plug || !is_left_after(*now)) return false;
    const auto other_fixed = ports_[index(far_end(*other_plug))];
    if (!other_fixed || ports_[index(far_end(fixed))] != far_end(*other_fixed)) return false;
    // Either pair of ends would do. Two that are on one device are the likelier, and the nearer.
    std::pair plugs(far_end(fixed), *other_plug);
    const auto together = [&](PortId a, PortId b) { return before_.owner(a) == before_.owner(b); };
    if (!together(plugs.first, plugs.second) && together(fixed, far_end(*other_plug)))
      plugs = {fixed, far_end(*other_plug)};
    add("swapped", {old_cable(fixed), old_cable(*other_plug)},
        {new_cable(*now), new_cable(*other_fixed)},
        fmt::format("The plugs in {} and {} have changed places.", before_.port_name(plugs.first),
                    before_.port_name(plugs.second)));
    for (const PortId plug : {plugs.first, plugs.second})
      diff_.mutable_changes()->rbegin()->add_plugs(before_.port_name(plug));
    pair_off(fixed, *now);
    pair_off(*other_plug, *other_fixed);
    return true;
  }

  bool explain_move(PortId fixed) {
    const auto now = ports_[index(fixed)];
    if (!now || !is_left_after(*now)) return false;
    add("moved", {old_cable(fixed)}, {new_cable(*now)},
        fmt::format("{} led to {}, and leads to {}.", before_.port_name(fixed),
                    before_.port_name(far_end(fixed)), after_.port_name(far_end(*now))));
    pair_off(fixed, *now);
    return true;
  }

  const Topology& before_;
  const Topology& after_;
  // What each of one's is in the other.
  std::vector<std::optional<DeviceId>> devices_;
  std::vector<std::optional<PortId>> ports_;
  std::vector<std::optional<PortId>> old_ports_;
  std::vector<bool> done_before_;  // these two are by cable
  std::vector<bool> done_after_;
  api::TopologyDiff diff_;
};

}  // namespace

api::TopologyDiff diff_topologies(const Topology& before, const Topology& after) {
  return Comparison(before, after).run();
}

}  // namespace fabricscope::analyzer
