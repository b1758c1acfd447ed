#pragma once

#include <functional>
#include <memory>

#include "agent/config.h"
#include "agent/nics/inventory.h"
#include "common/daemon/event_loop.h"

namespace fabricscope::agent {

// Reads the host's NICs on another thread, since a driver in trouble can block a read of sysfs for
// ever, and the resolver for long.
class Scanner {
 public:
  // `on_read` is called on the loop.
  Scanner(asio::io_context& io, const Config& config, std::function<void(Inventory)> on_read);
  Scanner(const Scanner&) = delete;
  Scanner& operator=(const Scanner&) = delete;
  ~Scanner();

  // Returns once a reading that began after this call has been passed on, or is overdue. It is then
  // passed on whenever it comes.
  Task<> scan(bool finds_management);
  bool is_stuck() const { return is_stuck_; }

 private:
  struct Shared;

  void begin();
  void finish(Inventory inventory);

  std::shared_ptr<Shared> shared_;
  std::function<void(Inventory)> on_read_;
  Signal idle_;
  bool finds_management_ = false;
  bool is_reading_ = false;
  bool is_wanted_ = false;
  bool is_stuck_ = false;
};

}  // namespace fabricscope::agent
