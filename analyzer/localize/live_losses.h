#pragma once

#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/loss_map.h"
#include "analyzer/localize/screen.h"

namespace fabricscope::analyzer {

// A fault whose losses are not to be held against anything else.
struct KnownFault {
  Component component;
  bool has_twins = false;  // every leg that may cross it is set aside, not only those that lost
  // Once it is no longer seen, the legs across it count again from here on.
  Time until = Time::max();
};

// A stretch of the window, less a passing clump or two.
struct Stretch {
  Interval whole;
  std::vector<Interval> holes;

  // It may enclose earlier ones, but not overlap them otherwise.
  void add_hole(Interval hole) {
    std::erase_if(holes, [&](const Interval& it) { return hole.contains(it.from); });
    holes.push_back(hole);
  }
};

// The window's losses as one tick's search sees them: without those that known faults explain.
class LiveLosses {
 public:
  explicit LiveLosses(const Evidence& evidence);

  const FlowTable& flows() const { return flows_; }
  const LegTable& legs() const { return flows_.legs(); }
  // An empty series over the window, whose slots all else goes by.
  const Series& grid() const { return grid_; }
  Interval interval_of(size_t first, size_t last) const {
    return {grid_.start_of(first), grid_.start_of(last + 1) - 1us};
  }
  // A fault whose last loss is before this slot is over.
  size_t current_slot() const { return current_slot_; }

  void set_aside(const KnownFault& fault);
  void bring_all_back();
  // Time::max() for a leg that is set aside altogether.
  Time counted_from(LegId leg) const;
  bool is_set_aside(LegId leg) const { return set_aside_[index(leg)]; }

  // `visit(loss)` for each of the leg's that counts.
  template <class Visit>
  void each_loss(LegId leg, Visit visit) const {
    if (!flows_.may_be_lossy(leg)) return;
    const Time from = counted_from(leg);
    flows_.each_loss(leg, [&](const Loss& loss) {
      if (loss.sent_at >= from) visit(loss);
    });
  }
  SlotMask slots_of(LegId leg) const { return sum_of(leg).slots; }
  // The lossy legs of one flow in `stride`. A burst may lose a clump in one slot, and only a few of
  // those are counted.
  std::vector<LossyLeg> lossy_legs(uint32_t stride) const;
  // With those of its lossy legs that are certain to have met it.
  LossPlace place(const Component& component) const;
  // Of the clean legs, about `most_clean` stand for the rest.
  Series series_of(std::span<const LegId> legs, size_t most_clean) const;

  // The counts of one stretch. It follows later changes to what is set aside.
  class View : public Observations {
   public:
    View(const LiveLosses& losses, Stretch stretch)
        : losses_(losses), stretch_(std::move(stretch)) {}

    const LegTable& legs() const override { return losses_.legs(); }
    Tally tally(LegId leg) const override;
    bool may_be_lossy(LegId leg) const override { return losses_.flows_.may_be_lossy(leg); }

   private:
    const LiveLosses& losses_;
    Stretch stretch_;
  };

 private:
  struct Sum {
    Time from = Time::max();
    SlotMask slots;
    uint32_t lost = 0;
  };

  Sum sum_of(LegId leg) const;
  void add_if_lossy(LegId leg, std::vector<LossyLeg>& lossy) const;

  const FlowTable& flows_;
  Series grid_;
  size_t current_slot_;
  std::vector<bool> set_aside_;                          // by leg
  boost::unordered_flat_map<LegId, Time> counted_from_;  // for legs across faults that are over
  // The legs across a heavy fault are asked about for each of its neighbours.
  mutable boost::unordered_flat_map<LegId, Sum> sums_;
};

}  // namespace fabricscope::analyzer
