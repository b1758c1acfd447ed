#include "common/jobs/nccl_log.h"

#include <utility>

#include "common/base/text.h"
#include "common/jobs/log_text.h"

namespace fabricscope::jobs {
namespace nccl_log {
namespace {

using log_text::after;
using log_text::ending;
using log_text::has;
using log_text::until;
using Event = NcclMessage::Event;

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kMarkSize = std::string_view("NCCL INFO ").size();
constexpr size_t kMostProcesses = 1 << 18;
constexpr size_t kMostInList = 64;     // of devices, addresses, or messages in a line
constexpr size_t kLongestText = 2048;  // NCCL's buffer for its list of devices
constexpr size_t kLongestQuote = 160;

template <class T = uint32_t>
std::optional<T> number_after(std::string_view text, std::string_view mark) {
  return parse_number<T>(until(after(text, mark), " ,()]>"));
}

size_t find_mark(std::string_view line) {
  for (size_t at = line.find("NCCL "); at != kNowhere; at = line.find("NCCL ", at + 1)) {
    const std::string_view level = line.substr(at + 5, 5);
    if (level == "INFO " || level == "WARN ") return at;
  }
  return kNowhere;
}

// The first "2025-01-31 12:00:00" or "2025-01-31T12:00:00".
std::optional<std::chrono::seconds> time_in(std::string_view text) {
  for (size_t at = text.find('-', 4); at != kNowhere; at = text.find('-', at + 1)) {
    const std::string_view it = text.substr(at - 4, 19);
    if (it.size() < 19 || it[7] != '-' || it[13] != ':' || it[16] != ':') continue;
    const auto field = [it](size_t from, size_t size = 2) {
      return parse_number<uint16_t>(it.substr(from, size)).value_or(0);
    };
    const auto date = std::chrono::year(field(0, 4)) / field(5) / field(8);
    if (!date.ok()) continue;
    return std::chrono::sys_days(date).time_since_epoch() +
           std::chrono::seconds(field(11) * 3600 + field(14) * 60 + field(17));
  }
  return std::nullopt;
}

// Of "ib0:10.0.0.1<0>" or "ib0:fe80::1%ib0<0>".
std::string interface_address(std::string_view word) {
  return has(word, "<") ? std::string(until(after(word, ":"), "%<")) : "";
}

Event bootstrap(std::string_view text) {
  NcclBootstrap result;
  for (; !text.empty() && result.addresses.size() < kMostInList; text = after(text, " ")) {
    std::string address = interface_address(until(text));
    if (!address.empty()) result.addresses.push_back(std::move(address));
  }
  return result;
}

// " [0]mlx5_0:1/IB [1]={[1] mlx5_1:1/RoCE, [2] mlx5_2:1/RoCE} [RO]; OOB eth0:10.0.0.1<0>"
Event devices(std::string_view text) {
  if (!has(text, "OOB ")) return {};  // a list that was cut would look like missing devices
  NcclDevices result{{}, interface_address(until(after(text, "OOB ")))};
  bool merging = false;
  for (text = text.substr(0, text.find(';')); !text.empty(); text = after(text, " ")) {
    const std::string_view word = until(text);
    if (word.ends_with(']') && has(word, "={")) {
      result.ports.emplace_back();
      merging = true;
    } else if (has(word, "/")) {
      if (!merging) result.ports.emplace_back();
      std::string& port = result.ports.back();
      port += port.empty() ? "" : "+";
      port += until(has(word, "]") ? after(word, "]") : word, "/");
      merging = merging && !word.ends_with('}');
    }
    if (result.ports.size() > kMostInList) return {};
  }
  return result;
}

Event identity(std::string_view text) {
  const auto rank = number_after(text, " rank ");
  const auto ranks = number_after(text, has(text, " nRanks ") ? " nRanks " : " nranks ");
  if (!rank || !ranks || *rank >= *ranks) return {};
  return NcclIdentity{*rank, *ranks, number_after(text, " nNodes ").value_or(0),
                      std::string(until(after(text, " commId "))), has(text, "Init COMPLETE")};
}

Event connection(std::string_view text, bool whole) {
  const std::string_view route = after(text, " via NET/");
  const auto device = parse_number<uint32_t>(until(after(route, "/"), "/( "));
  const bool gpu_direct = has(route, "/GDRDMA");
  if (!device || (!whole && !gpu_direct)) return {};
  return NcclConnection{std::string(until(route, "/")), *device, has(text, "[send]"), gpu_direct};
}

Event call(std::string_view text) {
  const std::string_view count = until(after(text, ": opCount "));
  NcclCall result;
  std::from_chars(count.data(), count.data() + count.size(), result.count, 16);
  return result;
}

Event completion_error(std::string_view text, const std::string& host) {
  const std::string_view named = until(after(text, " with status="));
  auto status = has(named, "(") ? number_after(named, "(") : parse_number<uint32_t>(named);
  if (!status) status = number_after(text, " with error ");
  if (!status || *status == 0) return {};
  const auto field = [text](std::string_view mark) { return until(after(text, mark), " '\"\\"); };
  const std::string_view peer = field(" from peer ");
  return CompletionError{
      .host = host,
      .hca = std::string(field(" hca ")),
      .local_gid = std::string(field(" localGid ")),
      .remote_gid = std::string(field(has(text, " remoteGids") ? " remoteGids" : " remoteGid ")),
      .peer = std::string(until(peer, "%<")),
      .peer_port = number_after<uint16_t>(peer, "<").value_or(0),
      .status = *status,
      .vendor_error = number_after(text, has(text, "vendor_err=") ? "vendor_err=" : "vendor err ")};
}

Event async_event(std::string_view text) {
  const std::string_view port = until(trim(after(text, ":")));
  return NcclAsyncEvent{std::string(has(port, ":") ? port : ""),
                        std::string(until(after(after(text, " event"), ": "), "(")),
                        has(text, "async fatal event")};
}

std::string_view without_last_word(std::string_view text) {
  return text.substr(0, text.rfind(' ') + 1);
}

Event warning(std::string_view text, bool whole, const std::string& host) {
  if (has(text, "Got completion ")) {
    Event error = completion_error(whole ? text : without_last_word(text), host);
    if (std::holds_alternative<CompletionError>(error)) return error;
  }
  if (text.starts_with("NET/") && has(text, " async ")) return async_event(text);
  return NcclWarning{std::string(trim(text.substr(0, kLongestQuote)))};
}

Event information(std::string_view text, bool whole) {
  if (has(text, " via NET/")) return connection(text, whole);
  if (text.starts_with("Bootstrap") && has(text, ": Using")) return bootstrap(after(text, "Using"));
  if (text.starts_with("NET/IB : Using")) return devices(after(text, "Using"));
  if (text.starts_with("Using network ") && whole) {
    return NcclNetwork{std::string(trim(until(after(text, "network "), "")))};
  }
  if (has(text, ": opCount ")) return call(text);
  if (has(text, " - Init ") || (whole && has(text, " nNodes "))) return identity(text);
  return {};
}

// PyTorch's own timeouts, and the last error of NCCL as it and nccl-tests quote it.
NcclMessage quoted(std::string_view line, bool whole) {
  NcclMessage message;
  const std::string_view work = after(line, "Watchdog caught collective operation timeout: Work");
  if (has(work, "OpType=")) {
    message.event = WatchdogTimeout{number_after(line, "[rank"),
                                    std::string(until(after(work, "OpType="), ",) ")),
                                    number_after<uint64_t>(work, "SeqNum=").value_or(0)};
  } else if (has(line, ": Got completion ")) {
    const size_t end = line.find(": Test NCCL failure");
    if (end != kNowhere) message.host = ending(line.substr(0, end), log_text::is_host_char);
    message.event = completion_error(whole ? line : without_last_word(line), message.host);
  }
  return message;
}

}  // namespace
}  // namespace nccl_log

bool NcclLogParser::worth_parsing(std::string_view text) {
  using log_text::has;
  if (text.starts_with('\x80')) return false;  // a pickle
  return has(text, "NCCL INFO ") || has(text, "NCCL WARN ") || has(text, ": Got completion ") ||
         has(text, "Watchdog caught collective");
}

// `before` ends in "host:pid:tid [device] ", and for a warning "file:line ". Returns where that
// starts, and leaves the host empty if it cannot be told.
size_t NcclLogParser::read_origin(std::string_view before, bool follows_message,
                                  NcclMessage& message) {
  std::string_view rest = before.substr(0, before.rfind(" ["));
  std::string_view pid;
  for (int field = 0; field < 2; ++field) {
    pid = log_text::ending(rest, log_text::is_digit);
    rest.remove_suffix(pid.size());
    if (pid.empty() || !rest.ends_with(':')) return before.size();
    rest.remove_suffix(1);
  }
  const std::string_view word = log_text::ending(rest, log_text::is_host_char);
  const size_t start = rest.size() - word.size();
  const std::string process(before.substr(start, word.size() + 1 + pid.size()));
  message.pid = parse_number<uint32_t>(pid).value_or(0);
  message.time = nccl_log::time_in(rest);
  // Unless the line starts with it, the word may begin with the end of something else.
  for (size_t skip = 0; skip < (start == 0 ? 1 : word.size()); ++skip) {
    if (!processes_.contains(process.substr(skip))) continue;
    message.host = word.substr(skip);
    return start + skip;
  }
  if (!follows_message) {
    message.host = word;
    if (processes_.size() < nccl_log::kMostProcesses) processes_.insert(process);
  }
  return start;
}

std::vector<NcclMessage> NcclLogParser::parse(std::string_view line, bool whole) {
  std::vector<NcclMessage> messages;
  size_t mark = nccl_log::find_mark(line);
  if (mark == std::string_view::npos) {
    NcclMessage message = nccl_log::quoted(line, whole);
    if (message.event.index() != 0) messages.push_back(std::move(message));
    return messages;
  }
  NcclMessage next;
  read_origin(line.substr(0, mark), false, next);
  for (size_t count = 0; mark != std::string_view::npos && count < nccl_log::kMostInList; ++count) {
    NcclMessage message = std::exchange(next, {});
    const bool warns = line[mark + 5] == 'W';
    line.remove_prefix(mark + nccl_log::kMarkSize);
    mark = nccl_log::find_mark(line);
    const bool last = mark == std::string_view::npos;
    const size_t end = last ? line.size() : read_origin(line.substr(0, mark), true, next);
    const std::string_view text = line.substr(0, std::min(end, nccl_log::kLongestText));
    message.event = warns ? nccl_log::warning(text, whole && last, message.host)
                          : nccl_log::information(text, whole && last);
    if (!message.host.empty() || std::holds_alternative<CompletionError>(message.event)) {
      messages.push_back(std::move(message));
    }
  }
  return messages;
}

}  // namespace fabricscope::jobs
