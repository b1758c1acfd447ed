#include "agent/delivery/sealed_file.h"

#include <boost/crc.hpp>

namespace fabricscope::agent {
namespace {

// The field's tag, then one byte for its length, then a CRC-32, then the note.
constexpr std::string_view kSealTag = "\xfa\x7f";
constexpr size_t kChecksumBytes = 4;
constexpr size_t kNoteOffset = kSealTag.size() + 1 + kChecksumBytes;

std::string checksum_of(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  std::string sum;
  for (size_t at = 0; at < kChecksumBytes; ++at) sum += static_cast<char>(crc.checksum() >> 8 * at);
  return sum;
}

}  // namespace

std::string seal(const wire::FileNote& note, std::string_view message) {
  std::string checked = note.SerializeAsString();
  const auto length = static_cast<char>(kChecksumBytes + checked.size());
  checked += message;
  // The length is checked too, since it says where the message begins.
  return std::string(kSealTag) + length + checksum_of(length + checked) + checked;
}

std::optional<Unsealed> unseal(std::string_view file) {
  if (file.size() < kNoteOffset || !file.starts_with(kSealTag)) return std::nullopt;
  const char length = file[kSealTag.size()];
  const size_t note_bytes = static_cast<uint8_t>(length) - kChecksumBytes;
  const std::string checked(file.substr(kNoteOffset));
  Unsealed opened;
  if (file.substr(kSealTag.size() + 1, kChecksumBytes) != checksum_of(length + checked) ||
      note_bytes > checked.size() || !opened.note.ParseFromString(checked.substr(0, note_bytes))) {
    return std::nullopt;
  }
  opened.message = file.substr(kNoteOffset + note_bytes);
  return opened;
}

}  // namespace fabricscope::agent
