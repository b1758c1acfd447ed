#pragma once

#include <limits>
#include <span>

#include "analyzer/rings/layout_file.h"

namespace fabricscope::rings {

// What the user says, in place of what a layout does.
struct GivenRates {
  Rate inside;  // from one GPU to the others, on links that the NICs do not share
  Rate nic;
  std::vector<std::string> nics;  // to use; empty for those nearest to the GPUs
};

// "400Gb/s" or "200 GB/s", in GB/s.
Result<double> parse_rate(std::string_view text);

// Some GPUs of a host that a ring passes in a row, between two hops over the network. The ring's
// channels enter and leave by all its GPUs and NICs in turn, so their rates add up.
struct LogicalNode {
  struct NicShare {
    std::string name;
    // The position of the first GPU that it serves, and its own among that GPU's NICs. Hosts have
    // the NICs of one slot on one rail.
    std::pair<size_t, size_t> slot;
    double rate = 0;
  };

  std::vector<uint32_t> gpus;
  std::vector<NicShare> nics;
  // The bus bandwidths that its own links and its NICs allow.
  double inside = std::numeric_limits<double>::infinity();
  double network = 0;
  const char* narrowest = "";  // inside it: "NVLinks"
};

// Links inside that allow nearly what the network does are not worth calling the bound.
constexpr bool is_bound_inside(double inside, double network) { return inside < 0.95 * network; }

// A layout with all the rates that a ring needs.
class NodeModel {
 public:
  // Fails with the rate that is lacking, and how to give it.
  static Result<NodeModel> make(Layout layout, const GivenRates& given);

  size_t gpus() const { return layout_.gpus.size(); }
  const std::vector<std::string>& unused_nics() const { return unused_nics_; }
  // Into parts of nearly equal size. Requires at least that many GPUs.
  std::vector<LogicalNode> split(size_t parts) const;

 private:
  using Gpus = std::span<const Layout::Gpu>;

  struct Served {
    std::vector<size_t> gpus;  // positions
    std::pair<size_t, size_t> slot;
  };

  NodeModel(Layout layout, Rate inside) : layout_(std::move(layout)), inside_(inside) {}
  Result<> choose_nics(const std::vector<std::string>& named);
  Result<> check_inside_rates() const;
  LogicalNode part(size_t first, size_t end) const;
  void bound_by_branches(Gpus gpus, const std::vector<size_t>& islands,
                         const std::vector<const Layout::Nic*>& nics, LogicalNode& node) const;

  Layout layout_;
  Rate inside_;
  std::vector<Served> served_;  // by NIC
  std::vector<std::string> unused_nics_;
};

}  // namespace fabricscope::rings
