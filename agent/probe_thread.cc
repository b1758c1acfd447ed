#include "agent/probe_thread.h"

#include "agent/transport/transports.h"

namespace fabricscope::agent {

ProbeThread::ProbeThread(std::string name, uint64_t epoch, Callbacks callbacks)
    : callbacks_(std::move(callbacks)),
      agent_(
          clock_.now(), std::move(name), epoch,
          [this](const NicChoice& choice) {
            return choice.transport == wire::TRANSPORT_UDP ? open_udp(choice, poller_)
                                                           : open_verbs(choice, poller_);
          },
          open_loop_socket),
      thread_([this] {
        try {
          loop();
        } catch (...) {
          callbacks_.on_crash(std::current_exception());
        }
      }) {}

ProbeThread::~ProbeThread() {
  stopping_ = true;
  poller_.interrupt();
  thread_.join();
}

void ProbeThread::loop() {
  Time wakeup = clock_.now();
  while (!stopping_) {
    poller_.wait(wakeup - clock_.now());
    const std::lock_guard lock(mutex_);
    agent_.run(clock_.now());
    ran_at_ = clock_.now();
    wakeup = agent_.next_wakeup();
    if (auto reports = agent_.take_reports(); !reports.empty()) {
      callbacks_.on_reports(std::move(reports));
    }
    if (agent_.take_breakage()) callbacks_.on_breakage();
  }
}

}  // namespace fabricscope::agent
