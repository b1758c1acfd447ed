#include "collector/switch_roster.h"

#include <random>

#include <spdlog/spdlog.h>

#include "common/base/text.h"

namespace fabricscope::collector {
namespace {

// Names that differ only at the end have hashes that are too much alike to share work fairly.
uint64_t draw_lot(const std::string& poller, const std::string& device) {
  std::minstd_rand stir(stable_hash(poller + ":" + device) % std::minstd_rand::modulus);
  stir.discard(1);
  return stir();
}

}  // namespace

void SwitchRoster::on_change(const std::string& agent) {
  const auto entry = registry_.agents().find(agent);
  if (entry != registry_.agents().end() && !entry->second.brief.registration().switches().empty()) {
    pollers_.try_emplace(agent);
    outdated_ = true;
  } else {
    outdated_ |= pollers_.erase(agent) > 0;
  }
}

void SwitchRoster::on_report(Time now, const std::string& agent,
                             const wire::CounterReport& report) {
  const auto found = duties_.find(report.switch_name());
  if (found == duties_.end() || found->second.poller != agent) return;
  Duty& duty = found->second;
  if (!report.failed()) {
    duty.failing_since.reset();
    duty.given_up_at.erase(agent);
    return;
  }
  duty.failing_since = duty.failing_since.value_or(now);
  if (now - *duty.failing_since <
      (duty.given_up_at.contains(agent) ? kHandOnAgainAfter : kHandOnAfter))
    return;
  duty.given_up_at[agent] = now;
  duty.failing_since.reset();
  outdated_ = true;
}

bool SwitchRoster::is_wanted(const std::string& name, const wire::Registration& poller) const {
  const Topology& file = discovery_.plan();
  const auto device = file.find_device(name);
  return file.discovered() || (device && !file.device(*device).is_host) ||
         std::count(poller.subnets().begin(), poller.subnets().end(), name) > 0;
}

// With no live poller a switch stays with a silent one, which may only be cut off from us.
std::map<std::string, std::string> SwitchRoster::choose() const {
  using Rank = std::tuple<bool, Time, uint64_t>;  // the least wins
  std::map<std::string, Rank> ranks;
  std::map<std::string, std::string> chosen;
  for (const auto& [poller, live] : pollers_) {
    const wire::Registration& registration = registry_.agents().at(poller).brief.registration();
    for (const std::string& name : registration.switches()) {
      if (!is_wanted(name, registration)) continue;
      const auto duty = duties_.find(name);
      const bool gave_up = duty != duties_.end() && duty->second.given_up_at.contains(poller);
      const Rank rank{!live, gave_up ? duty->second.given_up_at.at(poller) : Time(),
                      draw_lot(poller, name)};
      if (const auto best = ranks.find(name); best != ranks.end() && best->second <= rank) continue;
      ranks[name] = rank;
      chosen[name] = poller;
    }
  }
  return chosen;
}

std::set<std::string> SwitchRoster::assign(Time now) {
  for (auto& [poller, live] : pollers_) {
    const Registry::Entry& entry = registry_.agents().at(poller);
    const bool is_live = Registry::is_live(entry, now) && !entry.brief.registration().paused();
    outdated_ |= std::exchange(live, is_live) != is_live;
  }
  std::set<std::string> changed;
  if (!std::exchange(outdated_, false)) return changed;
  const std::map<std::string, std::string> chosen = choose();
  std::erase_if(duties_, [&](const auto& it) {
    if (!chosen.contains(it.first)) changed.insert(it.second.poller);
    return !chosen.contains(it.first);
  });
  for (const auto& [name, poller] : chosen) {
    Duty& duty = duties_[name];
    if (duty.poller == poller) continue;
    if (!duty.poller.empty()) {
      spdlog::info("{} takes over polling {} from {}", poller, name, duty.poller);
      changed.insert(duty.poller);
    }
    changed.insert(poller);
    duty.poller = poller;
    duty.failing_since.reset();
  }
  return changed;
}

std::vector<std::string> SwitchRoster::switches_of(const std::string& agent) const {
  std::vector<std::string> names;
  if (!pollers_.contains(agent)) return names;
  for (const auto& [name, duty] : duties_) {
    if (duty.poller == agent) names.push_back(name);
  }
  return names;
}

}  // namespace fabricscope::collector
