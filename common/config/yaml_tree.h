#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace fabricscope {

// Abandons the reading of a document. `read_yaml` catches it.
struct YamlRefusal : std::runtime_error {
  YamlRefusal(int line, const std::string& cause);
  int line;
};

// One YAML or JSON document in three flat arrays, at about 20 bytes a value plus its text. An alias
// is the node that it names, not a copy.
class YamlTree {
 public:
  enum class Kind : uint8_t { kNull, kScalar, kList, kMapping };

  struct Node {
    Kind kind = Kind::kNull;
    int line = 1;
    // Within the text of all scalars, or the children of all lists and mappings.
    uint32_t first = 0;
    uint32_t size = 0;
  };

  // Throws YamlRefusal. A text without a document has a null root.
  explicit YamlTree(std::string_view text);

  const Node& root() const { return nodes_[root_]; }
  const Node& node(uint32_t id) const { return nodes_[id]; }
  // Empty unless it is a scalar.
  std::string_view scalar(const Node& node) const;
  // A list's items, or a mapping's keys and values in turn.
  std::span<const uint32_t> children(const Node& node) const;

 private:
  class Builder;

  std::vector<Node> nodes_{1};
  std::vector<uint32_t> children_;
  std::string scalars_;
  uint32_t root_ = 0;
};

}  // namespace fabricscope
