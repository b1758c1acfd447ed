#include "agent/counter_readers.h"

#include <set>

#include <spdlog/spdlog.h>

#include "agent/counters/nic_source.h"
#include "agent/surveys/host_lldp.h"
#include "agent/switches/sources.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// Longer than a source takes to give up by itself.
constexpr Duration kNicStuckAfter = 20s;
constexpr Duration kSwitchStuckAfter = 60s;

}  // namespace

template <class Keep>
void CounterReaders::dismiss(Readers& readers, Keep keep) {
  for (auto next = readers.begin(); next != readers.end();) {
    if (keep(next->first, next->second)) {
      ++next;
      continue;
    }
    next->second.thread->ask_to_stop();
    leaving_.push_back(std::move(next->second.thread));
    next = readers.erase(next);
  }
}

void CounterReaders::set_nics(const std::vector<NicTarget>& targets) {
  dismiss(nics_, [&](const std::string& /*name*/, const Reader& it) {
    return std::count(targets.begin(), targets.end(), it.nic) > 0;
  });
  for (const NicTarget& it : targets) {
    if (nics_.contains(it.port)) continue;
    nics_.emplace(it.port, Reader{it, Ledger("", it.port),
                                  std::make_unique<SourceThread>(
                                      make_nic_source(config_.sysfs_root, it), clock_,
                                      config_.counter_interval, Duration())});
  }
}

void CounterReaders::set_lldp_nics(const std::vector<NicTarget>& targets) {
  if (std::exchange(lldp_nics_, targets) == targets) return;
  dismiss(lldp_, [](const std::string& /*name*/, const Reader& /*it*/) { return false; });
  if (targets.empty()) return;
  lldp_.emplace("lldp", Reader{{},
                               Ledger("", "lldp"),
                               std::make_unique<SourceThread>(
                                   make_host_lldp_source(config_.name, targets, config_.sysfs_root),
                                   clock_, config_.counter_interval, Duration())});
}

void CounterReaders::set_switches(const std::vector<std::string>& names) {
  const std::set<std::string> wanted(names.begin(), names.end());
  dismiss(switches_,
          [&](const std::string& name, const Reader& /*it*/) { return wanted.contains(name); });
  const Duration interval = config_.counter_interval;
  for (const SwitchConfig& it : config_.switches) {
    if (!wanted.contains(it.name) || switches_.contains(it.name)) continue;
    const Duration delay(spread_ ? stable_hash(it.name) % interval.count() : 0);
    switches_.emplace(
        it.name, Reader{{},
                        Ledger(it.name, it.profile->protocol),
                        std::make_unique<SourceThread>(make_switch_source(it, interval), clock_,
                                                       interval, delay)});
  }
}

void CounterReaders::collect(Reader& reader, std::vector<Ledger::News>& news,
                             size_t& survey_room) const {
  const auto pass_on = [&](std::optional<Ledger::News> entry) {
    if (!entry) return;
    for (const wire::Survey& it : entry->report.surveys())
      survey_room -= std::min(survey_room, it.ByteSizeLong());
    news.push_back(std::move(*entry));
  };
  std::vector<SourceThread::Outcome> outcomes = reader.thread->take();
  const Time now = clock_.now();
  const Duration limit = reader.ledger.switch_name().empty() ? kNicStuckAfter : kSwitchStuckAfter;
  if (const auto since = reader.thread->reading_since();
      since && now - std::max(*since, reader.said_stuck_at) >= limit) {
    reader.said_stuck_at = now;
    SourceThread::Outcome& stuck = outcomes.emplace_back();
    stuck.at = now;
    stuck.reading = fail("a read has been blocked for over {}", format_duration(limit));
  }
  for (SourceThread::Outcome& it : outcomes) {
    const std::string before = reader.ledger.problem();
    pass_on(reader.ledger.add(it.at, std::move(it.reading), survey_room));
    if (reader.ledger.problem() == before) continue;
    const std::string name = printable(reader.ledger.name());
    if (reader.ledger.problem().empty()) {
      spdlog::info("{}: its counters can be read again", name);
    } else {
      spdlog::warn("{}: {} counters: {}", name,
                   reader.ledger.failed() ? "cannot read its" : "cannot read all its",
                   reader.ledger.problem());
    }
  }
  pass_on(reader.ledger.more_surveys(now, survey_room));
}

std::vector<Ledger::News> CounterReaders::collect() {
  std::erase_if(leaving_, [](const auto& it) { return it->has_stopped(); });
  std::vector<Ledger::News> news;
  size_t survey_room = Ledger::kSurveyRoom;
  for (Readers* readers : {&nics_, &lldp_, &switches_}) {
    for (auto& [name, reader] : *readers) collect(reader, news, survey_room);
  }
  return news;
}

std::vector<const Ledger*> CounterReaders::ledgers() const {
  std::vector<const Ledger*> all;
  for (const Readers* readers : {&nics_, &switches_}) {
    for (const auto& [name, reader] : *readers) all.push_back(&reader.ledger);
  }
  return all;
}

void CounterReaders::dismiss_all() {
  set_nics({});
  set_lldp_nics({});
  set_switches({});
}

void CounterReaders::stop(Duration limit) {
  dismiss_all();
  for (const Time deadline = clock_.now() + limit; !leaving_.empty() && clock_.now() < deadline;) {
    std::this_thread::sleep_for(1ms);
    collect();
  }
}

}  // namespace fabricscope::agent
