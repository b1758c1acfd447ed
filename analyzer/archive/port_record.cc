#include "analyzer/archive/port_record.h"

#include <algorithm>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace fabricscope::archive {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;
using ZigZag = google::protobuf::internal::WireFormatLite;

// Sums of counts that are cut to this cannot overflow in a day.
constexpr double kGreatestCount = 1e14;
constexpr size_t kLongestVarint = 10;

}  // namespace

void PortRecord::add_count(Field field, std::optional<double> count) {
  if (!count) return;
  values[kCounted] |= uint64_t{1} << field;
  values[field] += static_cast<uint64_t>(std::min(*count, kGreatestCount));
}

std::optional<double> PortRecord::count(Field field) const {
  if ((values[kCounted] >> field & 1) == 0) return std::nullopt;
  return static_cast<double>(values[field]);
}

PortRecord& PortRecord::operator+=(const PortRecord& other) {
  const uint64_t worst = std::max(values[kWorstRoundTrip], other[kWorstRoundTrip]);
  const uint64_t counted = values[kCounted] | other[kCounted];
  for (size_t field = 0; field < kFields; ++field) values[field] += other.values[field];
  values[kWorstRoundTrip] = worst;
  values[kCounted] = counted;
  return *this;
}

void add_records(PortRecords& sum, const PortRecords& other) {
  sum.resize(std::max(sum.size(), other.size()));
  for (size_t at = 0; at < other.size(); ++at) sum[at] += other[at];
}

std::string pack_ports(const PortRecords& records) {
  std::string bytes;
  PortRecord before;
  for (const PortRecord& record : records) {
    uint64_t differing = 0;
    for (size_t field = 0; field < PortRecord::kFields; ++field)
      differing |= (record.values[field] == before.values[field] ? 0U : 1U) << field;
    std::array<uint8_t, kLongestVarint*(PortRecord::kFields + 1)> buffer{};
    uint8_t* end = CodedOutputStream::WriteVarint64ToArray(differing, buffer.data());
    for (size_t field = 0; differing >> field != 0; ++field) {
      if ((differing >> field & 1) == 0) continue;
      const auto step = static_cast<int64_t>(record.values[field] - before.values[field]);
      end = CodedOutputStream::WriteVarint64ToArray(ZigZag::ZigZagEncode64(step), end);
    }
    bytes.append(reinterpret_cast<const char*>(buffer.data()), end - buffer.data());
    before = record;
  }
  return bytes;
}

std::optional<PortRecords> unpack_ports(std::string_view bytes) {
  const auto size = static_cast<int>(bytes.size());
  CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  PortRecords records;
  PortRecord record;
  while (input.CurrentPosition() < size) {
    uint64_t differing = 0;
    if (!input.ReadVarint64(&differing) || differing >> PortRecord::kFields != 0 ||
        records.size() == kMostPorts)
      return std::nullopt;
    for (size_t field = 0; differing >> field != 0; ++field) {
      uint64_t step = 0;
      if ((differing >> field & 1) != 0 && !input.ReadVarint64(&step)) return std::nullopt;
      record.values[field] += static_cast<uint64_t>(ZigZag::ZigZagDecode64(step));
    }
    records.push_back(record);
  }
  return records;
}

}  // namespace fabricscope::archive
