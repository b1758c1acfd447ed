#include "common/jobs/nccl_tests.h"

#include <algorithm>
#include <array>
#include <span>

#include <simdjson.h>

#include "common/base/text.h"
#include "common/jobs/log_text.h"

namespace fabricscope::jobs {
namespace nccl_tests {
namespace {

using log_text::after;
using log_text::has;
using log_text::until;
using Words = std::vector<std::string_view>;

constexpr size_t kMostRuns = 1 << 17;  // in a file
constexpr size_t kMostGpus = 1 << 20;
constexpr size_t kRowsKept = 12;
constexpr size_t kMostWords = 64;
constexpr size_t kLargestJson = size_t{64} << 20;

// A row as it is printed, in either format.
struct Measurement {
  uint64_t bytes = 0;
  uint64_t count = 0;
  std::string_view type;
  std::string_view reduction;
  bool rooted = false;
  double algorithm_gb_per_s = 0;  // summed over the blocks
  double bus_gb_per_s = 0;
  int blocks = 0;
  int checked_blocks = 0;
  bool wrong = false;
};

void add_row(NcclTestRun& run, const Measurement& it) {
  run.wrong_values |= it.wrong;
  // The comparison also turns away NaN.
  if (it.count == 0 || it.blocks == 0 || !(it.bus_gb_per_s >= 0 && it.bus_gb_per_s < 1e9)) return;
  // Only all_reduce has a bus bandwidth above the algorithm's, by 4/3 or more from three ranks up.
  // Only alltoall and sendrecv check one block of the two.
  NcclTestRun::Row row{
      it.bytes,
      fmt::format("{} {} {} {:d}{:d}{:d}", until(it.type), until(it.reduction), it.bytes / it.count,
                  it.rooted, it.bus_gb_per_s > 1.2 * it.algorithm_gb_per_s, it.checked_blocks == 1),
      it.bus_gb_per_s / it.blocks};
  const auto place = std::find_if(run.rows.begin(), run.rows.end(),
                                  [&](const auto& other) { return other.bytes < row.bytes; });
  run.rows.insert(place, std::move(row));
  if (run.rows.size() > kRowsKept) run.rows.pop_back();
}

void add_gpu(NcclTestRun& run, std::string_view host, uint32_t group, std::string_view model) {
  if (host.empty() || run.gpus == kMostGpus) return;
  if (run.gpus++ == 0) run.gpu_model = trim(until(model, ""));
  run.last_group = std::max(run.last_group, group);
  if (run.hosts.empty() || run.hosts.back() != host) run.hosts.emplace_back(until(host));
}

Words words_of(std::string_view text) {
  Words words;
  for (text = trim(text); !text.empty() && words.size() < kMostWords;) {
    words.push_back(until(text, " \t"));
    text = trim(text.substr(words.back().size()));
  }
  return words;
}

// `words` are those from the size on. Nothing unless each column of the header has its value.
std::optional<Measurement> measurement(const Words& columns,
                                       std::span<const std::string_view> words) {
  const auto bytes = parse_number<uint64_t>(log_text::ending(words[0], log_text::is_digit));
  const auto count = parse_number<uint64_t>(words[1]);
  if (!bytes || !count || !log_text::is_letter(words[2][0])) return std::nullopt;
  Measurement it;
  it.bytes = *bytes;
  it.count = *count;
  it.type = words[2];
  size_t next = 3;
  for (size_t i = 3; i < columns.size() && columns[i] != "timestamp"; ++i) {
    const std::string_view column = columns[i];
    if (next == words.size()) return std::nullopt;
    if (column == "redop") {  // old versions of alltoall leave it blank
      if (log_text::is_letter(words[next][0])) it.reduction = words[next++];
      continue;
    }
    const std::string_view word = words[next++];
    if (word == "N/A") continue;
    const auto value = parse_number<double>(word);
    if (!value) return std::nullopt;
    if (column == "root") {
      it.rooted = *value >= 0;
    } else if (column == "algbw") {
      it.algorithm_gb_per_s += *value;
    } else if (column == "busbw") {
      it.bus_gb_per_s += *value;
      ++it.blocks;
    } else if (column == "#wrong") {  // the older "error" is a rounding difference
      it.wrong |= *value > 0;
      ++it.checked_blocks;
    }
  }
  return it;
}

class TextReader {
 public:
  void read(std::string_view line, bool whole) {
    if (runs_.size() > kMostRuns) return;
    ended_whole_ = whole;
    if (read_failure(line)) return;
    // Launchers put their own words first.
    const size_t hash = line.find("# ");
    if (hash != std::string_view::npos && (hash == 0 || line[hash - 1] != '"')) {
      read_comment(trim(line.substr(hash + 1)));
    } else if (part_ == Part::kTable && whole) {
      read_row(words_of(line));
    }
  }

  Result<std::vector<NcclTestRun>> finish(bool cut_short) {
    if (runs_.size() > kMostRuns) return fail("more than {} runs", format_count(kMostRuns));
    if (!runs_.empty() && part_ != Part::kFooter && (cut_short || !ended_whole_)) {
      runs_.back().end = NcclTestRun::End::kCut;
    }
    drop_unconfirmed();
    return std::move(runs_);
  }

 private:
  // In the order of printing. Each version starts with a different one.
  enum class Part : uint8_t { kVersion, kName, kSettings, kDevices, kTable, kFooter };

  NcclTestRun& enter(Part part) {
    if (part <= part_) {
      drop_unconfirmed();
      runs_.emplace_back();
      confirmed_ = false;
    }
    confirmed_ |= part != Part::kName && part != Part::kTable;
    part_ = part;
    return runs_.back();
  }

  // Notes and scripts quote headings, which would pass for a run that died.
  void drop_unconfirmed() {
    if (!runs_.empty() && !confirmed_) runs_.pop_back();
  }

  bool read_failure(std::string_view line) {
    const size_t at = line.find(": Test ");
    if (at == std::string_view::npos) return false;
    const std::string_view text = line.substr(at + 2);
    const std::string_view host = log_text::ending(line.substr(0, at), log_text::is_host_char);
    if (host.empty() || has(text, "%s") ||
        !(text.starts_with("Test NCCL failure ") || text.starts_with("Test CUDA failure ") ||
          text.starts_with("Test timeout ("))) {
      return false;
    }
    if (part_ == Part::kFooter) enter(Part::kSettings);  // a run that died before its first line
    confirmed_ = true;
    std::string& error = runs_.back().error;
    if (error.empty()) error = fmt::format("{}: {}", host, until(text, ""));
    return true;
  }

  void read_comment(std::string_view text) {
    if (text.starts_with("nccl-tests version ")) {
      enter(Part::kVersion);
    } else if (text.starts_with("Collective test starting: ")) {
      enter(Part::kName).test = until(after(text, ": "));
    } else if (text.starts_with("nThread ") && has(text, " nGpus ") && has(text, " minBytes ")) {
      enter(Part::kSettings);
    } else if (text.starts_with("Rank ") && has(text, " Pid ") && has(text, " device ")) {
      add_gpu(part_ == Part::kDevices ? runs_.back() : enter(Part::kDevices),
              until(trim(after(text, " on "))),
              parse_number<uint32_t>(until(trim(after(text, " Group ")))).value_or(0),
              after(text, "] "));
    } else if (text.starts_with("size ") && has(text, " busbw")) {
      enter(Part::kTable);
      columns_ = words_of(text);
    } else if (text.starts_with("Out of bounds values") && part_ != Part::kFooter) {
      const auto count = parse_number<int64_t>(until(after(text, ": ")));
      if (!count) return;
      NcclTestRun& run = enter(Part::kFooter);
      run.end = NcclTestRun::End::kFinished;
      run.wrong_values |= *count != 0;
    } else if (text.starts_with("Avg bus bandwidth") && !runs_.empty()) {
      runs_.back().under_minimum = has(text, "FAILED");
    }
  }

  void read_row(const Words& words) {
    for (size_t first = 0; first + 3 < words.size(); ++first) {
      if (const auto it = measurement(columns_, std::span(words).subspan(first))) {
        add_row(runs_.back(), *it);
        confirmed_ = true;
        return;
      }
    }
  }

  std::vector<NcclTestRun> runs_;
  Part part_ = Part::kFooter;
  Words columns_;
  bool confirmed_ = false;  // the last run has more than headings
  bool ended_whole_ = true;
};

using Json = simdjson::simdjson_result<simdjson::dom::element>;

template <class T>
T value_or(const Json& json, T otherwise) {
  T value{};
  return json.get(value) == simdjson::SUCCESS ? value : otherwise;
}

std::string_view text_of(const Json& json) { return value_or<std::string_view>(json, ""); }

template <class Take>
void for_each_item(const Json& json, Take take) {
  simdjson::dom::array items;
  if (json.get(items) != simdjson::SUCCESS) return;
  for (const simdjson::dom::element item : items) take(item);
}

void read_json_row(NcclTestRun& run, simdjson::dom::element row) {
  Measurement it;
  it.bytes = value_or<uint64_t>(row["size"], 0);
  it.count = value_or<uint64_t>(row["count"], 0);
  it.type = text_of(row["type"]);
  it.reduction = text_of(row["redop"]);
  it.rooted = parse_number<uint32_t>(trim(text_of(row["root"]))).has_value();
  for (const char* name : {"out_of_place", "in_place"}) {
    const double wrong = value_or(row[name]["nwrong"], -1.0);
    it.wrong |= wrong > 0;
    it.checked_blocks += wrong >= 0 ? 1 : 0;
    const double bus = value_or(row[name]["bus_bw"], -1.0);  // NaN is the string "nan"
    if (bus < 0) continue;
    it.bus_gb_per_s += bus;
    it.algorithm_gb_per_s += value_or(row[name]["alg_bw"], 0.0);
    ++it.blocks;
  }
  add_row(run, it);
}

bool is_json_report(std::string_view content) {
  const std::string_view head = trim(content.substr(0, 4096));
  if (!head.starts_with('{')) return false;
  // A trace has "args" too, as objects.
  const bool has_command = trim(after(after(head, "\"args\""), ":")).starts_with('[');
  return has(head, "\"out_of_place\"") || (has_command && has(content, "\"nccl_version\""));
}

Result<std::vector<NcclTestRun>> read_json(std::string_view content) {
  if (content.size() > kLargestJson) return fail("over {} MiB of JSON", kLargestJson >> 20);
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  if (parser.parse(content.data(), content.size(), false).get(root) != simdjson::SUCCESS) {
    return fail("the JSON of nccl-tests is cut short or damaged, as when a run is killed");
  }
  NcclTestRun run;
  const std::string_view program = text_of(root["args"].at(0));
  run.test = until(program.substr(program.rfind('/') + 1));
  const auto add_device = [&](simdjson::dom::element it) {
    add_gpu(run, text_of(it["hostname"]), static_cast<uint32_t>(value_or<uint64_t>(it["group"], 0)),
            text_of(it["device_info"]));
  };
  for_each_item(root["config"]["devices"], add_device);
  if (run.gpus == 0) for_each_item(root["devices"], add_device);
  for_each_item(root["results"], [&](simdjson::dom::element it) { read_json_row(run, it); });
  if (root["out_of_bounds"].error() == simdjson::SUCCESS) run.end = NcclTestRun::End::kFinished;
  run.wrong_values |= value_or(root["out_of_bounds"]["count"], 0.0) > 0;
  run.under_minimum = !value_or(root["average_bus_bandwidth"]["okay"], true);
  return std::vector{std::move(run)};
}

Result<std::vector<NcclTestRun>> read_text(const JobFile& file) {
  constexpr std::array kMarks{"# nThread ", "# nccl-tests version ", " busbw ", ": Test "};
  TextReader reader;
  if (!file.content.starts_with('\x80') &&  // a pickle
      std::any_of(kMarks.begin(), kMarks.end(), [&](auto it) { return has(file.content, it); })) {
    log_text::for_each_line(file.content, [&](auto line, bool whole) { reader.read(line, whole); });
  }
  return reader.finish(file.cut_short);
}

}  // namespace
}  // namespace nccl_tests

Result<std::vector<NcclTestRun>> read_nccl_tests(const JobFile& file) {
  auto runs = nccl_tests::is_json_report(file.content) ? nccl_tests::read_json(file.content)
                                                       : nccl_tests::read_text(file);
  if (!runs) return runs;
  for (NcclTestRun& run : *runs) {
    std::sort(run.hosts.begin(), run.hosts.end());
    run.hosts.erase(std::unique(run.hosts.begin(), run.hosts.end()), run.hosts.end());
  }
  return runs;
}

}  // namespace fabricscope::jobs
