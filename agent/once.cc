#include "agent/once.h"

#include <algorithm>
#include <cstdio>

#include <spdlog/spdlog.h>

#include "agent/counter_metrics.h"
#include "agent/counter_readers.h"
#include "common/daemon/daemon.h"

namespace fabricscope::agent {

int print_counters_once(const Config& config) {
  start_logging(config.daemon.log_level);
  const SmoothClock clock;
  CounterReaders readers(config, clock, false);
  readers.set_nics(all_nic_targets(config.sysfs_root, config.selection));
  readers.set_switches(config.switch_names());
  const std::vector<const Ledger*> ledgers = readers.ledgers();
  if (ledgers.empty()) spdlog::warn("there is no NIC under {}", config.sysfs_root.string());
  const auto is_awaited = [](const Ledger* it) { return !it->read_at() && !it->failed(); };
  while (std::any_of(ledgers.begin(), ledgers.end(), is_awaited)) {
    std::this_thread::sleep_for(5ms);
    readers.collect();
  }
  Scrape scrape;
  describe_counters(ledgers, clock.now(), scrape);
  const std::string text = scrape.text();
  const bool written =
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (!written) spdlog::error("cannot write the counters: {}", errno_text());
  readers.stop(1s);
  return written ? 0 : kExitFailure;
}

}  // namespace fabricscope::agent
