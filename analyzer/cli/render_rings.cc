#include "analyzer/cli/render_rings.h"

#include <fmt/format.h>

#include "analyzer/cli/table.h"
#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

std::string rank_order_table(const api::RingPlan& plan) {
  Table table({">RANKS", "HOST", ">PART", "GPUS", "NICS"});
  for (const api::RingPlan::LogicalNode& it : plan.order()) {
    const uint32_t last = it.first_rank() + it.gpus_size() - 1;
    table.add({last == it.first_rank() ? std::to_string(last)
                                       : fmt::format("{}-{}", it.first_rank(), last),
               it.host(), std::to_string(it.part()), fmt::format("{}", fmt::join(it.gpus(), ",")),
               fmt::format("{}", fmt::join(it.nics(), ","))});
  }
  return table.text();
}

std::string rail_hops_text(const api::RingPlan& plan) {
  constexpr int kMostListed = 16;
  std::vector<std::string> texts;
  for (const api::RingPlan::Hop& it : plan.hops_across_rails()) {
    if (texts.size() == kMostListed) {
      texts.push_back(fmt::format("And {} more.", plan.hops_across_rails_size() - kMostListed));
      break;
    }
    texts.push_back(fmt::format("Rank {} to {}: from {} to {}.", it.from_rank(), it.to_rank(),
                                list_of({it.from_nics().begin(), it.from_nics().end()}, 4),
                                list_of({it.to_nics().begin(), it.to_nics().end()}, 4)));
  }
  return titled_list("Hops that cross rails", texts);
}

std::string splits_table(const api::RingPlan& plan) {
  Table table({">LOGICAL NODES", ">BUS GB/S", ">INSIDE", ">NETWORK", "BOUND BY", ""});
  for (const api::RingSplit& it : plan.splits()) {
    const bool is_planned = it.logical_nodes() == plan.planned().logical_nodes();
    table.add({std::to_string(it.logical_nodes()), fmt::format("{:.1f}", it.bus_gb_per_s()),
               it.has_inside_gb_per_s() ? fmt::format("{:.1f}", it.inside_gb_per_s()) : "-",
               fmt::format("{:.1f}", it.network_gb_per_s()), it.bottleneck(),
               is_planned ? "planned" : ""});
  }
  return table.text();
}

}  // namespace

std::string render_ring_plan(const api::RingPlan& plan) {
  std::string text = fmt::format("{}{}\n{}\n{}", rank_order_table(plan), rail_hops_text(plan),
                                 splits_table(plan), wrap(plan.summary(), ""));
  if (plan.planned().logical_nodes() > 1) {
    text += wrap(
        "Nothing has been changed. To apply it, start each part of a host with its own "
        "NCCL_HOSTID, "
        "and with its GPUs, NICs and ranks. The rates are a model's, so measure with nccl-tests.",
        "");
  }
  for (const std::string& warning : plan.warnings()) text += wrap(warning, "Warning: ");
  return text;
}

}  // namespace fabricscope::cli
