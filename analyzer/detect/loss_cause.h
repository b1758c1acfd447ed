#pragma once

#include "analyzer/detect/loss_account.h"
#include "analyzer/localize/proof.h"

// Probes say where packets are lost. The counters at the two ends of the cable say why.
namespace fabricscope::analyzer {

struct LossCauseOptions {
  // A count accounts for a loss if it is this share of what the link's packets and the loss ratio
  // imply. Probes are not jobs' packets, and loss that goes by size or class differs between them.
  double least_share = 0.05;
  double fewest = 3;
  // The odds that such a count gives a suspect over its rivals. Judgement, not measurement.
  double odds = 100;
  // Some switches refresh a counter only once a minute, so quiet ones clear no cable before then.
  Duration refreshed_within = 65s;
  Duration read_within = 10s;
};

// The type of the evidence which says that neither end counts the loss.
inline constexpr const char* kCleanCounters = "clean_counters";

// In these two, `began` is when the loss did, which may be before the fault's own `seen`.

// Moves confidence to the candidates whose counters account for the loss.
void weigh_by_counters(const Evidence& evidence, const LossCauseOptions& options, Time began,
                       LocatedFault& fault);

// Adds what the counters say to the finding that `account_for` made of the fault. Where they give
// the cause, that changes its kind, summary and advice.
void add_cause(const Evidence& evidence, const LocatedFault& fault, Time began,
               const LossShape& shape, const LossCauseOptions& options, Finding& finding);

}  // namespace fabricscope::analyzer
