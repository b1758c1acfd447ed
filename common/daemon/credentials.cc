#include "common/daemon/credentials.h"

#include "common/base/text.h"
#include "common/base/trusted_time.h"
#include "common/security/folder.h"

namespace fabricscope {
namespace {

bool is_there(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(path, error) || error;
}

Result<> add_tokens(const std::filesystem::path& path, security::Tokens& tokens) {
  return security::read_tokens(path).map(
      [&](const security::Tokens& read) { tokens.insert(tokens.end(), read.begin(), read.end()); });
}

// A gate with no admin token and no TLS would be open.
Result<> add_admin_tokens(const std::filesystem::path& path, http::Gate& gate) {
  FABRICSCOPE_TRY(security::read_token(path));
  return add_tokens(path, gate.admin_tokens);
}

void add_to_digest(const std::vector<security::Certificate>& certificates, uint64_t& digest) {
  for (const security::Certificate& it : certificates) digest = 31 * digest + stable_hash(it.pem());
}

Result<> load_server(const Program& program, const std::filesystem::path& folder,
                     Credentials& loaded) {
  using namespace security;
  const auto chain = read_certificates(folder / kServerCertificateFile);
  FABRICSCOPE_TRY(chain);
  const auto key = read_key(folder / kServerKeyFile);
  FABRICSCOPE_TRY(key);
  if (!chain->front().is_for(*key)) {
    return fail("{} is not the key of {}", (folder / kServerKeyFile).string(),
                kServerCertificateFile);
  }
  const Time until = chain->front().not_after();
  if (until <= lenient_time()) {
    return fail("{} expired at {}; run `fabricscope ca renew {}`",
                (folder / kServerCertificateFile).string(), format_time(until), folder.string());
  }
  loaded.certificate_until = until;
  add_to_digest(*chain, loaded.certificates_digest);

  http::Gate& gate = loaded.gate;
  FABRICSCOPE_TRY(add_admin_tokens(folder / kAdminTokenFile, gate));
  if (is_there(folder / kReadTokenFile))
    FABRICSCOPE_TRY(add_tokens(folder / kReadTokenFile, gate.read_tokens));
  const bool signs = program.part == Program::Part::kCollector;
  if (signs && is_there(folder / kEnrolTokenFile))
    FABRICSCOPE_TRY(add_tokens(folder / kEnrolTokenFile, gate.enrolment_tokens));
  if (signs)
    FABRICSCOPE_TRY(read_authority(folder).map([&](const Identity& it) { loaded.authority = it; }));
  return TlsContext::for_server(*chain, *key,
                                signs ? loaded.authorities : std::vector<Certificate>())
      .map([&](const TlsContext& it) { gate.tls = it; });
}

Result<> load_client(const Program& program, const DaemonSettings& settings, Credentials& loaded) {
  const std::filesystem::path& folder = settings.credentials_dir;
  const bool is_agent = program.part == Program::Part::kAgent;
  std::filesystem::path token = settings.collector_token_file;
  if (!folder.empty()) {
    if (settings.collector.tls == false)
      return fail("with a credentials_dir, the collector's URL must begin with https://");
    const auto own = folder / (is_agent ? security::kEnrolTokenFile : security::kAdminTokenFile);
    const auto held = security::read_tokens(own);
    if (token.empty() && is_there(own) && !(held && held->empty())) token = own;
  }
  const auto peer = http::Peer::at(settings.collector, loaded.authorities, token);
  FABRICSCOPE_TRY(peer);
  loaded.collector = *peer;
  loaded.collector.others = settings.other_collectors;
  for (http::Url& it : loaded.collector.others) it.tls = peer->url.tls;
  return {};
}

}  // namespace

Result<Credentials> Credentials::load(const Program& program, const DaemonSettings& settings) {
  Credentials loaded;
  if (!settings.token_file.empty())
    FABRICSCOPE_TRY(add_admin_tokens(settings.token_file, loaded.gate));
  if (const std::filesystem::path& folder = settings.credentials_dir; !folder.empty()) {
    auto authorities = security::read_certificates(folder / security::kAuthoritiesFile);
    if (!authorities) {
      const bool is_denied =
          ::access((folder / security::kAuthoritiesFile).c_str(), R_OK) != 0 && errno == EACCES;
      return fail("{}; {}", authorities.error().message,
                  is_denied ? "let the daemon's user read it"
                            : "`fabricscope ca init` makes the credentials");
    }
    loaded.authorities = std::move(*authorities);
    add_to_digest(loaded.authorities, loaded.certificates_digest);
    if (program.part != Program::Part::kAgent)
      FABRICSCOPE_TRY(load_server(program, folder, loaded));
  }
  if (program.part != Program::Part::kCollector)
    FABRICSCOPE_TRY(load_client(program, settings, loaded));
  return loaded;
}

void Credentials::replace_with(Credentials fresh) {
  if (fresh.certificates_digest == certificates_digest) {
    fresh.gate.tls = gate.tls;
    fresh.collector.tls = collector.tls;
  }
  *this = std::move(fresh);
}

std::optional<std::string> Credentials::expiry_warning(Time now) const {
  if (!certificate_until || *certificate_until - now > 30 * 24h) return std::nullopt;
  return fmt::format("The server's certificate expires at {}; run `fabricscope ca renew`.",
                     format_time(*certificate_until));
}

void describe_expiry(Time certificate_until, Scrape& scrape) {
  scrape.gauge("certificate_expiry_timestamp_seconds", "When this daemon's certificate ends.",
               to_seconds(certificate_until.time_since_epoch()));
}

uint64_t digest_of_credentials(const DaemonSettings& settings) {
  std::vector paths = {settings.token_file, settings.collector_token_file};
  for (const char* name : security::kCredentialFiles) {
    if (!settings.credentials_dir.empty()) paths.push_back(settings.credentials_dir / name);
  }
  uint64_t digest = 0;
  for (const std::filesystem::path& path : paths) digest = 31 * digest + digest_of_file(path);
  return digest;
}

}  // namespace fabricscope
