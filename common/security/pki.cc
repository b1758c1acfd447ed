#include "common/security/pki.h"

#include <array>

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "common/base/ip_address.h"

namespace fabricscope::security {
namespace {

template <class T, auto Free>
using Owned = std::unique_ptr<T, decltype([](T* it) { Free(it); })>;
using Bio = Owned<BIO, BIO_free>;
using SigningRequest = Owned<X509_REQ, X509_REQ_free>;

constexpr size_t kLongestCommonName = 64;
constexpr int kLeastSecurityBits = 112;

Bio reader_of(std::string_view text) {
  return Bio(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
}

template <class Write>
std::string written_by(Write write) {
  const Bio sink(BIO_new(BIO_s_mem()));
  write(sink.get());
  char* bytes = nullptr;
  const long count = BIO_get_mem_data(sink.get(), &bytes);
  return count > 0 ? std::string(bytes, count) : "";
}

// Otherwise OpenSSL would ask on the terminal.
int no_password(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

Time time_of(const ASN1_TIME* time) {
  std::tm parts{};
  return ASN1_TIME_to_tm(time, &parts) == 1 ? Time(::timegm(&parts) * 1s) : Time();
}

std::string_view text_of(const ASN1_STRING* text) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
          static_cast<size_t>(ASN1_STRING_length(text))};
}

// Built entry by entry, since a name could otherwise add to the list.
bool add_names(X509* certificate, const std::vector<std::string>& names, Purpose purpose) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> list(GENERAL_NAMES_new());
  for (const std::string& name : names) {
    const bool is_address = purpose == Purpose::kServer && IpAddress::parse(name);
    ASN1_STRING* value = is_address ? a2i_IPADDRESS(name.c_str()) : ASN1_IA5STRING_new();
    if (value == nullptr) return false;
    if (!is_address) ASN1_STRING_set(value, name.data(), static_cast<int>(name.size()));
    GENERAL_NAME* entry = GENERAL_NAME_new();
    GENERAL_NAME_set0_value(entry, is_address ? GEN_IPADD : GEN_DNS, value);
    sk_GENERAL_NAME_push(list.get(), entry);
  }
  return X509_add1_ext_i2d(certificate, NID_subject_alt_name, list.get(), 0, 0) == 1;
}

// All but its issuer, its extensions and its signature.
Result<Certificate> draft(const Key& key, const std::string& common_name, Time from, Time until) {
  constexpr int kSerialBits = 127;
  Certificate certificate(X509_new());
  X509* own = certificate.get();
  const Owned<BIGNUM, BN_free> serial(BN_new());
  if (own == nullptr || X509_set_version(own, X509_VERSION_3) != 1 ||
      BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) != 1 ||
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(own)) == nullptr ||
      ASN1_TIME_set(X509_getm_notBefore(own),
                    (from - Certificate::kBackdatedBy).time_since_epoch() / 1s) == nullptr ||
      ASN1_TIME_set(X509_getm_notAfter(own), until.time_since_epoch() / 1s) == nullptr ||
      X509_NAME_add_entry_by_NID(X509_get_subject_name(own), NID_commonName, MBSTRING_UTF8,
                                 reinterpret_cast<const unsigned char*>(common_name.c_str()), -1,
                                 -1, 0) != 1 ||
      X509_set_pubkey(own, key.get()) != 1)
    return fail("cannot make a certificate: {}", openssl_error());
  return certificate;
}

Result<> sign(const Certificate& certificate, const Identity& issuer,
              std::initializer_list<std::pair<int, const char*>> extensions) {
  X509* own = certificate.get();
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer.certificate.get(), own, nullptr, nullptr, 0);
  bool sound = X509_set_issuer_name(own, X509_get_subject_name(issuer.certificate.get())) == 1;
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value));
    sound = sound && extension && X509_add_ext(own, extension.get(), -1) == 1;
  }
  if (sound && X509_sign(own, issuer.key.get(), EVP_sha256()) > 0) return {};
  return fail("cannot sign a certificate: {}", openssl_error());
}

}  // namespace

std::string openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "OpenSSL gives no reason" : reason;
}

Key::Key(EVP_PKEY* owned) : key_(owned, EVP_PKEY_free) {}

Result<Key> Key::make() {
  Key key(EVP_EC_gen("P-256"));
  if (key.get() == nullptr) return fail("cannot make a key: {}", openssl_error());
  return key;
}

Result<Key> Key::parse(std::string_view pem) {
  Key key(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, no_password, nullptr));
  ERR_clear_error();
  if (key.get() == nullptr) return fail("it holds no private key in PEM, with no password");
  return key;
}

Result<Key> Key::of_request(std::string_view pem) {
  const SigningRequest request(
      PEM_read_bio_X509_REQ(reader_of(pem).get(), nullptr, no_password, nullptr));
  Key key(request ? X509_REQ_get_pubkey(request.get()) : nullptr);
  const bool is_signed = key.get() != nullptr && X509_REQ_verify(request.get(), key.get()) == 1;
  ERR_clear_error();
  if (!is_signed) return fail("it is not a certificate request in PEM, signed by its own key");
  if (EVP_PKEY_get_security_bits(key.get()) < kLeastSecurityBits)
    return fail("its key is too weak");
  return key;
}

std::string Key::private_pem() const {
  return written_by([&](BIO* sink) {
    PEM_write_bio_PrivateKey(sink, get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

Result<std::string> Key::request_pem() const {
  const SigningRequest request(X509_REQ_new());
  if (!request || X509_REQ_set_pubkey(request.get(), get()) != 1 ||
      X509_REQ_sign(request.get(), get(), EVP_sha256()) <= 0)
    return fail("cannot make a certificate request: {}", openssl_error());
  return written_by([&](BIO* sink) { PEM_write_bio_X509_REQ(sink, request.get()); });
}

std::string Key::fingerprint() const {
  const std::string bytes = written_by([&](BIO* sink) { i2d_PUBKEY_bio(sink, get()); });
  std::array<unsigned char, 32> digest{};
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Certificate::Certificate(X509* owned) : certificate_(owned, X509_free) {}

Result<std::vector<Certificate>> Certificate::parse_all(std::string_view pem) {
  const Bio reader = reader_of(pem);
  std::vector<Certificate> all;
  ERR_clear_error();
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, no_password, nullptr))
    all.emplace_back(next);
  const bool is_whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!is_whole) return fail("a certificate in it is damaged");
  if (all.empty()) return fail("it holds no certificate in PEM");
  return all;
}

std::string Certificate::pem() const {
  return written_by([&](BIO* sink) { PEM_write_bio_X509(sink, get()); });
}

std::vector<std::string> Certificate::names() const {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> list(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(get(), NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> names;
  for (int at = 0; at < sk_GENERAL_NAME_num(list.get()); ++at) {
    const GENERAL_NAME& entry = *sk_GENERAL_NAME_value(list.get(), at);
    if (entry.type == GEN_DNS) names.emplace_back(text_of(entry.d.dNSName));
    const auto address =
        entry.type == GEN_IPADD ? IpAddress::from_bytes(text_of(entry.d.iPAddress)) : std::nullopt;
    if (address) names.push_back(address->text());
  }
  return names;
}

std::string Certificate::name() const {
  if (const std::vector<std::string> all = names(); !all.empty()) return all[0];
  const X509_NAME* subject = X509_get_subject_name(get());
  const int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  return at < 0 ? ""
                : std::string(text_of(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at))));
}

Time Certificate::not_before() const { return time_of(X509_get0_notBefore(get())); }
Time Certificate::not_after() const { return time_of(X509_get0_notAfter(get())); }
Key Certificate::public_key() const { return Key(X509_get_pubkey(get())); }

bool Certificate::is_for(const Key& key) const {
  const bool matches = X509_check_private_key(get(), key.get()) == 1;
  ERR_clear_error();
  return matches;
}

Result<Identity> make_authority(Time now, Duration life) {
  const auto key = Key::make();
  FABRICSCOPE_TRY(key);
  // Two authorities are trusted together while one replaces the other, so their names differ.
  const auto certificate =
      draft(*key, "fabricscope authority " + key->fingerprint().substr(0, 8), now, now + life);
  FABRICSCOPE_TRY(certificate);
  Identity authority{*certificate, *key};
  FABRICSCOPE_TRY(sign(*certificate, authority,
                       {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                        {NID_key_usage, "critical,keyCertSign"},
                        {NID_subject_key_identifier, "hash"}}));
  return authority;
}

Result<Certificate> issue(const Identity& authority, const Key& key, Purpose purpose,
                          const std::vector<std::string>& names, Time now, Duration life) {
  const Time until = std::min(now + life, authority.certificate.not_after());
  if (until <= now) return fail("the authority expired at {}", format_time(until));
  const std::string& first = names.at(0);
  auto certificate =
      draft(key, first.size() <= kLongestCommonName ? first : "fabricscope", now, until);
  FABRICSCOPE_TRY(certificate);
  if (!add_names(certificate->get(), names, purpose))
    return fail("cannot put the names in a certificate: {}", openssl_error());
  FABRICSCOPE_TRY(
      sign(*certificate, authority,
           {{NID_basic_constraints, "critical,CA:FALSE"},
            {NID_key_usage, "critical,digitalSignature"},
            {NID_ext_key_usage, purpose == Purpose::kServer ? "serverAuth" : "clientAuth"},
            {NID_subject_key_identifier, "hash"},
            {NID_authority_key_identifier, "keyid"}}));
  return certificate;
}

}  // namespace fabricscope::security
