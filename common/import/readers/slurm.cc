// Slurm's topology.conf, and the output of `scontrol show topology`.

#include "common/formats/host_list.h"
#include "common/import/readers/readers.h"
#include "common/import/readers/scanning.h"
#include "common/import/readers/survey_draft.h"

namespace fabricscope::import {
namespace {
namespace slurm {

struct Statement {
  std::string text;
  uint32_t line = 0;
};

// Without comments, and joined where a line ends in a backslash.
std::optional<Statement> next_statement(scanning::Lines& lines) {
  Statement statement;
  while (const auto line = lines.next()) {
    if (statement.text.empty()) statement.line = lines.number();
    const std::string_view text = trim(line->substr(0, line->find('#')));
    statement.text += text;
    if (text.ends_with('\\')) {
      statement.text.pop_back();
      // Indentation parts two settings, but a list may also go on after a comma.
      if (!statement.text.ends_with(',')) statement.text += ' ';
    } else if (!statement.text.empty()) {
      break;
    }
  }
  if (statement.text.empty()) return std::nullopt;
  return statement;
}

std::string first_key(std::string_view text) {
  return scanning::lowered(scanning::Cursor(text).until("= \t"));
}

struct Switch {
  std::string_view name;
  std::string_view nodes;
  std::string_view switches;
};

Result<Switch> parse_switch(std::string_view text) {
  Switch parsed;
  for (scanning::Cursor cursor(text); !cursor.rest().empty();) {
    const std::string_view spelled = cursor.until("= \t");
    const std::string key = scanning::lowered(spelled);
    if (!cursor.take("=") ||
        !scanning::is_among(key, {"switchname", "nodes", "switches", "linkspeed", "level"})) {
      return fail("'{}' is not one of SwitchName=, Nodes=, Switches= and LinkSpeed=",
                  scanning::excerpt(spelled));
    }
    const bool quoted = cursor.take("\"");
    const std::string_view value = quoted ? cursor.until("\"") : cursor.word();
    if (quoted && !cursor.take("\"")) return fail("a quote is not closed");
    if (key == "switchname") parsed.name = value;
    if (key == "nodes") parsed.nodes = value;
    if (key == "switches") parsed.switches = value;
  }
  if (parsed.name.empty()) return fail("the line has no SwitchName");
  if (parsed.nodes.empty() && parsed.switches.empty()) {
    return fail("the switch '{}' has neither Nodes nor Switches", scanning::excerpt(parsed.name));
  }
  return parsed;
}

class Reader {
 public:
  Result<Survey> read(const Document& document) {
    scanning::Lines lines(document.text);
    while (const auto statement = next_statement(lines)) {
      if (const auto taken = take(*statement); !taken) {
        return fail("{}:{}: {}", document.name, statement->line, taken.error().message);
      }
    }
    if (families_.empty()) return fail("{}:1: it has no SwitchName line", document.name);
    // Only now, so that a file past the limit is refused before it has taken much memory.
    draft_.cables().reserve(listed_);
    for (const Family& family : families_) {
      if (const auto added = add_cables(family); !added) {
        return fail("{}:{}: {}", document.name, family.line, added.error().message);
      }
    }
    for (const Survey::Cable& cable : draft_.cables()) {
      const Survey::Device& child = draft_[cable.a.device];
      if (child.is_host == true || defined_on_.contains(cable.a.device)) continue;
      return fail("{}:{}: the switch '{}' has no SwitchName line; the file may be cut short",
                  document.name, cable.line, scanning::excerpt(child.name));
    }
    draft_.note(0,
                "Slurm names no ports, and its tree may show one switch or cable where there are "
                "several");
    return draft_.finish();
  }

 private:
  struct Family {
    uint32_t parent = 0;
    std::vector<std::string> children;
    bool is_leaf = false;
    uint32_t line = 0;
  };

  Result<> take(const Statement& statement) {
    const std::string key = first_key(statement.text);
    if (key == "blockname" || key == "blocksizes") {
      return fail(
          "a block topology groups nodes but names no switch, so it says nothing of cabling");
    }
    if (key == "include") return fail("Include is not followed; join the files into one");
    const auto parsed = parse_switch(statement.text);
    FABRICSCOPE_TRY(parsed);
    const auto parent = add(parsed->name, statement.line, false);
    FABRICSCOPE_TRY(parent);
    if (const auto [first, fresh] = defined_on_.emplace(*parent, statement.line); !fresh) {
      return fail("the switch '{}' is already defined on line {}", scanning::excerpt(parsed->name),
                  first->second);
    }
    // `scontrol` lists all the nodes below an upper switch, as well as its children.
    const bool is_leaf = parsed->switches.empty();
    auto children = expand_host_list(is_leaf ? parsed->nodes : parsed->switches);
    FABRICSCOPE_TRY(children);
    listed_ += children->size();
    if (listed_ > kMostExpandedCables) {
      return fail("its lists make more than {}", count_of(kMostExpandedCables, "cable"));
    }
    families_.push_back({*parent, std::move(*children), is_leaf, statement.line});
    return {};
  }

  Result<> add_cables(const Family& family) {
    for (const std::string& name : family.children) {
      const auto child = add(name, family.line, family.is_leaf);
      FABRICSCOPE_TRY(child);
      if (*child == family.parent)
        return fail("the switch '{}' lists itself", scanning::excerpt(name));
      draft_.cables().push_back({.a = {*child}, .b = {family.parent}, .line = family.line});
    }
    return {};
  }

  Result<uint32_t> add(std::string_view name, uint32_t line, bool is_host) {
    const uint32_t position = draft_.device(name, line);
    Survey::Device& device = draft_[position];
    if (device.is_host == !is_host) {
      return fail("'{}' names both a node and a switch; see line {}", scanning::excerpt(name),
                  device.line);
    }
    device.is_host = is_host;
    return position;
  }

  SurveyDraft draft_;
  std::vector<Family> families_;
  size_t listed_ = 0;
  std::unordered_map<uint32_t, uint32_t> defined_on_;  // a switch's line
};

bool recognizes(const Document& document) {
  scanning::Lines lines(scanning::opening(document.text));
  const auto first = next_statement(lines);
  return first && scanning::mentions(first->text, {"="}) &&
         scanning::is_among(first_key(first->text), {"switchname", "blockname", "blocksizes"});
}

}  // namespace slurm
}  // namespace

Format slurm_format() {
  return {"slurm", slurm::recognizes,
          [](const Document& document) { return slurm::Reader().read(document); }};
}

}  // namespace fabricscope::import
