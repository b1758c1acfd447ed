#include "agent/switches/mad_port.h"

#include <map>
#include <mutex>

#include <infiniband/ibnetdisc.h>
#include <infiniband/mad.h>

#include "agent/counters/source.h"

namespace fabricscope::agent {
namespace {

// A switch that does not answer holds up the others for this long, on each attempt.
constexpr int kMadTimeoutMs = 200;
constexpr int kMadAttempts = 2;
constexpr Duration kSweepInterval = 5min;

// "MF0;leaf-04:MQM9701/U1" is the managed switch leaf-04.
bool describes(std::string_view description, std::string_view name) {
  const std::string_view rest = description.substr(description.find(';') + 1);
  return description == name || rest.substr(0, rest.find(':')) == name;
}

Result<MadPort::Switch> routable(const MadPort::Switch& found) {
  if (found.lid == 0) return fail("it has no LID; check that a subnet manager is running");
  return found;
}

class LibraryMadPort : public MadPort {
 public:
  LibraryMadPort(std::string device, uint8_t number)
      : device_(std::move(device)), number_(number) {}

  Result<Switch> find(uint64_t guid) override {
    const std::lock_guard lock(mutex_);
    FABRICSCOPE_TRY(open_port());
    ib_portid_t found{};
    if (ib_resolve_guid_via(&found, &guid, nullptr, kMadTimeoutMs, port_.get()) >= 0) {
      return Switch{guid, found.lid};
    }
    // A fabric carries on while its subnet manager is away.
    FABRICSCOPE_TRY(sweep());
    for (const auto& [description, it] : switches_) {
      if (it.guid == guid) return routable(it);
    }
    return fail("the fabric has no switch with the GUID {:#018x}", guid);
  }

  Result<Switch> find(const std::string& name) override {
    const std::lock_guard lock(mutex_);
    FABRICSCOPE_TRY(sweep());
    std::vector<Switch> found;
    for (const auto& [description, it] : switches_) {
      if (describes(description, name)) found.push_back(it);
    }
    if (found.size() == 1) return routable(found[0]);
    return fail("{} described as {}; give its guid",
                found.empty() ? "no switch is" : fmt::format("{} switches are", found.size()),
                name);
  }

  Result<Attribute> get_subnet(int lid, unsigned attribute, unsigned port) override {
    const std::lock_guard lock(mutex_);
    FABRICSCOPE_TRY(open_port());
    Attribute reply{};
    ib_portid_t to{.lid = lid};
    if (smp_query_via(reply.data(), &to, attribute, port, kMadTimeoutMs, port_.get()) == nullptr) {
      return fail("no answer from LID {} to a subnet query", lid);
    }
    return reply;
  }

  Result<Attribute> get_performance(int lid, unsigned attribute, unsigned port) override {
    const std::lock_guard lock(mutex_);
    FABRICSCOPE_TRY(open_port());
    Attribute reply{};
    ib_portid_t to{.lid = lid};
    if (pma_query_via(reply.data(), &to, static_cast<int>(port), kMadTimeoutMs, attribute,
                      port_.get()) == nullptr) {
      return fail("no answer from LID {} to a performance query", lid);
    }
    return reply;
  }

 private:
  char* device_name() { return device_.empty() ? nullptr : device_.data(); }

  Result<> open_port() {
    if (port_) return {};
    // The libraries set up their globals as a port is opened.
    static std::mutex opening;
    const std::lock_guard lock(opening);
    std::array<int, 4> classes = {IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_SA_CLASS,
                                  IB_PERFORMANCE_CLASS};
    port_.reset(mad_rpc_open_port(device_name(), number_, classes.data(), classes.size()));
    if (!port_) {
      return fail(
          "cannot open {} for management datagrams; it takes the ib_umad module, and access to "
          "/dev/infiniband/umad*",
          device_.empty() ? "an InfiniBand port" : device_);
    }
    mad_rpc_set_timeout(port_.get(), kMadTimeoutMs);
    mad_rpc_set_retries(port_.get(), kMadAttempts);
    return {};
  }

  Result<> sweep() {
    if (swept_at_ && Source::Clock::now() - *swept_at_ < kSweepInterval) return {};
    FABRICSCOPE_TRY(open_port());
    // The sweep opens the port for itself, and ibsim cannot serve two openings at once.
    port_.reset();
    ibnd_config config{};
    const std::unique_ptr<ibnd_fabric_t, decltype(&ibnd_destroy_fabric)> fabric(
        ibnd_discover_fabric(device_name(), number_, nullptr, &config), ibnd_destroy_fabric);
    if (!fabric) return fail("cannot sweep the fabric for its switches");
    switches_.clear();
    for (const ibnd_node_t* node = fabric->switches; node != nullptr; node = node->type_next) {
      switches_.emplace_back(node->nodedesc, Switch{node->guid, node->smalid});
    }
    swept_at_ = Source::Clock::now();
    return {};
  }

  std::string device_;
  uint8_t number_;
  std::mutex mutex_;
  std::unique_ptr<ibmad_port, decltype(&mad_rpc_close_port)> port_{nullptr, mad_rpc_close_port};
  std::vector<std::pair<std::string, Switch>> switches_;  // with their descriptions
  std::optional<Source::Clock::time_point> swept_at_;
};

}  // namespace

std::shared_ptr<MadPort> MadPort::at(const std::string& device, uint8_t number) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, uint8_t>, std::weak_ptr<MadPort>> ports;
  const std::lock_guard lock(mutex);
  std::weak_ptr<MadPort>& known = ports[{device, number}];
  if (auto port = known.lock()) return port;
  auto port = std::make_shared<LibraryMadPort>(device, number);
  known = port;
  return port;
}

}  // namespace fabricscope::agent
