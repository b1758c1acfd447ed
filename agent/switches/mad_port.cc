#include "agent/switches/mad_port.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include <infiniband/ibnetdisc.h>
#include <infiniband/mad.h>

#include "agent/counters/source.h"
#include "agent/switches/mad_handle.h"
#include "agent/switches/switch_config.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// Subnet management packets have no flow control, so a switch drops what it has no room for.
constexpr unsigned kOutstandingSmps = 2;
constexpr Duration kSweepInterval = 5min;
constexpr uint32_t kPhysicalLinkUp = 5;

// "MF0;leaf-04:MQM9701/U1" is the managed switch leaf-04.
bool describes(std::string_view description, std::string_view name) {
  const std::string_view rest = description.substr(description.find(';') + 1);
  return description == name || rest.substr(0, rest.find(':')) == name;
}

Result<MadPort::Switch> routable(const MadPort::Switch& found) {
  if (found.lid == 0) return fail("it has no LID; check that a subnet manager is running");
  return found;
}

// As ibnetdiscover prints it.
std::string description_in(const char* field) {
  std::string text(field, ::strnlen(field, IB_SMP_DATA_SIZE));
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; }, ' ');
  return std::string(trim(text));
}

SubnetNode node_of(ibnd_node_t& found, const std::map<const ibnd_node_t*, uint32_t>& positions) {
  using Kind = SubnetNode::Kind;
  const ib_dr_path_t& path = found.path_portid.drpath;
  SubnetNode node{.guid = found.guid,
                  .vendor = mad_get_field(found.info, 0, IB_NODE_VENDORID_F),
                  .lid = found.smalid,
                  .route = {path.p + 1, path.p + 1 + path.cnt}};
  if (found.type == IB_NODE_SWITCH) node.kind = Kind::kSwitch;
  if (found.type == IB_NODE_ROUTER) node.kind = Kind::kRouter;
  if (found.nodedesc[0] != '\0') node.description = description_in(found.nodedesc);
  for (int at = 1; at <= found.numports; ++at) {
    const auto number = static_cast<uint8_t>(at);
    ibnd_port_t* port = found.ports[at];
    if (const ibnd_port_t* far = port == nullptr ? nullptr : port->remoteport) {
      node.cables.push_back(
          {number, positions.at(far->node), static_cast<uint8_t>(far->portnum), far->guid});
    } else if (node.kind == Kind::kSwitch &&
               (port == nullptr ||
                mad_get_field(port->info, 0, IB_PORT_PHYS_STATE_F) == kPhysicalLinkUp)) {
      node.silent_ports.push_back(number);
    }
  }
  return node;
}

std::vector<SubnetNode> nodes_of(const ibnd_fabric_t& fabric) {
  std::map<const ibnd_node_t*, uint32_t> positions;
  for (const ibnd_node_t* it = fabric.nodes; it != nullptr; it = it->next)
    positions.emplace(it, positions.size());
  std::vector<SubnetNode> nodes;
  nodes.reserve(positions.size());
  for (ibnd_node_t* it = fabric.nodes; it != nullptr; it = it->next)
    nodes.push_back(node_of(*it, positions));
  return nodes;
}

class LibraryMadPort : public MadPort {
 public:
  LibraryMadPort(std::string device, uint8_t number, std::filesystem::path m_key_file)
      : device_(std::move(device)), number_(number), m_key_file_(std::move(m_key_file)) {}

  Result<Switch> find(uint64_t guid) override {
    const std::lock_guard lock(mutex_);
    FABRICSCOPE_TRY(open_port());
    ib_portid_t found{};
    if (ib_resolve_guid_via(&found, &guid, nullptr, kMadTimeoutMs, port_.get()) >= 0) {
      return Switch{guid, found.lid};
    }
    // A fabric carries on while its subnet manager is away.
    FABRICSCOPE_TRY(sweep_if_due());
    for (const Known& it : switches_) {
      if (it.place.guid == guid) return routable(it.place);
    }
    return fail("the fabric has no switch with the GUID {:#018x}", guid);
  }

  Result<Switch> find(const std::string& name) override {
    const std::lock_guard lock(mutex_);
    FABRICSCOPE_TRY(sweep_if_due());
    std::vector<Switch> found;
    for (const Known& it : switches_) {
      if (it.name == name) return routable(it.place);
      if (describes(it.description, name)) found.push_back(it.place);
    }
    if (found.size() == 1) return routable(found[0]);
    return fail("{} described as {}; give its guid",
                found.empty() ? "no switch is" : fmt::format("{} switches are", found.size()),
                name);
  }

  Result<std::vector<SubnetNode>> sweep() override {
    const std::lock_guard lock(mutex_);
    return discover();
  }

  Result<Attribute> get_directed(const SubnetNode::Route& route, unsigned attribute,
                                 unsigned modifier) override {
    const std::lock_guard lock(mutex_);
    return ask_directed(route, attribute, modifier);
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
  struct Known {
    std::string name;
    std::string description;
    Switch place;
  };

  char* device_name() { return device_.empty() ? nullptr : device_.data(); }

  Result<> open_port() {
    if (port_) return {};
    const Result<uint64_t> m_key = m_key_file_.empty() ? 0 : read_m_key(m_key_file_);
    FABRICSCOPE_TRY(m_key);
    m_key_ = *m_key;
    auto opened = open_mad_handle(device_, number_, m_key_);
    FABRICSCOPE_TRY(opened);
    port_ = std::move(*opened);
    return {};
  }

  Result<Attribute> ask_directed(const SubnetNode::Route& route, unsigned attribute,
                                 unsigned modifier) {
    FABRICSCOPE_TRY(open_port());
    auto to = directed_address(route);
    FABRICSCOPE_TRY(to);
    Attribute reply{};
    if (smp_query_via(reply.data(), &*to, attribute, modifier, kMadTimeoutMs, port_.get()) ==
        nullptr)
      return fail("no answer to a directed query");
    return reply;
  }

  Result<std::vector<SubnetNode>> discover() {
    // Opening afresh reads the M_Key again, and says why if the port cannot be had.
    port_.reset();
    FABRICSCOPE_TRY(open_port());
    // The sweep opens the port for itself, and ibsim cannot serve two openings at once.
    port_.reset();
    ibnd_config config{.max_smps = kOutstandingSmps,
                       .timeout_ms = kMadTimeoutMs,
                       .retries = kMadAttempts,
                       .mkey = m_key_};
    const std::unique_ptr<ibnd_fabric_t, decltype(&ibnd_destroy_fabric)> fabric(
        ibnd_discover_fabric(device_name(), number_, nullptr, &config), ibnd_destroy_fabric);
    if (!fabric) return fail("cannot sweep the fabric for its switches");
    std::vector<SubnetNode> nodes = nodes_of(*fabric);
    // The library does not tell an empty description from one that never came.
    for (SubnetNode& node : nodes) {
      if (node.description) continue;
      if (const auto text = ask_directed(node.route, IB_ATTR_NODE_DESC, 0))
        node.description = description_in(reinterpret_cast<const char*>(text->data()));
    }
    remember_switches(nodes);
    return nodes;
  }

  void remember_switches(const std::vector<SubnetNode>& nodes) {
    std::map<uint32_t, std::string> names;
    for (const SurveyedSubnet::Switch& it : survey_subnet(nodes).switches)
      names[it.node] = it.survey.device();
    switches_.clear();
    for (uint32_t at = 0; at < nodes.size(); ++at) {
      const SubnetNode& node = nodes[at];
      if (node.kind == SubnetNode::Kind::kSwitch)
        switches_.push_back({names[at], node.description.value_or(""), {node.guid, node.lid}});
    }
    swept_at_ = Source::Clock::now();
  }

  Result<> sweep_if_due() {
    if (!swept_at_ || Source::Clock::now() - *swept_at_ >= kSweepInterval)
      FABRICSCOPE_TRY(discover());
    return {};
  }

  std::string device_;
  uint8_t number_;
  std::filesystem::path m_key_file_;
  std::mutex mutex_;
  uint64_t m_key_ = 0;
  MadHandle port_;
  std::vector<Known> switches_;
  std::optional<Source::Clock::time_point> swept_at_;
};

}  // namespace

std::shared_ptr<MadPort> MadPort::at(const std::string& device, uint8_t number,
                                     const std::filesystem::path& m_key_file) {
  static std::mutex mutex;
  static std::map<std::tuple<std::string, uint8_t, std::string>, std::weak_ptr<MadPort>> ports;
  const std::lock_guard lock(mutex);
  std::weak_ptr<MadPort>& known = ports[{device, number, m_key_file.string()}];
  if (auto port = known.lock()) return port;
  auto port = std::make_shared<LibraryMadPort>(device, number, m_key_file);
  known = port;
  return port;
}

}  // namespace fabricscope::agent
