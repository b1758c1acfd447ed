#include "collector/plan_queue.h"

#include <algorithm>
#include <utility>

namespace fabricscope::collector {

void PlanQueue::add(const std::vector<DeviceId>& hosts, Need need) {
  const auto line = static_cast<uint8_t>(need);
  for (const DeviceId host : hosts) {
    if (needs_[index(host)] <= line) continue;
    remove(host);
    needs_[index(host)] = line;
    lines_[line].push_back(host);
    ++waiting_[line];
  }
}

std::vector<DeviceId> PlanQueue::take(size_t count) {
  std::vector<DeviceId> hosts;
  for (size_t line = 0; line < lines_.size(); ++line) {
    for (; hosts.size() < count && waiting_[line] > 0; lines_[line].pop_front()) {
      const DeviceId host = lines_[line].front();
      if (needs_[index(host)] != line) continue;
      remove(host);
      hosts.push_back(host);
    }
    if (waiting_[line] == 0) lines_[line].clear();
  }
  std::sort(hosts.begin(), hosts.end());
  return hosts;
}

bool PlanQueue::remove(DeviceId host) {
  const uint8_t line = std::exchange(needs_[index(host)], kNone);
  if (line == kNone) return false;
  --waiting_[line];
  return true;
}

}  // namespace fabricscope::collector
