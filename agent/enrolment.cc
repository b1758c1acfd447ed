#include "agent/enrolment.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/security/folder.h"
#include "proto/agent.pb.h"

namespace fabricscope::agent {
namespace {

constexpr Duration kEnrolLimit = 30s;
// The wall clock may be set meanwhile.
constexpr Duration kLongestRest = 10min;

Duration life_of(const security::Certificate& certificate) {
  return std::max<Duration>(
      certificate.not_after() - certificate.not_before() - security::Certificate::kBackdatedBy, 1s);
}

}  // namespace

Result<std::optional<IdentityFile>> Enrolment::prepare(const Config& config) {
  if (config.daemon.credentials_dir.empty()) return std::nullopt;
  auto file = IdentityFile::read(config.daemon.data_dir, config.name);
  if (!file) {
    return fail("{}; remove it, and run `fabricscope agents forget {}`", file.error().message,
                config.name);
  }
  if (*file) return file;
  const auto key = security::Key::make();
  FABRICSCOPE_TRY(key);
  IdentityFile fresh{*key};
  FABRICSCOPE_TRY(fresh.write(config.daemon.data_dir));
  return fresh;
}

Enrolment::Enrolment(asio::io_context& io, const Config& config, const Credentials& credentials,
                     std::optional<IdentityFile> file)
    : io_(io),
      config_(config),
      credentials_(credentials),
      file_(std::move(file)),
      retry_(fmt::format("enrol with the collector at {}", credentials.collector.url.text())) {
  on_new_credentials();
}

Result<> Enrolment::use_identity() {
  peer_ = credentials_.collector;
  if (!file_) return {};
  peer_.token.clear();
  return security::TlsContext::for_client(credentials_.authorities, file_->identity())
      .map([&](const security::TlsContext& it) { peer_.tls = it; });
}

void Enrolment::on_new_credentials() {
  if (const auto used = use_identity(); !used) retry_.failed(used.error().message);
  wanted_.notify();
}

void Enrolment::doubt() {
  if (!std::exchange(in_doubt_, true)) wanted_.notify();
}

// A fleet that enrolled in one minute renews over a sixth of that life.
Time Enrolment::renewal_due() const {
  if (!file_ || !file_->certificate) return {};
  const Duration life = life_of(*file_->certificate);
  const auto lot = static_cast<int64_t>(stable_hash(config_.name) % 1000);
  return file_->certificate->not_after() - life / 2 + life / 6000 * lot;
}

Task<Result<>> Enrolment::request_certificate(const http::Peer& through, security::Key key) {
  const auto signing_request = key.request_pem();
  if (!signing_request) co_return fail(signing_request.error());
  wire::EnrolRequest request;
  request.set_agent(config_.name);
  request.set_signing_request(*signing_request);
  wire::EnrolReply reply;
  http::Client client(io_, through);
  const std::string route = "/v1/enrol";
  const http::CallResult called = co_await client.post(route, request, reply, kEnrolLimit);
  if (!called && called.error().status == 401) in_doubt_ = true;
  if (!called) co_return fail("{}", called.error().message);

  const auto issued = security::Certificate::parse_all(reply.certificate());
  if (!issued || !issued->front().is_for(key))
    co_return fail("its reply holds no usable certificate");
  const IdentityFile fresh{key, issued->front()};
  // The collector forgets the earlier key once this one is used, so it must outlast a restart.
  if (const auto written = fresh.write(config_.daemon.data_dir); !written) co_return written;
  file_ = fresh;
  in_doubt_ = false;
  rests_until_ = clock_.now() + life_of(issued->front()) / 4;
  spdlog::info("this agent has a certificate until {}", format_time(issued->front().not_after()));
  co_return use_identity();
}

Task<Result<>> Enrolment::mend() {
  if (!file_) co_return Result<>();
  const security::Key key = file_->key;
  std::string refused;
  if (in_doubt_ && !lacks_certificate()) {
    wire::Hello hello;
    http::Client client(io_, peer_);
    const std::string route = "/v1/hello?agent=" + http::percent_encode(config_.name);
    const http::CallResult called = co_await client.get(route, hello, kEnrolLimit);
    in_doubt_ = !called;
    if (called) co_return Result<>();
    if (called.error().status != 401) co_return fail("{}", called.error().message);
    refused = called.error().message + ", and ";
  }
  if (!in_doubt_ && !lacks_certificate()) {
    const auto fresh = security::Key::make();
    if (!fresh) co_return fail(fresh.error());
    co_return co_await request_certificate(peer_, *fresh);
  }
  if (credentials_.collector.token.empty()) {
    co_return fail("{}there is no {}", refused,
                   (config_.daemon.credentials_dir / security::kEnrolTokenFile).string());
  }
  co_return co_await request_certificate(credentials_.collector, key);
}

Task<> Enrolment::keep_enrolled() {
  while (file_) {
    const Duration rest = std::max(renewal_due() - wall_time(), rests_until_ - clock_.now());
    if (!in_doubt_ && rest > Duration()) {
      co_await wanted_.wait(std::min(rest, kLongestRest));
      continue;
    }
    const Result<> mended = co_await mend();
    if (mended) {
      retry_.succeeded();
      backoff_.on_success();
      enrolled_.notify();
    } else {
      retry_.failed(mended.error().message);
      co_await wanted_.wait(backoff_.after_failure(clock_.now()));
    }
  }
}

Task<> Enrolment::until_enrolled() {
  while (lacks_certificate()) co_await enrolled_.wait(kLongestRest);
}

void Enrolment::describe(Scrape& scrape) const {
  if (file_ && file_->certificate) describe_expiry(file_->certificate->not_after(), scrape);
}

}  // namespace fabricscope::agent
