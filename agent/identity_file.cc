#include "agent/identity_file.h"

#include "common/base/files.h"
#include "common/fabric/naming.h"
#include "common/security/folder.h"

namespace fabricscope::agent {

Result<std::optional<IdentityFile>> IdentityFile::read(const std::filesystem::path& data_dir,
                                                       const std::string& name) {
  const std::filesystem::path path = path_in(data_dir);
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) return std::nullopt;
  const auto key = security::read_key(path);
  FABRICSCOPE_TRY(key);
  IdentityFile file{*key};
  const auto all = security::read_certificates(path);
  // A host that was cloned from another must not share its key.
  if (all && stem_of_name(all->front().name()) != stem_of_name(name)) return std::nullopt;
  if (all && all->front().is_for(*key) && all->front().name() == name)
    file.certificate = all->front();
  return file;
}

Result<> IdentityFile::write(const std::filesystem::path& data_dir) const {
  return write_file(path_in(data_dir), key.private_pem() + (certificate ? certificate->pem() : ""),
                    Durability::kFlushed);
}

}  // namespace fabricscope::agent
