#include "analyzer/port_plans/lookup_desk.h"

#include <algorithm>

namespace fabricscope::analyzer {
namespace {

constexpr Duration kLookUpAgainAfter = 5s;
// Without any answer from a NIC. One trace of five silent hops takes 8 s.
constexpr Duration kGiveUpLookupsAfter = 20s;
// A request stays well within what the collector takes.
constexpr int kMostLookupsATick = 1 << 16;

}  // namespace

void LookupDesk::want(Time now, const Header& header, bool of_a_job) {
  Sender& sender = senders_.try_emplace(header.src, Sender{.heard_at = now}).first->second;
  sender.wanted.push_back({header, of_a_job});
}

std::vector<LookedUp> LookupDesk::collect(const Evidence& evidence) {
  std::vector<LookedUp> answers;
  for (const LookedUp& it : evidence.lookups().fresh()) {
    const auto sender = senders_.find(it.header.src);
    if (sender == senders_.end() || std::erase_if(sender->second.wanted, [&](const Wanted& wanted) {
                                      return wanted.header == it.header;
                                    }) == 0)
      continue;
    sender->second.heard_at = evidence.now();
    answers.push_back(it);
    ++answered_;
  }
  for (auto& [nic, sender] : senders_) {
    if (evidence.now() - sender.heard_at < kGiveUpLookupsAfter) continue;
    for (const Wanted& it : std::exchange(sender.wanted, {}))
      answers.push_back({it.header, Path(), evidence.now()});
  }
  std::erase_if(senders_, [](const auto& it) { return it.second.wanted.empty(); });
  return answers;
}

void LookupDesk::ask(Time now, wire::ProbeRequest& request) {
  for (auto& [nic, sender] : senders_) {
    // One that has to wait for its turn is not to be given up on.
    if (request.lookups_size() >= kMostLookupsATick) {
      sender.heard_at = now;
      continue;
    }
    for (Wanted& it :
         std::span(sender.wanted).first(std::min(sender.wanted.size(), kAtOnceFromANic))) {
      if (now - it.asked_at < kLookUpAgainAfter) continue;
      it.asked_at = now;
      *request.add_lookups() = it.header.question(it.of_a_job);
    }
  }
}

}  // namespace fabricscope::analyzer
