#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "common/base/result.h"

// Why databases fail: the words for it, and the counts.
namespace fabricscope::sqlite {

enum class Fault : uint8_t { kFull, kDamaged, kOther };
inline constexpr std::array kFaultNames = {"disk_full", "damaged", "other"};

// Counts it, and returns an error with the file, the cause and the remedy.
Error note_fault(const std::string& path, Fault fault, std::string_view detail);
// Of such an error, also once it has gained context.
Fault fault_of(const Error& error);

// So that its counts are there from the start.
void note_database(const std::string& path);
// In this process, by file name and then by fault.
std::map<std::string, std::array<uint64_t, kFaultNames.size()>> fault_counts();

}  // namespace fabricscope::sqlite
