#include "agent/switches/snmp_session.h"

// clang-format off
#include <net-snmp/net-snmp-config.h>
#include <net-snmp/net-snmp-includes.h>
#include <net-snmp/library/large_fd_set.h>
// clang-format on
#include <netdb.h>
#include <poll.h>

#include <array>
#include <mutex>

#include <fmt/format.h>

namespace fabricscope::agent {
namespace {

constexpr Duration kAnswerTimeout = 2s;
constexpr int kWaitSliceMs = 100;
// Far more than any switch has in one column; an agent that makes rows up would never end.
constexpr size_t kMostRows = 200'000;

using Pdu = std::unique_ptr<netsnmp_pdu, decltype(&snmp_free_pdu)>;

// The library keeps its users and engines in globals, so every call into it is under this lock. It
// is never held while waiting.
std::unique_lock<std::mutex> lock_library() {
  static std::mutex mutex;
  static std::once_flag started;
  std::unique_lock lock(mutex);
  std::call_once(started, [] {
    netsnmp_register_loghandler(NETSNMP_LOGHANDLER_NONE, LOG_DEBUG);
    for (const int setting :
         {NETSNMP_DS_LIB_DONT_READ_CONFIGS, NETSNMP_DS_LIB_DONT_PERSIST_STATE,
          NETSNMP_DS_LIB_DISABLE_PERSISTENT_LOAD, NETSNMP_DS_LIB_DISABLE_PERSISTENT_SAVE,
          NETSNMP_DS_LIB_DONT_LOAD_HOST_FILES, NETSNMP_DS_LIB_ALARM_DONT_USE_SIG}) {
      netsnmp_ds_set_boolean(NETSNMP_DS_LIBRARY_ID, setting, 1);
    }
    // It has nothing to keep, and would make folders for it all the same.
    set_persistent_directory("/dev/null");
    netsnmp_set_mib_directory("");
    init_snmp("fabricscope");
  });
  return lock;
}

// Here and not in the library, which would look the name up under the lock.
Result<std::string> peer_of(const SwitchConfig& config) {
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(config.host.c_str(), nullptr, &hints, &found)) {
    return fail("cannot look up {}: {}", config.host, ::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> list(found, ::freeaddrinfo);
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(found->ai_addr, found->ai_addrlen, host.data(), host.size(), nullptr, 0,
                NI_NUMERICHOST);
  return found->ai_family == AF_INET6 ? fmt::format("udp6:[{}]:{}", host.data(), config.port)
                                      : fmt::format("udp:{}:{}", host.data(), config.port);
}

Result<> derive_key(const netsnmp_session& settings, const std::filesystem::path& file,
                    const std::string& password, std::span<u_char> key, size_t& length) {
  length = key.size();
  const auto lock = lock_library();
  if (generate_Ku(settings.securityAuthProto, static_cast<u_int>(settings.securityAuthProtoLen),
                  reinterpret_cast<const u_char*>(password.data()), password.size(), key.data(),
                  &length) != SNMPERR_SUCCESS) {
    return fail("the password in {} is shorter than SNMP's 8 characters", file.string());
  }
  return {};
}

Result<> set_security(const SnmpTarget& target, netsnmp_session& settings) {
  const SwitchConfig& config = target.config;
  settings.version = SNMP_VERSION_3;
  settings.securityModel = SNMP_SEC_MODEL_USM;
  // The library's own discovery of the engine would wait under the lock.
  settings.flags |= SNMP_FLAGS_DONT_PROBE;
  settings.securityLevel = SNMP_SEC_LEVEL_AUTHNOPRIV;
  settings.securityAuthProto = sc_get_auth_oid(usm_lookup_auth_type(config.auth_protocol.c_str()),
                                               &settings.securityAuthProtoLen);
  FABRICSCOPE_TRY(derive_key(settings, config.auth_password_file, target.auth_password,
                             settings.securityAuthKey, settings.securityAuthKeyLen));
  if (config.privacy_password_file.empty()) return {};
  settings.securityLevel = SNMP_SEC_LEVEL_AUTHPRIV;
  settings.securityPrivProto = sc_get_priv_oid(
      usm_lookup_priv_type(config.privacy_protocol.c_str()), &settings.securityPrivProtoLen);
  return derive_key(settings, config.privacy_password_file, target.privacy_password,
                    settings.securityPrivKey, settings.securityPrivKeyLen);
}

std::string refusal_text(int report) {
  switch (report) {
    case SNMPERR_AUTHENTICATION_FAILURE:
      return "it refuses the password; check auth_password_file and auth_protocol";
    case SNMPERR_UNSUPPORTED_SEC_LEVEL:
      return "this user has no privacy password there";
    case SNMPERR_DECRYPTION_ERR:
      return "it cannot decrypt requests; check privacy_password_file and privacy_protocol";
    case SNMPERR_UNKNOWN_USER_NAME:
      return "it does not know the username";
    default:
      return fmt::format("it refuses the request: {}", snmp_api_errstring(report));
  }
}

Field field_of(const netsnmp_variable_list& variable) {
  switch (variable.type) {
    case ASN_COUNTER64:
      return {uint64_t{variable.val.counter64->high} << 32 | variable.val.counter64->low};
    case ASN_COUNTER:
    case ASN_GAUGE:
    case ASN_TIMETICKS:
      return {uint64_t{static_cast<uint32_t>(*variable.val.integer)}, variable.type == ASN_COUNTER};
    case ASN_INTEGER:
      return {static_cast<double>(*variable.val.integer)};
    case ASN_OCTET_STR:
      return {std::string(variable.val.string, variable.val.string + variable.val_len)};
    default:
      return {fmt::format("a value of type {}", variable.type)};
  }
}

// What one session knows of its switch's v3 engine. The library files keys and clocks by engine id,
// which switches made from one image have in common, so it is lent these for one call at a time.
class Engine {
 public:
  // Takes the user that the library has just made for the session.
  explicit Engine(const netsnmp_session& session)
      : user_(usm_get_user(session.securityEngineID, session.securityEngineIDLen,
                           session.securityName),
              usm_free_user) {
    usm_remove_user(user_.get());
  }

  void lend() {
    usm_add_user(user_.get());
    const auto now = static_cast<int64_t>(snmpv3_local_snmpEngineTime());
    set_enginetime(user_->engineID, static_cast<u_int>(user_->engineIDLen), boots_,
                   static_cast<u_int>(std::max<int64_t>(0, now + ahead_s_ - kLagSeconds)), TRUE);
  }

  void take_back(bool heard) {
    usm_remove_user(user_.get());
    if (!heard) return;
    u_int time = 0;
    get_enginetime(user_->engineID, static_cast<u_int>(user_->engineIDLen), &boots_, &time, TRUE);
    ahead_s_ = time - static_cast<int64_t>(snmpv3_local_snmpEngineTime());
  }

 private:
  // The library only ever moves a clock forward, and so would not follow one that runs slow.
  static constexpr int64_t kLagSeconds = 5;

  std::unique_ptr<usmUser, decltype(&usm_free_user)> user_;
  u_int boots_ = 0;
  int64_t ahead_s_ = 0;  // of the library's own clock
};

class NetSnmpSession : public SnmpSession {
 public:
  explicit NetSnmpSession(const SnmpTarget& target)
      : address_(target.address),
        v3_(!target.config.username.empty()),
        encrypts_(!target.privacy_password.empty()) {}

  ~NetSnmpSession() override {
    if (handle_ == nullptr) return;
    const auto lock = lock_library();
    snmp_sess_close(handle_);
  }

  Result<> connect(const SnmpTarget& target, const std::stop_token& stop) {
    auto peer = peer_of(target.config);
    FABRICSCOPE_TRY(peer);
    std::string identity = v3_ ? target.config.username : target.community;
    netsnmp_session settings;
    {
      const auto lock = lock_library();
      snmp_sess_init(&settings);
    }
    settings.peername = peer->data();
    settings.timeout = kAnswerTimeout.count();
    settings.retries = 1;
    if (v3_) {
      settings.securityName = identity.data();
      settings.securityNameLen = identity.size();
      FABRICSCOPE_TRY(set_security(target, settings));
    } else {
      settings.version = SNMP_VERSION_2c;
      settings.community = reinterpret_cast<u_char*>(identity.data());
      settings.community_len = identity.size();
    }
    {
      const auto lock = lock_library();
      handle_ = snmp_sess_open(&settings);
      if (handle_ == nullptr) {
        return fail("cannot open a socket to {}: {}", address_,
                    snmp_api_errstring(settings.s_snmp_errno));
      }
      // Opening clears it.
      snmp_sess_session(handle_)->flags |= SNMP_FLAGS_DONT_PROBE;
    }
    return v3_ ? discover_engine(stop) : Result<>();
  }

  Result<std::string> walk(std::span<const uint32_t> column, size_t rows,
                           const std::stop_token& stop, const Visit& visit) override {
    std::vector<oid> last(column.begin(), column.end());
    std::vector<uint32_t> row;
    const auto trouble = [&](std::string_view what) {
      return fmt::format("{} {}", fmt::join(column, "."), what);
    };
    for (size_t seen = 0; seen < kMostRows;) {
      const auto reply = get_bulk(last, rows, stop);
      FABRICSCOPE_TRY(reply);
      const netsnmp_pdu& pdu = **reply;
      if (pdu.errstat == SNMP_ERR_AUTHORIZATIONERROR) return fail("it does not let this user read");
      if (pdu.errstat != SNMP_ERR_NOERROR)
        return trouble(snmp_errstring(static_cast<int>(pdu.errstat)));
      if (pdu.variables == nullptr) return trouble("has an empty reply");
      for (const netsnmp_variable_list* it = pdu.variables; it != nullptr; it = it->next_variable) {
        const std::span<const oid> name(it->name, it->name_length);
        if (it->type == SNMP_ENDOFMIBVIEW || name.size() <= column.size() ||
            !std::equal(column.begin(), column.end(), name.begin())) {
          return "";
        }
        if (!std::lexicographical_compare(last.begin(), last.end(), name.begin(), name.end())) {
          return trouble("has rows out of order");
        }
        last.assign(name.begin(), name.end());
        row.assign(name.begin() + std::ssize(column), name.end());
        visit(row, field_of(*it));
        ++seen;
      }
    }
    return trouble("has no end");
  }

 private:
  // The reply to an empty request from nobody names the switch's engine, which the library notes.
  Result<> discover_engine(const std::stop_token& stop) {
    FABRICSCOPE_TRY(exchange(stop, [] {
      netsnmp_pdu* pdu = snmp_pdu_create(SNMP_MSG_GET);
      pdu->version = SNMP_VERSION_3;
      pdu->securityName = ::strdup("");
      pdu->securityLevel = SNMP_SEC_LEVEL_NOAUTH;
      pdu->securityModel = SNMP_SEC_MODEL_USM;
      return pdu;
    }));
    const auto lock = lock_library();
    netsnmp_session* session = snmp_sess_session(handle_);
    if (session->securityEngineIDLen == 0 ||
        usm_create_user_from_session(session) != SNMPERR_SUCCESS) {
      return fail("{} does not name its SNMP v3 engine", address_);
    }
    engine_.emplace(*session);
    return {};
  }

  Result<Pdu> get_bulk(const std::vector<oid>& after, size_t rows, const std::stop_token& stop) {
    for (;;) {
      rows = std::min(rows, most_rows_);
      auto reply = exchange(stop, [&] {
        netsnmp_pdu* pdu = snmp_pdu_create(SNMP_MSG_GETBULK);
        pdu->non_repeaters = 0;
        pdu->max_repetitions = static_cast<long>(rows);
        snmp_add_null_var(pdu, after.data(), after.size());
        return pdu;
      });
      if (reply && (*reply)->command == SNMP_MSG_REPORT) {
        const auto lock = lock_library();
        return fail("{}", refusal_text(snmpv3_get_report_type(reply->get())));
      }
      if (!reply || (*reply)->errstat != SNMP_ERR_TOOBIG || rows == 1) return reply;
      most_rows_ = rows / 2;
    }
  }

  static int on_event(int event, netsnmp_session* /*session*/, int /*request*/, netsnmp_pdu* pdu,
                      void* self) {
    auto& session = *static_cast<NetSnmpSession*>(self);
    if (event == NETSNMP_CALLBACK_OP_RESEND || session.over_) return 1;
    if (event == NETSNMP_CALLBACK_OP_RECEIVED_MESSAGE && pdu->command == SNMP_MSG_REPORT &&
        snmpv3_get_report_type(pdu) == SNMPERR_NOT_IN_TIME_WINDOW) {
      return 1;  // The library takes the engine's time from it, and asks again.
    }
    if (event == NETSNMP_CALLBACK_OP_RECEIVED_MESSAGE || event == NETSNMP_CALLBACK_OP_SEC_ERROR) {
      session.reply_.reset(snmp_clone_pdu(pdu));
    }
    session.over_ = true;
    return 1;
  }

  void take_packet(int socket) {
    netsnmp_large_fd_set readable;
    netsnmp_large_fd_set_init(&readable, socket + 1);
    NETSNMP_LARGE_FD_ZERO(&readable);
    NETSNMP_LARGE_FD_SET(socket, &readable);
    snmp_sess_read2(handle_, &readable);
    netsnmp_large_fd_set_cleanup(&readable);
  }

  Result<Pdu> exchange(const std::stop_token& stop, const std::function<netsnmp_pdu*()>& make) {
    auto lock = lock_library();
    over_ = false;
    Pdu request(make(), snmp_free_pdu);
    if (engine_) engine_->lend();
    const bool sent = snmp_sess_async_send(handle_, request.get(), on_event, this) != 0;
    if (engine_) engine_->take_back(false);
    if (!sent) {
      const netsnmp_session& session = *snmp_sess_session(handle_);
      return fail("cannot send to {}: {}", address_,
                  session.s_errno != 0 ? errno_text(session.s_errno)
                                       : snmp_api_errstring(session.s_snmp_errno));
    }
    std::ignore = request.release();
    pollfd socket{.fd = snmp_sess_transport(handle_)->sock, .events = POLLIN};
    bool heard = false;
    while (!over_ && !stop.stop_requested()) {
      lock.unlock();
      const bool readable = ::poll(&socket, 1, kWaitSliceMs) > 0;
      lock.lock();
      heard |= readable;
      if (engine_) engine_->lend();
      if (readable) take_packet(socket.fd);
      if (!over_) snmp_sess_timeout(handle_);
      if (engine_) engine_->take_back(readable);
    }
    if (reply_) return std::exchange(reply_, Pdu(nullptr, snmp_free_pdu));
    if (heard) return fail("the replies of {} are malformed, or come too late", address_);
    return fail("no answer from {} in {} s{}", address_, 2 * kAnswerTimeout / 1s, silence_hint());
  }

  const char* silence_hint() const {
    if (!v3_) return "; a wrong community looks the same";
    return engine_ && encrypts_ ? "; a wrong privacy password looks the same" : "";
  }

  std::string address_;
  bool v3_;
  bool encrypts_;
  void* handle_ = nullptr;
  std::optional<Engine> engine_;  // once it is known
  size_t most_rows_ = kMostRows;
  // Of the request in flight.
  bool over_ = false;
  Pdu reply_{nullptr, snmp_free_pdu};
};

}  // namespace

void fabricscope_open_snmp(const SnmpTarget& target, const std::stop_token& stop,
                           Result<std::unique_ptr<SnmpSession>>& session) {
  auto made = std::make_unique<NetSnmpSession>(target);
  if (const Result<> connected = made->connect(target, stop)) {
    session = std::move(made);
  } else {
    session = fail(connected.error());
  }
}

}  // namespace fabricscope::agent
