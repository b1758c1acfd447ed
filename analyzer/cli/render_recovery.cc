#include "analyzer/cli/render_recovery.h"

#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

constexpr const char* kMoreListed = "There are more; see --limit.\n";

std::string stamp(const google::protobuf::Timestamp& time) {
  return format_time(from_timestamp(time));
}

template <class Names>
std::string names_in(const Names& names, size_t most) {
  return list_of({names.begin(), names.end()}, most);
}

std::string state_of(const api::Action& action) {
  const bool is_obvious = action.state() == "would_apply";
  return action.state() + (action.dry_run() && !is_obvious ? " (dry run)" : "");
}

std::string stop_text(const api::RecoveryStatus::Stop& stop) {
  return stop.reason().empty() ? "" : ": " + stop.reason();
}

std::string comparison_of(const api::Silence& silence) {
  if (!silence.has_before() && !silence.has_after()) return "";
  Table table({"", ">BEFORE", silence.has_after() ? ">AFTER" : ""});
  const auto add = [&](const char* what, const auto& text_of) {
    table.add({what, silence.has_before() ? text_of(silence.before()) : "-",
               silence.has_after() ? text_of(silence.after()) : ""});
  };
  add("Cables probed", [](const api::Condition& it) {
    return fmt::format("{} of {}", format_count(it.cables_probed()), format_count(it.cables()));
  });
  add("Probes lost", [](const api::Condition& it) {
    return fmt::format("{} of {}", format_count(it.probes_lost()), format_count(it.probes_sent()));
  });
  add("Errors", [](const api::Condition& it) {
    return it.has_errors() ? format_count(static_cast<uint64_t>(it.errors())) : "not read";
  });
  add("Faults seen", [](const api::Condition& it) { return format_count(it.incidents_size()); });
  std::string text = "\nOver one minute\n" + table.text("  ");
  if (!silence.has_verdict()) return text;
  static const std::map<std::string, const char*> kVerdicts = {
      {"as_before", "It is as it was before."},
      {"better", "It is better than before."},
      {"worse", "It is worse than before."}};
  const auto verdict = kVerdicts.find(silence.verdict());
  text +=
      fmt::format("\n{}\n", verdict == kVerdicts.end() ? "Probes cannot compare it with how it was."
                                                       : verdict->second);
  for (const std::string& change : silence.changes()) text += wrap(change, "  - ");
  return text;
}

}  // namespace

std::string render_actions(const api::Actions& actions, Time now) {
  Table table({"ID", "STATE", "HOOK", "TARGET", "INCIDENT", "PROPOSED"});
  std::string reasons;
  for (const api::Action& it : actions.actions()) {
    table.add(
        {it.id(), state_of(it), it.hook(), it.target().name(), it.incident().id(),
         format_duration(std::max(Duration(), now - from_timestamp(it.created_at()))) + " ago"});
    if (!it.has_ended_at() || it.has_flag() || it.has_guard())
      reasons += wrap(it.has_flag() ? it.flag() : it.reason(), it.id() + "  ");
  }
  return (actions.actions().empty() ? "No actions.\n" : table.text()) +
         (actions.truncated() ? kMoreListed : "") + (reasons.empty() ? "" : "\n" + reasons) +
         titled_list("Warnings", actions.warnings());
}

std::string render_action_briefly(const api::Action& action) {
  std::string text = printable(fmt::format("{}: {} on {}, {}", action.id(), action.hook(),
                                           action.target().name(), state_of(action))) +
                     "\n" + wrap(action.reason(), "  ");
  if (action.has_flag() && action.flag() != action.reason()) text += wrap(action.flag(), "  ");
  return text;
}

std::string render_action(const api::Action& action) {
  const api::Incident& incident = action.incident();
  Table facts({"", ""});
  facts.add({"Effect", action.effect()});
  if (action.has_guard()) facts.add({"Guard", action.guard()});
  if (!action.decided_by().empty()) facts.add({"Decided by", action.decided_by()});
  if (action.has_applied_at()) facts.add({"Applied", stamp(action.applied_at())});
  if (action.failed_trials() > 0)
    facts.add({"Failed trials", format_count(action.failed_trials())});
  if (action.has_idempotency_key()) facts.add({"Last call", action.idempotency_key()});
  if (action.has_ended_at()) facts.add({"Ended", stamp(action.ended_at())});
  std::string text = render_action_briefly(action) + "\n" + facts.text("  ") + "\nEvidence\n" +
                     wrap(fmt::format("{}: {}", incident.id(), incident.summary()), "  ");
  for (const api::Evidence& it : incident.evidence()) text += wrap(it.text(), "  - ");
  text += "\nTimeline\n";
  for (const api::Action::Step& it : action.timeline())
    text += wrap(fmt::format("{}: {}", it.by(), it.text()), fmt::format("  {}  ", stamp(it.at())));
  return text;
}

std::string render_recovery(const api::RecoveryStatus& status) {
  std::string text;
  if (status.has_paused()) {
    text = wrap(fmt::format("Recovery is paused, by {}{}.", status.paused().by(),
                            stop_text(status.paused())),
                "");
  } else if (status.hooks().empty()) {
    text = "Recovery has no hook; add one under `recovery` in the analyzer's config.\n";
  } else if (status.has_breaker()) {
    text = fmt::format("Recovery's breaker tripped at {}. It still undoes.\n",
                       stamp(status.breaker().since()));
  } else {
    text = status.mode() == "live" ? "Recovery is live.\n"
                                   : "Recovery is a dry run: it decides, and calls no hook.\n";
  }
  if (!status.hooks().empty()) {
    Table hooks({"HOOK", "MODE", "EFFECT", "APPROVAL", "KINDS"});
    for (const api::RecoveryStatus::Hook& it : status.hooks()) {
      hooks.add({it.name(), it.mode(), it.effect(), it.approval() ? "needed" : "-",
                 names_in(it.kinds(), it.kinds_size())});
    }
    Table budgets({"BUDGET", ">USED", ">LIMIT"});
    for (const api::RecoveryStatus::Budget& it : status.budgets())
      budgets.add({it.name(), format_count(it.used()), format_count(it.limit())});
    text += "\n" + hooks.text() + "\n" + budgets.text();
  }
  return text + titled_list("Warnings", status.warnings());
}

std::string render_silences(const api::Silences& silences) {
  if (silences.silences().empty()) return "No silences.\n";
  Table table({"ID", "STATE", "COVERS", "UNTIL", "VERDICT", "BY", "REASON"});
  for (const api::Silence& it : silences.silences()) {
    table.add({it.id(), it.state(), names_in(it.components(), 2),
               it.has_ends_at() ? stamp(it.ends_at()) : "-", it.has_verdict() ? it.verdict() : "-",
               it.by(), it.reason()});
  }
  return table.text() + (silences.truncated() ? kMoreListed : "");
}

std::string render_silence(const api::Silence& silence) {
  constexpr size_t kNamesShown = 12;
  Table facts({"", ""});
  facts.add({"By", silence.by() + (silence.reason().empty() ? "" : ": " + silence.reason())});
  facts.add({"From", stamp(silence.starts_at())});
  facts.add(
      {"Until", !silence.has_ends_at()
                    ? silence.source() + " takes it out of maintenance"
                    : stamp(silence.ends_at()) +
                          (silence.has_ended_by() ? ", ended by " + silence.ended_by() : "")});
  if (!silence.held_back().empty()) facts.add({"Held back", names_in(silence.held_back(), 5)});
  std::string text = wrap(fmt::format("{}: {}, {}", silence.id(),
                                      names_in(silence.components(), kNamesShown), silence.state()),
                          "") +
                     facts.text("  ") + comparison_of(silence);
  if (silence.state() == "settling") {
    text += fmt::format(
        "\nIn a minute or two, `fabricscope silences {}` compares it with before.\n", silence.id());
  }
  return text;
}

}  // namespace fabricscope::cli
