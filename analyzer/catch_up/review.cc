#include "analyzer/catch_up/review.h"

#include "analyzer/catch_up/reconcile.h"
#include "common/base/timestamp.h"
#include "common/fabric/lateness.h"

namespace fabricscope::analyzer {
namespace {

// An incident that is open this long after the reports came is left to the live engine.
constexpr Duration kFollowedFor = 10min;

}  // namespace

Review::Review(const stored::LateSpell& spell, std::unique_ptr<LateShelf> shelf)
    : spell_(spell),
      retelling_({from_micros(spell.from_us()), from_micros(spell.to_us())}, spell.last_cursor(),
                 std::move(shelf)) {
  engine_.set_following_up(false);
}

Result<> Review::work(int records) {
  for (const Time was = engine_.evidence().now(); records > 0 && engine_.evidence().now() == was;
       --records) {
    const auto batch = retelling_.next(engine_.evidence());
    FABRICSCOPE_TRY(batch);
    if (*batch == nullptr) break;
    engine_.apply(**batch);
  }
  for (api::Incident& it : engine_.take_resolved()) {
    if (is_of_the_spell(it)) *found_.emplace_back().mutable_incident() = std::move(it);
  }
  return {};
}

bool Review::is_of_the_spell(const api::Incident& incident) const {
  return !is_beyond_reports(incident) && !incident.has_part_of() &&
         from_timestamp(incident.opened_at()) <= from_micros(spell_.to_us()) &&
         from_timestamp(incident.last_seen_at()) + 1s >= from_micros(spell_.from_us());
}

bool Review::is_done() const {
  if (retelling_.has_ended()) return true;
  const Duration since = engine_.evidence().now() - from_micros(spell_.to_us());
  // A fault that began at its very end has had its time to be confirmed.
  if (since < Evidence::kWindow) return false;
  return since > kFollowedFor ||
         std::ranges::none_of(engine_.tracker().tracked(),
                              [&](const auto& it) { return is_of_the_spell(it.incident()); });
}

Interval Review::scope() const {
  return {from_micros(spell_.from_us()) - Evidence::kWindow,
          from_micros(spell_.to_us()) + kFollowedFor + Evidence::kWindow};
}

std::optional<Interval> Review::beyond_the_log() const {
  const Interval lost{from_micros(spell_.from_us()),
                      std::min(from_micros(spell_.to_us()), retelling_.begins_at())};
  return lost.length() > kLateAfter ? std::optional(lost) : std::nullopt;
}

std::vector<stored::Tracked> Review::conclude() {
  for (const stored::Tracked& it : engine_.tracker().tracked()) {
    if (it.incident().state() == "open" && is_of_the_spell(it.incident())) found_.push_back(it);
  }
  return std::move(found_);
}

}  // namespace fabricscope::analyzer
