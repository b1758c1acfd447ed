#include "analyzer/cli/remote.h"

#include <pwd.h>
#include <unistd.h>

#include <array>

#include "analyzer/cli/output.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/http/url_list.h"
#include "common/security/folder.h"

namespace fabricscope::cli {
namespace {

constexpr Duration kReplyLimit = 30s;

bool is_readable(const std::filesystem::path& path) { return ::access(path.c_str(), R_OK) == 0; }

// Empty if there is none.
std::filesystem::path usual_credentials() {
  std::vector<std::filesystem::path> folders;
  if (const char* config = ::secure_getenv("XDG_CONFIG_HOME");
      config != nullptr && *config == '/') {
    folders.push_back(std::filesystem::path(config) / "fabricscope");
  } else if (const char* home = ::secure_getenv("HOME")) {
    folders.push_back(std::filesystem::path(home) / ".config/fabricscope");
  }
  folders.emplace_back("/etc/fabricscope/credentials");
  for (const std::filesystem::path& it : folders) {
    if (is_readable(it / security::kAuthoritiesFile)) return it;
  }
  return {};
}

// A folder's tokens never go out in the clear.
Result<http::Peer> peer_at(const http::Url& url, const Remote& remote) {
  if (url.tls == false && !remote.credentials.empty())
    return fail("--{}: with credentials, the URL must begin with https://", remote.role);
  std::filesystem::path folder = remote.credentials;
  if (folder.empty() && url.tls != false) folder = usual_credentials();
  std::filesystem::path token = remote.token_file;
  if (folder.empty()) return http::Peer::at(url, {}, token);
  const auto authorities = security::read_certificates(folder / security::kAuthoritiesFile);
  FABRICSCOPE_TRY(authorities);
  for (const char* name : {security::kAdminTokenFile, security::kReadTokenFile}) {
    if (token.empty() && is_readable(folder / name)) token = folder / name;
  }
  return http::Peer::at(url, *authorities, token);
}

Result<http::Peer> peer_of(const Remote& remote) {
  const auto urls = http::parse_urls(remote.url);
  if (!urls) return fail("--{}: {}", remote.role, urls.error().message);
  // Each has incidents and a journal of its own.
  if (urls->size() > 1 && remote.role == std::string_view("analyzer"))
    return fail("--analyzer takes one URL");
  auto peer = peer_at(urls->front(), remote);
  FABRICSCOPE_TRY(peer);
  peer->others.assign(urls->begin() + 1, urls->end());
  for (http::Url& it : peer->others) it.tls = peer->url.tls;
  return peer;
}

template <class Call>
int call_remote(const Remote& remote, Call call) {
  const auto peer = peer_of(remote);
  if (!peer) return complain(kExitBadInput, peer.error().message);
  const http::CallResult called = call(*peer);
  if (called) return 0;
  const auto& [status, message, retry_after] = called.error();
  if (status == 401 || status == 403)
    return complain(kExitFailure, message + "; see --credentials and --token-file");
  if (status == 0 || message.starts_with("there is no route")) {
    const std::string text =
        fmt::format("cannot ask the {} at {}: {}", remote.role, peer->text(), message);
    // One that has its remedy comes from a daemon that is there.
    if (message.find("TLS") != std::string::npos || message.starts_with("its certificate"))
      return complain(kExitFailure, text);
    return complain(kExitFailure,
                    fmt::format("{0}; start fabricscope-{1}, or say where it is with --{1}", text,
                                remote.role));
  }
  return complain(status < 500 ? kExitBadInput : kExitFailure, message);
}

}  // namespace

Remote analyzer_of(const Arguments& arguments) {
  return {"analyzer", arguments.analyzer, arguments.token_file, arguments.credentials};
}

Remote collector_of(const Arguments& arguments) {
  return {"collector", arguments.collector, arguments.token_file, arguments.credentials};
}

std::string operator_name(const Arguments& arguments) {
  if (!arguments.recovery.by.empty()) return printable(arguments.recovery.by);
  if (const char* name = ::secure_getenv("SUDO_USER")) return printable(name);
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwuid_r(::getuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? printable(entry.pw_name) : fmt::format("uid {}", ::getuid());
}

Result<http::Peer> Remote::peer() const { return peer_of(*this); }

int Remote::explain(const http::CallError& error) const {
  return call_remote(*this,
                     [&](const http::Peer&) { return http::CallResult(tl::unexpect, error); });
}

int Remote::get(const std::string& target, google::protobuf::Message& reply) const {
  return call_remote(*this, [&](const http::Peer& peer) {
    return http::get_now(peer, target, reply, kReplyLimit);
  });
}

int Remote::post(const std::string& target, const google::protobuf::Message& body,
                 google::protobuf::Message& reply, Duration hold) const {
  return call_remote(*this, [&](const http::Peer& peer) {
    return http::post_now(peer, target, body, reply, hold + kReplyLimit);
  });
}

}  // namespace fabricscope::cli
