// Whether the agent may lock the memory that its queue pairs need.
#include "agent/doctor/checks.h"
#include "common/base/text.h"

namespace fabricscope::agent::doctor {
namespace {

// The buffers that the verbs transport registers, in whole pages: 56 or 60 KiB as they fall.
constexpr uint64_t kBufferBytesPerNic = 60 << 10;
// An allowance for a driver's own queues, where they could not be measured.
constexpr uint64_t kAmpleBytesPerNic = 1 << 20;

std::string format_size(uint64_t bytes) {
  constexpr uint64_t kMebibyte = 1 << 20;
  return bytes != 0 && bytes % kMebibyte == 0 ? format_count(bytes / kMebibyte) + " MiB"
                                              : format_count(bytes >> 10) + " KiB";
}

}  // namespace

Findings check_memory_lock(const Facts& facts) {
  const auto nics = static_cast<uint64_t>(std::ranges::count_if(facts.nics, uses_verbs));
  if (nics == 0) return {without_verbs(facts)};
  const Account& account = facts.account;
  const std::string who = account.pid ? fmt::format("the agent (pid {})", *account.pid)
                                      : "no agent is running; this shell";
  const auto opened =
      std::ranges::count_if(facts.opened, [](const auto& it) { return it.second.has_value(); });
  const bool is_measured = std::cmp_equal(opened, nics) && facts.pinned_bytes > 0;
  const uint64_t needed = is_measured ? facts.pinned_bytes : nics * kBufferBytesPerNic;
  const std::string need = fmt::format("verbs needs {}{} for {}", is_measured ? "" : "about ",
                                       format_size(needed), count_of(nics, "NIC"));
  if (account.locks_any_amount) return {ok(fmt::format("{} may lock any amount; {}", who, need))};
  if (!account.lockable_bytes)
    return {skipped(who + " has a limit that cannot be read", kRunAsRoot)};

  const uint64_t limit = *account.lockable_bytes;
  const std::string seen = fmt::format("{} may lock {}; {}", who, format_size(limit), need);
  constexpr const char* kRaise =
      "set LimitMEMLOCK=256M under [Service] with `systemctl edit fabricscope-agent`, and restart "
      "it; in a shell, `ulimit -l 262144`";
  if (limit < needed) return {failed(seen, kRaise)};
  if (!is_measured && limit < nics * kAmpleBytesPerNic)
    return {warning(seen + ", and more for the driver's queues", kRaise)};
  return {ok(seen)};
}

}  // namespace fabricscope::agent::doctor
