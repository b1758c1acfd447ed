// The output of `ibnetdiscover`: a record for each node, or with -p a line for each port.

#include <array>
#include <unordered_map>

#include "common/import/readers/infiniband_names.h"
#include "common/import/readers/readers.h"
#include "common/import/readers/scanning.h"
#include "common/import/readers/survey_draft.h"

namespace fabricscope::import {
namespace {
namespace ibnetdiscover {

using scanning::Cursor;

// One end of a cable, as a line gives it.
struct Mention {
  InfinibandNode node;
  uint8_t port = 0;
};

struct PortLine {
  Mention near;
  std::optional<Mention> far;
  std::optional<double> speed_gbps;
};

// "4xNDR" or "4x NDR", as the rate that the link is sold by.
std::optional<double> take_speed(Cursor& cursor) {
  static constexpr std::array<std::pair<std::string_view, double>, 9> kLaneGbps = {{
      {"SDR", 2.5},
      {"DDR", 5},
      {"QDR", 10},
      {"FDR10", 10},
      {"FDR", 14},
      {"EDR", 25},
      {"HDR", 50},
      {"NDR", 100},
      {"XDR", 200},
  }};
  uint8_t lanes = 0;
  if (!cursor.number(lanes) || lanes == 0 || !cursor.take("x")) return std::nullopt;
  const std::string_view generation = cursor.word();
  for (const auto& [name, gbps] : kLaneGbps) {
    if (name == generation) return lanes * gbps;
  }
  return std::nullopt;
}

// "S-2c5eab0300b87b40", with its quotes.
bool take_node(Cursor& cursor, InfinibandNode& node) {
  node.is_adapter = cursor.take("\"H-");
  if (!node.is_adapter && !cursor.take("\"S-") && !cursor.take("\"R-")) return false;
  return cursor.number(node.guid, 16) && cursor.take("\"");
}

// "[12]", then perhaps a chassis's "[ext 3]" and the port's "(GUID)".
bool take_port(Cursor& cursor, uint8_t& port) {
  if (!cursor.take("[") || !cursor.number(port) || !cursor.take("]")) return false;
  uint64_t unused = 0;
  if (cursor.take("[ext") && !(cursor.number(unused) && cursor.take("]"))) return false;
  return !cursor.take("(") || (cursor.number(unused, 16) && cursor.take(")"));
}

// Descriptions may hold quotes of their own, which are not escaped.
std::string_view between_outer(char quote, std::string_view text) {
  const size_t open = text.find(quote);
  const size_t close = text.rfind(quote);
  return open == close ? "" : trim(text.substr(open + 1, close - open - 1));
}

// Switch 65 "S-2c5eab0300b87b40" # "MF0;leaf:MQM9701/U1" enhanced port 0 lid 73 lmc 0
std::optional<InfinibandNode> parse_heading(std::string_view line) {
  Cursor cursor(line);
  InfinibandNode node;
  uint32_t ports = 0;
  if (!scanning::is_among(cursor.word(), {"Switch", "Ca", "Rt"}) || !cursor.number(ports) ||
      !take_node(cursor, node)) {
    return std::nullopt;
  }
  node.description = between_outer('"', cursor.rest());
  return node;
}

// [1] "H-e09d7303007a4bd8"[1](e09d7303007a4bd8) # "gpu-01 mlx5_5" lid 647 4xNDR
std::optional<PortLine> parse_record_port(std::string_view line, const InfinibandNode& owner) {
  Cursor cursor(line);
  Mention near{owner};
  Mention far;
  if (!take_port(cursor, near.port) || !take_node(cursor, far.node) ||
      !take_port(cursor, far.port)) {
    return std::nullopt;
  }
  far.node.description = between_outer('"', cursor.rest());
  Cursor tail(line.substr(line.rfind('"') + 1));
  uint32_t lid = 0;
  return PortLine{near, far,
                  tail.take("lid") && tail.number(lid) ? take_speed(tail) : std::nullopt};
}

// CA 134 1 0x7cfe9003003b4bde
bool take_listed_port(Cursor& cursor, Mention& end) {
  const std::string_view kind = cursor.word();
  end.node.is_adapter = kind == "CA";
  uint32_t lid = 0;
  return scanning::is_among(kind, {"CA", "SW", "RT"}) && cursor.number(lid) &&
         cursor.number(end.port) && cursor.take("0x") && cursor.number(end.node.guid, 16);
}

// CA 134 1 0x7cfe9003003b4bde 4x EDR - SW 1719 10 0x7cfe9003009ce5b0 ( 'gpu-01 HCA-1' - 'leaf' )
// SW 2052 37 0x506b4b03005c2740 4x ??? 'leaf'
std::optional<PortLine> parse_listed_port(std::string_view line) {
  Cursor cursor(line);
  PortLine port;
  if (!take_listed_port(cursor, port.near)) return std::nullopt;
  Cursor speed = cursor;
  port.speed_gbps = take_speed(speed);
  cursor.word();
  cursor.word();
  if (!cursor.take("-")) {
    const std::string_view rest = cursor.rest();
    port.near.node.description = rest.starts_with('\'') ? between_outer('\'', rest) : rest;
    // With a second GUID it is a garbled cable, not an empty port.
    const bool garbled = rest.empty() || scanning::mentions(rest, {" 0x"});
    return garbled ? std::nullopt : std::optional(port);
  }
  Mention far;
  if (!take_listed_port(cursor, far) || !cursor.take("( '") || !line.ends_with("' )")) {
    return std::nullopt;
  }
  constexpr std::string_view kBetween = "' - '";
  const std::string_view both = cursor.rest();
  const size_t split = both.find(kBetween);
  if (split == std::string_view::npos) return std::nullopt;
  const std::string_view second = both.substr(split + kBetween.size());
  port.near.node.description = trim(both.substr(0, split));
  far.node.description = trim(second.substr(0, second.rfind('\'')));
  port.far = far;
  return port;
}

// Lines that say nothing about cables.
bool is_furniture(std::string_view line) {
  return line.empty() || line.starts_with('#') ||
         scanning::is_among(line.substr(0, line.find_first_of("= ")),
                            {"vendid", "devid", "sysimgguid", "switchguid", "caguid", "rtguid",
                             "Chassis", "Non-Chassis", "Hostname:"});
}

class Reader {
 public:
  explicit Reader(const Document& document) : document_(document) {}

  Result<Survey> read() {
    scanning::Lines lines(document_.text);
    while (const auto line = lines.next()) {
      line_ = lines.number();
      if (take(*line)) continue;
      draft_.skip(line_, fmt::format("skipped a line that describes no node or port: {}",
                                     scanning::excerpt(*line)));
    }
    if (nodes_.empty()) {
      return fail("{}:1: it lists no InfiniBand node; give the output of 'ibnetdiscover'",
                  document_.name);
    }
    FABRICSCOPE_TRY(check_whole());
    add_to_draft();
    return draft_.finish();
  }

 private:
  struct Sighting {
    uint32_t line = 0;
    bool has_record = false;
  };
  struct Plug {
    uint32_t node = 0;
    uint8_t port = 0;

    uint64_t key() const { return uint64_t{node} << 8 | port; }
  };
  struct Wire {
    Plug a;
    Plug b;
    std::optional<double> speed_gbps;
    uint32_t line = 0;
    bool from_both_ends = false;
  };

  bool take(std::string_view line) {
    if (is_furniture(line)) {
      // If the next heading is garbled, its ports must not go to the node before it.
      if (line.starts_with("devid=")) record_.reset();
      return true;
    }
    if (const auto node = parse_heading(line)) {
      record_ = node;
      has_records_ = true;
      sightings_[add_node(*node)].has_record = true;
      return true;
    }
    const auto port = record_ && line.starts_with('[') ? parse_record_port(line, *record_)
                                                       : parse_listed_port(line);
    if (port) add_port(*port);
    return port.has_value();
  }

  uint32_t add_node(const InfinibandNode& node) {
    const auto [entry, fresh] = by_guid_.try_emplace(node.guid, nodes_.size());
    if (fresh) {
      nodes_.push_back(node);
      sightings_.push_back({line_});
    }
    InfinibandNode& known = nodes_[entry->second];
    if (known.description.empty()) known.description = node.description;
    return entry->second;
  }

  Plug add_plug(const Mention& end) {
    const uint32_t node = add_node(end.node);
    nodes_[node].add_cable(end.port);
    return {node, end.port};
  }

  void add_port(const PortLine& port) {
    if (!port.far) {
      add_node(port.near.node);
      ++unconnected_;
      return;
    }
    const Plug near = add_plug(port.near);
    const Plug far = add_plug(*port.far);
    if (const auto seen = by_far_end_.find(near.key()); seen != by_far_end_.end()) {
      if (Wire& wire = wires_[seen->second]; wire.a.key() == far.key()) {
        wire.from_both_ends = true;
        if (!wire.speed_gbps) wire.speed_gbps = port.speed_gbps;
        return;
      }
    }
    by_far_end_[far.key()] = wires_.size();
    wires_.push_back({near, far, port.speed_gbps, line_});
  }

  bool is_inside_a_switch(const Wire& wire) const {
    return nodes_[wire.a.node].is_aggregation_node() || nodes_[wire.b.node].is_aggregation_node();
  }

  // A whole dump has a record for every node, and lists every cable from both ends.
  Result<> check_whole() {
    for (size_t at = 0; has_records_ && at < nodes_.size(); ++at) {
      if (sightings_[at].has_record || nodes_[at].is_aggregation_node()) continue;
      return fail(
          "{}:{}: the node 0x{:016x} ('{}') has no record of its own, so the file is cut short or "
          "damaged; run 'ibnetdiscover' again",
          document_.name, sightings_[at].line, nodes_[at].guid,
          scanning::excerpt(nodes_[at].description));
    }
    const auto is_half = [&](const Wire& wire) {
      return !wire.from_both_ends && !is_inside_a_switch(wire);
    };
    if (const auto half = std::ranges::find_if(wires_, is_half); half != wires_.end()) {
      draft_.note(half->line,
                  fmt::format("only one end lists {}, so the file may be incomplete",
                              count_of(std::ranges::count_if(wires_, is_half), "cable")));
    }
    return {};
  }

  void add_to_draft() {
    const std::vector<InfinibandName> names = name_infiniband_nodes(nodes_);
    std::vector<uint32_t> devices(nodes_.size());
    std::vector<size_t> by_guid;
    size_t aggregation_nodes = 0;
    for (size_t at = 0; at < nodes_.size(); ++at) {
      if (nodes_[at].is_aggregation_node()) {
        ++aggregation_nodes;
        continue;
      }
      devices[at] = draft_.device(names[at].device, sightings_[at].line, nodes_[at].is_adapter);
      if (names[at].by_guid) by_guid.push_back(at);
    }
    const auto end_at = [&](Plug plug) {
      return Survey::End{devices[plug.node], names[plug.node].port(nodes_[plug.node], plug.port)};
    };
    draft_.cables().reserve(wires_.size());
    for (const Wire& wire : wires_) {
      if (is_inside_a_switch(wire)) continue;
      draft_.cables().push_back({.a = end_at(wire.a),
                                 .b = end_at(wire.b),
                                 .speed_gbps = wire.speed_gbps,
                                 .line = wire.line});
    }
    if (aggregation_nodes > 0) {
      draft_.note(0, "left out " + count_of(aggregation_nodes, "SHARP aggregation node"));
    }
    if (unconnected_ > 0) draft_.note(0, "left out " + count_of(unconnected_, "unconnected port"));
    if (by_guid.empty()) return;
    draft_.note(
        sightings_[by_guid[0]].line,
        fmt::format(
            "named {} by GUID, such as {}, whose description '{}' is a default or a repeat; "
            "an adapter named so counts as a host",
            count_of(by_guid.size(), "node"), names[by_guid[0]].device,
            scanning::excerpt(nodes_[by_guid[0]].description)));
  }

  const Document& document_;
  SurveyDraft draft_;
  uint32_t line_ = 0;
  std::optional<InfinibandNode> record_;  // the node whose ports are being listed
  bool has_records_ = false;
  std::vector<InfinibandNode> nodes_;
  std::vector<Sighting> sightings_;  // by node
  std::unordered_map<uint64_t, uint32_t> by_guid_;
  std::vector<Wire> wires_;
  std::unordered_map<uint64_t, size_t> by_far_end_;
  size_t unconnected_ = 0;
};

bool recognizes(const Document& document) {
  scanning::Lines lines(scanning::opening(document.text));
  while (const auto line = lines.next()) {
    if (parse_heading(*line) || parse_listed_port(*line)) return true;
  }
  return false;
}

}  // namespace ibnetdiscover
}  // namespace

Format ibnetdiscover_format() {
  return {"ibnetdiscover", ibnetdiscover::recognizes,
          [](const Document& document) { return ibnetdiscover::Reader(document).read(); }};
}

}  // namespace fabricscope::import
