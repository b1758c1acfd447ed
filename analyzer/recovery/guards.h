#pragma once

#include "analyzer/recovery/cover.h"
#include "analyzer/recovery/policy.h"
#include "analyzer/recovery/situation.h"

namespace fabricscope::recovery {

struct Refusal {
  const char* guard;
  std::string reason;  // a sentence
};

// The checks between a hook that is called for and its effect. An action in a dry run meets the
// same ones, and counts other dry runs as if they were real. A live one takes no notice of them.
class Guards {
 public:
  Guards(const Situation& situation, const Limits& limits, const Journal& journal,
         const Cover& cover)
      : situation_(situation), limits_(limits), journal_(journal), cover_(cover) {}

  // All of them, for an action that has not begun.
  std::optional<Refusal> check(const Hook& hook, const OpenFault& fault,
                               const stored::Action& action) const;

  // The evidence is stale, or an operator has paused recovery.
  std::optional<Refusal> check_halts() const;
  std::optional<Refusal> check_breaker() const;
  std::optional<Refusal> check_freshness(const OpenFault& fault) const;
  std::optional<Refusal> check_work(const api::Target& target) const;
  // Whether the fabric can spare the target. These alone stand before going out again after a
  // trial, whose place was kept.
  std::optional<Refusal> check_fabric(const stored::Action& action) const;

  // What live actions have used, and dry runs too if asked.
  std::vector<api::RecoveryStatus::Budget> budgets(bool with_dry_runs) const;

 private:
  std::optional<Refusal> check_suspect(const Hook& hook, const OpenFault& fault) const;
  std::optional<Refusal> check_history(const stored::Action& action) const;
  std::optional<Refusal> check_jobs(std::span<const LinkId> cables) const;
  std::optional<Refusal> check_budgets(const stored::Action& action) const;
  uint32_t most_out(const std::string& type) const;

  const Situation& situation_;
  const Limits& limits_;
  const Journal& journal_;
  const Cover& cover_;
};

}  // namespace fabricscope::recovery
