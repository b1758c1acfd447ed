#include "agent/delivery/spool.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "agent/delivery/reports.h"
#include "agent/delivery/sealed_file.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

constexpr size_t kBlockBytes = 4096;
// Half a minute of routine reports on each side of trouble, and one a minute.
constexpr size_t kNeighbours = 3;
constexpr uint64_t kKeepOneIn = 6;
constexpr size_t kKeyDigits = 20;
// By Spool::Kind.
constexpr std::array kSpoolEndings = {"-healthy.report", "-trouble.report", ".report"};

// An empty file, there from the loss of a report with trouble until the spool has emptied. After a
// restart it means that any gap may be such a loss.
constexpr const char* kLossMarker = "trouble-lost";

void vouch_no_earlier_than(Time time, wire::Report& report) {
  const int64_t earliest_us = std::min(to_micros(time), report.start_us());
  for (wire::NicReport& nic : *report.mutable_nics())
    nic.set_listening_since_us(std::max(nic.listening_since_us(), earliest_us));
}

size_t in_blocks(size_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

}  // namespace

Spool::Spool(std::filesystem::path directory, SpoolLimits limits)
    : directory_(std::move(directory)), limits_(limits) {
  read_directory();
  shed_to_fit();
  for (size_t position = 0; position < size(); ++position) {
    const Entry& entry = entries_[position];
    if (position + 1 < size() && entries_[position + 1].key.first == entry.key.first) continue;
    // The last word of a boot's wall clock is the best, as it is the likeliest to have been set.
    const auto last = load(entry);
    if (const auto mark = last ? last->mark : std::nullopt) {
      boots_[mark->boot] = {mark->wall_origin,
                            from_micros(last->report.end_us()) - mark->clock_origin};
    }
  }
}

std::optional<Spool::Entry> Spool::entry_named(const std::string& name) {
  if (name.size() <= 2 * kKeyDigits + 1 || name[kKeyDigits] != '-') return std::nullopt;
  const auto epoch = parse_number<uint64_t>(name.substr(0, kKeyDigits));
  const auto sequence = parse_number<uint64_t>(name.substr(kKeyDigits + 1, kKeyDigits));
  const auto* ending = std::ranges::find(kSpoolEndings, name.substr(2 * kKeyDigits + 1));
  if (!epoch || !sequence || ending == kSpoolEndings.end()) return std::nullopt;
  return Entry{{*epoch, *sequence}, static_cast<Kind>(ending - kSpoolEndings.begin())};
}

std::filesystem::path Spool::path_of(const Entry& entry) const {
  return directory_ / fmt::format("{:020}-{:020}{}", entry.key.first, entry.key.second,
                                  kSpoolEndings.at(static_cast<size_t>(entry.kind)));
}

void Spool::read_directory() {
  std::vector<Entry> found;
  std::error_code error;
  for (std::filesystem::directory_iterator file(directory_, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code unreadable;
    if (file->path().extension() == ".new") std::filesystem::remove(*file, unreadable);
    auto entry = entry_named(file->path().filename());
    if (!entry) continue;
    const size_t bytes = file->file_size(unreadable);
    entry->bytes = unreadable ? 0 : in_blocks(bytes);
    found.push_back(std::move(*entry));
  }
  if (error && error != std::errc::no_such_file_or_directory)
    spdlog::error("cannot read {}: {}", directory_.string(), error.message());
  std::ranges::sort(found, {}, &Entry::key);
  const bool has_lost = std::filesystem::exists(directory_ / kLossMarker, error);
  for (Entry& entry : found) {
    next_follows_loss_ =
        has_lost &&
        (entries_.empty() || entries_.back().key != Key(entry.key.first, entry.key.second - 1));
    add(std::move(entry));
  }
}

void Spool::add(Entry entry) {
  if (entry.kind == Kind::kTrouble) {
    entry.worth = Worth::kTrouble;
    ++troubles_;
    context_owed_ = kNeighbours;
    for (size_t at = size() - std::min(size(), kNeighbours); at < size(); ++at)
      entries_[at].worth = std::max(entries_[at].worth, Worth::kContext);
  } else if (context_owed_ > 0 || entry.key.second % kKeepOneIn == 0 ||
             entry.kind == Kind::kUnsealed) {
    entry.worth = Worth::kContext;
    context_owed_ -= std::min<size_t>(context_owed_, 1);
  }
  entry.follows_loss = std::exchange(next_follows_loss_, false);
  bytes_ += entry.bytes;
  bytes_in_memory_ += entry.unwritten.size();
  entries_.push_back(std::move(entry));
}

void Spool::push(const wire::Report& report, const ClockMark& mark) {
  wire::FileNote note;
  note.set_boot(mark.boot);
  note.set_clock_origin_us(to_micros(mark.clock_origin));
  note.set_wall_origin_us(to_micros(mark.wall_origin));
  wire::Report modest = report;
  vouch_no_earlier_than(vouches_from_, modest);
  std::string content = seal(note, modest.SerializeAsString());
  const size_t bytes = in_blocks(content.size());
  add({{report.epoch(), report.sequence()},
       has_trouble(report) ? Kind::kTrouble : Kind::kHealthy,
       bytes,
       std::move(content),
       from_micros(report.end_us())});
  if (bytes_in_memory_ > limits_.bytes_in_memory) persist(Time::max());
  shed_to_fit();
}

void Spool::shed_to_fit() {
  for (;;) {
    const bool over = bytes_ > limits_.bytes || size() > limits_.reports;
    if (!over && bytes_in_memory_ <= limits_.bytes_in_memory) return;
    // The newest stay if they can, since trouble may yet make them its neighbours.
    const auto rank = [&](size_t at) {
      const Worth worth = entries_[at].worth;
      return at + kNeighbours < size() ? worth : std::max(worth, Worth::kContext);
    };
    std::optional<size_t> least;
    for (size_t at = 0; at + 1 < size(); ++at) {
      if ((over || !entries_[at].unwritten.empty()) && (!least || rank(at) < rank(*least)))
        least = at;
      if (least && rank(*least) == Worth::kHealthy) break;
    }
    if (!least) return;
    if (!std::exchange(is_full_, true)) {
      spdlog::error("the spool is full, so reports are being dropped, healthy ones first; {}",
                    over ? "see spool_mib and spool_reports" : "make room on its disk");
    }
    ++counts_.shed.at(static_cast<size_t>(entries_[*least].worth));
    lose(*least);
  }
}

void Spool::persist(Time ended_by) {
  if (bytes_in_memory_ == 0) return;
  for (Entry& entry : entries_) {
    if (entry.unwritten.empty() || entry.end > ended_by) continue;
    std::error_code error;
    std::filesystem::create_directory(directory_, error);
    const Result<> written =
        error ? fail("cannot make {}: {}", directory_.string(), error.message())
              : write_file(path_of(entry), entry.unwritten, Durability::kBuffered);
    if (!written) {
      ++counts_.write_failures;
      if (std::exchange(problem_, written.error().message).empty()) {
        spdlog::error("{}; probing goes on, and reports wait in memory, where a restart loses them",
                      problem_);
      }
      return;
    }
    if (!std::exchange(problem_, {}).empty()) spdlog::info("the spool can be written again");
    bytes_in_memory_ -= entry.unwritten.size();
    std::string().swap(entry.unwritten);
  }
}

Result<Spool::Loaded> Spool::load(const Entry& entry) const {
  const Result<std::string> content =
      entry.unwritten.empty() ? read_file(path_of(entry), entry.bytes) : entry.unwritten;
  FABRICSCOPE_TRY(content);
  Loaded loaded;
  std::string_view message = *content;
  if (const auto opened = unseal(*content)) {
    message = opened->message;
    loaded.mark = {opened->note.boot(), from_micros(opened->note.clock_origin_us()),
                   from_micros(opened->note.wall_origin_us())};
  } else if (entry.kind != Kind::kUnsealed) {
    return fail("{} does not match its checksum", path_of(entry).string());
  }
  if (!loaded.report.ParseFromArray(message.data(), static_cast<int>(message.size())) ||
      Key(loaded.report.epoch(), loaded.report.sequence()) != entry.key) {
    return fail("{} is not the report that its name says", path_of(entry).string());
  }
  return loaded;
}

// Within a boot the uptime says it exactly. Across boots there is only the wall clock, and that the
// earlier boot ended before this one began.
Duration Spool::shift_from(const ClockMark& then, const ClockMark& now) const {
  const Duration as_if_same_boot = now.clock_origin - then.clock_origin;
  if (then.boot == now.boot) return as_if_same_boot;
  const auto known = boots_.find(then.boot);
  const Boot boot = known == boots_.end() ? Boot{then.wall_origin, {}} : known->second;
  return as_if_same_boot - std::max(now.wall_origin - boot.wall_origin, boot.lasted);
}

wire::ReportBatch Spool::next_batch(const ClockMark& now, size_t most_reports) {
  wire::ReportBatch batch;
  Time vouches_from = vouches_from_;
  for (size_t position = 0, bytes = 0;
       position < std::min(size(), most_reports) && bytes < limits_.batch_bytes;) {
    Entry& entry = entries_[position];
    auto loaded = load(entry);
    if (!loaded) {
      spdlog::error("dropping a damaged report: {}", loaded.error().message);
      ++counts_.damaged;
      lose(position);
      continue;
    }
    wire::Report& report = loaded->report;
    // The host has been renamed, and a batch is one agent's.
    if (position > 0 && report.agent() != batch.reports(0).agent()) break;
    if (const auto mark = loaded->mark) shift_times(report, shift_from(*mark, now));
    entry.start = from_micros(report.start_us());
    if (entry.follows_loss) vouches_from = entry.start;
    vouch_no_earlier_than(vouches_from, report);
    bytes += report.ByteSizeLong();
    *batch.add_reports() = std::move(report);
    ++position;
  }
  return batch;
}

void Spool::acknowledge(const wire::Report& report) {
  while (!entries_.empty() && entries_.front().key <= Key(report.epoch(), report.sequence())) {
    if (entries_.front().follows_loss)
      vouches_from_ = std::max(vouches_from_, entries_.front().start);
    remove(0);
  }
  if (!entries_.empty()) return;
  is_full_ = false;
  if (std::error_code ignored; vouches_from_ != Time() && !next_follows_loss_)
    std::filesystem::remove(directory_ / kLossMarker, ignored);
}

void Spool::discard(const wire::Report& report) {
  while (!entries_.empty() && entries_.front().key <= Key(report.epoch(), report.sequence())) {
    ++counts_.refused;
    lose(0);
  }
}

void Spool::lose(size_t position) {
  const Entry& entry = entries_[position];
  (position + 1 < size() ? entries_[position + 1].follows_loss : next_follows_loss_) |=
      entry.follows_loss || entry.kind != Kind::kHealthy;
  if (entry.kind != Kind::kHealthy) {
    std::error_code ignored;
    std::filesystem::create_directory(directory_, ignored);
    if (!write_file(directory_ / kLossMarker, "", Durability::kBuffered)) ++counts_.write_failures;
  }
  remove(position);
}

void Spool::remove(size_t position) {
  const Entry& entry = entries_[position];
  // A file that stays is sent again after a restart, and the collector knows it for a duplicate.
  std::error_code ignored;
  if (entry.unwritten.empty()) std::filesystem::remove(path_of(entry), ignored);
  bytes_ -= entry.bytes;
  bytes_in_memory_ -= entry.unwritten.size();
  troubles_ -= entry.kind == Kind::kTrouble ? 1 : 0;
  // Erasing assigns over it, which would leave its buffer with a neighbour.
  std::string().swap(entries_[position].unwritten);
  entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(position));
}

}  // namespace fabricscope::agent
