#include "agent/counters/ethtool.h"

#include <linux/dcbnl.h>
#include <linux/ethtool.h>
#include <linux/ethtool_netlink.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>

#include "agent/counters/netlink.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// The kernel fills in as many statistics as there are by then, and adding queues adds to them.
constexpr size_t kSpareStatistics = 16384;
constexpr Register kFromFecRequest{.origin = 1000};
constexpr Register kFromDcb{.origin = 1001};

bool is_unsupported(int error) { return error == EOPNOTSUPP || error == EINVAL; }

// Room for an ioctl's header and what follows it. Pages that the kernel leaves alone cost nothing.
template <class Header>
auto command_with(uint32_t command, size_t bytes) {
  std::unique_ptr<Header, decltype(&std::free)> header(
      static_cast<Header*>(std::malloc(sizeof(Header) + bytes)), std::free);
  if (!header) throw std::bad_alloc();
  std::memset(header.get(), 0, sizeof(Header));
  header->cmd = command;
  return header;
}

NetlinkRequest generic_request(uint16_t family, uint8_t command) {
  return {NETLINK_GENERIC, family, genlmsghdr{.cmd = command, .version = 1}};
}

std::optional<uint16_t> ethtool_family() {
  NetlinkRequest request = generic_request(GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
  request.add_text(CTRL_ATTR_FAMILY_NAME, ETHTOOL_GENL_NAME);
  const auto reply = request.send();
  return reply ? value_of<uint16_t>(attribute(*reply, CTRL_ATTR_FAMILY_ID)) : std::nullopt;
}

}  // namespace

// Each is a total, and then a count for each lane if the driver has them.
void add_fec(std::string_view reply, PortReading& port) {
  const std::string_view statistics = attribute(reply, ETHTOOL_A_FEC_STATS);
  for (const auto& [type, metric] :
       {std::pair(ETHTOOL_A_FEC_STAT_CORRECTED, Metric::FEC_CORRECTED_BLOCKS),
        std::pair(ETHTOOL_A_FEC_STAT_UNCORR, Metric::FEC_UNCORRECTABLE_BLOCKS),
        std::pair(ETHTOOL_A_FEC_STAT_CORR_BITS, Metric::FEC_CORRECTED_BITS)}) {
    std::string_view counts = attribute(statistics, static_cast<uint16_t>(type));
    std::optional<uint8_t> lane;
    while (const auto count = value_of<uint64_t>(counts)) {
      port.add_count({metric, lane}, *count, kFromFecRequest);
      lane = static_cast<uint8_t>(lane ? *lane + 1 : 0);
      counts.remove_prefix(sizeof(uint64_t));
    }
  }
}

void add_pfc(std::string_view reply, PortReading& port) {
  const auto pfc =
      value_of<ieee_pfc>(attribute(attribute(reply, DCB_ATTR_IEEE), DCB_ATTR_IEEE_PFC));
  if (!pfc) return;
  port.add_level(Metric::PFC_PRIORITIES, pfc->pfc_en);
  for (uint8_t priority = 0; priority < IEEE_8021QAZ_MAX_TCS; ++priority) {
    if ((pfc->pfc_en >> priority & 1) == 0) continue;
    port.add_count({Metric::RX_PFC_FRAMES, priority}, pfc->indications[priority], kFromDcb);
    port.add_count({Metric::TX_PFC_FRAMES, priority}, pfc->requests[priority], kFromDcb);
  }
}

std::vector<std::pair<uint32_t, Translation>> translate_statistics(
    const std::vector<std::string_view>& names) {
  std::vector<std::pair<uint32_t, Translation>> known;
  for (uint32_t at = 0; at < names.size(); ++at) {
    if (const auto found = translate(NicTable::kEthtool, names[at])) known.emplace_back(at, *found);
  }
  std::stable_sort(known.begin(), known.end(), [](const auto& a, const auto& b) {
    return a.second.kept_in.origin < b.second.kept_in.origin;
  });
  return known;
}

Ethtool::Ethtool(std::string interface)
    : interface_(std::move(interface)), socket_(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {}

int Ethtool::call(void* command) const {
  ifreq request{};
  interface_.copy(request.ifr_name, sizeof request.ifr_name - 1);
  request.ifr_data = static_cast<char*>(command);
  return ::ioctl(socket_.get(), SIOCETHTOOL, &request) == 0 ? 0 : errno;
}

Result<> Ethtool::add_statistics(PortReading& port) {
  const auto trouble = [&](int error) -> Result<> {
    if (is_unsupported(error)) return {};
    return fail("cannot read the statistics of {}: {}", interface_, errno_text(error));
  };
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  if (const int error = call(&driver)) return trouble(error);
  if (driver.n_stats == 0) return {};
  const size_t room = driver.n_stats + kSpareStatistics;
  const auto names = command_with<ethtool_gstrings>(ETHTOOL_GSTRINGS, room * ETH_GSTRING_LEN);
  const auto values = command_with<ethtool_stats>(ETHTOOL_GSTATS, room * sizeof(uint64_t));
  names->string_set = ETH_SS_STATS;
  if (const int error = call(names.get())) return trouble(error);
  if (const int error = call(values.get())) return trouble(error);
  if (names->len != values->n_stats) return fail("the statistics of {} are changing", interface_);

  const std::string_view text(reinterpret_cast<const char*>(names.get() + 1),
                              size_t{names->len} * ETH_GSTRING_LEN);
  if (text != names_) {
    names_ = text;
    std::vector<std::string_view> split;
    for (size_t at = 0; at < text.size(); at += ETH_GSTRING_LEN) {
      const std::string_view field = text.substr(at, ETH_GSTRING_LEN);
      split.push_back(field.substr(0, field.find('\0')));
    }
    known_ = translate_statistics(split);
  }
  const auto* counts = reinterpret_cast<const uint64_t*>(values.get() + 1);
  for (const auto& [position, it] : known_) port.add_count(it.key, counts[position], it.kept_in);
  return {};
}

void Ethtool::add_firmware(PortReading& port) const {
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  if (call(&driver) != 0) return;
  const std::string_view version(driver.fw_version,
                                 ::strnlen(driver.fw_version, sizeof driver.fw_version));
  if (version != "N/A") port.facts.set_firmware(printable(version));
}

void Ethtool::add_fec_and_pfc(PortReading& port) const {
  if (const auto family = ethtool_family()) {
    NetlinkRequest fec = generic_request(*family, ETHTOOL_MSG_FEC_GET);
    fec.nest(ETHTOOL_A_FEC_HEADER, [&] {
      fec.add_text(ETHTOOL_A_HEADER_DEV_NAME, interface_);
      fec.add(ETHTOOL_A_HEADER_FLAGS, uint32_t{ETHTOOL_FLAG_STATS | ETHTOOL_FLAG_COMPACT_BITSETS});
    });
    if (const auto reply = fec.send()) add_fec(*reply, port);
  }
  NetlinkRequest dcb(NETLINK_ROUTE, RTM_GETDCB, dcbmsg{.cmd = DCB_CMD_IEEE_GET});
  dcb.add_text(DCB_ATTR_IFNAME, interface_);
  if (const auto reply = dcb.send()) add_pfc(*reply, port);
}

Result<> Ethtool::add_transceiver(PortReading& port) const {
  const auto family = ethtool_family();
  if (!family) return {};
  bool forbidden = false;
  read_transceiver(
      [&](ModulePage page) -> std::optional<ModuleBytes> {
        NetlinkRequest request = generic_request(*family, ETHTOOL_MSG_MODULE_EEPROM_GET);
        request.nest(ETHTOOL_A_MODULE_EEPROM_HEADER,
                     [&] { request.add_text(ETHTOOL_A_HEADER_DEV_NAME, interface_); });
        constexpr auto kLength = static_cast<uint32_t>(sizeof(ModuleBytes));
        request.add(ETHTOOL_A_MODULE_EEPROM_OFFSET, page.upper ? kLength : 0);
        request.add(ETHTOOL_A_MODULE_EEPROM_LENGTH, kLength);
        request.add(ETHTOOL_A_MODULE_EEPROM_PAGE, page.page);
        request.add(ETHTOOL_A_MODULE_EEPROM_I2C_ADDRESS, page.bus_address);
        const auto reply = request.send();
        // An empty cage gives one of many errors, by driver.
        forbidden |= !reply && reply.error() == EPERM;
        if (!reply) return std::nullopt;
        return value_of<ModuleBytes>(attribute(*reply, ETHTOOL_A_MODULE_EEPROM_DATA));
      },
      port);
  if (forbidden) return fail("reading its transceiver takes CAP_NET_ADMIN");
  return {};
}

}  // namespace fabricscope::agent
