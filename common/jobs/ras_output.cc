#include "common/jobs/ras_output.h"

#include <algorithm>
#include <ctime>
#include <set>

#include <simdjson.h>

#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

using RasJson = simdjson::simdjson_result<simdjson::dom::element>;

template <class T>
T ras_value(RasJson node) {
  T value{};
  return node.get(value) == simdjson::SUCCESS ? value : T{};
}

std::string ras_word(std::string_view text) { return printable(text.substr(0, 80)); }

std::string ras_hash(std::string_view text) {
  return ras_word(text.substr(std::min(text.find_first_not_of("0x"), text.size())));
}

size_t ras_collective(std::string_view name) {
  return std::find(kRasCollectives.begin(), kRasCollectives.end() - 1, name) -
         kRasCollectives.begin();
}

// The word that follows `label`, or nothing.
std::string_view ras_after(std::string_view line, std::string_view label) {
  const size_t at = line.find(label);
  if (at == std::string_view::npos) return {};
  line = trim(line.substr(at + label.size()));
  return line.substr(0, line.find_first_of(" )"));
}

uint32_t ras_count(std::string_view word) { return parse_number<uint32_t>(word).value_or(0); }

// Moves the object at the start of `rest` into `json`. NCCL 2.28 leaves out the comma before the
// "status" of a missing rank, which is put back. Fails where the next object starts too soon.
bool take_ras_object(std::string_view& rest, std::string& json) {
  json.clear();
  size_t depth = 0;
  bool quoted = false;
  char last = 0;
  while (!rest.empty()) {
    const char c = rest.front();
    if (rest.starts_with("\n{")) return false;
    if (!quoted && last >= '0' && last <= '9' && rest.starts_with("\"status\"")) json += ',';
    const size_t length = quoted && c == '\\' ? 2 : 1;
    json += rest.substr(0, length);
    rest.remove_prefix(std::min(length, rest.size()));
    if (c > ' ') last = c;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '{') ++depth;
    if (c == '}' && --depth == 0) return true;
  }
  return false;
}

RasProcess json_process(RasJson node) {
  return {ras_word(ras_value<std::string_view>(node["host"])), ras_value<int64_t>(node["pid"])};
}

void add_json_rank(RasJson node, RasCommunicator& into) {
  RasRank& rank = into.ranks.emplace_back();
  rank.rank = static_cast<uint32_t>(ras_value<uint64_t>(node["rank"]));
  rank.process = json_process(node);
  constexpr int64_t kInProgress = 7;
  const auto failed = [&](const char* key) {
    const auto code = ras_value<int64_t>(node["status"][key]);
    return code != 0 && code != kInProgress;
  };
  if (failed("init_state") || failed("async_error")) ++into.errors;
  simdjson::dom::object counts;
  if (node["collective_counts"].get(counts) != simdjson::SUCCESS) return;
  for (auto field : counts) {
    int64_t& launched = rank.launched[ras_collective(field.key)];
    const auto count = ras_value<int64_t>(simdjson::dom::element(field.value));
    launched = std::max<int64_t>(launched, 0) + std::clamp<int64_t>(count, 0, int64_t{1} << 36);
  }
  for (size_t i = 0; i < rank.launched.size(); ++i) {
    if (rank.launched[i] >= 0) ++into.tallies[i][rank.launched[i]];
  }
}

template <class Visit>
void each_ras_item(RasJson node, const Visit& visit) {
  if (simdjson::dom::array list; node.get(list) == simdjson::SUCCESS) {
    for (simdjson::dom::element it : list) visit(RasJson(simdjson::dom::element(it)));
  }
}

RasSnapshot json_snapshot(RasJson root) {
  RasSnapshot snapshot;
  const std::string stamp(ras_value<std::string_view>(root["timestamp"]));
  if (std::tm parts{}; strptime(stamp.c_str(), "%Y-%m-%d %H:%M:%S", &parts) != nullptr) {
    snapshot.time_s = timegm(&parts);
  }
  std::set<std::pair<RasProcess, int64_t>> gpus;
  each_ras_item(root["communicators"], [&](RasJson node) {
    RasCommunicator& communicator = snapshot.communicators.emplace_back();
    communicator.hash = ras_hash(ras_value<std::string_view>(node["hash"]));
    communicator.secondary = ras_word(ras_value<std::string_view>(node["secondary_hash"]));
    communicator.size = static_cast<uint32_t>(ras_value<uint64_t>(node["size"]));
    const auto add = [&](RasJson rank) {
      add_json_rank(rank, communicator);
      const RasProcess& process = communicator.ranks.back().process;
      gpus.emplace(process, ras_value<int64_t>(rank["nvml_dev"]));
      // One that answers is missing too while it has yet to join the communicator, or has left it.
      const bool dead = ras_value<bool>(rank["status"]["considered_dead"]);
      if (dead || ras_value<bool>(rank["status"]["unresponsive"])) snapshot.lost[process] |= dead;
    };
    each_ras_item(node["ranks"], add);
    each_ras_item(node["missing_ranks"], add);
  });
  snapshot.gpus = static_cast<uint32_t>(gpus.size());
  snapshot.lost_count = static_cast<uint32_t>(snapshot.lost.size());
  return snapshot;
}

// The text form, as src/ras/client_support.cc prints it.
class RasTextReader {
 public:
  explicit RasTextReader(RasOutput& out) : out_(out) {}

  void read(std::string_view line) {
    if (line.starts_with('[') && line.find("] PEER_") != std::string_view::npos) {
      ++out_.events;
      if (!ras_after(line, "] PEER_DEAD:").empty()) out_.deaths.push_back(process(line, "Process"));
    } else if (line == "Job summary") {
      finish();
      begun_ = true;
    } else if (line.starts_with("Communicators...")) {
      if (open_) finish();
      open_ = true;
    } else if (open_) {
      read_section(line);
    } else if (begun_) {
      // The last figure of the summary is the total of GPUs.
      const uint32_t last = ras_count(line.substr(line.rfind(' ') + 1));
      if (totals_next_) snapshot_.gpus = last;
      totals_next_ = line.ends_with("(total)");
    }
  }

  void finish() {
    // "Warnings" heads the last section.
    if (open_ && (whole_ || !snapshot_.communicators.empty() || snapshot_.lost_count > 0)) {
      out_.snapshots.push_back(std::move(snapshot_));
    } else if (open_ || begun_) {
      ++out_.damaged;
    }
    snapshot_ = {};
    sizes_.clear();
    begun_ = open_ = whole_ = false;
    section_ = Section::kOther;
  }

 private:
  enum class Section : uint8_t { kOther, kSilent, kDead, kCommunicator };

  static RasProcess process(std::string_view line, std::string_view label) {
    return {ras_word(ras_after(line, " on node ")), ras_count(ras_after(line, label))};
  }

  void read_section(std::string_view line) {
    const uint32_t number = ras_count(line.substr(0, line.find(' ')));
    if (line.starts_with('#') && line.find('(') != std::string_view::npos) {
      begin_communicator(line);
    } else if (line == "INCOMPLETE" || line == "DEAD") {
      section_ = line == "DEAD" ? Section::kDead : Section::kSilent;
    } else if (line == "Warnings" || line == "TIMEOUT") {
      whole_ = true;
      section_ = Section::kOther;
    } else if (section_ == Section::kCommunicator) {
      read_communicator(line, number, snapshot_.communicators.back());
    } else if (section_ == Section::kOther) {
      // A row of the table: its group, then three columns, then the ranks of each communicator.
      for (int i = 0; i < 4; ++i) line = trim(line.substr(std::min(line.find(' '), line.size())));
      if (const uint32_t size = ras_count(line.substr(0, line.find(' ')))) sizes_[number] = size;
    } else if (line.starts_with("Process ")) {
      snapshot_.lost[process(line, "Process")] |= section_ == Section::kDead;
    } else {
      snapshot_.lost_count += number + ras_count(ras_after(line, "data from"));
    }
  }

  // "#0-1 (27a079b828ff1a75) MISMATCH". One communicator may have an error and a warning.
  void begin_communicator(std::string_view line) {
    RasCommunicator& communicator = snapshot_.communicators.emplace_back();
    communicator.hash = ras_hash(ras_after(line, "("));
    communicator.size = sizes_[ras_count(line.substr(1, line.find('-') - 1))];
    section_ = Section::kCommunicator;
    collective_.reset();
    places_.clear();
  }

  void read_communicator(std::string_view line, uint32_t number, RasCommunicator& communicator) {
    if (line.starts_with("Communicator ranks have different")) {
      collective_.reset();
      if (line.ends_with("counts")) collective_ = ras_collective(ras_after(line, "different"));
    } else if (line.starts_with("Initialization error") || line.starts_with("Asynchronous error")) {
      communicator.errors += ras_count(ras_after(line, " on "));
    } else if (line.starts_with("The missing rank: ") && snapshot_.lost.size() == 1) {
      // Before NCCL 2.26 the rank and its process are printed apart.
      communicator.ranks.push_back(
          {ras_count(ras_after(line, ":")), snapshot_.lost.begin()->first});
    } else if (collective_ && line.find(" launched ") != std::string_view::npos) {
      launched_ = parse_number<int64_t>(ras_after(line, "up to operation")).value_or(0);
      communicator.tallies[*collective_][launched_] += std::max(number, 1U);
    }
    if (!line.starts_with("Rank ")) return;
    const uint32_t rank = ras_count(ras_after(line, "Rank"));
    const auto [place, fresh] = places_.try_emplace(rank, communicator.ranks.size());
    if (fresh) communicator.ranks.push_back({rank, process(line, "by process")});
    if (collective_) communicator.ranks[place->second].launched[*collective_] = launched_;
  }

  RasOutput& out_;
  RasSnapshot snapshot_;
  std::map<uint32_t, uint32_t> sizes_;  // of communicators, by row
  std::map<uint32_t, size_t> places_;   // of ranks in the last communicator
  Section section_ = Section::kOther;
  std::optional<size_t> collective_;
  int64_t launched_ = 0;
  bool begun_ = false;
  bool open_ = false;
  bool whole_ = false;
  bool totals_next_ = false;
};

void add_ras_object(RasJson root, RasOutput& out) {
  const auto event = ras_value<std::string_view>(root["event"]);
  if (root.error() != simdjson::SUCCESS) {
    ++out.damaged;
  } else if (root["communicators"].is_array()) {
    out.snapshots.push_back(json_snapshot(root));
  } else if (event.starts_with("PEER_")) {
    ++out.events;
    if (event == "PEER_DEAD") out.deaths.push_back(json_process(root["peer"]));
  }
}

}  // namespace

bool looks_like_ras_output(std::string_view content) {
  const std::string_view head = content.substr(0, 4096);
  const auto has = [&](std::string_view word) { return head.find(word) != std::string_view::npos; };
  // With its keys sorted, a long list of communicators comes before the version.
  return (has("\"communicators") &&
          (has("\"nccl_version\"") || has("\"missing_ranks") || has("\"collective_counts\""))) ||
         has("Communicators... (") || (has("Job summary") && has("CUDA runtime version")) ||
         has("RAS Monitor Mode") || has("] PEER_DEAD: ") || has("] PEER_NEW: ") ||
         (has("\"PEER_") && has("\"event\""));
}

RasOutput read_ras_output(std::string_view content) {
  RasOutput out;
  RasTextReader text(out);
  // A rank takes 500 bytes in each of its communicators.
  simdjson::dom::parser parser(size_t{256} << 20);
  std::string json;
  while (!content.empty()) {
    content.remove_prefix(std::min(content.find_first_not_of(" \t\r\n"), content.size()));
    if (content.starts_with('{')) {
      text.finish();
      if (take_ras_object(content, json)) {
        add_ras_object(parser.parse(json), out);
      } else {
        ++out.damaged;
      }
      continue;
    }
    const std::string_view line = content.substr(0, content.find('\n'));
    content.remove_prefix(line.size());
    text.read(trim(line));
  }
  text.finish();
  return out;
}

}  // namespace fabricscope::jobs
