#include "common/jobs/flight_dump.h"

#include <algorithm>
#include <array>

#include <simdjson.h>

#include "common/base/text.h"
#include "common/jobs/pickle.h"

namespace fabricscope::jobs {
namespace {

// The two encodings behind one face. What is of another type reads as empty.
struct JsonDumpTree {
  using Node = simdjson::dom::element;

  static std::string_view text(Node node) {
    std::string_view value;
    return node.get(value) == simdjson::SUCCESS ? value : std::string_view();
  }
  static std::optional<int64_t> integer(Node node) {
    if (int64_t value = 0; node.get(value) == simdjson::SUCCESS) return value;
    if (bool value = false; node.get(value) == simdjson::SUCCESS) return value;
    return std::nullopt;
  }
  template <class Visit>
  void items(Node node, const Visit& visit) {
    if (simdjson::dom::array list; node.get(list) == simdjson::SUCCESS) {
      for (const Node item : list) visit(item);
    }
  }
  template <class Visit>
  void fields(Node node, const Visit& visit) {
    if (simdjson::dom::object dict; node.get(dict) == simdjson::SUCCESS) {
      for (const auto field : dict) visit(field.key, field.value);
    }
  }
};

struct PickledDumpTree {
  using Node = const Pickle::Value*;

  std::string_view text(Node node) {
    steps_left -= static_cast<int64_t>(node->text.size() / 32);
    return node->text;
  }
  static std::optional<int64_t> integer(Node node) {
    return node->kind == Pickle::Kind::kInteger ? std::optional(node->integer) : std::nullopt;
  }
  template <class Visit>
  void items(Node node, const Visit& visit) {
    if (node->kind != Pickle::Kind::kList) return;
    for (uint32_t at = node->first; at != Pickle::kEnd && --steps_left > 0;) visit(next(at));
  }
  template <class Visit>
  void fields(Node node, const Visit& visit) {
    if (node->kind != Pickle::Kind::kDict) return;
    for (uint32_t at = node->first; at != Pickle::kEnd && --steps_left > 0;) {
      const std::string_view key = text(next(at));
      visit(key, next(at));
    }
  }
  Node next(uint32_t& at) const {
    const Pickle::Item item = pickle.items[at];
    at = item.next;
    return &pickle.values[item.value];
  }

  const Pickle& pickle;
  // Shared values are walked as often as they are referred to, so the walk has a budget.
  int64_t steps_left;
};

template <class Tree>
class DumpWalk {
 public:
  using Node = typename Tree::Node;
  DumpWalk(Tree& tree, FlightDump& dump) : tree_(tree), dump_(dump) {}

  // Whether it is a dump.
  bool read(Node root) {
    bool known = false;
    tree_.fields(root, [&](std::string_view key, Node value) {
      if (key == "entries") {
        tree_.items(value, [&](Node it) { read_entry(it); });
      } else if (key == "pg_config") {
        known = true;
        tree_.fields(value, [&](std::string_view name, Node it) { read_group(name, it); });
      } else if (key == "pg_status") {
        tree_.fields(value, [&](std::string_view id, Node it) { read_counters(id, it); });
      }
    });
    return known || !dump_.entries.empty();
  }

 private:
  // Native JSON has some numbers as strings. The bound leaves room to add to them.
  int64_t number(Node node) {
    const std::optional<int64_t> value = tree_.integer(node);
    return std::clamp<int64_t>(
        value ? *value : parse_number<int64_t>(tree_.text(node)).value_or(-1), -1, INT64_MAX / 2);
  }

  std::string_view first_text(Node list) {
    std::string_view first;
    tree_.items(list, [&](Node it) { first = first.empty() ? tree_.text(it) : first; });
    return first;
  }

  uint64_t elements(Node shapes) {
    uint64_t sum = 0;
    tree_.items(shapes, [&](Node shape) {
      uint64_t product = 1;
      tree_.items(shape, [&](Node it) { product *= static_cast<uint64_t>(number(it)); });
      sum += product;
    });
    return sum;
  }

  void read_entry(Node node) {
    FlightEntry entry;
    tree_.fields(node, [&](std::string_view key, Node value) { read_field(key, value, entry); });
    if (!entry.name.empty()) dump_.entries.push_back(entry);
  }

  void read_field(std::string_view key, Node value, FlightEntry& entry) {
    static constexpr auto kNumbers =
        std::to_array<std::pair<std::string_view, int64_t FlightEntry::*>>(
            {{"record_id", &FlightEntry::record_id},
             {"pg_id", &FlightEntry::pg_id},
             {"collective_seq_id", &FlightEntry::collective_seq},
             {"seq_id", &FlightEntry::collective_seq},  // before PyTorch 2.4
             {"p2p_seq_id", &FlightEntry::p2p_seq},
             {"time_created_ns", &FlightEntry::created_ns},
             {"time_discovered_completed_ns", &FlightEntry::completed_ns},
             {"timeout_ms", &FlightEntry::timeout_ms}});
    for (const auto& [name, member] : kNumbers) {
      if (key != name) continue;
      entry.*member = std::max<int64_t>(number(value), 0);
      return;
    }
    if (key == "process_group") entry.group = first_text(value);
    if (key == "profiling_name") entry.name = tree_.text(value);
    if (key == "input_sizes") entry.elements = elements(value);
    if (key == "input_dtypes") entry.dtype = first_text(value);
    if (key == "retired") entry.retired = number(value) > 0;
    if (key == "is_p2p") entry.p2p = number(value) > 0;
    if (key == "state") {
      entry.started = tree_.text(value) == "started";
      entry.completed = tree_.text(value) == "completed";
    }
  }

  void read_group(std::string_view name, Node node) {
    FlightDump::Group group{name, {}, {}};
    tree_.fields(node, [&](std::string_view key, Node value) {
      if (key == "desc") group.description = tree_.text(value);
      if (key != "ranks") return;
      group.ranks = tree_.text(value);
      if (!group.ranks.empty()) return;
      std::string list;
      tree_.items(value, [&](Node it) { list += std::to_string(number(it)) + ","; });
      group.ranks = dump_.texts.emplace_back(std::move(list));
    });
    dump_.groups.push_back(group);
  }

  void read_counters(std::string_view id, Node node) {
    FlightDump::Counters counters{parse_number<int64_t>(id).value_or(-1)};
    tree_.fields(node, [&](std::string_view key, Node value) {
      if (key == "last_enqueued_collective") counters.enqueued = number(value);
      if (key == "last_completed_collective") counters.completed = number(value);
    });
    if (counters.pg_id >= 0) dump_.counters.push_back(counters);
  }

  Tree& tree_;
  FlightDump& dump_;
};

}  // namespace

bool looks_like_flight_dump(std::string_view content) {
  // The stack frames of the first entry may come before any key that tells.
  const std::string_view head = content.substr(0, 1 << 16);
  const auto has = [&](std::string_view word) { return head.find(word) != std::string_view::npos; };
  if (starts_like_pickle(head)) return has("pg_config") || has("profiling_name");
  if (!trim(head.substr(0, 64)).starts_with('{')) return false;
  if (has("\"collective_seq_id\"") || has("\"nccl_comm_state\"")) return true;
  // A Kineto trace has a pg_config too.
  return has("\"pg_config\"") && !has("\"distributedInfo\"");
}

std::optional<DumpName> parse_dump_name(std::string_view path) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t start = path.rfind('/') + 1;
  std::string_view name = path.substr(start);
  while (!name.empty() && kDigits.find(name.back()) == std::string_view::npos) {
    const size_t dot = name.rfind('.');
    name = name.substr(0, dot == std::string_view::npos ? 0 : dot);
  }
  const size_t digits = name.find_last_not_of(kDigits) + 1;
  const auto rank = parse_number<uint32_t>(name.substr(digits));
  if (!rank || *rank >= kMostFlightRanks) return std::nullopt;
  return DumpName{std::string(path.substr(0, start + digits)), *rank};
}

std::optional<std::vector<uint32_t>> parse_group_ranks(std::string_view text) {
  constexpr std::string_view kBetween = "[], ";
  std::vector<uint32_t> ranks;
  for (size_t at = text.find_first_not_of(kBetween); at != std::string_view::npos;) {
    const size_t end = text.find_first_of(kBetween, at);
    const auto rank = parse_number<uint32_t>(text.substr(at, end - at));
    if (!rank || *rank >= kMostFlightRanks || ranks.size() == kMostFlightRanks) return std::nullopt;
    ranks.push_back(*rank);
    at = text.find_first_not_of(kBetween, end);
  }
  return ranks;
}

struct FlightDumpReader::Memory {
  // A full ring of 2,000 entries is about 1 MB of JSON, and parsing takes up to 14 times the size.
  simdjson::dom::parser json{size_t{128} << 20};
  Pickle pickle;
  FlightDump dump;
};

FlightDumpReader::FlightDumpReader() : memory_(std::make_unique<Memory>()) {}
FlightDumpReader::~FlightDumpReader() = default;

Result<const FlightDump*> FlightDumpReader::read(std::string_view content) {
  FlightDump& dump = memory_->dump;
  dump.groups.clear();
  dump.counters.clear();
  dump.entries.clear();
  dump.texts.clear();
  if (starts_like_pickle(content)) {
    Pickle& pickle = memory_->pickle;
    FABRICSCOPE_TRY(read_pickle(content, pickle));
    // Without sharing, a step takes at least a byte.
    PickledDumpTree tree{pickle, static_cast<int64_t>(2 * content.size()) + (1 << 16)};
    const bool known = DumpWalk(tree, dump).read(&pickle.values[pickle.root]);
    if (tree.steps_left <= 0) return fail("the pickle refers to the same values too many times");
    return known ? &dump : nullptr;
  }
  simdjson::dom::element root;
  if (const auto error = memory_->json.parse(content.data(), content.size(), false).get(root)) {
    return fail("the JSON is damaged or cut short: {}", simdjson::error_message(error));
  }
  JsonDumpTree tree;
  return DumpWalk(tree, dump).read(root) ? &dump : nullptr;
}

}  // namespace fabricscope::jobs
