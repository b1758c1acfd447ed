// A cabling plan in Graphviz's DOT language, as Cumulus's PTM and NVIDIA Air take it:
//   graph plan { "leaf1":"swp1" -- "spine1":"swp1" }

#include <set>

#include "common/import/readers/dot_tokens.h"
#include "common/import/readers/readers.h"
#include "common/import/readers/scanning.h"
#include "common/import/readers/survey_draft.h"

namespace fabricscope::import {
namespace {
namespace graphviz {

constexpr size_t kDeepestSubgraph = 100;

// The attributes that say something about cabling. The others are about drawing.
struct Attributes {
  std::string role;
  Location location;
  std::string tail_port;
  std::string head_port;
  std::string label;
  std::optional<double> speed_gbps;

  Result<> set(const std::string& key, std::string value) {
    // A drawing's label may be a page of markup, and a default is copied to every edge.
    if (free_text_problem(value)) return {};
    if (key == "speed_gbps") {
      speed_gbps = parse_number<double>(value);
      if (!(speed_gbps > 0)) return fail("speed_gbps must be a number above 0, not '{}'", value);
    }
    if (key == "function" || key == "role") role = scanning::lowered(value);
    if (key == "rack") location.rack = value;
    if (key == "position") location.position = value;
    if (key == "tailport") tail_port = value;
    if (key == "headport") head_port = value;
    if (key == "label") label = std::move(value);
    return {};
  }
};

// The side of a node's shape that an edge is drawn to.
bool is_compass_point(std::string_view name) {
  return scanning::is_among(name, {"n", "ne", "e", "se", "s", "sw", "w", "nw", "c", "_"});
}

std::string port_in(std::string_view text) {
  const size_t last = text.rfind(':');
  if (!is_compass_point(text.substr(last + 1))) return std::string(text);
  return std::string(last == std::string_view::npos ? "" : text.substr(0, last));
}

Result<> take_header(DotTokens& tokens) {
  FABRICSCOPE_TRY(tokens.advance());
  if (tokens.current().is_keyword("strict")) FABRICSCOPE_TRY(tokens.advance());
  const bool is_graph =
      tokens.current().is_keyword("graph") || tokens.current().is_keyword("digraph");
  if (is_graph) FABRICSCOPE_TRY(tokens.advance());
  if (is_graph && tokens.current().is_name()) FABRICSCOPE_TRY(tokens.advance());
  if (!is_graph || !tokens.current().is_mark('{')) {
    return fail("a cabling plan must begin with 'graph NAME {{'");
  }
  return {};
}

class Reader {
 public:
  explicit Reader(const Document& document) : document_(document), tokens_(document.text) {}

  Result<Survey> read() {
    if (const auto parsed = read_graphs(); !parsed) {
      return fail("{}:{}: {}", document_.name, tokens_.line(), parsed.error().message);
    }
    for (Survey::Cable& cable : draft_.cables()) {
      cable.is_management =
          out_of_band_.contains(cable.a.device) || out_of_band_.contains(cable.b.device);
    }
    return draft_.finish();
  }

 private:
  struct Mention {
    uint32_t device = 0;
    std::string port;

    auto operator<=>(const Mention&) const = default;
  };
  // A node, or all the nodes of a subgraph, as a stretch of `mentions_`.
  struct Operand {
    size_t first = 0;
    size_t end = 0;
    bool is_subgraph = false;
  };
  // The graph, or a subgraph that is still open.
  struct Scope {
    Attributes node_defaults;
    Attributes edge_defaults;
    size_t first_mention = 0;
    // Of the statement that is being read.
    std::vector<Operand> operands;
    uint32_t line = 0;
  };

  DotToken& token() { return tokens_.current(); }

  Result<> misplaced(std::string_view wanted) {
    if (token().kind == DotToken::Kind::kEnd) {
      return fail("the graph ends before its '}}', so the file is cut short");
    }
    return fail("expected {}, not '{}'", wanted, scanning::excerpt(token().text));
  }

  Result<std::string> take_name(std::string_view wanted) {
    if (!token().is_name()) FABRICSCOPE_TRY(misplaced(wanted));
    std::string name(trim(token().text));
    FABRICSCOPE_TRY(tokens_.advance());
    return name;
  }

  Result<> read_graphs() {
    FABRICSCOPE_TRY(take_header(tokens_));
    scopes_.emplace_back();
    FABRICSCOPE_TRY(tokens_.advance());
    while (!scopes_.empty()) FABRICSCOPE_TRY(step());
    if (token().is_mark(';')) FABRICSCOPE_TRY(tokens_.advance());
    if (token().kind != DotToken::Kind::kEnd) return misplaced("nothing after the graph's '}'");
    return {};
  }

  // Reads up to the end of the next operand or statement.
  Result<> step() {
    Scope& scope = scopes_.back();
    const bool after_edge = !scope.operands.empty();
    if (!after_edge) scope.line = tokens_.line();
    if (token().is_mark('{') || token().is_keyword("subgraph")) return open_subgraph();
    if (after_edge) return take_node();
    if (token().is_mark('}')) return close_scope();
    if (token().is_mark(';') || token().is_mark(',')) return tokens_.advance();
    Attributes of_graph;
    for (const auto& [keyword, defaults] :
         {std::pair{"node", &scope.node_defaults}, std::pair{"edge", &scope.edge_defaults},
          std::pair{"graph", &of_graph}}) {
      if (!token().is_keyword(keyword)) continue;
      FABRICSCOPE_TRY(tokens_.advance());
      return take_attributes(*defaults);
    }
    return take_node();
  }

  Result<> open_subgraph() {
    if (!token().is_mark('{')) FABRICSCOPE_TRY(tokens_.advance());
    if (token().is_name()) FABRICSCOPE_TRY(tokens_.advance());
    if (!token().is_mark('{')) return misplaced("'{'");
    if (scopes_.size() > kDeepestSubgraph) {
      return fail("subgraphs nest deeper than {} levels", kDeepestSubgraph);
    }
    Scope inner{scopes_.back().node_defaults, scopes_.back().edge_defaults, mentions_.size()};
    scopes_.push_back(std::move(inner));
    return tokens_.advance();
  }

  Result<> close_scope() {
    const size_t first = scopes_.back().first_mention;
    scopes_.pop_back();
    FABRICSCOPE_TRY(tokens_.advance());
    if (scopes_.empty()) return {};
    return add_operand({first, mentions_.size(), true});
  }

  Result<> take_node() {
    const uint32_t line = tokens_.line();
    auto text = take_name("a node");
    FABRICSCOPE_TRY(text);
    if (token().is_mark('=') && scopes_.back().operands.empty()) {
      FABRICSCOPE_TRY(tokens_.advance());
      return take_name("a value").map([](const std::string&) {});
    }
    while (token().is_mark(':')) {
      FABRICSCOPE_TRY(tokens_.advance());
      const auto part = take_name("a port");
      FABRICSCOPE_TRY(part);
      *text += ':' + *part;
    }
    // No device's name holds a colon, so "leaf1:swp1" in one pair of quotes means the same.
    const std::string_view whole = *text;
    const std::string_view name = whole.substr(0, whole.find(':'));
    const std::string port = port_in(whole.substr(std::min(name.size() + 1, whole.size())));
    if (const auto problem = free_text_problem(port)) return fail("a port's name {}", *problem);
    const bool is_new = !draft_.find(name);
    mentions_.push_back({draft_.device(name, line), port});
    if (is_new) describe(mentions_.back().device, scopes_.back().node_defaults);
    return add_operand({mentions_.size() - 1, mentions_.size()});
  }

  Result<> add_operand(const Operand& operand) {
    Scope& scope = scopes_.back();
    scope.operands.push_back(operand);
    if (token().kind == DotToken::Kind::kEdge) return tokens_.advance();
    Attributes attributes = scope.operands.size() > 1 ? scope.edge_defaults : Attributes{};
    FABRICSCOPE_TRY(take_attributes(attributes));
    if (scope.operands.size() == 1 && !operand.is_subgraph) {
      describe(mentions_[operand.first].device, attributes);
    }
    for (size_t at = 1; at < scope.operands.size(); ++at) {
      FABRICSCOPE_TRY(connect(scope.operands[at - 1], scope.operands[at], attributes));
    }
    scope.operands.clear();
    if (scopes_.size() == 1) mentions_.clear();
    return {};
  }

  // Any number of "[key=value, key=value]".
  Result<> take_attributes(Attributes& attributes) {
    for (bool inside = false; inside || token().is_mark('[');) {
      if (token().is_mark(inside ? ']' : '[')) {
        inside = !inside;
      } else if (!token().is_mark(',') && !token().is_mark(';')) {
        FABRICSCOPE_TRY(take_attribute(attributes));
        continue;
      }
      FABRICSCOPE_TRY(tokens_.advance());
    }
    return {};
  }

  Result<> take_attribute(Attributes& attributes) {
    const auto key = take_name("an attribute or ']'");
    FABRICSCOPE_TRY(key);
    if (!token().is_mark('=')) return misplaced("'=' after an attribute's name");
    FABRICSCOPE_TRY(tokens_.advance());
    if (!token().is_name()) return misplaced("a value");
    FABRICSCOPE_TRY(attributes.set(scanning::lowered(*key), token().text));
    return tokens_.advance();
  }

  void describe(uint32_t position, const Attributes& attributes) {
    Survey::Device& device = draft_[position];
    const std::string& role = attributes.role;
    if (scanning::is_among(role, {"host", "server", "oob-server"})) device.is_host = true;
    if (scanning::is_among(role, {"switch", "tor", "leaf", "spine", "superspine", "exit",
                                  "internet", "oob-switch"})) {
      device.is_host = false;
    }
    if (role.starts_with("oob-")) out_of_band_.insert(position);
    if (!attributes.location.rack.empty()) device.location.rack = attributes.location.rack;
    if (!attributes.location.position.empty()) {
      device.location.position = attributes.location.position;
    }
  }

  // A subgraph stands for each of its nodes once.
  std::vector<Mention> members(const Operand& operand) const {
    std::vector<Mention> members;
    std::set<Mention> seen;
    for (size_t at = operand.first; at < operand.end; ++at) {
      if (!operand.is_subgraph || seen.insert(mentions_[at]).second) {
        members.push_back(mentions_[at]);
      }
    }
    return members;
  }

  Result<> connect(const Operand& from, const Operand& to, const Attributes& attributes) {
    if (from.first == from.end || to.first == to.end) return {};
    // Counted with repeats, so that they cannot make the work unbounded.
    if (from.is_subgraph || to.is_subgraph) {
      expanded_ += (from.end - from.first) * (to.end - to.first);
    }
    if (expanded_ > kMostExpandedCables) {
      return fail("its subgraphs make more than {}", count_of(kMostExpandedCables, "cable"));
    }
    const auto end_at = [](const Mention& mention, const std::string& otherwise) {
      return Survey::End{mention.device, mention.port.empty() ? port_in(otherwise) : mention.port};
    };
    const std::vector<Mention> heads = members(to);
    for (const Mention& tail : members(from)) {
      for (const Mention& head : heads) {
        draft_.cables().push_back({.a = end_at(tail, attributes.tail_port),
                                   .b = end_at(head, attributes.head_port),
                                   .speed_gbps = attributes.speed_gbps,
                                   .label = attributes.label,
                                   .line = scopes_.back().line});
      }
    }
    return {};
  }

  const Document& document_;
  DotTokens tokens_;
  SurveyDraft draft_;
  std::vector<Scope> scopes_;
  std::vector<Mention> mentions_;  // since the graph's last whole statement
  std::set<uint32_t> out_of_band_;
  size_t expanded_ = 0;
};

bool recognizes(const Document& document) {
  DotTokens tokens(scanning::opening(document.text));
  return take_header(tokens).has_value();
}

}  // namespace graphviz
}  // namespace

Format graphviz_format() {
  return {"dot", graphviz::recognizes,
          [](const Document& document) { return graphviz::Reader(document).read(); }};
}

}  // namespace fabricscope::import
