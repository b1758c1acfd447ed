#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <tl/expected.hpp>

#include "agent/probe/endpoint.h"
#include "common/fabric/ids.h"

namespace fabricscope::agent {

// It changes only if an older agent would misread a packet, since the two can then not probe each
// other. Whatever it is, a header keeps its length, its keyed check, and the places of all but
// `vouch`, `received` and the turnaround, so that any two agents can tell that they differ.
inline constexpr uint8_t kWireVersion = 1;
inline constexpr size_t kHeaderBytes = 96;
using Header = std::array<uint8_t, kHeaderBytes>;

// How many sequence numbers an answer's `received` reaches back over.
inline constexpr uint32_t kBitmapSpan = 64;

enum class PacketKind : uint8_t {
  kProbe = 1,
  kAnswer = 2,
  kTrace = 3,    // hop-limited, and meant to expire on the way
  kHello = 4,    // tells a prober that its responder has a new endpoint
  kRefusal = 5,  // answers a probe whose version the responder does not speak
};

// The header of every packet between agents. Zeros pad it to `size`.
struct Packet {
  PacketKind kind = PacketKind::kProbe;
  uint16_t size = kHeaderBytes;
  FlowId flow{};
  uint32_t sequence = 0;
  // Answers go here, never to the packet's source, so nobody can aim them at a third party.
  Endpoint sender;

  // Probes only.
  uint8_t traffic_class = 0;
  uint16_t answer_port = 0;
  bool unheard = false;  // answers have stopped: report what arrives
  bool retrace = false;  // answers are being lost: trace the way back again

  // Answers only.
  uint64_t probe_epoch = 0;
  // Changes whenever the responder may have missed a probe, or failed to answer, by its own fault.
  uint32_t vouch = 0;
  uint64_t received = 0;  // bit N: probe `sequence - N` arrived
  // How long an earlier probe stayed in the responder, known only once its answer had left.
  uint32_t turnaround_sequence = 0;
  uint32_t turnaround_ns = 0;
  bool unpinned = false;  // not sent from `answer_port`

  // Probes and answers. The peer may well be out of reach, which is nobody's fault.
  bool scout = false;

  uint8_t version = kWireVersion;

  bool operator==(const Packet&) const = default;
};

enum class DropReason : uint8_t { kShort, kStray, kVersion, kForged, kReplayed };

inline constexpr std::array kDropReasonNames = {"short", "stray", "version", "forged", "replayed"};

// Writes headers under one key, and reads them under a few. The keyed check also covers the
// destination's address, so a packet is good for one NIC only.
class PacketCodec {
 public:
  explicit PacketCodec(const wire::ProbeKey& key);

  // Takes the keys of a plan.
  void set_keys(const wire::Plan& plan);

  Header encode(const Packet& packet, const IpAddress& destination);

  // `bytes` is the start of a packet that was `size` bytes long. A genuine one may be of any
  // version.
  tl::expected<Packet, DropReason> decode(std::span<const uint8_t> bytes, size_t size,
                                          const IpAddress& destination);

  // Equal on two agents exactly when a packet from one to `endpoint` would reach the other, and
  // be understood.
  uint32_t fingerprint(const Endpoint& endpoint) const;

 private:
  using Tag = std::array<uint8_t, 8>;

  struct Key {
    explicit Key(const wire::ProbeKey& key);

    uint32_t id;
    std::array<uint8_t, 16> secret{};
  };

  static Tag tag(const Key& key, std::span<const uint8_t> header, const IpAddress& destination);

  std::vector<Key> keys_;  // the one to write with is first
};

// The sequence number of a trace packet that a switch quoted, if it quoted enough of it.
std::optional<uint32_t> quoted_sequence(std::span<const uint8_t> quote);

}  // namespace fabricscope::agent
