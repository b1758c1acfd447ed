#include "common/jobs/pickle.h"

#include <algorithm>
#include <array>

namespace fabricscope::jobs {
namespace {

// Bounds memory at about 300 MB. An entry of a dump takes 50 opcodes, and one for each frame.
constexpr size_t kMostPickleOpcodes = 6'000'000;

const char* calling_opcode(uint8_t opcode) {
  static constexpr auto kNames =
      std::to_array<std::pair<uint8_t, const char*>>({{'c', "GLOBAL"},
                                                      {0x93, "STACK_GLOBAL"},
                                                      {'R', "REDUCE"},
                                                      {'b', "BUILD"},
                                                      {'i', "INST"},
                                                      {'o', "OBJ"},
                                                      {0x81, "NEWOBJ"},
                                                      {0x92, "NEWOBJ_EX"},
                                                      {0x82, "EXT1"},
                                                      {0x83, "EXT2"},
                                                      {0x84, "EXT4"},
                                                      {'P', "PERSID"},
                                                      {'Q', "BINPERSID"},
                                                      {0x97, "NEXT_BUFFER"},
                                                      {0x98, "READONLY_BUFFER"}});
  for (const auto& [code, name] : kNames) {
    if (code == opcode) return name;
  }
  return nullptr;
}

// The opcodes are those of Python's pickletools.
class Unpickler {
 public:
  Unpickler(std::string_view bytes, Pickle& into) : rest_(bytes), size_(bytes.size()), out_(into) {}

  Result<> run() {
    for (size_t count = 0; count < kMostPickleOpcodes; ++count) {
      const size_t offset = size_ - rest_.size();
      const auto opcode = static_cast<uint8_t>(number(1));
      if (opcode == '.') {
        out_.root = top();
        if (!broken_) return {};
      } else if (!cut_ && !step(opcode)) {
        if (const char* name = calling_opcode(opcode)) {
          return fail("byte {}: the pickle opcode {} is refused, since only plain data is read",
                      offset, name);
        }
        broken_ = true;
      }
      if (cut_) return fail("the pickle is cut short");
      if (broken_) return fail("byte {}: the pickle is damaged", offset);
    }
    return fail("the pickle has over {} opcodes", kMostPickleOpcodes);
  }

 private:
  using Kind = Pickle::Kind;

  bool step(uint8_t opcode) {
    switch (opcode) {
      // clang-format off
      case 0x80: take(1); break;                                       // PROTO
      case 0x95: take(8); break;                                       // FRAME
      case 'N': push(Kind::kOther); break;                             // NONE
      case 'G': take(8); push(Kind::kOther); break;                    // BINFLOAT
      case 0x88: case 0x89: push(Kind::kInteger).integer = 0x89 - opcode; break;  // NEWTRUE, NEWFALSE
      case 'K': push(Kind::kInteger).integer = static_cast<int64_t>(number(1)); break;  // BININT1
      case 'M': push(Kind::kInteger).integer = static_cast<int64_t>(number(2)); break;  // BININT2
      case 'J': push_signed(4); break;                                 // BININT
      case 0x8a: push_signed(number(1)); break;                        // LONG1
      case 0x8b: push_signed(number(4)); break;                        // LONG4
      case 0x8c: case 'U': case 'C': push_text(1); break;              // SHORT_BIN{UNICODE,STRING,BYTES}
      case 'X': case 'T': case 'B': push_text(4); break;               // BIN{UNICODE,STRING,BYTES}
      case 0x8d: case 0x8e: case 0x96: push_text(8); break;            // BIN{UNICODE,BYTES}8, BYTEARRAY8
      case ']': case ')': case 0x8f: push(Kind::kList); break;         // EMPTY_{LIST,TUPLE,SET}
      case '}': push(Kind::kDict); break;                              // EMPTY_DICT
      case '(': marks_.push_back(stack_.size()); break;                // MARK
      case 't': case 'l': case 0x91: gather(Kind::kList, marked()); break;  // TUPLE, LIST, FROZENSET
      case 'd': gather(Kind::kDict, marked()); break;                  // DICT
      case 0x85: case 0x86: case 0x87: gather(Kind::kList, opcode - 0x84U); break;  // TUPLE1 to 3
      case 'a': extend(Kind::kList, 1); break;                         // APPEND
      case 'e': case 0x90: extend(Kind::kList, marked()); break;       // APPENDS, ADDITEMS
      case 's': extend(Kind::kDict, 2); break;                         // SETITEM
      case 'u': extend(Kind::kDict, marked()); break;                  // SETITEMS
      case 'q': remember(number(1)); break;                            // BINPUT
      case 'r': remember(number(4)); break;                            // LONG_BINPUT
      case 0x94: remember(memo_.size()); break;                        // MEMOIZE
      case 'h': recall(number(1)); break;                              // BINGET
      case 'j': recall(number(4)); break;                              // LONG_BINGET
      case '2': stack_.push_back(top()); break;                        // DUP
      case '0': drop(!marks_.empty() && marks_.back() == stack_.size() ? marked() : 1); break;  // POP
      case '1': drop(marked()); break;                                 // POP_MARK
      default: return false;
        // clang-format on
    }
    return true;
  }

  std::string_view take(uint64_t count) {
    cut_ |= count > rest_.size();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint64_t number(uint64_t width) {
    uint64_t value = 0;
    const std::string_view bytes = take(width);
    for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
    return value;
  }

  Pickle::Value& push(Kind kind) {
    stack_.push_back(static_cast<uint32_t>(out_.values.size()));
    out_.values.emplace_back().kind = kind;
    return out_.values.back();
  }

  void push_text(size_t width) { push(Kind::kText).text = take(number(width)); }

  void push_signed(uint64_t width) {
    const uint64_t bits = number(width);
    const uint64_t unused = width == 0 || width > 8 ? 0 : 64 - 8 * width;
    push(width > 8 ? Kind::kOther : Kind::kInteger).integer =
        static_cast<int64_t>(bits << unused) >> unused;
  }

  uint32_t top() {
    broken_ |= stack_.empty();
    return stack_.empty() ? 0 : stack_.back();
  }

  // How many values lie above the last mark, which is removed.
  size_t marked() {
    broken_ |= marks_.empty() || marks_.back() > stack_.size();
    if (broken_) return 0;
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void drop(size_t count) {
    broken_ |= count > stack_.size();
    if (!broken_) stack_.resize(stack_.size() - count);
  }

  void gather(Kind kind, size_t count) {
    broken_ |= count > stack_.size();
    if (broken_) return;
    push(kind);
    std::rotate(stack_.end() - 1 - static_cast<ptrdiff_t>(count), stack_.end() - 1, stack_.end());
    extend(kind, count);
  }

  // Moves the top `count` values into the container below them.
  void extend(Kind kind, size_t count) {
    broken_ |= count >= stack_.size() || (kind == Kind::kDict && count % 2 != 0);
    if (broken_) return;
    Pickle::Value& container = out_.values[stack_[stack_.size() - count - 1]];
    broken_ |= container.kind != kind;
    for (size_t i = stack_.size() - count; i < stack_.size(); ++i) {
      const auto item = static_cast<uint32_t>(out_.items.size());
      out_.items.push_back({stack_[i], Pickle::kEnd});
      (container.last == Pickle::kEnd ? container.first : out_.items[container.last].next) = item;
      container.last = item;
    }
    drop(count);
  }

  void remember(uint64_t slot) {
    broken_ |= slot > std::min(size_ + 255, kMostPickleOpcodes);
    if (broken_) return;
    if (slot >= memo_.size()) memo_.resize(slot + 1, Pickle::kEnd);
    memo_[slot] = top();
  }

  void recall(uint64_t slot) {
    broken_ |= slot >= memo_.size() || memo_[slot] == Pickle::kEnd;
    if (!broken_) stack_.push_back(memo_[slot]);
  }

  std::string_view rest_;
  size_t size_;
  Pickle& out_;
  std::vector<uint32_t> stack_;
  std::vector<uint32_t> memo_;
  std::vector<size_t> marks_;
  bool cut_ = false;
  bool broken_ = false;
};

}  // namespace

bool starts_like_pickle(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

Result<> read_pickle(std::string_view bytes, Pickle& into) {
  into.values.clear();
  into.items.clear();
  return Unpickler(bytes, into).run();
}

}  // namespace fabricscope::jobs
