#pragma once

#include <array>
#include <filesystem>

#include "common/security/pki.h"

// A folder of credentials, as `fabricscope ca init` lays it out. Errors name the file.
namespace fabricscope::security {

inline constexpr const char* kAuthoritiesFile = "ca.crt";
inline constexpr const char* kAuthorityKeyFile = "ca.key";
inline constexpr const char* kServerCertificateFile = "server.crt";
inline constexpr const char* kServerKeyFile = "server.key";
inline constexpr const char* kAdminTokenFile = "admin.token";
inline constexpr const char* kReadTokenFile = "read.token";
inline constexpr const char* kEnrolTokenFile = "enrol.token";
inline constexpr std::array kCredentialFiles = {
    kAuthoritiesFile, kAuthorityKeyFile, kServerCertificateFile, kServerKeyFile,
    kAdminTokenFile,  kReadTokenFile,    kEnrolTokenFile};

Result<std::vector<Certificate>> read_certificates(const std::filesystem::path& path);
Result<Key> read_key(const std::filesystem::path& path);
// The one among the folder's authorities that it has the key of.
Result<Identity> read_authority(const std::filesystem::path& folder);

}  // namespace fabricscope::security
