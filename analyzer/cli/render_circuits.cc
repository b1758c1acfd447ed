#include "analyzer/cli/render_circuits.h"

#include <array>
#include <map>
#include <utility>

#include "analyzer/cli/table.h"
#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

// Where the plan has no names, the number of the pod.
std::string spine_text(const api::CircuitPlan& plan, uint32_t pod, uint32_t spine) {
  if (std::cmp_greater_equal(pod, plan.pods_size()) ||
      std::cmp_greater_equal(spine, plan.pods(static_cast<int>(pod)).spines_size()))
    return std::to_string(pod);
  return plan.pods(static_cast<int>(pod)).spines(static_cast<int>(spine));
}

std::string place_of_load(const api::CircuitPlan& plan, const api::HashedLoad& load) {
  uint32_t first = 0;
  for (int pod = 0; pod < plan.pods_size(); ++pod) {
    const auto& leaves = plan.pods(pod).leaves();
    if (load.leaf() - first < static_cast<uint32_t>(leaves.size())) {
      return fmt::format("{} to {}", leaves[static_cast<int>(load.leaf() - first)],
                         spine_text(plan, pod, load.spine()));
    }
    first += leaves.size();
  }
  return fmt::format("leaf {}, spine {}", load.leaf(), load.spine());
}

std::string circuits_table(const api::CircuitPlan& plan) {
  enum Column : uint8_t { kAfter, kConnect, kDisconnect };
  std::map<std::array<uint32_t, 3>, std::array<int64_t, 3>> rows;
  for (const auto& [column, list] : {std::pair(kAfter, &plan.circuits()),
                                     {kConnect, &plan.connect()},
                                     {kDisconnect, &plan.disconnect()}}) {
    for (const api::Circuits& it : *list)
      rows[{it.spine(), it.pod_a(), it.pod_b()}][column] = it.links();
  }
  if (rows.empty()) return "";
  std::vector<std::string> headings = {">SPINE", ">POD", ">POD", ">CIRCUITS"};
  if (!plan.pods().empty()) headings = {">SPINE", "FROM", "TO", ">CIRCUITS"};
  if (plan.has_before()) headings.insert(headings.end(), {">TODAY", ">CHANGE"});
  Table table(headings);
  for (const auto& [bundle, counts] : rows) {
    std::vector<std::string> cells = {
        std::to_string(bundle[0]), spine_text(plan, bundle[1], bundle[0]),
        spine_text(plan, bundle[2], bundle[0]), std::to_string(counts[kAfter])};
    if (const int64_t change = counts[kConnect] - counts[kDisconnect]; plan.has_before()) {
      cells.push_back(std::to_string(counts[kAfter] - change));
      cells.push_back(change == 0 ? "" : fmt::format("{:+}", change));
    }
    table.add(std::move(cells));
  }
  return table.text() + "\n";
}

std::string circuit_loads_table(const api::CircuitPlan& plan) {
  Table table({"WORST LOAD", ">LEAF TO SPINE", ">CIRCUIT", "WHERE"});
  const auto add = [&](const char* name, const api::HashedLoad& load) {
    table.add({name, fmt::format("{:g}", load.worst_load()),
               fmt::format("{:g}", load.worst_circuit_load()),
               fmt::format("{}{}", place_of_load(plan, load),
                           load.unserved_links() == 0
                               ? ""
                               : fmt::format("; without {} between pods that no circuit joins",
                                             count_of(load.unserved_links(), "link")))});
  };
  if (plan.has_before()) add("Before, hashed", plan.before());
  if (plan.has_before())
    table.add({"Before, at best", fmt::format("{:g}", plan.before().least_load()), "", ""});
  add("After, hashed", plan.hashed());
  table.add({"After, steered", std::to_string(plan.worst_load()), "", ""});
  table.add({"Links", std::to_string(plan.links_per_leaf_spine()), "1", ""});
  return table.text() + "\n";
}

}  // namespace

std::string render_circuit_plan(const api::CircuitPlan& plan) {
  std::string text = circuits_table(plan);
  if (plan.assignments().empty()) return text + wrap(plan.summary(), "");
  text += circuit_loads_table(plan) + wrap(plan.summary(), "");
  text += wrap(
      "Nothing has been changed. Steered means that each pair of leaves keeps to the spines that "
      "--json assigns it; hashed, that it is spread over all the circuits between its pods.",
      "");
  for (const std::string& warning : plan.warnings()) text += wrap(warning, "Warning: ");
  return text;
}

}  // namespace fabricscope::cli
