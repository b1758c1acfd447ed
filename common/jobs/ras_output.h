#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fabricscope::jobs {

// What RAS counts. The last stands for all of them before NCCL 2.26, and for any added later.
constexpr std::array<std::string_view, 6> kRasCollectives = {
    "Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce", "collective"};

struct RasProcess {
  std::string host;  // an address; empty if RAS did not say
  int64_t pid = 0;
  auto operator<=>(const RasProcess&) const = default;
};

struct RasRank {
  uint32_t rank = 0;  // within the communicator
  RasProcess process;
  std::array<int64_t, kRasCollectives.size()> launched{-1, -1, -1, -1, -1, -1};  // -1: not given
};

struct RasCommunicator {
  std::string hash;       // in hexadecimal, without "0x" or leading zeros
  std::string secondary;  // only JSON has it
  uint32_t size = 0;
  std::vector<RasRank> ranks;  // JSON lists all, and text only those in a small minority
  // For each collective, how many ranks have launched how many. Text has it only if they differ.
  std::array<std::map<int64_t, uint32_t>, kRasCollectives.size()> tallies;
  uint32_t errors = 0;  // ranks that report one
};

// The answer to one query.
struct RasSnapshot {
  std::optional<int64_t> time_s;               // in an unknown zone; text has none
  uint32_t gpus = 0;                           // in the whole job; 0 if not known
  std::vector<RasCommunicator> communicators;  // text has only those with something amiss
  std::map<RasProcess, bool> lost;             // did not answer; true if considered dead
  uint32_t lost_count = 0;                     // text names only a few
};

struct RasOutput {
  std::vector<RasSnapshot> snapshots;
  std::vector<RasProcess> deaths;  // a monitor's PEER_DEAD events
  size_t events = 0;               // of any kind
  size_t damaged = 0;              // snapshots or events that could not be read
};

bool looks_like_ras_output(std::string_view content);

// Reads any series of what `ncclras` prints, as text or JSON, with other lines between.
RasOutput read_ras_output(std::string_view content);

}  // namespace fabricscope::jobs
