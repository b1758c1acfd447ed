#include "agent/spool.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "common/base/files.h"

namespace fabricscope::agent {
namespace {

// Names sort in the order in which reports were made.
std::string file_name(const wire::Report& report) {
  return fmt::format("{:020}-{:020}.report", report.epoch(), report.sequence());
}

}  // namespace

Result<Spool> Spool::open(const std::filesystem::path& directory, SpoolLimits limits) {
  Spool spool(directory, limits);
  try {
    std::filesystem::create_directories(directory);
    for (const auto& file : std::filesystem::directory_iterator(directory)) {
      if (file.path().extension() == ".new") std::filesystem::remove(file);
      if (file.path().extension() != ".report") continue;
      spool.entries_.push_back({file.path().filename(), file.file_size()});
      spool.bytes_ += spool.entries_.back().bytes;
    }
  } catch (const std::filesystem::filesystem_error& error) {
    return fail("cannot use {}: {}", directory.string(), error.code().message());
  }
  std::sort(spool.entries_.begin(), spool.entries_.end(),
            [](const Entry& a, const Entry& b) { return a.name < b.name; });
  return spool;
}

void Spool::push(const wire::Report& report) {
  std::string content = report.SerializeAsString();
  Entry entry{file_name(report), content.size()};
  if (const auto written = write_file(directory_ / entry.name, content, Durability::kBuffered);
      !written) {
    if (bytes_in_memory_ == 0) spdlog::warn("{}; keeping it in memory", written.error().message);
    bytes_in_memory_ += entry.bytes;
    entry.unwritten = std::move(content);
  }
  bytes_ += entry.bytes;
  entries_.push_back(std::move(entry));
  while (bytes_ > limits_.bytes || size() > limits_.reports ||
         bytes_in_memory_ > limits_.bytes_in_memory) {
    remove(0);
    ++dropped_;
  }
}

wire::ReportBatch Spool::next_batch() {
  wire::ReportBatch batch;
  size_t bytes = 0;
  for (size_t position = 0; position < size() && bytes < limits_.batch_bytes;) {
    const Entry& entry = entries_[position];
    const std::string content =
        entry.unwritten.empty() ? read_file(directory_ / entry.name).value_or("") : entry.unwritten;
    wire::Report report;
    if (report.ParseFromString(content) && file_name(report) == entry.name) {
      bytes += content.size();
      *batch.add_reports() = std::move(report);
      ++position;
    } else {
      spdlog::warn("dropping {}, which is damaged", (directory_ / entry.name).string());
      remove(position);
      ++dropped_;
    }
  }
  return batch;
}

void Spool::acknowledge(const wire::Report& report) {
  const std::string last = file_name(report);
  while (!entries_.empty() && entries_.front().name <= last) remove(0);
}

void Spool::discard(const wire::Report& report) {
  const size_t before = size();
  acknowledge(report);
  dropped_ += before - size();
}

void Spool::remove(size_t position) {
  const Entry& entry = entries_[position];
  // A file that stays is sent again after a restart, and the collector knows it for a duplicate.
  std::error_code ignored;
  std::filesystem::remove(directory_ / entry.name, ignored);
  bytes_ -= entry.bytes;
  bytes_in_memory_ -= entry.unwritten.size();
  entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(position));
}

}  // namespace fabricscope::agent
