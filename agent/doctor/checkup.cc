#include "agent/doctor/checkup.h"

#include <array>
#include <sstream>

#include <fmt/format.h>

#include "common/base/text.h"
#include "common/http/message.h"
#include "proto/doctor.pb.h"

namespace fabricscope::agent::doctor {
namespace {

constexpr size_t kScreenColumns = 100;

const char* word_for(State state) {
  constexpr std::array kWords = {"ok", "skipped", "warning", "failed"};
  return kWords.at(static_cast<size_t>(state));
}

State worst_of(const Findings& findings) {
  State worst = State::kOk;
  for (const Finding& it : findings) worst = std::max(worst, it.state);
  return worst;
}

// Lines after the first are indented as far as `lead`. A `command` is kept whole, to be pasted.
std::string paragraph(const std::string& lead, const std::string& text) {
  std::istringstream words(printable(text));
  std::string lines;
  std::string line = lead;
  for (std::string word; words >> word;) {
    for (std::string more; std::ranges::count(word, '`') % 2 == 1 && words >> more;)
      word += " " + more;
    if (line.size() > lead.size() && line.size() + 1 + word.size() > kScreenColumns) {
      lines += line + "\n";
      line.assign(lead.size(), ' ');
    }
    line += line.size() > lead.size() ? " " + word : word;
  }
  return lines + line + "\n";
}

std::string text_of(const Checkup::Part& part) {
  std::string title = part.check;
  std::ranges::replace(title, '_', ' ');
  std::string text;
  for (auto it = part.findings.begin(); it != part.findings.end(); ++it) {
    const std::string lead =
        fmt::format("{:<15}{:<9}", std::exchange(title, ""),
                    it->state == State::kFailed ? "FAILED" : word_for(it->state));
    const std::string seen = it->nics.empty() ? it->seen : list_of(it->nics, 8) + ": " + it->seen;
    if (it->state == State::kSkipped) {
      text += paragraph(lead, fmt::format("{} ({})", seen, it->fix));
      continue;
    }
    text += paragraph(lead, seen);
    const bool next_shares_fix = it + 1 != part.findings.end() && it[1].fix == it->fix;
    if (!it->fix.empty() && !next_shares_fix)
      text += paragraph(std::string(lead.size(), ' ') + "fix: ", it->fix);
  }
  return text;
}

}  // namespace

State Checkup::state() const {
  State worst = State::kOk;
  for (const Part& it : parts) worst = std::max(worst, worst_of(it.findings));
  return worst;
}

std::string Checkup::text() const {
  std::string text;
  for (const Part& it : parts) text += text_of(it);
  std::vector<std::string> counts;
  for (const State state : {State::kFailed, State::kWarning, State::kSkipped, State::kOk}) {
    const auto count = std::ranges::count_if(
        parts, [&](const Part& it) { return worst_of(it.findings) == state; });
    if (count == 0) continue;
    counts.push_back(state == State::kWarning ? count_of(count, "warning")
                                              : fmt::format("{} {}", count, word_for(state)));
  }
  return fmt::format("{}\n{}: {}\n", text, printable(host), fmt::join(counts, ", "));
}

std::string Checkup::json() const {
  api::Checkup message;
  message.set_host(printable(host));
  message.set_state(word_for(state()));
  for (const Part& part : parts) {
    api::Checkup::Check& check = *message.add_checks();
    check.set_name(part.check);
    check.set_state(word_for(worst_of(part.findings)));
    for (const Finding& it : part.findings) {
      api::Checkup::Finding& finding = *check.add_findings();
      finding.set_state(word_for(it.state));
      for (const std::string& nic : it.nics) finding.add_nics(printable(nic));
      finding.set_seen(printable(it.seen));
      finding.set_fix(printable(it.fix));
    }
  }
  return http::to_json(message);
}

}  // namespace fabricscope::agent::doctor
