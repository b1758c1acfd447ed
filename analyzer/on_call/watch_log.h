#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "analyzer/counters/pauses.h"
#include "analyzer/engine.h"
#include "common/sqlite/database.h"

namespace fabricscope::analyzer {

// When the fabric was watched, and what was then amiss without being an incident. It outlasts the
// evidence, so that a past period can be cleared. A healthy fabric adds nothing to it.
class WatchLog {
 public:
  // Each host is looked at this often.
  static constexpr Duration kRound = 10s;

  // The values are stored.
  enum class Sign : uint8_t {
    kWatched = 0,  // the fabric, which has no name
    kUnprobed = 1,
    kUnread = 2,  // a NIC has counters of retransmissions, and they are not being read
    kRestless = 3,
    kRetransmitting = 4,  // enough to slow a job
    kPaused = 5,
    kLoss = 6,  // on a link, where the others are of a host
  };

  struct Spell {
    Sign sign;
    std::string name;
    Interval interval;
    std::string text;  // a sentence, as of its beginning
  };

  using Names = std::set<std::string_view>;
  using Visit = std::function<void(const Spell&)>;

  static Result<WatchLog> open(const std::filesystem::path& path, Duration retention,
                               uint64_t most_bytes = UINT64_MAX);

  // Call on each tick.
  void look(const Engine& engine);
  // Writes what it has seen, and drops what is past its size or its retention. That is counted
  // in watched time, so a clock that jumps ages nothing.
  Result<> save();

  // `visit(spell)` for each that touches the period, in no order. Returns false if there were too
  // many to go through.
  Result<bool> each_spell(Interval period, const Visit& visit);
  // The same for those of links, and of these hosts.
  Result<bool> each_spell(Interval period, const Names& hosts, const Visit& visit);
  // When the record begins; nothing if it is empty.
  Result<std::optional<Time>> beginning();
  // How much of the period is on record.
  Result<Duration> watched(Interval period);

 private:
  using Key = std::pair<Sign, std::string>;

  struct Choice {
    Sign first;
    Sign last;
    const Names* names = nullptr;  // null for any

    bool takes(Sign sign, std::string_view name) const {
      return sign >= first && sign <= last && (names == nullptr || names->contains(name));
    }
  };

  WatchLog(sqlite::Database database, Duration retention, uint64_t most_bytes)
      : database_(std::move(database)), retention_(retention), most_bytes_(most_bytes) {}

  void note(Sign sign, const std::string& name, const std::string& text, Duration lasted = kRound);
  // The second since which the file has its retention of watched time; 0 if it has less.
  Result<int64_t> horizon();
  void look_at_host(const Evidence& evidence, DeviceId host);
  void look_for_pauses(const Evidence& evidence);
  void look_for_loss(const Engine& engine);
  Result<bool> find_spells(Interval period, const Choice& choice, const Visit& visit);

  struct Running {
    Spell spell;
    Time saved_until;
  };

  sqlite::Database database_;
  Duration retention_;
  uint64_t most_bytes_;
  Time now_;
  Time overflowed_at_;
  uint64_t ticks_ = 0;
  PauseFinder pauses_{PauseOptions()};
  std::map<Key, Running> running_;
  std::vector<Spell> ended_;  // and not yet saved
};

}  // namespace fabricscope::analyzer
