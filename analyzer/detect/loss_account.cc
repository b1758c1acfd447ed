#include "analyzer/detect/loss_account.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr int kRuledOutShown = 6;

// Wilson's 95% interval.
std::string likely_range(const Tally& tally) {
  constexpr double kZ = 1.96;
  const double centre = tally.lost + kZ * kZ / 2;
  const double spread = kZ * std::sqrt(tally.lost * (1 - tally.ratio()) + kZ * kZ / 4);
  const double whole = tally.sent + kZ * kZ;
  return fmt::format("likely {} to {}", format_percent((centre - spread) / whole),
                     format_percent((centre + spread) / whole));
}

// Returns the loss ratio: counted where paths are known, and otherwise the model's estimate.
double add_loss(const Dossier& dossier, std::optional<Duration> period, Finding& finding) {
  Tally certain;
  Tally doubtful;
  size_t flows = 0;
  size_t lossy = 0;
  for (const Dossier::Witness& it : dossier.witnesses) {
    (it.share == 1 ? certain : doubtful) += it.counts;
    flows += it.share == 1 ? 1 : 0;
    lossy += it.share == 1 && it.counts.lost > 0 ? 1 : 0;
  }
  if (flows > 0) {
    finding.add_evidence(
        "loss",
        fmt::format("Across it: {}{} ({}{}), on {} of {}.", lost_of(certain),
                    period ? " in " + format_duration(*period) : "",
                    format_percent(certain.ratio()),
                    certain.lost < certain.sent ? ", " + likely_range(certain) : "", lossy,
                    count_of(flows, "flow")),
        certain);
  }
  if (doubtful.lost > 0) {
    finding.add_evidence(
        "paths",
        fmt::format("On paths that are not known and may cross it: {}.", lost_of(doubtful)),
        doubtful);
  }
  finding.add_evidence(
      "background",
      fmt::format("Elsewhere a link loses at most about one packet in {}.",
                  format_count(Tally::whole(round_to_digits(1 / dossier.background, 1)))));
  return certain.lost > doubtful.lost ? certain.ratio()
                                      : dossier.fault.candidates.front().loss_ratio;
}

void add_ruled_out(const Topology& topology, const Dossier& dossier, Finding& finding) {
  std::set<std::string> named;
  for (const api::Suspect& it : finding.description.suspects()) named.insert(it.name());
  Tally all;
  for (const Dossier::Witness& it : dossier.witnesses) all += it.counts;
  for (const Dossier::Alternative& other : dossier.alternatives) {
    if (finding.description.ruled_out_size() == kRuledOutShown) break;
    if (!named.insert(other.component.name(topology)).second) continue;
    std::vector<std::string> reasons;
    if (other.lost_elsewhere == all.lost) {
      reasons.emplace_back("none of the lost probes crossed it");
    } else if (other.lost_elsewhere > 0) {
      reasons.push_back(fmt::format("{} of the {} lost probes did not cross it",
                                    format_count(Tally::whole(other.lost_elsewhere)),
                                    format_count(all.whole_lost())));
    }
    if (other.apart.whole_sent() > 0)
      reasons.push_back("on its other flows, " + lost_of(other.apart));
    if (reasons.empty()) reasons.emplace_back("its other flows do not lose as they would");
    finding.rule_out(other.component.type(), other.component.name(topology),
                     fmt::format("{}", fmt::join(reasons, "; ")));
  }
}

}  // namespace

std::string lost_of(const Tally& tally) {
  return fmt::format("{} of {} lost",
                     tally.whole_lost() == 0 ? "none" : format_count(tally.whole_lost()),
                     count_of(tally.whole_sent(), "probe"));
}

LossShape shape_of(const Dossier& dossier) {
  const Candidate& first = dossier.fault.candidates.front();
  if (first.pattern != LossModel::Pattern::kSomeFlows) return {};
  LossShape shape{.kind = LossShape::kSomeFlows, .ratio = first.loss_ratio};
  for (const Dossier::Witness& it : dossier.witnesses) {
    const bool hit = it.counts.lost > 1 && it.counts.ratio() > first.loss_ratio / 4;
    shape.value += hit ? 1 : 0;
    shape.flows += hit || it.share == 1 ? 1 : 0;
  }
  return shape.value > 0 && shape.value < 0.9 * shape.flows ? shape : LossShape();
}

Finding account_for(const Topology& topology, const Dossier& dossier, const LossShape& shape,
                    std::optional<Duration> period, const LossAccountOptions& options) {
  Finding finding;
  const bool clear = add_suspects(topology, dossier.fault.candidates, options.suspects, finding);
  double ratio = add_loss(dossier, period, finding);
  add_ruled_out(topology, dossier, finding);
  // Follow-up probes favour some flows, so a pooled count would not be the link's.
  if (shape.kind == LossShape::kSomeFlows) ratio = shape.ratio * shape.value / shape.flows;
  // Flows on stale paths look like this too, until they have been traced again.
  if (dossier.fault.candidates.front().pattern == LossModel::Pattern::kSomeFlows) {
    finding.confirm_for = options.suspects.confirm_unsure_for;
  }

  if (dossier.likeliest().kind == Component::Kind::kSwitch) {
    finding.confirm_for = std::max(finding.confirm_for, options.confirm_switch_for);
  }

  const bool black_hole = shape.kind == LossShape::kAny && ratio >= options.black_hole_ratio;
  const LossVerdict verdict{dossier.likeliest(), shape, ratio, black_hole, clear};
  const char* kind = black_hole ? "black_hole" : "packet_loss";
  finding.describe(shape.kind == LossShape::kOverMtu ? "misconfiguration" : kind,
                   ratio >= options.page_ratio ? "page" : "ticket",
                   fmt::format("{} {}", loss_headline(verdict), where(finding, clear)),
                   loss_advice(topology, verdict));
  finding.description.set_loss_ratio(round_to_digits(ratio, 4));
  return finding;
}

}  // namespace fabricscope::analyzer
