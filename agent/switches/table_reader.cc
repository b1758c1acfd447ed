#include "agent/switches/table_reader.h"

#include <algorithm>

#include <infiniband/mad.h>

namespace fabricscope::agent {
namespace {

constexpr size_t kLidsPerBlock = 64;
constexpr size_t kHighestUnicastLid = 0xbfff;
constexpr char kUnroutedLid = '\xff';

// AdaptiveRoutingInfo is a vendor's attribute, which ibutils2 describes in ibis. Another maker's
// switch might mean something else by its number.
constexpr uint32_t kMellanoxVendor = 0x0002c9;
constexpr unsigned kAdaptiveRoutingInfo = 0xff20;
// Its `e` and `fr_enabled`. With the second, a switch goes round a failed link by itself.
constexpr size_t kAdaptiveFlagsByte = 3;
constexpr uint8_t kAdaptiveFlags = 1U << 0 | 1U << 4;

TableReader::Change table_change(std::string_view before, std::string_view after) {
  for (size_t lid = 0; lid < std::min(before.size(), after.size()); ++lid) {
    if (before[lid] != after[lid] && before[lid] != kUnroutedLid && after[lid] != kUnroutedLid)
      return TableReader::Change::kRoutes;
  }
  return before == after ? TableReader::Change::kNone : TableReader::Change::kReach;
}

}  // namespace

void TableReader::set_node(const SubnetNode& node) {
  route_ = node.route;
  vendor_ = node.vendor;
  // Switches start at different blocks, so that between them a check covers most LIDs.
  if (!ports_) next_block_ = static_cast<size_t>(node.lid);
}

bool TableReader::is_adaptive() const {
  if (told_) return *told_;
  if (vendor_ != kMellanoxVendor) return true;
  const auto info = port_->get_directed(route_, kAdaptiveRoutingInfo, 0);
  return !info || ((*info)[kAdaptiveFlagsByte] & kAdaptiveFlags) != 0;
}

Result<size_t> TableReader::read_length() const {
  auto info = port_->get_directed(route_, IB_ATTR_SWITCH_INFO, 0);
  FABRICSCOPE_TRY(info);
  const size_t top = mad_get_field(info->data(), 0, IB_SW_LINEAR_FDB_TOP_F);
  return std::min(top, kHighestUnicastLid) + 1;
}

Result<std::string> TableReader::read_block(size_t block, size_t length) const {
  const auto entries =
      port_->get_directed(route_, IB_ATTR_LINEARFORWTBL, static_cast<unsigned>(block));
  FABRICSCOPE_TRY(entries);
  return std::string(entries->begin(),
                     entries->begin() + std::min(kLidsPerBlock, length - block * kLidsPerBlock));
}

TableReader::Change TableReader::give_up() {
  ports_.reset();
  unanswered_ = true;
  return Change::kReach;
}

TableReader::Change TableReader::read() {
  const std::string before = std::exchange(ports_, std::nullopt).value_or("");
  unanswered_ = false;
  adaptive_ = is_adaptive();
  if (adaptive_) return before.empty() ? Change::kNone : Change::kReach;
  const auto length = read_length();
  if (!length) return give_up();
  std::string ports;
  while (ports.size() < *length) {
    const auto entries = read_block(ports.size() / kLidsPerBlock, *length);
    if (!entries) return give_up();
    ports += *entries;
  }
  ports_ = ports;
  return table_change(before, ports);
}

TableReader::Change TableReader::check(size_t blocks) {
  if (!ports_) return Change::kNone;
  const std::string_view known = *ports_;
  const auto length = read_length();
  if (!length) return give_up();
  if (is_adaptive()) return Change::kRoutes;
  Change change = *length == known.size() ? Change::kNone : Change::kReach;
  const size_t common = std::min(*length, known.size());
  const size_t all = (common + kLidsPerBlock - 1) / kLidsPerBlock;
  for (size_t left = std::min(blocks, all); left > 0 && change != Change::kRoutes; --left) {
    const size_t block = next_block_++ % all;
    const auto entries = read_block(block, common);
    if (!entries) return give_up();
    change = std::max(change,
                      table_change(known.substr(block * kLidsPerBlock, entries->size()), *entries));
  }
  return change;
}

std::optional<wire::Survey::Forwarding> TableReader::forwarding() const {
  if (!adaptive_ && !ports_) return std::nullopt;
  wire::Survey::Forwarding forwarding;
  forwarding.set_adaptive(adaptive_);
  forwarding.set_ports(ports_.value_or(""));
  return forwarding;
}

}  // namespace fabricscope::agent
