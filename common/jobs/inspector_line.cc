#include "common/jobs/inspector_line.h"

#include <simdjson.h>

namespace fabricscope::jobs {
namespace {

// A verbose record of 64 channels takes 15 KiB.
constexpr size_t kLongestInspectorLineBytes = 64 << 10;
constexpr uint64_t kMostInspectorRanks = 1 << 24;
constexpr uint64_t kLongestInspectorOperationUs = 86'400'000'000;
constexpr uint64_t kLatestInspectorTimeUs = uint64_t{1} << 60;

uint64_t inspector_count(simdjson::simdjson_result<simdjson::dom::element> field) {
  uint64_t count = 0;
  return field.get(count) == simdjson::SUCCESS ? count : 0;
}

}  // namespace

bool is_inspector_output(std::string_view text) {
  const std::string_view top = text.substr(0, 16 << 10);
  const auto has = [&](std::string_view key) { return top.find(key) != std::string_view::npos; };
  return has("\"n_ranks\"") && (has("\"coll_perf\"") || has("\"p2p_perf\""));
}

struct InspectorLineParser::Json {
  simdjson::dom::parser parser{kLongestInspectorLineBytes};
};

InspectorLineParser::InspectorLineParser() : json_(std::make_unique<Json>()) {}
InspectorLineParser::~InspectorLineParser() = default;

Result<InspectorRecord> InspectorLineParser::parse(std::string_view line) {
  simdjson::dom::object root;
  if (line.empty() || json_->parser.parse(line.data(), line.size()).get(root) != simdjson::SUCCESS)
    return fail("not a whole JSON object");
  InspectorRecord record;
  record.point_to_point = root["coll_perf"].error() != simdjson::SUCCESS;
  const auto key = [&](const char* collective, const char* other) {
    return record.point_to_point ? other : collective;
  };
  const auto header = root["header"];
  const auto metadata = root["metadata"];
  const auto perf = root[key("coll_perf", "p2p_perf")];
  uint64_t rank = 0;
  uint64_t micros = 0;
  if (header["id"].get(record.communicator) != simdjson::SUCCESS ||
      header["rank"].get(rank) != simdjson::SUCCESS ||
      metadata["hostname"].get(record.host) != simdjson::SUCCESS ||
      metadata["pid"].get(record.pid) != simdjson::SUCCESS ||
      perf[key("coll", "p2p")].get(record.operation) != simdjson::SUCCESS ||
      perf[key("coll_sn", "p2p_sn")].get(record.sequence) != simdjson::SUCCESS ||
      perf[key("coll_exec_time_us", "p2p_exec_time_us")].get(micros) != simdjson::SUCCESS)
    return fail("not a record of an operation with its communicator, process and duration");
  const uint64_t ranks = inspector_count(header["n_ranks"]);
  if (rank >= ranks || ranks > kMostInspectorRanks || micros > kLongestInspectorOperationUs)
    return fail("its rank or duration is out of range");
  record.rank = static_cast<uint32_t>(rank);
  record.ranks = static_cast<uint32_t>(ranks);
  record.hosts = static_cast<uint32_t>(std::min(inspector_count(header["nnodes"]), ranks));
  record.bytes = inspector_count(perf[key("coll_msg_size_bytes", "p2p_msg_size_bytes")]);
  std::string_view source;
  if (perf[key("coll_timing_source", "p2p_timing_source")].get(source) != simdjson::SUCCESS ||
      source != "collective_cpu")
    record.duration = Duration(micros);
  uint64_t time = inspector_count(perf["event_trace_ts"][key("coll_start_ts", "p2p_start_ts")]);
  if (time == 0) time = inspector_count(metadata["dump_timestamp_us"]);
  record.time = from_micros(static_cast<int64_t>(std::min(time, kLatestInspectorTimeUs)));
  return record;
}

}  // namespace fabricscope::jobs
