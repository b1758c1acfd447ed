#pragma once

#include <filesystem>
#include <optional>

#include "common/security/pki.h"

namespace fabricscope::agent {

// The agent's key, which never leaves its host, and its certificate once it has enrolled.
struct IdentityFile {
  static std::filesystem::path path_in(const std::filesystem::path& data_dir) {
    return data_dir / "identity.pem";
  }
  // Nothing if there is no such file. A certificate for another name or key is left out.
  static Result<std::optional<IdentityFile>> read(const std::filesystem::path& data_dir,
                                                  const std::string& name);
  Result<> write(const std::filesystem::path& data_dir) const;

  std::optional<security::Identity> identity() const {
    return certificate ? std::optional(security::Identity{*certificate, key}) : std::nullopt;
  }

  security::Key key;
  std::optional<security::Certificate> certificate;
};

}  // namespace fabricscope::agent
