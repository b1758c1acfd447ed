#include "collector/store/report_keys.h"

namespace fabricscope::collector {

void ReportKeys::Run::add(uint64_t first, uint64_t last) {
  std::erase_if(ranges, [&](const auto& it) {
    if (it.second + 1 < first || last + 1 < it.first) return false;
    first = std::min(first, it.first);
    last = std::max(last, it.second);
    return true;
  });
  ranges.insert(std::ranges::upper_bound(ranges, std::pair(first, last)), {first, last});
  if (ranges.size() <= kMostRanges) return;
  ranges[1].first = ranges[0].first;
  ranges.erase(ranges.begin());
}

void ReportKeys::make_room_for_an_epoch(Time now, const std::string& agent) {
  for (;;) {
    const auto first = runs_.lower_bound({agent, 0});
    const auto end = runs_.upper_bound({agent, UINT64_MAX});
    const auto count = static_cast<size_t>(std::distance(first, end));
    if (count < kUsualEpochs) return;
    const auto oldest =
        std::ranges::min_element(first, end, {}, [](const auto& it) { return it.second.at; });
    if (count < kMostEpochs && now - oldest->second.at < 24h) return;
    runs_.erase(oldest);
  }
}

bool ReportKeys::add(Time at, const std::string& agent, uint64_t epoch, uint64_t sequence) {
  if (!runs_.contains({agent, epoch})) make_room_for_an_epoch(at, agent);
  Run& run = runs_[{agent, epoch}];
  if (std::ranges::any_of(run.ranges, [&](const auto& it) {
        return it.first <= sequence && sequence <= it.second;
      }))
    return false;
  run.add(sequence, sequence);
  run.at = at;
  return true;
}

void ReportKeys::forget_before(Time time) {
  std::erase_if(runs_, [&](const auto& it) { return it.second.at < time; });
}

void ReportKeys::read(const stored::LogMarks& marks) {
  for (const stored::LogMarks::Delivered& it : marks.delivered()) {
    Run& run = runs_[{it.agent(), it.epoch()}];
    run.at = from_micros(it.at_us());
    for (int at = 0; at + 1 < it.ranges_size(); at += 2) run.add(it.ranges(at), it.ranges(at + 1));
  }
}

void ReportKeys::write(stored::LogMarks& marks) const {
  for (const auto& [key, run] : runs_) {
    stored::LogMarks::Delivered& entry = *marks.add_delivered();
    entry.set_agent(key.first);
    entry.set_epoch(key.second);
    entry.set_at_us(to_micros(run.at));
    for (const auto& [first, last] : run.ranges) {
      entry.add_ranges(first);
      entry.add_ranges(last);
    }
  }
}

}  // namespace fabricscope::collector
