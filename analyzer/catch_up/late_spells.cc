#include "analyzer/catch_up/late_spells.h"

#include "analyzer/catch_up/lateness.h"

namespace fabricscope::analyzer {
namespace {

// Background loss puts this many in one report a few times a year, in the largest fabric.
constexpr int kFewestTellingLosses = 6;

bool has_link_downs(const wire::CounterReport& report) {
  return std::ranges::any_of(report.ports(), [](const wire::PortPeriod& it) {
    return std::ranges::count(it.keys(), wire::Metric::LINK_DOWNS * 256U) > 0;
  });
}

bool is_telling(const wire::Report& report) {
  int lost = 0;
  for (const wire::FlowTrouble& it : report.troubles()) lost += it.lost_size();
  const auto is_troubled = [](const wire::Nic& it) {
    return it.trouble() != wire::Nic::TROUBLE_UNSPECIFIED;
  };
  return lost >= kFewestTellingLosses || std::ranges::any_of(report.counters(), has_link_downs) ||
         std::ranges::any_of(report.registration().nics(), is_troubled);
}

void join(std::optional<stored::LateSpell>& spell, const stored::LateSpell& more) {
  if (!spell) spell = more;
  spell->set_from_us(std::min(spell->from_us(), more.from_us()));
  spell->set_to_us(std::max(spell->to_us(), more.to_us()));
  spell->set_last_came_us(more.last_came_us());
  spell->set_last_cursor(more.last_cursor());
}

}  // namespace

LateSpells::LateSpells(const stored::Progress& progress) : noted_(progress.cursor()) {
  for (const stored::LateSpell& it : progress.late()) join(gathering_, it);
}

void LateSpells::note(const wire::Record& record) {
  const Time at = from_micros(record.at_us());
  // Reports that have waited may be logged before the tick that ends the gap.
  if (ticked_at_ != Time() && at - ticked_at_ > kLongestTickGap) heard_since_ = at;
  if (record.has_tick()) {
    heard_since_ = std::max(heard_since_, from_micros(record.tick().listening_since_us()));
    ticked_at_ = at;
  }
  if (record.cursor() <= noted_) return;
  noted_ = record.cursor();
  if (!record.has_report() || !true_time_of(record)) return;

  Interval period = period_of(record.report());
  if (period.from > heard_since_ && !is_telling(record.report().report())) {
    if (!gathering_ || period.from > from_micros(gathering_->to_us())) return;
    // It only adds to what is known of that time.
    period = {from_micros(gathering_->from_us()), from_micros(gathering_->to_us())};
  }
  stored::LateSpell spell;
  // An agent that was frozen for days has one report of them.
  spell.set_from_us(to_micros(std::max(period.from, period.to - Evidence::kWindow)));
  spell.set_to_us(to_micros(period.to));
  spell.set_first_came_us(record.at_us());
  spell.set_last_came_us(record.at_us());
  spell.set_last_cursor(record.cursor());
  join(gathering_, spell);
}

std::optional<stored::LateSpell> LateSpells::due() {
  if (!taken_ && gathering_ &&
      (ticked_at_ - from_micros(gathering_->last_came_us()) >= kSettledAfter ||
       ticked_at_ - from_micros(gathering_->first_came_us()) >= kLongestWait))
    taken_ = std::exchange(gathering_, std::nullopt);
  return taken_;
}

std::optional<Interval> LateSpells::pending() const {
  std::optional<stored::LateSpell> all = taken_;
  if (gathering_) join(all, *gathering_);
  if (!all) return std::nullopt;
  return Interval{from_micros(all->from_us()), from_micros(all->to_us())};
}

void LateSpells::store_in(stored::Progress& progress) const {
  if (taken_) *progress.add_late() = *taken_;
  if (gathering_) *progress.add_late() = *gathering_;
}

}  // namespace fabricscope::analyzer
