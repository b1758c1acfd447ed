#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/jobs/operation_table.h"

namespace fabricscope::jobs {

// One training step as tasks that wait for each other, to be run again with other durations (Lin et
// al., OSDI 2025). Start times only order one rank's operations, so clocks need not agree.
class StepReplay {
 public:
  // A computation, a whole collective, or a hop between stages (with the type of its send).
  struct Task {
    OperationType type = OperationType::kForward;
    uint32_t replica = 0;  // of a collective's first member, or of a hop's sender
    uint32_t stage = 0;
    uint32_t rank = 0;
    // Without waiting: a transfer takes what it took the member that came last, the shortest.
    double seconds = 0;
    // It took far longer than its like, and its microbatch's other pass did not.
    double pause_s = 0;
  };
  using Durations = std::function<double(const Task&)>;

  // One step's operations, sorted by replica, stage and start.
  StepReplay(std::span<const TimedOperation> operations, uint32_t last_stage);

  // False if the operations wait for each other in a circle.
  bool valid() const { return order_.size() == tasks_.size(); }
  const std::vector<Task>& tasks() const { return tasks_; }
  // The longest that any rank took, by its own clock.
  double recorded_s() const { return recorded_s_; }
  double run(const Durations& seconds) const;

 private:
  struct Index;

  uint32_t add_task(const TimedOperation& operation);
  void add_rank(std::span<const TimedOperation> operations, Index& index);
  void add_hops(const Index& index);
  void mark_pauses(const Index& index);
  void sort_tasks();

  uint32_t last_stage_;
  std::vector<Task> tasks_;
  std::vector<std::pair<uint32_t, uint32_t>> edges_;  // earlier and later task, sorted
  std::vector<uint32_t> first_edge_;
  std::vector<uint32_t> order_;
  double recorded_s_ = 0;
};

constexpr bool is_pass(OperationType type) { return type <= OperationType::kBackward; }
constexpr bool is_transfer(OperationType type) { return type >= OperationType::kForwardSend; }

// Calls `visit` with each run of neighbours that have the same `key`.
template <class Key, class Visit>
void each_run(std::span<const TimedOperation> operations, Key key, Visit visit) {
  for (size_t from = 0, to = 0; from < operations.size(); from = to) {
    while (to < operations.size() && key(operations[to]) == key(operations[from])) ++to;
    visit(operations.subspan(from, to - from));
  }
}

inline std::pair<uint32_t, uint32_t> place_of(const TimedOperation& operation) {
  return {operation.replica, operation.stage};
}

}  // namespace fabricscope::jobs
