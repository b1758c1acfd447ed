#include "analyzer/on_call/watch_log.h"

#include <array>
#include <numeric>

#include <fmt/format.h>

#include "analyzer/detect/detector.h"
#include "analyzer/job_paths/nic_signs.h"
#include "analyzer/localize/component_set.h"
#include "analyzer/probing/loss_limits.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/sqlite/excess.h"

namespace fabricscope::analyzer {
namespace {

// Times are in whole seconds.
constexpr std::array kWatchSchemaSteps = {R"sql(
  CREATE TABLE spells (sign INTEGER NOT NULL, name TEXT NOT NULL, began INTEGER NOT NULL,
                       ended INTEGER NOT NULL, text TEXT NOT NULL, PRIMARY KEY (sign, name, began));
  CREATE INDEX spells_by_end ON spells (ended);
)sql"};
constexpr sqlite::Schema kWatchSchema{"watch log", 0x46535731, kWatchSchemaSteps};  // "FSW1"

// A sign that is seen again within this continues its spell.
constexpr Duration kSpellPause = 25s;
// Two routine reports and some grace.
constexpr Duration kProbesReportedWithin = 25s;
// A spell is saved as lasting this much longer than it has, so that it need not be written at each
// save, and a crash cannot cut it short.
constexpr Duration kSavedAhead = 2min;
constexpr size_t kMostSpellsHeld = 200'000;
constexpr size_t kMostSpellsRead = 200'000;
// For more, going through all the period's spells is quicker.
constexpr size_t kMostHostsLookedUp = 1024;
constexpr size_t kMostHotLinksCounted = 256;

int64_t second_of(Time time) { return to_timestamp(time).seconds(); }

std::string why_unprobed(const Evidence& evidence, DeviceId host) {
  const Topology& topology = evidence.topology();
  const std::string& name = topology.device(host).name;
  const AgentHistory* agent = evidence.agent_on(host);
  if (agent == nullptr || agent->stopped) return fmt::format("No agent ran on {}.", name);
  if (agent->registration.paused()) return fmt::format("The probes of {} were paused.", name);
  if (evidence.flows().probes_of(host).settled_until < evidence.now() - kProbesReportedWithin)
    return fmt::format("No probes were reported from {}.", name);
  for (const PortId nic : topology.device(host).ports) {
    if (!evidence.nic(nic).open ||
        (evidence.legs().on(link_from(nic)).empty() && !evidence.loops().is_probed(nic)))
      return fmt::format("{} was not probed.", topology.port_name(nic));
  }
  return "";
}

}  // namespace

Result<WatchLog> WatchLog::open(const std::filesystem::path& path, Duration retention,
                                uint64_t most_bytes) {
  auto database = sqlite::Database::open(path, kWatchSchema);
  FABRICSCOPE_TRY(database);
  return WatchLog(std::move(*database), retention, most_bytes);
}

void WatchLog::note(Sign sign, const std::string& name, const std::string& text, Duration lasted) {
  const auto found = running_.find({sign, name});
  if (found != running_.end()) {
    found->second.spell.interval.to = now_;
  } else if (running_.size() + ended_.size() >= kMostSpellsHeld) {
    overflowed_at_ = now_;
  } else {
    running_[{sign, name}].spell = {sign, name, {now_ - lasted, now_}, text};
  }
}

void WatchLog::look(const Engine& engine) {
  const Evidence& evidence = engine.evidence();
  // The analyzer is reading another log, from its beginning.
  if (evidence.now() <= now_) return;
  constexpr auto kTicksInARound = static_cast<uint64_t>(kRound / 1s);
  const uint64_t turn = ticks_++ % kTicksInARound;
  const bool is_after_a_gap = evidence.now() - std::exchange(now_, evidence.now()) > kRound;
  if (turn == 0 || is_after_a_gap) {
    std::erase_if(running_, [&](auto& it) {
      const Duration pause = it.first.first == Sign::kWatched ? kRound : kSpellPause;
      if (now_ - it.second.spell.interval.to <= pause) return false;
      ended_.push_back(std::move(it.second.spell));
      return true;
    });
  }
  if (evidence.last_tick().cut_off()) {
    if (auto watched = running_.extract({Sign::kWatched, ""}))
      ended_.push_back(std::move(watched.mapped().spell));
    return;
  }
  if (evidence.totals().delivered == 0 && evidence.flows().losses().empty() &&
      evidence.loops().delivered_since(evidence.window().from) == 0)
    return;
  const auto& devices = evidence.topology().devices();
  for (auto device = static_cast<uint32_t>(turn); device < devices.size();
       device += kTicksInARound) {
    if (devices[device].is_host) look_at_host(evidence, DeviceId{device});
  }
  if (turn == 0) look_for_pauses(evidence);
  if (turn == 1) look_for_loss(engine);
  // What could not be noted must not read as quiet.
  if (now_ - overflowed_at_ > kRound) note(Sign::kWatched, "", "", {});
}

void WatchLog::look_at_host(const Evidence& evidence, DeviceId host) {
  const Topology& topology = evidence.topology();
  const Device& device = topology.device(host);
  if (const std::string why = why_unprobed(evidence, host); !why.empty()) {
    const Duration unheard = now_ - evidence.flows().probes_of(host).settled_until;
    return note(Sign::kUnprobed, device.name, why,
                std::clamp(unheard, kRound, kProbesReportedWithin + kRound));
  }
  const NicSigns signs = read_nic_signs(evidence, device.ports, evidence.view_window(), {});
  if (!signs.unread.empty()) {
    note(Sign::kUnread, device.name,
         fmt::format("The counters of {} could not be read.", list_of(signs.unread)));
  }
  if (!signs.restless.empty()) note(Sign::kRestless, device.name, signs.restless.front());
  if (!signs.troubled.empty()) note(Sign::kRetransmitting, device.name, signs.troubled.front());
}

void WatchLog::look_for_pauses(const Evidence& evidence) {
  const Topology& topology = evidence.topology();
  for (const auto& [link, paused] : pauses_.find(evidence)) {
    for (const PortId end : {from_port(link), to_port(link)}) {
      if (!topology.is_nic(end)) continue;
      note(Sign::kPaused, topology.device(topology.owner(end)).name,
           fmt::format("{} was paused {} of the time.", topology.link_name(link),
                       paused_share(paused, paused.share)));
    }
  }
}

// Loss on the way through a suspect of an incident is that incident's, and says nothing more.
void WatchLog::look_for_loss(const Engine& engine) {
  const Evidence& evidence = engine.evidence();
  const FlowTable& flows = evidence.flows();
  ComponentSet faults;
  const Memory& memory = engine.tracker().memory();
  for (const auto* list : {&memory.tracked, &memory.ended}) {
    for (const stored::Tracked& it : *list) {
      const auto place = first_suspect(evidence.topology(), it.incident());
      if (place && !it.incident().id().empty() && it.incident().base_severity() != "info")
        faults.add(*place);
    }
  }
  size_t counted = 0;
  for (const LinkId link : evidence.hot_places().links()) {
    Tally tally;
    double crossings = 0;
    std::set<int64_t> slots;
    const auto is_unexplained = [&](LegId leg) {
      return flows.may_be_lossy(leg) &&
             faults.greatest_share(evidence.routes(), flows.legs().path(leg)) == 0;
    };
    for (const LegId leg : flows.legs().on(link)) {
      if (!is_unexplained(leg)) continue;
      flows.each_loss(leg, [&](const Loss& it) {
        slots.insert(it.sent_at.time_since_epoch() / Series::kSlot);
      });
    }
    if (slots.size() < HotPlaces::kFewestSlots) continue;
    if (++counted > kMostHotLinksCounted) {
      overflowed_at_ = now_;
      return;
    }
    for (const LegId leg : flows.legs().on(link)) {
      if (flows.may_be_lossy(leg) && !is_unexplained(leg)) continue;
      const Tally own = flows.tally(leg, evidence.window());
      tally += own;
      crossings += own.sent * flows.legs().path(leg).length();
    }
    if (!is_notable_loss(tally, crossings, engine.background())) continue;
    const std::string name = evidence.topology().link_name(link);
    note(
        Sign::kLoss, name,
        fmt::format("{} of {} across {} were lost, there or elsewhere on their way.",
                    format_count(tally.whole_lost()), count_of(tally.whole_sent(), "probe"), name));
  }
}

Result<int64_t> WatchLog::horizon() {
  int64_t left = retention_ / 1s;
  int64_t counted_from = INT64_MAX;
  FABRICSCOPE_TRY(database_.query(
      "SELECT began, ended FROM spells WHERE sign = 0 AND name = '' ORDER BY began DESC", {},
      [&](const sqlite::Row& row) {
        left -= std::min(row.integer(1), counted_from) - row.integer(0);
        counted_from = row.integer(0);
        return left > 0;
      }));
  return left > 0 ? 0 : counted_from - left;
}

Result<> WatchLog::save() {
  if (now_ == Time()) return {};
  const auto write = [&](const Spell& it, Time until) {
    return database_.execute("INSERT OR REPLACE INTO spells VALUES (?, ?, ?, ?, ?)",
                             {static_cast<int64_t>(it.sign), it.name, second_of(it.interval.from),
                              second_of(until), it.text});
  };
  std::vector<std::pair<Running*, Time>> written;
  int64_t oldest = 0;
  FABRICSCOPE_TRY(database_.transaction([&]() -> Result<> {
    for (const Spell& it : ended_) FABRICSCOPE_TRY(write(it, it.interval.to));
    for (auto& [key, it] : running_) {
      if (it.spell.interval.to <= it.saved_until) continue;
      const Time until = it.spell.interval.to + (key.first == Sign::kWatched ? 0s : kSavedAhead);
      FABRICSCOPE_TRY(write(it.spell, until));
      written.emplace_back(&it, until);
    }
    const auto found = horizon();
    FABRICSCOPE_TRY(found);
    const auto excess = sqlite::end_of_excess(database_, most_bytes_, "spells", "ended",
                                              ended_.size() + written.size());
    FABRICSCOPE_TRY(excess);
    oldest = std::max(*found, std::min(*excess, second_of(now_)));
    FABRICSCOPE_TRY(database_.execute("DELETE FROM spells WHERE ended < ?", {oldest}));
    return database_.execute(
        "UPDATE OR REPLACE spells SET began = ?1 WHERE sign = 0 AND name = '' AND began < ?1",
        {oldest});
  }));
  for (const auto& [it, until] : written) it->saved_until = until;
  // As its row now has it.
  if (const auto watched = running_.find({Sign::kWatched, ""}); watched != running_.end()) {
    Time& from = watched->second.spell.interval.from;
    from = std::max(from, Time(oldest * 1s));
  }
  ended_.clear();
  return {};
}

Result<bool> WatchLog::each_spell(Interval period, const Visit& visit) {
  return find_spells(period, {Sign::kWatched, Sign::kLoss}, visit);
}

Result<bool> WatchLog::each_spell(Interval period, const Names& hosts, const Visit& visit) {
  const auto of_hosts = find_spells(period, {Sign::kUnprobed, Sign::kPaused, &hosts}, visit);
  FABRICSCOPE_TRY(of_hosts);
  const auto of_links = find_spells(period, {Sign::kLoss, Sign::kLoss}, visit);
  FABRICSCOPE_TRY(of_links);
  return *of_hosts && *of_links;
}

Result<bool> WatchLog::find_spells(Interval period, const Choice& choice, const Visit& visit) {
  // What is at hand is newer than its row.
  std::set<std::tuple<Sign, std::string_view, int64_t>> at_hand;
  const auto offer = [&](const Spell& it) {
    if (!choice.takes(it.sign, it.name)) return;
    at_hand.emplace(it.sign, it.name, second_of(it.interval.from));
    if (it.interval.to >= period.from && it.interval.from <= period.to) visit(it);
  };
  for (const auto& [key, it] : running_) offer(it.spell);
  for (const Spell& it : ended_) offer(it);
  size_t read = 0;
  const auto take = [&](const sqlite::Row& row) {
    const auto sign = static_cast<Sign>(row.integer(0));
    if (choice.takes(sign, row.bytes(1)) &&
        !at_hand.contains({sign, row.bytes(1), row.integer(2)})) {
      visit({sign,
             std::string(row.bytes(1)),
             {Time(row.integer(2) * 1s), Time(row.integer(3) * 1s)},
             std::string(row.bytes(4))});
    }
    return ++read < kMostSpellsRead;
  };
  std::vector<size_t> signs(index(choice.last) - index(choice.first) + 1);
  std::iota(signs.begin(), signs.end(), index(choice.first));
  const bool by_name = choice.names != nullptr && choice.names->size() <= kMostHostsLookedUp;
  // With the plus SQLite goes by the period, and not through all that there is of several signs.
  const std::string sql = fmt::format(
      "SELECT sign, name, began, ended, text FROM spells "
      "WHERE {}sign IN ({}) AND ended >= ? AND began <= ?",
      by_name || (signs.size() == 1 && choice.first == Sign::kWatched) ? "" : "+",
      fmt::join(signs, ", "));
  const int64_t from = second_of(period.from);
  const int64_t to = second_of(period.to);
  if (by_name) {
    for (const std::string_view name : *choice.names)
      FABRICSCOPE_TRY(database_.query(sql + " AND name = ?", {from, to, name}, take));
  } else {
    FABRICSCOPE_TRY(database_.query(sql, {from, to}, take));
  }
  return read < kMostSpellsRead;
}

Result<std::optional<Time>> WatchLog::beginning() {
  std::optional<Time> first;
  FABRICSCOPE_TRY(find_spells(
      {Time(), Time::max()}, {Sign::kWatched, Sign::kWatched},
      [&](const Spell& it) { first = std::min(first.value_or(Time::max()), it.interval.from); }));
  return first;
}

Result<Duration> WatchLog::watched(Interval period) {
  std::map<Time, Time> spells;
  FABRICSCOPE_TRY(find_spells(period, {Sign::kWatched, Sign::kWatched}, [&](const Spell& it) {
    spells[it.interval.from] = std::min(it.interval.to, period.to);
  }));
  // Those of before and after a crash may overlap.
  Duration sum{};
  Time counted_until = period.from;
  for (const auto& [from, to] : spells) {
    sum += std::max(Duration(), to - std::max(from, counted_until));
    counted_until = std::max(counted_until, to);
  }
  return sum;
}

}  // namespace fabricscope::analyzer
