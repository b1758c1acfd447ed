#include "agent/probe/packet.h"

#include <sodium.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include <boost/endian/arithmetic.hpp>
#include <fmt/core.h>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

using boost::endian::big_uint16_t;
using boost::endian::big_uint32_t;
using boost::endian::big_uint64_t;

constexpr uint16_t kMagic = 0x4653;  // "FS"
constexpr uint8_t kUnheard = 1;
constexpr uint8_t kRetrace = 2;
constexpr uint8_t kUnpinned = 4;
constexpr uint8_t kScout = 8;

// The header as it is on the wire. Unknown flags, the reserved field, what follows the header and
// packets of unknown kinds are ignored, so a later release can use them without changing the
// version.
struct Layout {
  big_uint16_t magic;
  uint8_t version;
  uint8_t kind;
  uint8_t flags;
  uint8_t traffic_class;
  big_uint16_t size;
  big_uint32_t sequence;
  big_uint32_t key_id;
  big_uint64_t flow;
  big_uint64_t sender_epoch;
  std::array<uint8_t, 16> sender_address;
  big_uint32_t sender_queue_pair;
  big_uint16_t sender_lid;
  big_uint16_t sender_udp_port;
  big_uint16_t answer_port;
  big_uint16_t reserved;
  big_uint32_t vouch;
  big_uint64_t probe_epoch;
  big_uint64_t received;
  big_uint32_t turnaround_sequence;
  big_uint32_t turnaround_ns;
  std::array<uint8_t, 8> tag;
};
static_assert(sizeof(Layout) == kHeaderBytes);

constexpr size_t kTagOffset = offsetof(Layout, tag);

Layout layout_of(std::span<const uint8_t> bytes) {
  Layout layout{};
  if (!bytes.empty()) std::memcpy(&layout, bytes.data(), std::min(bytes.size(), sizeof layout));
  return layout;
}

}  // namespace

PacketCodec::Key::Key(const wire::ProbeKey& key) : id(key.id()) {
  std::memcpy(secret.data(), key.secret().data(), std::min(key.secret().size(), secret.size()));
}

PacketCodec::PacketCodec(const wire::ProbeKey& key) : keys_{Key(key)} {
  if (sodium_init() < 0) throw std::runtime_error("libsodium cannot start, and probes need it");
}

void PacketCodec::set_keys(const wire::Plan& plan) {
  keys_ = {Key(plan.key())};
  for (const wire::ProbeKey& it : plan.other_keys()) keys_.emplace_back(it);
}

PacketCodec::Tag PacketCodec::tag(const Key& key, std::span<const uint8_t> header,
                                  const IpAddress& destination) {
  std::array<uint8_t, kTagOffset + sizeof destination.octets> covered{};
  std::memcpy(covered.data(), header.data(), kTagOffset);
  std::ranges::copy(destination.octets, covered.begin() + kTagOffset);
  Tag tag{};
  // OpenSSL's SipHash spends several times as long on getting ready as on a header.
  crypto_shorthash_siphash24(tag.data(), covered.data(), covered.size(), key.secret.data());
  return tag;
}

Header PacketCodec::encode(const Packet& packet, const IpAddress& destination) {
  const Layout layout{
      .magic = kMagic,
      .version = packet.version,
      .kind = static_cast<uint8_t>(packet.kind),
      .flags =
          static_cast<uint8_t>((packet.unheard ? kUnheard : 0) | (packet.retrace ? kRetrace : 0) |
                               (packet.unpinned ? kUnpinned : 0) | (packet.scout ? kScout : 0)),
      .traffic_class = packet.traffic_class,
      .size = packet.size,
      .sequence = packet.sequence,
      .key_id = keys_[0].id,
      .flow = number(packet.flow),
      .sender_epoch = packet.sender.epoch,
      .sender_address = packet.sender.address.octets,
      .sender_queue_pair = packet.sender.queue_pair,
      .sender_lid = packet.sender.lid,
      .sender_udp_port = packet.sender.udp_port,
      .answer_port = packet.answer_port,
      .reserved = 0,
      .vouch = packet.vouch,
      .probe_epoch = packet.probe_epoch,
      .received = packet.received,
      .turnaround_sequence = packet.turnaround_sequence,
      .turnaround_ns = packet.turnaround_ns,
  };
  Header header{};
  std::memcpy(header.data(), &layout, sizeof layout);
  const Tag check = tag(keys_[0], header, destination);
  std::copy(check.begin(), check.end(), header.begin() + kTagOffset);
  return header;
}

tl::expected<Packet, DropReason> PacketCodec::decode(std::span<const uint8_t> bytes, size_t size,
                                                     const IpAddress& destination) {
  if (bytes.size() < kHeaderBytes) return tl::unexpected(DropReason::kShort);
  const Layout layout = layout_of(bytes);
  if (layout.magic != kMagic) return tl::unexpected(DropReason::kStray);
  const auto unproven =
      tl::unexpected(layout.version == kWireVersion ? DropReason::kForged : DropReason::kVersion);
  const auto key = std::ranges::find(keys_, layout.key_id.value(), &Key::id);
  if (key == keys_.end()) return unproven;
  const Tag expected = tag(*key, bytes, destination);
  if (sodium_memcmp(expected.data(), layout.tag.data(), expected.size()) != 0) return unproven;
  if (size != layout.size) {
    return tl::unexpected(size < layout.size ? DropReason::kShort : DropReason::kForged);
  }
  if (layout.kind < index(PacketKind::kProbe) || layout.kind > index(PacketKind::kRefusal)) {
    return tl::unexpected(DropReason::kVersion);
  }
  return Packet{
      .kind = static_cast<PacketKind>(layout.kind),
      .size = layout.size,
      .flow = FlowId{layout.flow.value()},
      .sequence = layout.sequence,
      .sender = {IpAddress{layout.sender_address}, layout.sender_udp_port, layout.sender_queue_pair,
                 layout.sender_lid, layout.sender_epoch},
      .traffic_class = layout.traffic_class,
      .answer_port = layout.answer_port,
      .unheard = (layout.flags & kUnheard) != 0,
      .retrace = (layout.flags & kRetrace) != 0,
      .probe_epoch = layout.probe_epoch,
      .vouch = layout.vouch,
      .received = layout.received,
      .turnaround_sequence = layout.turnaround_sequence,
      .turnaround_ns = layout.turnaround_ns,
      .unpinned = (layout.flags & kUnpinned) != 0,
      .scout = (layout.flags & kScout) != 0,
      .version = layout.version,
  };
}

uint32_t PacketCodec::fingerprint(const Endpoint& endpoint) const {
  const uint64_t hash =
      stable_hash(fmt::format("{} {} {} {} {}", endpoint.address.text(), endpoint.udp_port,
                              endpoint.queue_pair, endpoint.lid, keys_[0].id));
  return static_cast<uint32_t>(hash) ^ (kWireVersion - 1U);
}

std::optional<uint32_t> quoted_sequence(std::span<const uint8_t> quote) {
  const Layout layout = layout_of(quote);
  if (quote.size() < offsetof(Layout, key_id) || layout.magic != kMagic) return std::nullopt;
  return layout.sequence;
}

}  // namespace fabricscope::agent
