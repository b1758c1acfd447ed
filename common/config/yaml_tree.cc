#include "common/config/yaml_tree.h"

#include <algorithm>
#include <map>
#include <new>

#include <fmt/core.h>
#include <yaml.h>

#include "common/base/text.h"

namespace fabricscope {
namespace {

// No file of ours needs a tenth of this, and libyaml's time grows with the square of the depth.
constexpr size_t kDeepestNesting = 100;
// In values plus bytes of text. Aliases of aliases multiply, and a reader visits every repeat.
constexpr uint64_t kMostAliased = 16 << 20;
// Keeps every position within a Node's 32 bits.
constexpr size_t kLargestYaml = 1 << 30;

// The usual causes of a syntax error are hard to see.
std::string_view syntax_hint(std::string_view text) {
  const auto holds = [&](const char* part) { return text.find(part) != std::string_view::npos; };
  if (holds("\xc2\xa0")) return "; the file holds non-breaking spaces";
  if (holds("\n\t")) return "; YAML cannot be indented with tabs";
  if (holds(" ::") || holds(":: ") || holds("::,") || holds("::}")) {
    return "; an address that begins or ends with '::' needs quotes";
  }
  return "";
}

const char* chars_of(const yaml_char_t* text) { return reinterpret_cast<const char*>(text); }

// libyaml's events, each valid until the next.
class YamlEvents {
 public:
  explicit YamlEvents(std::string_view text) : text_(text) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    const char* bytes = text.empty() ? "" : text.data();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(bytes),
                                 text.size());
  }
  YamlEvents(const YamlEvents&) = delete;
  YamlEvents& operator=(const YamlEvents&) = delete;
  ~YamlEvents() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  const yaml_event_t& next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) == 0) refuse();
    return event_;
  }

 private:
  [[noreturn]] void refuse() const {
    if (parser_.error == YAML_MEMORY_ERROR) throw std::bad_alloc();
    if (parser_.error == YAML_READER_ERROR) {
      // Bytes are decoded ahead of the scanner, so the error has an offset but no line.
      const std::string_view before = text_.substr(0, parser_.problem_offset);
      throw YamlRefusal(
          static_cast<int>(std::count(before.begin(), before.end(), '\n')) + 1,
          fmt::format("not valid YAML: {}; save the file as plain UTF-8 text", parser_.problem));
    }
    // An unclosed quote or bracket is noticed far from where it was opened.
    const std::string context =
        parser_.context != nullptr && parser_.context_mark.line != parser_.problem_mark.line
            ? fmt::format(" {} from line {}", parser_.context, parser_.context_mark.line + 1)
            : "";
    throw YamlRefusal(
        static_cast<int>(parser_.problem_mark.line) + 1,
        fmt::format("not valid YAML: {}{}{}", parser_.problem, context, syntax_hint(text_)));
  }

  std::string_view text_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
};

}  // namespace

class YamlTree::Builder {
 public:
  explicit Builder(YamlTree& tree) : tree_(tree) {}

  // Returns false at the end of the text.
  bool take(const yaml_event_t& event) {
    const int line = static_cast<int>(event.start_mark.line) + 1;
    switch (event.type) {
      case YAML_SCALAR_EVENT:
        add_scalar(event, line);
        break;
      case YAML_ALIAS_EVENT:
        add_alias(chars_of(event.data.alias.anchor), line);
        break;
      case YAML_SEQUENCE_START_EVENT:
        open({Kind::kList, line}, event.data.sequence_start.anchor);
        break;
      case YAML_MAPPING_START_EVENT:
        open({Kind::kMapping, line}, event.data.mapping_start.anchor);
        break;
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT:
        close();
        break;
      default:
        break;
    }
    return event.type != YAML_STREAM_END_EVENT;
  }

 private:
  struct Unfinished {
    Node node;
    std::string anchor;
    size_t first_child;  // in `pending_`
    uint64_t weight_before;
  };

  struct Anchored {
    uint32_t id;
    uint64_t weight;
  };

  void add_scalar(const yaml_event_t& event, int line) {
    const auto& scalar = event.data.scalar;
    const std::string_view text(chars_of(scalar.value), scalar.length);
    Node node{Kind::kNull, line};
    const bool null =
        scalar.plain_implicit != 0 &&
        (text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL");
    if (!null) {
      node = {Kind::kScalar, line, static_cast<uint32_t>(tree_.scalars_.size()),
              static_cast<uint32_t>(text.size())};
      tree_.scalars_ += text;
    }
    weight_ += 1 + text.size();
    finish(node, scalar.anchor != nullptr ? chars_of(scalar.anchor) : "", 1 + text.size());
  }

  // An anchor counts only once its value has ended, so no value can hold itself.
  void add_alias(const std::string& name, int line) {
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) {
      throw YamlRefusal(line, fmt::format("not valid YAML: no value before '*{0}' has the anchor "
                                          "'&{0}'; put text that begins with * in quotes",
                                          name));
    }
    weight_ += found->second.weight;
    aliased_ += found->second.weight;
    if (aliased_ > kMostAliased) {
      throw YamlRefusal(line, "aliases repeat too much of the file; write the values out");
    }
    attach(found->second.id);
  }

  void open(const Node& node, const yaml_char_t* anchor) {
    if (unfinished_.size() == kDeepestNesting) {
      throw YamlRefusal(node.line, "lists or mappings are nested too deeply");
    }
    unfinished_.push_back(
        {node, anchor != nullptr ? chars_of(anchor) : "", pending_.size(), weight_++});
  }

  void close() {
    Unfinished done = std::move(unfinished_.back());
    unfinished_.pop_back();
    const auto children = std::span(pending_).subspan(done.first_child);
    done.node.first = static_cast<uint32_t>(tree_.children_.size());
    done.node.size = static_cast<uint32_t>(children.size());
    tree_.children_.insert(tree_.children_.end(), children.begin(), children.end());
    pending_.resize(done.first_child);
    finish(done.node, done.anchor, weight_ - done.weight_before);
  }

  void finish(const Node& node, std::string_view anchor, uint64_t weight) {
    const auto id = static_cast<uint32_t>(tree_.nodes_.size());
    tree_.nodes_.push_back(node);
    if (!anchor.empty()) anchors_[std::string(anchor)] = {id, weight};
    attach(id);
  }

  void attach(uint32_t id) {
    if (!unfinished_.empty()) {
      pending_.push_back(id);
    } else if (tree_.node(id).kind != Kind::kNull) {
      if (tree_.root().kind != Kind::kNull) {
        throw YamlRefusal(tree_.node(id).line, "a second document begins here; a file holds one");
      }
      tree_.root_ = id;
    }
  }

  YamlTree& tree_;
  std::vector<Unfinished> unfinished_;
  std::vector<uint32_t> pending_;  // the children of all that are unfinished
  std::map<std::string, Anchored> anchors_;
  uint64_t weight_ = 0;  // of all so far, as if aliases were written out
  uint64_t aliased_ = 0;
};

YamlRefusal::YamlRefusal(int line, const std::string& cause)
    : std::runtime_error(printable(cause)), line(line) {}

YamlTree::YamlTree(std::string_view text) {
  if (text.size() > kLargestYaml) throw YamlRefusal(1, "the file is larger than 1 GiB");
  YamlEvents events(text);
  Builder builder(*this);
  while (builder.take(events.next())) {
  }
}

std::string_view YamlTree::scalar(const Node& node) const {
  if (node.kind != Kind::kScalar) return {};
  return std::string_view(scalars_).substr(node.first, node.size);
}

std::span<const uint32_t> YamlTree::children(const Node& node) const {
  if (node.kind == Kind::kScalar) return {};
  return std::span(children_).subspan(node.first, node.size);
}

}  // namespace fabricscope
