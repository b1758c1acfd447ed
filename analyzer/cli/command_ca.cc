// `fabricscope ca`: makes and renews a folder of credentials. It needs no daemon.
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include <climits>

#include "analyzer/cli/ask.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/daemon/settings.h"
#include "common/formats/time_text.h"
#include "common/security/folder.h"
#include "common/security/tokens.h"
#include "proto/fleet.pb.h"

namespace fabricscope::cli {
namespace {

constexpr Duration kAuthorityLife = 20 * 365 * 24h;
constexpr const char* kServerLife = "825d";  // the most that Apple's clients take

// Files take the folder's owner, and its group may read the secrets if it is handed down.
class CredentialWriter {
 public:
  explicit CredentialWriter(std::filesystem::path folder) : folder_(std::move(folder)) {}

  Result<> write(const std::filesystem::path& name, const std::string& content) {
    const std::filesystem::path path = folder_ / name;
    std::error_code error;
    std::filesystem::create_directories(path.parent_path(), error);
    struct stat folder {};
    if (error || ::stat(folder_.c_str(), &folder) != 0)
      return fail("cannot make {}: {}", folder_.string(), error ? error.message() : errno_text());
    FABRICSCOPE_TRY(write_file(path, content, Durability::kFlushed));
    const mode_t secret = (folder.st_mode & S_ISGID) != 0 ? 0640 : 0600;
    if (::chmod(path.c_str(), path.extension() == ".crt" ? 0644 : secret) != 0 ||
        (::geteuid() == 0 && ::chown(path.c_str(), folder.st_uid, folder.st_gid) != 0))
      return fail("cannot set who may read {}: {}", path.string(), errno_text());
    files.add_written(printable(path.string()));
    return {};
  }

  api::CredentialFiles files;

 private:
  std::filesystem::path folder_;
};

bool is_server_name(const std::string& name) {
  constexpr size_t kLongestHostName = 253;
  return IpAddress::parse(name) || (!name.empty() && name.size() <= kLongestHostName &&
                                    std::ranges::all_of(name, [](unsigned char c) {
                                      return std::isalnum(c) != 0 || c == '-' || c == '.' ||
                                             c == '_';
                                    }));
}

// The given ones, and those by which this host knows itself.
Result<std::vector<std::string>> server_names(std::vector<std::string> names) {
  for (const std::string& it : names) {
    if (!is_server_name(it)) return fail("--server: '{}' is not a host name or an address", it);
  }
  std::array<char, HOST_NAME_MAX + 1> own{};
  ::gethostname(own.data(), own.size() - 1);
  if (names.empty() && is_server_name(own.data())) names.emplace_back(own.data());
  names.insert(names.end(), {"localhost", "127.0.0.1", "::1"});
  std::vector<std::string> unique;
  for (const std::string& it : names) {
    if (std::ranges::count(unique, it) == 0) unique.push_back(it);
  }
  return unique;
}

Result<Duration> length_of(const std::string& text) {
  auto length = parse_duration(text);
  if (!length) return fail("--for: {}", length.error().message);
  if (*length == Duration()) return fail("--for: it must be longer than nothing");
  return length;
}

struct ServerTerms {
  std::vector<std::string> names;
  Duration life;
};

Result<ServerTerms> server_terms(const CaArguments& arguments, std::vector<std::string> names) {
  names.insert(names.end(), arguments.servers.begin(), arguments.servers.end());
  const auto all = server_names(std::move(names));
  FABRICSCOPE_TRY(all);
  const auto life = length_of(arguments.length.empty() ? kServerLife : arguments.length);
  FABRICSCOPE_TRY(life);
  return ServerTerms{*all, *life};
}

Result<> write_server(const security::Identity& authority, const ServerTerms& terms,
                      CredentialWriter& writer) {
  const auto key = security::Key::make();
  FABRICSCOPE_TRY(key);
  const auto certificate = security::issue(authority, *key, security::Purpose::kServer, terms.names,
                                           wall_time(), terms.life);
  FABRICSCOPE_TRY(certificate);
  writer.files.mutable_server_names()->Assign(terms.names.begin(), terms.names.end());
  *writer.files.mutable_until() = to_timestamp(certificate->not_after());
  FABRICSCOPE_TRY(writer.write(security::kServerKeyFile, key->private_pem()));
  return writer.write(security::kServerCertificateFile, certificate->pem());
}

Result<> write_all(const ServerTerms& terms, CredentialWriter& writer) {
  using namespace security;
  const auto authority = make_authority(wall_time(), kAuthorityLife);
  FABRICSCOPE_TRY(authority);
  FABRICSCOPE_TRY(write_server(*authority, terms, writer));
  for (const auto& [name, copy] :
       {std::pair(kAdminTokenFile, ""), std::pair(kReadTokenFile, "reader"),
        std::pair(kEnrolTokenFile, "agent")}) {
    const auto token = Token::make();
    FABRICSCOPE_TRY(token);
    FABRICSCOPE_TRY(writer.write(name, token->line()));
    const std::filesystem::path folder = copy;
    if (folder.empty()) continue;
    FABRICSCOPE_TRY(writer.write(folder / kAuthoritiesFile, authority->certificate.pem()));
    FABRICSCOPE_TRY(writer.write(folder / name, token->line()));
  }
  // Last, so that a run which fails on the way can be made again.
  FABRICSCOPE_TRY(writer.write(kAuthorityKeyFile, authority->key.private_pem()));
  return writer.write(kAuthoritiesFile, authority->certificate.pem());
}

std::string server_text(const api::CredentialFiles& files) {
  const auto& names = files.server_names();
  return wrap(fmt::format("The servers' certificate is good until {}, for {}.",
                          format_time(from_timestamp(files.until())),
                          list_of({names.begin(), names.end()}, names.size())),
              "");
}

}  // namespace

int run_ca_init(const Arguments& arguments) {
  const std::filesystem::path folder = arguments.ca.folder;
  if (std::error_code error; std::filesystem::exists(folder / security::kAuthorityKeyFile, error) ||
                             std::filesystem::exists(folder / security::kAuthoritiesFile, error)) {
    return complain(
        kExitBadInput,
        fmt::format("{} has an authority already, and every agent would have to be given "
                    "a new one; see `fabricscope ca renew`",
                    folder.string()));
  }
  const auto terms = server_terms(arguments.ca, {});
  if (!terms) return complain(kExitBadInput, terms.error().message);
  CredentialWriter writer(folder);
  if (const auto written = write_all(*terms, writer); !written)
    return complain(kExitFailure, written.error().message);
  Table next({"", ""});
  next.add({"Collector and analyzer", "set credentials_dir: " + absolute(folder).string()});
  next.add({"Each agent", fmt::format("copy the files in {}, and set credentials_dir to the copy",
                                      (folder / "agent").string())});
  next.add({"Each person", fmt::format("copy the files in {} to ~/.config/fabricscope",
                                       (folder / "reader").string())});
  return print_answer(arguments.json ? http::to_json(writer.files)
                                     : server_text(writer.files) + "\nNext\n" + next.text("  "));
}

int run_ca_renew(const Arguments& arguments) {
  const std::filesystem::path folder = arguments.ca.folder;
  const auto authority = security::read_authority(folder);
  if (!authority) return complain(kExitBadInput, authority.error().message);
  const auto last = security::read_certificates(folder / security::kServerCertificateFile);
  const auto terms =
      server_terms(arguments.ca, last ? last->front().names() : std::vector<std::string>());
  if (!terms) return complain(kExitBadInput, terms.error().message);
  CredentialWriter writer(folder);
  if (const auto written = write_server(*authority, *terms, writer); !written)
    return complain(kExitFailure, written.error().message);
  return print_answer(arguments.json
                          ? http::to_json(writer.files)
                          : server_text(writer.files) +
                                "Daemons that use this folder take it up by themselves.\n");
}

int run_ca_token(const Arguments& arguments) {
  const CaArguments& own = arguments.ca;
  const std::filesystem::path folder = own.folder;
  if (const auto known = security::read_certificates(folder / security::kServerCertificateFile);
      !known)
    return complain(kExitBadInput, known.error().message + "; name the servers' folder");
  if (!std::ranges::all_of(own.name, [](unsigned char c) { return c > ' '; }) ||
      printable(own.name) != own.name)
    return complain(kExitBadInput, "--name must be one word");
  auto token = security::Token::make();
  if (!token) return complain(kExitFailure, token.error().message);
  token->name = own.name;
  if (!own.length.empty()) {
    const auto length = length_of(own.length);
    if (!length) return complain(kExitBadInput, length.error().message);
    token->until = wall_time() + *length;
  }
  const std::string file = own.role + ".token";
  std::error_code error;
  auto lines = std::filesystem::exists(folder / file, error) ? read_file(folder / file) : "";
  if (!lines) return complain(kExitFailure, lines.error().message);
  if (!lines->empty() && !lines->ends_with('\n')) *lines += '\n';
  CredentialWriter writer(folder);
  if (const auto written = writer.write(file, *lines + token->line()); !written)
    return complain(kExitFailure, written.error().message);
  writer.files.set_token(token->secret);
  if (token->until) *writer.files.mutable_until() = to_timestamp(*token->until);
  return print_answer(arguments.json ? http::to_json(writer.files) : token->secret + "\n");
}

}  // namespace fabricscope::cli
