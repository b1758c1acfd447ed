#include "common/backup/manifest.h"

#include <fcntl.h>

#include <algorithm>
#include <memory>
#include <vector>

#include <fmt/format.h>
#include <openssl/evp.h>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::backup {
namespace {

constexpr uint64_t kManifestFormat = 1;
constexpr size_t kDigestLetters = 64;

// Takes the next line off `text` if it begins so, and returns the rest of that line.
std::optional<std::string> take_line(std::string_view& text, std::string_view start) {
  const size_t end = text.find('\n');
  if (end == std::string_view::npos || !text.starts_with(start)) return std::nullopt;
  std::string_view line = text.substr(start.size(), end - start.size());
  text.remove_prefix(end + 1);
  if (line.ends_with('\r')) line.remove_suffix(1);
  return std::string(line);
}

bool stays_within(const std::filesystem::path& name) {
  return name.is_relative() && name.has_filename() &&
         name.native().find('\0') == std::string::npos &&
         std::none_of(name.begin(), name.end(), [](auto& it) { return it == ".." || it == "."; });
}

}  // namespace

std::string Manifest::text() const {
  std::string text =
      fmt::format("# fabricscope backup {}\n# program {}\n# release {}\n# taken {}\n",
                  kManifestFormat, program, release, taken_at);
  for (const auto& [name, digest] : digests) text += fmt::format("{}  {}\n", digest, name);
  return text + fmt::format("# files {}\n", digests.size());
}

Result<Manifest> Manifest::parse(std::string_view text) {
  const auto format = parse_number<uint64_t>(take_line(text, "# fabricscope backup ").value_or(""));
  if (!format) return fail("it is not that of a fabricscope backup");
  if (*format > kManifestFormat)
    return fail("it is in format {}, of a newer release; restore it with that", *format);
  const auto program = take_line(text, "# program ");
  const auto release = take_line(text, "# release ");
  const auto taken_at = take_line(text, "# taken ");
  if (!program || !release || !taken_at) return fail("its heading is damaged");
  Manifest manifest{*program, *release, *taken_at};
  while (!text.empty() && !text.starts_with('#')) {
    const std::string line = take_line(text, "").value_or("");
    const std::string name = line.substr(std::min(line.size(), kDigestLetters + 2));
    if (!stays_within(name)) return fail("its entry {} is damaged", manifest.digests.size() + 1);
    manifest.digests[name] = line.substr(0, kDigestLetters);
  }
  if (take_line(text, "# files ") != std::to_string(manifest.digests.size()) || !text.empty())
    return fail("it is cut short or damaged");
  return manifest;
}

Result<std::string> sha256_of_file(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail("cannot read {}: {}", path.string(), errno_text());
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
  bool sound = hash && EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr) == 1;
  std::vector<unsigned char> bytes(1 << 18);
  while (const ssize_t count = ::read(file.get(), bytes.data(), bytes.size())) {
    if (count < 0) return fail("cannot read {}: {}", path.string(), errno_text());
    sound = sound && EVP_DigestUpdate(hash.get(), bytes.data(), static_cast<size_t>(count)) == 1;
  }
  if (!sound || EVP_DigestFinal_ex(hash.get(), bytes.data(), nullptr) != 1)
    return fail("OpenSSL has no SHA-256");
  bytes.resize(kDigestLetters / 2);
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace fabricscope::backup
