#include "agent/counters/nic_source.h"

#include <linux/magic.h>
#include <net/if.h>
#include <sys/vfs.h>

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "agent/counters/counter_files.h"
#include "agent/counters/ethtool.h"
#include "agent/counters/pcie.h"
#include "agent/nics/sysfs.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

namespace fs = std::filesystem;

constexpr Duration kOpticsInterval = 1min;

// "ACTIVE" from "4: ACTIVE"
std::string state_word(const fs::path& file) {
  const std::string text = read_attribute(file);
  return printable(trim(std::string_view(text).substr(text.find(':') + 1)));
}

// "400 Gb/sec (4X NDR)". On Ethernet the lanes are made up to fit the speed.
void add_rate(const std::string& text, bool infiniband, PortReading& port) {
  const std::string_view rate = text;
  const auto speed = parse_number<double>(rate.substr(0, rate.find(' ')));
  if (speed > 0) port.add_level(Metric::SPEED_GBPS, *speed);
  const std::string_view lanes = rate.substr(rate.find('(') + 1);
  const auto width = parse_number<uint8_t>(lanes.substr(0, lanes.find('X')));
  if (width && infiniband) port.add_level(Metric::WIDTH_LANES, *width);
}

// A copy of sysfs, or another namespace's, names interfaces that are not the ones this kernel has.
bool is_this_kernels(const fs::path& interface) {
  struct statfs tree {};
  return ::statfs(interface.c_str(), &tree) == 0 && tree.f_type == SYSFS_MAGIC &&
         parse_number<unsigned>(read_attribute(interface / "ifindex")) ==
             ::if_nametoindex(interface.filename().c_str());
}

// A VLAN or the like counts only its own frames, and has one interface beneath it.
fs::path beneath(fs::path interface) {
  constexpr std::string_view kPrefix = "lower_";
  for (int depth = 0; depth < 4; ++depth) {
    if (is_present(interface / "device") || is_present(interface / "bonding")) break;
    std::vector<std::string> lower = list_names(interface);
    std::erase_if(lower, [&](const std::string& it) { return !it.starts_with(kPrefix); });
    if (lower.size() != 1) break;
    interface.replace_filename(lower[0].substr(kPrefix.size()));
  }
  return interface;
}

// Only what every member counts, since a sum that gains a term would jump. A member that reads zero
// may be wrong for a while, so the sum is then another register.
void add_sums(std::span<const PortReading> members, PortReading& bond) {
  for (const RawCount& first : members.front().counts) {
    uint64_t sum = 0;
    Register kept_in{.origin = 0};
    const bool all = std::all_of(members.begin(), members.end(), [&](const PortReading& member) {
      const RawCount* it = member.count(first.key);
      if (it == nullptr) return false;
      sum += it->value * it->kept_in.scale;
      kept_in.origin = 31 * kept_in.origin + it->kept_in.origin +
                       static_cast<uint32_t>(stable_hash(member.port)) + (it->value == 0 ? 1 : 0);
      return true;
    });
    // A bond cannot be paused for more than all of the time.
    if (info_of(first.key.metric()).unit == MetricInfo::kMicroseconds) sum /= members.size();
    if (all) bond.add_count(first.key, sum, kept_in);
  }
}

class NicSource : public Source {
 public:
  NicSource(fs::path sysfs_root, NicTarget target)
      : root_(std::move(sysfs_root)), target_(std::move(target)) {}

  Result<Reading> read(const std::stop_token& /*stop*/) override {
    const bool has_rdma = !target_.rdma_device.empty();
    const fs::path device = root_ / "class/infiniband" / target_.rdma_device;
    const fs::path rdma_port = device / "ports" / std::to_string(target_.rdma_port);
    const fs::path interface = root_ / "class/net" / target_.interface;
    if (const fs::path& own = has_rdma ? rdma_port : interface; !is_present(own)) {
      return fail("there is no {}", own.string());
    }
    const Clock::time_point began = Clock::now();
    problem_.clear();
    Reading reading;
    PortReading port{.port = target_.port,
                     .device = has_rdma ? target_.rdma_device : target_.interface,
                     .number = target_.rdma_port};
    const bool infiniband = has_rdma && read_attribute(rdma_port / "link_layer") == "InfiniBand";
    const bool has_interface = !infiniband && !target_.interface.empty() && is_present(interface);
    if (has_rdma) {
      port.facts.set_firmware(printable(read_attribute(device / "fw_ver")));
      port.facts.set_model(printable(read_attribute(device / "board_id")));
    }
    const fs::path wire = has_interface ? beneath(interface) : fs::path();
    if (has_interface) read_wire_or_bond(wire, port, reading);
    if (has_rdma) {
      read_rdma_counters(device, rdma_port, port);
      port.facts.set_physical_state(state_word(rdma_port / "phys_state"));
      if (!has_interface) read_rdma_state(rdma_port, infiniband, port);
      if (port.facts.driver().empty()) read_pcie(device / "device", port);
    }
    if (has_interface) read_kernel_counters(wire, port);
    reading.ports.insert(reading.ports.begin(), std::move(port));
    // After a read that blocked, some counts are from before the wait and some from after it.
    const auto age = std::chrono::floor<Duration>(Clock::now() - began) / 2;
    for (PortReading& it : reading.ports) it.age = age;
    reading.problem = problem_;
    files_.finish(reading);
    return reading;
  }

 private:
  struct Wire {
    explicit Wire(const std::string& interface) : ethtool(interface) {}

    Ethtool ethtool;
    PortReading optics;
    std::string optics_problem;
    std::optional<Clock::time_point> optics_read_at;
  };

  void read_table(NicTable table, const fs::path& folder, PortReading& port) {
    const auto is_known = [](const char* name) {
      return translate(NicTable::kStatistics, name).has_value();
    };
    const auto is_counter = [](const char* name) { return std::string_view(name) != "lifespan"; };
    files_.read(
        folder,
        [&](const char* name, uint64_t value) {
          const auto known = translate(table, name);
          if (known && port.count(known->key) == nullptr) {
            port.add_count(known->key, value, known->kept_in);
          } else if (!known) {
            port.others.emplace_back(name, value);
          }
        },
        table == NicTable::kStatistics ? +is_known : +is_counter);
  }

  void read_rdma_counters(const fs::path& device, const fs::path& rdma_port, PortReading& port) {
    read_table(NicTable::kCounters, rdma_port / "counters", port);
    read_table(NicTable::kHwCounters, rdma_port / "hw_counters", port);
    if (target_.rdma_port == 1) read_table(NicTable::kHwCounters, device / "hw_counters", port);
  }

  // A port that is down still states a rate, which means nothing.
  static void read_rdma_state(const fs::path& rdma_port, bool infiniband, PortReading& port) {
    const std::string state = state_word(rdma_port / "state");
    if (state.empty()) return;
    port.add_level(Metric::UP, state == "DOWN" ? 0 : 1);
    if (infiniband)
      port.add_level(Metric::ENABLED, port.facts.physical_state() == "Disabled" ? 0 : 1);
    if (state != "DOWN") add_rate(read_attribute(rdma_port / "rate"), infiniband, port);
  }

  static void read_interface_state(const fs::path& interface, PortReading& port) {
    const std::string state = read_attribute(interface / "operstate");
    if (state == "up" || state == "down" || state == "lowerlayerdown") {
      port.add_level(Metric::UP, state == "up" ? 1 : 0);
    }
    const std::string flags = read_attribute(interface / "flags");
    if (unsigned bits = 0;
        flags.starts_with("0x") &&
        std::from_chars(&flags[2], &flags[flags.size()], bits, 16).ec == std::errc()) {
      port.add_level(Metric::ENABLED, (bits & IFF_UP) != 0 ? 1 : 0);
    }
    if (const auto mtu = parse_number<uint32_t>(read_attribute(interface / "mtu"))) {
      port.add_level(Metric::MTU_BYTES, *mtu);
    }
    // A virtual interface makes its speed up.
    if (state != "up" ||
        (!is_present(interface / "device") && !is_present(interface / "bonding"))) {
      return;
    }
    const auto megabits = parse_number<int32_t>(read_attribute(interface / "speed"));
    if (megabits > 0) port.add_level(Metric::SPEED_GBPS, *megabits / 1e3);
  }

  void read_kernel_counters(const fs::path& interface, PortReading& port) {
    read_table(NicTable::kStatistics, interface / "statistics", port);
    if (const auto downs =
            parse_number<uint64_t>(read_attribute(interface / "carrier_down_count"))) {
      port.add_count(Metric::LINK_DOWNS, *downs);
    }
  }

  void read_through_ethtool(const fs::path& interface, PortReading& port) {
    if (!is_this_kernels(interface)) return;
    Wire& wire = wires_.try_emplace(interface.filename(), interface.filename()).first->second;
    if (const auto read = wire.ethtool.add_statistics(port); !read) problem_ = read.error().message;
    if (!is_present(interface / "device")) return;
    wire.ethtool.add_fec_and_pfc(port);
    if (port.facts.firmware().empty()) wire.ethtool.add_firmware(port);
    if (!wire.optics_read_at || Clock::now() - *wire.optics_read_at >= kOpticsInterval) {
      wire.optics = {};
      const auto read = wire.ethtool.add_transceiver(wire.optics);
      wire.optics_problem = read ? "" : read.error().message;
      wire.optics_read_at = Clock::now();
    }
    for (const Level& it : wire.optics.levels) port.add_level(it.key, it.value);
    port.facts.set_transceiver(wire.optics.facts.transceiver());
    if (problem_.empty()) problem_ = wire.optics_problem;
  }

  void read_wire(const fs::path& interface, PortReading& port) {
    read_interface_state(interface, port);
    read_pcie(interface / "device", port);
    port.facts.set_bond(is_present(interface / "bonding_slave")
                            ? printable(link_target(interface / "master"))
                            : "");
    // With switchdev, representors such as pf0vf1 and pf0sf8 are listed beside the wire's p0.
    std::vector<std::string> physical = list_names(interface / "device/physfn/net");
    std::erase_if(physical, [&](const std::string& it) {
      const std::string name = read_attribute(root_ / "class/net" / it / "phys_port_name");
      return name.find("pf") != std::string::npos || name.find("vf") != std::string::npos;
    });
    const bool borrows = target_.borrows_wire && !physical.empty();
    const fs::path wire = borrows ? root_ / "class/net" / physical.front() : interface;
    read_through_ethtool(wire, port);
    if (borrows) read_kernel_counters(wire, port);
  }

  void read_wire_or_bond(const fs::path& interface, PortReading& port, Reading& reading) {
    const std::vector<std::string> members = bond_members(interface);
    if (members.empty()) return read_wire(interface, port);
    std::vector<std::string> down;
    for (const std::string& name : members) {
      PortReading& member = reading.ports.emplace_back(PortReading{.port = name, .device = name});
      read_wire(root_ / "class/net" / name, member);
      read_kernel_counters(root_ / "class/net" / name, member);
      member.facts.set_bond(printable(interface.filename().string()));
      if (member.level(Metric::UP) == 0) down.push_back(name);
    }
    read_interface_state(interface, port);
    port.add_level(Metric::BOND_MEMBERS, static_cast<double>(members.size()));
    port.facts.set_members_down(printable(fmt::format("{}", fmt::join(down, ", "))));
    add_sums(reading.ports, port);
  }

  fs::path root_;
  NicTarget target_;
  CounterFiles files_;
  std::map<std::string, Wire> wires_;  // by interface
  std::string problem_;                // of the reading in progress
};

}  // namespace

std::unique_ptr<Source> make_nic_source(std::filesystem::path sysfs_root, NicTarget target) {
  return std::make_unique<NicSource>(std::move(sysfs_root), std::move(target));
}

}  // namespace fabricscope::agent
