#include "common/security/folder.h"

#include "common/base/files.h"

namespace fabricscope::security {
namespace {

template <class Parse>
auto read_pem(const std::filesystem::path& path, Parse parse) -> decltype(parse("")) {
  const auto text = read_file(path, 1 << 20);
  FABRICSCOPE_TRY(text);
  auto parsed = parse(*text);
  if (!parsed) return fail("{}: {}", path.string(), parsed.error().message);
  return parsed;
}

}  // namespace

Result<std::vector<Certificate>> read_certificates(const std::filesystem::path& path) {
  return read_pem(path, Certificate::parse_all);
}

Result<Key> read_key(const std::filesystem::path& path) { return read_pem(path, Key::parse); }

Result<Identity> read_authority(const std::filesystem::path& folder) {
  const auto authorities = read_certificates(folder / kAuthoritiesFile);
  FABRICSCOPE_TRY(authorities);
  const auto key = read_key(folder / kAuthorityKeyFile);
  FABRICSCOPE_TRY(key);
  for (const Certificate& it : *authorities) {
    if (it.is_for(*key)) return Identity{it, *key};
  }
  return fail("{} is not the key of a certificate in {}", (folder / kAuthorityKeyFile).string(),
              kAuthoritiesFile);
}

}  // namespace fabricscope::security
