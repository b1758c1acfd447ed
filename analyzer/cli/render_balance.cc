#include "analyzer/cli/render_balance.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

std::string balance_words(std::string verdict) {
  if (verdict == "too_few") return "not enough evidence";
  if (verdict == "unnamed") return "links not named";
  std::replace(verdict.begin(), verdict.end(), '_', ' ');
  return verdict;
}

std::string balanced_links_text(const api::BalancedGroup& group) {
  Table table(
      {"PORT", "FAR END", ">FAIR", ">FLOWS", ">SHARE", ">BY CHANCE", ">GBIT/S", ">SHARE", ""});
  const auto share = [](bool known, double value) { return known ? format_percent(value) : "-"; };
  double fastest = 0;
  for (const api::BalancedLink& it : group.links()) fastest = std::max(fastest, it.speed_gbps());
  for (const api::BalancedLink& it : group.links()) {
    std::string remark = it.state() == "in_use" ? "" : it.state();
    if (remark.empty() && it.has_speed_gbps() && it.speed_gbps() < fastest)
      remark = fmt::format("runs at {:g} Gb/s", it.speed_gbps());
    table.add({it.port(), it.far_end(), share(it.has_fair_share(), it.fair_share()),
               it.has_flows() ? format_count(it.flows()) : "-",
               share(it.has_flow_share(), it.flow_share()),
               it.has_most_flows() ? fmt::format("{}-{}", it.fewest_flows(), it.most_flows()) : "-",
               it.has_gbps() ? fmt::format("{:.{}f}", it.gbps(), it.gbps() < 1 ? 3 : 1) : "-",
               share(it.has_byte_share(), it.byte_share()), remark});
  }
  return fmt::format("\nTo {}:\n{}{}{}", printable(group.towards()), table.text("  "),
                     wrap(group.flow_summary(), "  Flows: "),
                     wrap(group.byte_summary(), "  Bytes: "));
}

std::string balanced_groups_text(const api::Balance& balance) {
  Table table({"SWITCH", "TOWARDS", ">LINKS", ">TRACED", "FLOWS", "BYTES"});
  for (const api::BalancedGroup& it : balance.groups()) {
    std::string bytes = balance_words(it.byte_verdict());
    if (it.byte_verdict() == "skewed") bytes += fmt::format(", {:.2f}x", it.byte_peak());
    if (it.has_equal_flows())
      bytes += ", as from " + count_of(static_cast<uint64_t>(it.equal_flows()), "equal flow");
    table.add({it.switch_(), it.towards(),
               it.links_in_use() == it.link_count()
                   ? format_count(it.link_count())
                   : fmt::format("{} of {}", it.links_in_use(), it.link_count()),
               it.flow_verdict() == "sprayed" ? "-" : format_count(it.flows()),
               balance_words(it.flow_verdict()), bytes});
  }
  std::string text = "\n" + table.text();
  if (balance.groups_left_out() > 0)
    text += fmt::format("And {} more, none worse.\n", format_count(balance.groups_left_out()));
  return text + "\n`fabricscope balance SWITCH` shows each link.\n";
}

}  // namespace

std::string render_balance(const api::Balance& balance, Time now) {
  const std::string subject = balance.has_switch_() ? balance.switch_() : "The fabric";
  std::vector<std::string> tallies;
  const std::map<std::string, uint32_t> verdicts(balance.flow_verdicts().begin(),
                                                 balance.flow_verdicts().end());
  tallies.reserve(verdicts.size());
  for (const auto& [verdict, count] : verdicts)
    tallies.push_back(fmt::format("{} ({})", balance_words(verdict), format_count(count)));
  std::string text = wrap(
      balance.groups().empty()
          ? subject + " has no group of equal-cost links: there is one shortest way to each leaf."
          : fmt::format("{} has {} of equal-cost links. Flows: {}. Bytes are of the last {}.",
                        subject,
                        count_of(balance.groups_size() + balance.groups_left_out(), "group"),
                        fmt::join(tallies, ", "),
                        format_duration(std::chrono::seconds(balance.window_seconds()))),
      "");
  if (!balance.incidents().empty()) text += "\n" + incident_table(balance.incidents(), now);
  if (balance.has_switch_()) {
    for (const api::BalancedGroup& it : balance.groups()) text += balanced_links_text(it);
  } else if (!balance.groups().empty()) {
    text += balanced_groups_text(balance);
  }
  if (!balance.notes().empty()) text += "\n";
  for (const std::string& note : balance.notes()) text += wrap(note, "Note: ");
  return text;
}

}  // namespace fabricscope::cli
