// Whether this host and the collector trust each other, and will go on doing so.
#include <unistd.h>

#include <openssl/x509_vfy.h>

#include "agent/doctor/checks.h"
#include "common/base/text.h"
#include "common/security/folder.h"

namespace fabricscope::agent::doctor {
namespace {

// When the collector itself begins to warn.
constexpr Duration kExpiryNotice = 30 * 24h;
constexpr const char* kFetchToken =
    "copy agent/enrol.token from the collector's credentials, or put there what `fabricscope ca "
    "token DIR enrol` prints";

std::string fetch_authorities(const Facts& facts) {
  return fmt::format("copy the files of agent/, from the collector's credentials, into {}",
                     facts.config.daemon.credentials_dir.empty()
                         ? "a folder, and set `credentials_dir`"
                         : facts.config.daemon.credentials_dir.string());
}

std::string forget_host(const Facts& facts) {
  return fmt::format("`fabricscope agents forget {}`", shell_word(facts.config.name));
}

// Returns whether the agent's user, and so the doctor, can read every file that is there.
bool judge_files(const Facts& facts, Findings& findings) {
  using std::filesystem::perms;
  const Account& account = facts.account;
  const std::filesystem::path& folder = facts.config.daemon.credentials_dir;
  const std::filesystem::path token = folder / security::kEnrolTokenFile;
  const std::filesystem::path key = IdentityFile::path_in(facts.config.daemon.data_dir);
  bool is_readable = true;
  for (const std::filesystem::path& path : {folder / security::kAuthoritiesFile, token, key}) {
    if (account.access(path, R_OK) != EACCES) continue;
    is_readable = false;
    findings.push_back(
        account.can_be_tried()
            ? failed(fmt::format("{} may not read {}", account.user, path.string()),
                     fmt::format("`chown {0} {1} && chmod u+r {1}`, and let that user into the "
                                 "folders above it",
                                 shell_word(account.user), shell_word(path)))
            : skipped("this user may not read " + path.string(), kRunAsRoot));
  }
  const auto allows = [](const std::filesystem::path& path, perms which) {
    std::error_code error;
    const perms given = std::filesystem::status(path, error).permissions();
    return !error && (given & which) != perms::none;
  };
  if (allows(key, perms::group_all | perms::others_all)) {
    findings.push_back(failed(fmt::format("the key in {} is open to other users", key.string()),
                              fmt::format("`chmod 600 {}`", shell_word(key))));
  }
  if (allows(token, perms::others_read) && allows(folder, perms::others_exec)) {
    findings.push_back(warning(fmt::format("every user may read {}", token.string()),
                               fmt::format("`chmod o= {}`", shell_word(token))));
  }
  return is_readable;
}

void judge_authorities(const Facts& facts, Findings& findings) {
  Time until;
  for (const security::Certificate& it : facts.credentials->authorities)
    until = std::max(until, it.not_after());
  if (until - facts.now > kExpiryNotice) return;
  findings.push_back(
      {until <= facts.now ? State::kFailed : State::kWarning,
       "the authority in ca.crt ends at " + format_time(until),
       "make a new one with `fabricscope ca init`, and " + fetch_authorities(facts)});
}

Finding judge_server(const Facts& facts) {
  const Contact& contact = facts.contact;
  if (!contact.certificate)
    return skipped("the collector has shown no certificate", "see reachability");
  const security::Certificate& shown = *contact.certificate;
  const std::string& host = facts.config.daemon.collector.host;
  const std::string until = format_time(shown.not_after());
  const std::string renew = "`fabricscope ca renew DIR` on the collector's host";
  switch (contact.verdict) {
    case X509_V_OK:
      if (shown.not_after() - facts.now <= kExpiryNotice)
        return warning("the collector's certificate ends at " + until, renew);
      return ok("the collector's is trusted until " + until);
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return failed(fmt::format("the collector's certificate is for {}, not {}",
                                list_of(shown.names()), host),
                    fmt::format("use one of those in `collector`, or `fabricscope ca renew DIR "
                                "--server {}` on its host",
                                shell_word(host)));
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return failed(
          fmt::format("the collector's certificate is good from {} to {}, and here it is {}",
                      format_time(shown.not_before()), until, format_time(facts.now)),
          "set this host's clock if it is wrong; otherwise " + renew);
    default:
      return failed("the collector's certificate is not from an authority that this host trusts: " +
                        contact.cause,
                    fetch_authorities(facts));
  }
}

// `lack` says why the agent needs a new certificate. With `may_own_name`, the key that holds the
// name may be this host's, which could enrol again.
Finding judge_enrolling(const Facts& facts, const std::string& lack, bool may_own_name) {
  const std::optional<Contact::Reply>& reply = facts.contact.with_token;
  if (facts.credentials->collector.token.empty())
    return failed(lack + ", and there is no enrol.token", kFetchToken);
  if (!reply || (!*reply && reply->error().status != 401))
    return warning(lack + ", and its token could not be tried", "mend the way to the collector");
  if (!*reply) {
    return failed(
        fmt::format("{}, and its enrolment token is refused: {}", lack, reply->error().message),
        kFetchToken);
  }
  const std::string start = fmt::format("the agent enrols as it runs: {}", kStartAgent);
  if (!(*reply)->hello.name_is_taken()) return warning(lack + "; its token is accepted", start);
  if (may_own_name) {
    return warning(lack + "; its token is accepted",
                   fmt::format("{}; if it is refused, {}", start, forget_host(facts)));
  }
  return failed(fmt::format("{}, and the name {} is revoked or taken by another key", lack,
                            facts.config.name),
                fmt::format("if `fabricscope agents` shows no other host with a right to it, {}",
                            forget_host(facts)));
}

void judge_identity(const Facts& facts, const security::Certificate& own, Findings& findings) {
  const std::optional<Contact::Reply>& reply = facts.contact.with_certificate;
  const std::string until = format_time(own.not_after());
  const unsigned status = reply && !*reply ? reply->error().status : 0;
  const Duration life = own.not_after() - own.not_before() - security::Certificate::kBackdatedBy;
  const bool is_accepted = reply && *reply;
  if (status == 403) {
    findings.push_back(failed("the collector has revoked this host",
                              "if it may come back, " + forget_host(facts)));
  } else if (own.not_after() <= facts.now && !is_accepted) {
    findings.push_back(judge_enrolling(facts, "this host's certificate ended at " + until, true));
  } else if (status == 401) {
    findings.push_back(judge_enrolling(
        facts, fmt::format("this host's certificate is refused ({})", reply->error().message),
        false));
  } else if (!is_accepted) {
    findings.push_back(skipped("this host's lasts until " + until + ", but could not be tried",
                               "mend the way to the collector"));
  } else if (own.not_after() - facts.now < life / 4) {
    // An agent renews before two thirds of the life have passed.
    findings.push_back(
        warning("this host's certificate is overdue for renewal, and ends at " + until,
                fmt::format("the agent renews it as it runs: {}; `journalctl -u "
                            "fabricscope-agent` says why it cannot",
                            kStartAgent)));
  } else {
    findings.push_back(ok("this host is enrolled until " + until));
  }
  const std::optional<Contact::Reply>& token = facts.contact.with_token;
  if (is_accepted && token && !*token && token->error().status == 401) {
    findings.push_back(
        warning("the enrolment token is refused, so this host could not enrol again: " +
                    token->error().message,
                fmt::format("remove it, or {}", kFetchToken)));
  }
}

Finding judge_no_tls(const Facts& facts) {
  const std::string fix =
      "`fabricscope ca init` for the collector, then " + fetch_authorities(facts);
  if (facts.contact.address && facts.contact.address->is_loopback())
    return skipped("there is no TLS, and the collector is on this host",
                   "`fabricscope ca init` before other hosts join");
  return warning("there is no TLS, so any token and the probe key cross the network in the clear",
                 fix);
}

}  // namespace

Findings check_certificates(const Facts& facts) {
  const DaemonSettings& daemon = facts.config.daemon;
  const bool enrols = !daemon.credentials_dir.empty();
  Findings findings;
  if (enrols && !judge_files(facts, findings)) return findings;
  if (!facts.credentials) {
    const std::string& cause = facts.credentials.error().message;
    findings.push_back(
        daemon.collector.tls == false
            ? failed(cause, "change `collector` to https://, or remove `credentials_dir`")
            : failed(cause.substr(0, cause.rfind("; ")), fetch_authorities(facts)));
    return findings;
  }
  if (!facts.credentials->collector.tls) return {judge_no_tls(facts)};
  findings.push_back(judge_server(facts));
  if (!enrols) return findings;
  judge_authorities(facts, findings);
  if (!facts.identity) {
    findings.push_back(
        failed(facts.identity.error().message,
               fmt::format("remove that file, run {}, and restart the agent", forget_host(facts))));
  } else if (const std::optional<IdentityFile>& file = *facts.identity; file && file->certificate) {
    judge_identity(facts, *file->certificate, findings);
  } else {
    findings.push_back(judge_enrolling(facts, "this host has not enrolled", false));
  }
  return findings;
}

}  // namespace fabricscope::agent::doctor
