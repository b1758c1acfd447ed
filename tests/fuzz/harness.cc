#include "tests/fuzz/harness.h"

#include <array>
#include <cmath>
#include <fstream>
#include <limits>
#include <stdexcept>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include "common/base/text.h"

namespace fabricscope::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

struct OwnFolder {
  OwnFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "fabricscope-fuzz-XXXXXX";
    require(::mkdtemp(pattern.data()) != nullptr, "a temporary folder can be made", errno_text());
    path = pattern;
  }
  ~OwnFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
  std::filesystem::path path;
};

// By its number, so that a stored input keeps its meaning when fields are added.
const FieldDescriptor* choose_field(Script& script, const Message& message) {
  while (!script.ended()) {
    const int number = static_cast<int>(script.below(32));
    if (const auto* field = message.GetDescriptor()->FindFieldByNumber(number)) return field;
  }
  return nullptr;
}

// Mostly a name or an address in the tests' fabric.
std::string choose_text(Script& script, bool is_bytes) {
  constexpr std::array kNames = {"gpu-01", "gpu-02", "gpu-03",  "GPU-04.example.com",
                                 "leaf-0", "leaf-1", "spine-0", "stranger",
                                 "eth0",   "eth1",   "swp1",    "swp49",
                                 "",       "7",      "a:b",     "gpu-01:eth0"};
  if (script.below(4) == 0) {
    const std::string_view text = script.take(script.below(40));
    return is_bytes ? std::string(text) : printable(text);
  }
  if (!is_bytes) return kNames[script.below(kNames.size())];
  return std::string(10, '\0') + std::string("\xff\xff\xc6\x12\0", 5) +
         static_cast<char>(script.below(64));
}

double choose_real(Script& script) {
  constexpr std::array kOdd = {std::numeric_limits<double>::quiet_NaN(),
                               std::numeric_limits<double>::infinity(),
                               -1e30,
                               1e30,
                               1e-30,
                               -1.0};
  return script.below(2) == 0 ? kOdd[script.below(kOdd.size())] : script.byte() * 2.0;
}

// One value of a field: its only one, one of its list, or one past the end of that.
struct Slot {
  Message& message;
  const FieldDescriptor* field;
  int position;

  bool is_new() const {
    return field->is_repeated() && position == message.GetReflection()->FieldSize(message, field);
  }

  template <class T, class Value>
  void put(void (Reflection::*set)(Message*, const FieldDescriptor*, T) const,
           void (Reflection::*add)(Message*, const FieldDescriptor*, T) const,
           void (Reflection::*replace)(Message*, const FieldDescriptor*, int, T) const,
           Value value) const {
    const Reflection& reflection = *message.GetReflection();
    if (field->is_repeated() && !is_new()) {
      (reflection.*replace)(&message, field, position, static_cast<T>(value));
    } else {
      (reflection.*(is_new() ? add : set))(&message, field, static_cast<T>(value));
    }
  }

  template <class T>
  uint64_t old(T (Reflection::*get)(const Message&, const FieldDescriptor*) const) const {
    return field->is_repeated() ? 0 : (message.GetReflection()->*get)(message, field);
  }
};

void set_value(Script& script, const Slot& slot) {
  using R = Reflection;
  switch (slot.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return slot.put(&R::SetInt32, &R::AddInt32, &R::SetRepeatedInt32,
                      script.integer(slot.old(&R::GetInt32)));
    case FieldDescriptor::CPPTYPE_INT64:
      return slot.put(&R::SetInt64, &R::AddInt64, &R::SetRepeatedInt64,
                      script.integer(slot.old(&R::GetInt64)));
    case FieldDescriptor::CPPTYPE_UINT32:
      return slot.put(&R::SetUInt32, &R::AddUInt32, &R::SetRepeatedUInt32,
                      script.integer(slot.old(&R::GetUInt32)));
    case FieldDescriptor::CPPTYPE_UINT64:
      return slot.put(&R::SetUInt64, &R::AddUInt64, &R::SetRepeatedUInt64,
                      script.integer(slot.old(&R::GetUInt64)));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return slot.put(&R::SetDouble, &R::AddDouble, &R::SetRepeatedDouble, choose_real(script));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return slot.put(&R::SetFloat, &R::AddFloat, &R::SetRepeatedFloat, choose_real(script));
    case FieldDescriptor::CPPTYPE_BOOL:
      return slot.put(&R::SetBool, &R::AddBool, &R::SetRepeatedBool, script.below(2) == 1);
    case FieldDescriptor::CPPTYPE_ENUM:
      // A later release may send values that this one lacks.
      return slot.put(&R::SetEnumValue, &R::AddEnumValue, &R::SetRepeatedEnumValue,
                      script.integer());
    default:
      return slot.put(&R::SetString, &R::AddString, &R::SetRepeatedString,
                      choose_text(script, slot.field->type() == FieldDescriptor::TYPE_BYTES));
  }
}

// A new entry of a list begins as a copy of the last.
Message* inner_message(const Slot& slot) {
  const Reflection& reflection = *slot.message.GetReflection();
  if (!slot.field->is_repeated()) return reflection.MutableMessage(&slot.message, slot.field);
  if (!slot.is_new())
    return reflection.MutableRepeatedMessage(&slot.message, slot.field, slot.position);
  Message* added = reflection.AddMessage(&slot.message, slot.field);
  if (slot.position > 0)
    added->CopyFrom(reflection.GetRepeatedMessage(slot.message, slot.field, slot.position - 1));
  return added;
}

}  // namespace

void require(bool holds, std::string_view invariant, std::string_view detail) {
  if (!holds) throw std::logic_error(fmt::format("broken: {}: {}", invariant, printable(detail)));
}

void require_sendable(const Message& message) {
  const std::unique_ptr<Message> copy(message.New());
  require(copy->ParseFromString(message.SerializeAsString()), "a message can be parsed",
          message.GetTypeName());
}

std::vector<std::string_view> files_in(std::string_view input) {
  constexpr std::string_view kBetween = "-=-=-\n";
  constexpr size_t kMostFiles = 8;
  std::vector<std::string_view> files;
  for (size_t end = input.find(kBetween);
       end != std::string_view::npos && files.size() + 1 < kMostFiles; end = input.find(kBetween)) {
    files.push_back(input.substr(0, end));
    input.remove_prefix(end + kBetween.size());
  }
  files.push_back(input);
  return files;
}

const std::filesystem::path& scratch_folder() {
  static const OwnFolder folder;
  return folder.path;
}

std::filesystem::path write_scratch(const std::string& name, std::string_view content) {
  std::filesystem::path path = scratch_folder() / name;
  std::filesystem::create_directories(path.parent_path());
  // Truncating a file would have ext4 flush it.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

uint8_t Script::byte() { return ended() ? 0 : static_cast<uint8_t>(take(1)[0]); }

std::string_view Script::take(size_t size) {
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(taken.size());
  return taken;
}

uint64_t Script::integer(uint64_t current) {
  constexpr std::array kEdges = {8, 16, 20, 31, 32, 53, 62, 63};
  const uint8_t choice = byte();
  switch (choice % 8) {
    case 0:
    case 1:
    case 2:
      return choice / 8;
    case 3:
      return (uint64_t{1} << kEdges[choice / 8 % 8]) - choice / 128;
    case 4:
      return ~uint64_t{0} - choice / 8;
    case 5:
      return current + choice / 8 - 16;
    case 6:
      return current + (static_cast<uint64_t>(static_cast<int8_t>(byte())) << (choice / 8));
    default:
      uint64_t value = 0;
      for (const char it : take(1 + choice / 8 % 8)) value = value << 8 | static_cast<uint8_t>(it);
      return value;
  }
}

void Script::edit(Message& message) {
  // Protobuf parses nothing deeper than 100.
  constexpr int kDeepest = 16;
  Message* here = &message;
  for (int depth = 0; depth < kDeepest; ++depth) {
    const FieldDescriptor* field = choose_field(*this, *here);
    if (field == nullptr) return;
    const uint8_t choice = byte();
    const Reflection& reflection = *here->GetReflection();
    if (choice >= 240) return reflection.ClearField(here, field);
    const int size = field->is_repeated() ? reflection.FieldSize(*here, field) : 0;
    const Slot slot{*here, field, choice % (size + 1)};
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) return set_value(*this, slot);
    here = inner_message(slot);
  }
}

void Script::edit(Message& message, size_t most) {
  for (size_t left = below(most + 1); left > 0; --left) edit(message);
}

}  // namespace fabricscope::fuzz
