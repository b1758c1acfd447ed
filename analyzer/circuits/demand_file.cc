#include "analyzer/circuits/demand_file.h"

#include <cmath>
#include <limits>

#include "common/base/text.h"
#include "common/config/yaml.h"

namespace fabricscope::circuits {
namespace {

uint32_t number_at(const YamlValue& value, std::string_view key, uint32_t least, uint32_t most) {
  return static_cast<uint32_t>(value.at(key).integer(least, most));
}

PodShape read_shape(const YamlValue& root) {
  const PodShape shape{
      .pods = number_at(root, "pods", 1, PodShape::kMostPods),
      .leaves_per_pod = number_at(root, "leaves_per_pod", 1, PodShape::kMostLeaves),
      .spines = number_at(root, "spines_per_pod", 1, PodShape::kMostSpines),
      .links = number_at(root, "links_per_leaf_spine", 1, PodShape::kMostLinks)};
  if (shape.leaves() > PodShape::kMostLeaves ||
      shape.leaves() * shape.uplinks() > PodShape::kMostUplinksInAll) {
    root.refuse(fmt::format("{} leaves of {} are too many; the most are {} leaves and {} uplinks",
                            format_count(shape.leaves()), count_of(shape.uplinks(), "uplink"),
                            format_count(PodShape::kMostLeaves),
                            format_count(PodShape::kMostUplinksInAll)));
  }
  return shape;
}

std::vector<uint32_t> read_row(const YamlValue& row, const PodShape& shape, uint32_t leaf) {
  const std::vector<YamlValue> cells = row.items("a demand");
  if (cells.size() != shape.leaves()) {
    row.refuse(fmt::format("the row of leaf {} has {}, and needs {}: one for each leaf", leaf,
                           count_of(cells.size(), "number"), format_count(shape.leaves())));
  }
  constexpr double kAny = std::numeric_limits<double>::max();
  std::vector<uint32_t> links;
  double sum = 0;
  for (const YamlValue& cell : cells) {
    const double asked = cell.number(-kAny, kAny);
    const auto refuse = [&](std::string_view why) {
      cell.refuse(fmt::format("the demand from leaf {} to leaf {} is {}, {}", leaf, links.size(),
                              asked, why));
    };
    if (asked < 0) refuse("and cannot be negative");
    if (asked != std::floor(asked)) refuse("and must be in whole links; round it up");
    if (asked > 0 && links.size() == leaf) refuse("but traffic under one leaf takes no uplink");
    sum += asked;
    links.push_back(static_cast<uint32_t>(std::min<double>(asked, shape.uplinks())));
  }
  if (sum > shape.uplinks()) {
    row.refuse(fmt::format("leaf {} asks for {} links, and has only {}: {} to each of {}", leaf,
                           sum, count_of(shape.uplinks(), "uplink"), shape.links,
                           count_of(shape.spines, "spine")));
  }
  return links;
}

}  // namespace

Result<Demand> read_demand(const std::string& text, std::string_view name) {
  Demand demand;
  FABRICSCOPE_TRY(read_yaml(text, name, [&](const YamlValue& root) {
    root.expect_keys(
        {"pods", "leaves_per_pod", "spines_per_pod", "links_per_leaf_spine", "demand"});
    const PodShape& shape = demand.shape = read_shape(root);
    const std::vector<YamlValue> rows = root.at("demand").items("a row of demand");
    if (rows.size() != shape.leaves()) {
      root.at("demand").refuse(fmt::format("the demand has {}, and needs {}: one for each leaf",
                                           count_of(rows.size(), "row"),
                                           format_count(shape.leaves())));
    }
    std::vector<std::vector<uint32_t>> matrix;
    matrix.reserve(rows.size());
    for (uint32_t a = 0; a < rows.size(); ++a) {
      const std::vector<uint32_t>& row = matrix.emplace_back(read_row(rows[a], shape, a));
      for (uint32_t b = 0; b < rows.size(); ++b) {
        if (b > a && row[b] > 0) demand.pairs.push_back({a, b, row[b]});
        if (b >= a || row[b] == matrix[b][a]) continue;
        rows[a].refuse(fmt::format(
            "the demand is not symmetric: {} from leaf {} to leaf {}, and {} back. A circuit "
            "carries both ways, so give the greater for both",
            matrix[b][a], b, a, row[b]));
      }
    }
  }));
  return demand;
}

Result<Wiring> read_wiring(const std::string& text, std::string_view name, const PodShape& shape) {
  Wiring wiring;
  FABRICSCOPE_TRY(read_yaml(text, name, [&](const YamlValue& root) {
    std::map<std::pair<uint32_t, uint32_t>, uint32_t> ports;  // by pod and spine
    for (const YamlValue& it : root.at("circuits").items("an entry of circuits")) {
      it.expect_keys({"spine", "pod_a", "pod_b", "links"});
      const uint32_t spine = number_at(it, "spine", 0, shape.spines - 1);
      const uint32_t a = number_at(it, "pod_a", 0, shape.pods - 1);
      const uint32_t b = number_at(it, "pod_b", 0, shape.pods - 1);
      const uint32_t links = number_at(it, "links", 0, PodShape::kMostUplinksInAll);
      if (a == b) it.refuse(fmt::format("a circuit joins two pods, and both ends are pod {}", a));
      for (const uint32_t pod : {a, b}) {
        if ((ports[{pod, spine}] += links) <= shape.circuit_ports()) continue;
        it.refuse(fmt::format("spine {} of pod {} has {}, and only {} for them", spine, pod,
                              count_of(ports[{pod, spine}], "circuit"),
                              count_of(shape.circuit_ports(), "port")));
      }
      if (links > 0) wiring[{std::min(a, b), std::max(a, b), spine}] += links;
    }
  }));
  return wiring;
}

Result<Steering> read_steering(const std::string& text, std::string_view name,
                               const PodShape& shape) {
  Steering steering;
  FABRICSCOPE_TRY(read_yaml(text, name, [&](const YamlValue& root) {
    const auto list = root.find("assignments");
    for (const YamlValue& it : list ? list->items("an assignment") : std::vector<YamlValue>()) {
      const uint32_t a = number_at(it, "a", 0, shape.leaves() - 1);
      const uint32_t b = number_at(it, "b", 0, shape.leaves() - 1);
      steering[{std::min(a, b), std::max(a, b), number_at(it, "spine", 0, shape.spines - 1)}] =
          number_at(it, "links", 0, shape.uplinks());
    }
  }));
  return steering;
}

}  // namespace fabricscope::circuits
