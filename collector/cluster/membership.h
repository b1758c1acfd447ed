#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "collector/cluster/succession.h"
#include "collector/store/clickhouse_log.h"

namespace fabricscope::collector {

// Signs in ClickHouse every second, claims the log when its owner has stopped signing, and follows
// the fleet's book. It has a thread, so that an owner that is busy planning is not taken for dead.
class Membership {
 public:
  struct News {
    std::string problem = "it has yet to reach ClickHouse";
    uint64_t failures = 0;
    uint64_t term = 0;  // that it has won; 0 for none
    uint64_t latest_term = 0;
    std::vector<Member> members;
    std::vector<stored::Fleet> fleet;  // the changes since news were last taken
  };

  Membership(ClickHouseSettings settings, std::string name);

  // It stops signing when this has not been called for a minute.
  News take_news();
  // Leaves the term that it has won to the others.
  void give_up();

 private:
  void run(const std::stop_token& stop);
  Result<> look(ClickHouse& server);
  Result<> sign_as(ClickHouse& server, bool has_left);

  const ClickHouseSettings settings_;
  const SmoothClock clock_;

  // The thread's own.
  Member own_;
  Succession succession_;
  FleetTail tail_;
  bool is_prepared_ = false;
  Time claims_from_;

  std::mutex mutex_;
  News news_;
  Time taken_at_ = clock_.now();
  bool gives_up_ = false;
  std::condition_variable_any rest_;
  std::jthread thread_;  // last, so that it ends before what it uses
};

}  // namespace fabricscope::collector
