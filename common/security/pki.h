#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"

struct evp_pkey_st;
struct x509_st;

// Keys and X.509 certificates, read from and written as PEM. Copies share what they hold.
namespace fabricscope::security {

class Key {
 public:
  // ECDSA on P-256, which every client knows.
  static Result<Key> make();
  static Result<Key> parse(std::string_view pem);
  // The public key of a certificate request, whose signature shows that the asker holds it.
  static Result<Key> of_request(std::string_view pem);

  std::string private_pem() const;
  Result<std::string> request_pem() const;
  // The SHA-256 of its public half, in hexadecimal.
  std::string fingerprint() const;
  evp_pkey_st* get() const { return key_.get(); }

 private:
  friend class Certificate;
  explicit Key(evp_pkey_st* owned);

  std::shared_ptr<evp_pkey_st> key_;
};

class Certificate {
 public:
  // So that a host whose clock is behind still takes a new one.
  static constexpr Duration kBackdatedBy = 24h;

  // All that the text holds, and at least one.
  static Result<std::vector<Certificate>> parse_all(std::string_view pem);
  explicit Certificate(x509_st* owned);

  std::string pem() const;
  // The first name that it is for, or else its common name.
  std::string name() const;
  // Host names and addresses.
  std::vector<std::string> names() const;
  Time not_before() const;
  Time not_after() const;
  Key public_key() const;
  bool is_for(const Key& key) const;
  x509_st* get() const { return certificate_.get(); }

 private:
  std::shared_ptr<x509_st> certificate_;
};

// A certificate and its private key.
struct Identity {
  Certificate certificate;
  Key key;
};

// An agent's certificate cannot serve, and a server's cannot report.
enum class Purpose : uint8_t { kServer, kAgent };

Result<Identity> make_authority(Time now, Duration life);
// It ends no later than the authority does.
Result<Certificate> issue(const Identity& authority, const Key& key, Purpose purpose,
                          const std::vector<std::string>& names, Time now, Duration life);

// The oldest of the errors that OpenSSL has for this thread. It forgets them all.
std::string openssl_error();

}  // namespace fabricscope::security
