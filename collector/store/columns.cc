#include "collector/store/columns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>

#include <google/protobuf/descriptor.h>

#include "collector/store/series.h"

namespace fabricscope::collector {
namespace {

using google::protobuf::FieldDescriptor;
using MessageType = google::protobuf::Descriptor;

static_assert(std::endian::native == std::endian::little, "fixed-width fields are copied as is");

// These are all part of the format. A column's first series holds:
enum class ColumnKind : uint8_t {
  kMessage,  // for each message the numbers of its fields' columns, and then 0
  kVarint,   // the values
  kFixed64,
  kFixed32,
  kBytes,   // the lengths
  kPacked,  // the counts of varints. Long lists follow in one series, short ones by position
};
constexpr size_t kShortList = 12;
constexpr size_t kMostColumns = 2048;
constexpr int kDeepestColumn = 16;

size_t series_in(ColumnKind kind) { return kind == ColumnKind::kPacked ? 2 + kShortList : 1; }
size_t series_for(size_t count, size_t position) { return count > kShortList ? 1 : 2 + position; }
size_t fixed_width(ColumnKind kind) { return kind == ColumnKind::kFixed64 ? 8 : 4; }

bool holds_varints(const FieldDescriptor& field) {
  constexpr std::array kTypes = {FieldDescriptor::TYPE_INT32,  FieldDescriptor::TYPE_INT64,
                                 FieldDescriptor::TYPE_UINT32, FieldDescriptor::TYPE_UINT64,
                                 FieldDescriptor::TYPE_SINT32, FieldDescriptor::TYPE_SINT64,
                                 FieldDescriptor::TYPE_BOOL,   FieldDescriptor::TYPE_ENUM};
  return field.is_repeated() && std::count(kTypes.begin(), kTypes.end(), field.type()) > 0;
}

std::optional<ColumnKind> kind_of(uint64_t tag, const FieldDescriptor* field) {
  switch (tag & 7) {
    case 0:
      return ColumnKind::kVarint;
    case 1:
      return ColumnKind::kFixed64;
    case 5:
      return ColumnKind::kFixed32;
    case 2:
      break;
    default:
      return std::nullopt;
  }
  if (field == nullptr) return ColumnKind::kBytes;
  if (field->type() == FieldDescriptor::TYPE_MESSAGE) return ColumnKind::kMessage;
  return holds_varints(*field) ? ColumnKind::kPacked : ColumnKind::kBytes;
}

// NOLINTBEGIN(misc-no-recursion): kDeepestColumn bounds it.
class ColumnSplitter {
 public:
  explicit ColumnSplitter(const MessageType& type) { root_.type = &type; }

  bool split(std::string_view message) { return split_message(root_, message); }

  std::vector<std::string> take_parts(size_t message_bytes) {
    RunWriter writer;
    writer.add_number(message_bytes);
    write(root_, writer);
    return writer.take_parts();
  }

 private:
  struct Column {
    uint64_t tag = 0;
    ColumnKind kind = ColumnKind::kMessage;
    const MessageType* type = nullptr;
    int depth = 0;
    std::vector<std::vector<uint64_t>> series{1};
    std::string bytes;
    std::vector<Column*> fields;
    std::array<uint16_t, 256> numbers{};  // in `fields`, from 1, by tag
  };

  // 0 if it cannot have a column.
  size_t number_of(Column& parent, uint64_t tag) {
    if (tag < parent.numbers.size() && parent.numbers[tag] != 0) return parent.numbers[tag];
    for (size_t at = 0; at < parent.fields.size(); ++at) {
      if (parent.fields[at]->tag == tag) return at + 1;
    }
    const FieldDescriptor* field = parent.type->FindFieldByNumber(static_cast<int>(tag >> 3));
    const auto kind = kind_of(tag, field);
    if (!kind || columns_.size() == kMostColumns || parent.depth == kDeepestColumn) return 0;
    Column& column = columns_.emplace_back();
    column.tag = tag;
    column.kind = *kind;
    column.type = field != nullptr ? field->message_type() : nullptr;
    column.depth = parent.depth + 1;
    column.series.resize(series_in(*kind));
    parent.fields.push_back(&column);
    if (tag < parent.numbers.size())
      parent.numbers[tag] = static_cast<uint16_t>(parent.fields.size());
    return parent.fields.size();
  }

  bool split_message(Column& column, std::string_view message) {
    ByteReader reader(message);
    while (!reader.empty()) {
      const size_t number = number_of(column, reader.varint());
      if (number == 0 || !split_field(*column.fields[number - 1], reader)) return false;
      column.series[0].push_back(number);
    }
    column.series[0].push_back(0);
    return !reader.failed();
  }

  bool split_field(Column& column, ByteReader& reader) {
    if (column.kind == ColumnKind::kMessage) return split_message(column, reader.delimited());
    if (column.kind == ColumnKind::kPacked) return split_list(column, reader.delimited());
    uint64_t value = 0;
    if (column.kind == ColumnKind::kVarint) {
      value = reader.varint();
    } else if (column.kind == ColumnKind::kBytes) {
      const std::string_view bytes = reader.delimited();
      column.bytes += bytes;
      value = bytes.size();
    } else if (const auto bytes = reader.bytes(fixed_width(column.kind)); !bytes.empty()) {
      std::memcpy(&value, bytes.data(), bytes.size());
    }
    column.series[0].push_back(value);
    return true;
  }

  static bool split_list(Column& column, std::string_view list) {
    const auto count = static_cast<size_t>(
        std::count_if(list.begin(), list.end(), [](char byte) { return (byte & 0x80) == 0; }));
    column.series[0].push_back(count);
    ByteReader reader(list);
    for (size_t at = 0; at < count; ++at)
      column.series[series_for(count, at)].push_back(reader.varint());
    return reader.empty() && !reader.failed();
  }

  static void write(Column& column, RunWriter& writer) {
    for (std::vector<uint64_t>& series : column.series) {
      writer.add_series(series);
      series = std::vector<uint64_t>();
    }
    if (column.kind == ColumnKind::kBytes) {
      writer.add_number(column.bytes.size());
      writer.add_run(std::move(column.bytes));
    }
    if (column.kind != ColumnKind::kMessage) return;
    writer.add_number(column.fields.size());
    for (Column* field : column.fields) {
      writer.add_number(field->tag);
      writer.add_number(static_cast<uint64_t>(field->kind));
      write(*field, writer);
    }
  }

  Column root_;
  std::deque<Column> columns_;
};

class ColumnJoiner {
 public:
  explicit ColumnJoiner(std::string_view parts) : reader_(parts) {}

  std::optional<std::string> join(size_t most_bytes) {
    const uint64_t size = reader_.number();
    if (size > most_bytes) return std::nullopt;
    // Each number but the last stands for a byte of the message at least.
    budget_ = size + 1;
    Column root;
    read(root, 0);
    if (reader_.failed() || !reader_.empty()) return std::nullopt;
    // The slack lets a varint be written before it is known to fit.
    std::string message(size + kLongestVarint, 0);
    out_ = message.data();
    end_ = out_ + size;
    join_message(root);
    if (failed_ || out_ != end_) return std::nullopt;
    message.resize(size);
    return message;
  }

 private:
  struct Series {
    std::vector<uint64_t> values;
    size_t taken = 0;
  };
  struct Column {
    uint64_t tag = 0;
    ColumnKind kind = ColumnKind::kMessage;
    std::vector<Series> series;
    ByteReader bytes{{}};
    std::vector<Column> fields;
  };

  void read(Column& column, int depth) {
    column.series.resize(series_in(column.kind));
    for (Series& series : column.series) series.values = reader_.series(budget_);
    if (column.kind == ColumnKind::kBytes) column.bytes = ByteReader(reader_.run(reader_.number()));
    if (column.kind != ColumnKind::kMessage) return;
    for (uint64_t left = reader_.number(); left > 0 && !reader_.failed(); --left) {
      Column& field = column.fields.emplace_back();
      field.tag = reader_.number();
      const uint64_t kind = reader_.number();
      if (kind > static_cast<uint64_t>(ColumnKind::kPacked) || ++columns_ > kMostColumns ||
          depth == kDeepestColumn) {
        return reader_.give_up();
      }
      field.kind = static_cast<ColumnKind>(kind);
      read(field, depth + 1);
    }
  }

  uint64_t next(Series& series) {
    if (series.taken < series.values.size()) return series.values[series.taken++];
    failed_ = true;
    return 0;
  }

  void put(uint64_t value) {
    out_ = put_varint(value, out_);
    if (out_ <= end_) return;
    out_ = end_;
    failed_ = true;
  }

  bool has_room(size_t bytes) {
    failed_ |= bytes > static_cast<size_t>(end_ - out_);
    return !failed_;
  }

  void put_bytes(std::string_view bytes) {
    if (has_room(bytes.size())) out_ = std::copy(bytes.begin(), bytes.end(), out_);
  }

  void join_message(Column& column) {
    while (!failed_) {
      const uint64_t number = next(column.series[0]);
      failed_ |= number > column.fields.size();
      if (number == 0 || failed_) return;
      join_field(column.fields[number - 1]);
    }
  }

  void join_field(Column& column) {
    put(column.tag);
    if (column.kind == ColumnKind::kMessage || column.kind == ColumnKind::kPacked)
      return join_delimited(column);
    const uint64_t value = next(column.series[0]);
    if (column.kind == ColumnKind::kVarint) return put(value);
    if (column.kind != ColumnKind::kBytes)
      return put_bytes({reinterpret_cast<const char*>(&value), fixed_width(column.kind)});
    put(value);
    put_bytes(column.bytes.bytes(value));
    failed_ |= column.bytes.failed();
  }

  // Leaves one byte for the length, and moves the content on if that is too little.
  void join_delimited(Column& column) {
    char* const length_at = out_;
    put(0);
    if (column.kind == ColumnKind::kMessage) {
      join_message(column);
    } else {
      const uint64_t count = next(column.series[0]);
      for (size_t at = 0; at < count && !failed_; ++at)
        put(next(column.series[series_for(count, at)]));
    }
    if (failed_) return;
    const auto length = static_cast<size_t>(out_ - length_at - 1);
    if (const size_t more = (std::bit_width(length | 1) - 1) / 7; more > 0) {
      if (!has_room(more)) return;
      std::memmove(length_at + 1 + more, length_at + 1, length);
      out_ += more;
    }
    put_varint(length, length_at);
  }

  RunReader reader_;
  uint64_t budget_ = 0;
  size_t columns_ = 0;
  char* out_ = nullptr;
  char* end_ = nullptr;
  bool failed_ = false;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::optional<std::vector<std::string>> split_columns(std::string_view message,
                                                      const MessageType& type) {
  ColumnSplitter splitter(type);
  if (!splitter.split(message)) return std::nullopt;
  return splitter.take_parts(message.size());
}

std::optional<std::string> join_columns(std::string_view parts, size_t most_bytes) {
  return ColumnJoiner(parts).join(most_bytes);
}

}  // namespace fabricscope::collector
