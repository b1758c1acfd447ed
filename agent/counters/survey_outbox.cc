#include "agent/counters/survey_outbox.h"

#include <utility>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// Under five minutes, so that a survey made once a minute is not put off until the sixth.
constexpr Duration kRepeatSurveyAfter = 270s;

}  // namespace

void SurveyOutbox::add(Time now, std::vector<wire::Survey> surveys) {
  if (surveys.empty()) return;
  for (wire::Survey& survey : surveys) {
    const auto [position, is_new] = devices_.try_emplace(survey.device());
    Entry& entry = position->second;
    const uint64_t hash = stable_hash(survey.SerializeAsString());
    entry.made_at = now;
    if (is_new || hash != entry.hash) {
      if (!entry.changed) changed_.push_back(survey.device());
      entry.changed = true;
      entry.hash = hash;
      entry.waiting = std::move(survey);
    } else if (!entry.waiting && now - entry.sent_at >= kRepeatSurveyAfter) {
      repeated_.push_back(survey.device());
      entry.waiting = std::move(survey);
    }
  }
  std::erase_if(devices_, [&](const auto& it) {
    return !it.second.waiting && now - it.second.made_at >= 2 * kRepeatSurveyAfter;
  });
}

void SurveyOutbox::take(Time now, size_t room, wire::CounterReport& report) {
  size_t bytes = 0;
  for (std::deque<std::string>* queue : {&changed_, &repeated_}) {
    for (; !queue->empty() && bytes < room; queue->pop_front()) {
      const auto found = devices_.find(queue->front());
      if (found == devices_.end()) continue;
      Entry& entry = found->second;
      std::optional<wire::Survey> survey = std::exchange(entry.waiting, std::nullopt);
      if (!survey) continue;
      bytes += survey->ByteSizeLong();
      *report.add_surveys() = std::move(*survey);
      entry.sent_at = now;
      entry.changed = false;
    }
  }
}

}  // namespace fabricscope::agent
