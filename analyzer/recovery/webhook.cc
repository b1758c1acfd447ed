#include <curl/curl.h>

#include <array>
#include <memory>

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "analyzer/recovery/hooks.h"
#include "common/base/version.h"
#include "common/process/command.h"

namespace fabricscope::recovery {
namespace {

constexpr size_t kReplyKept = 400;

std::string signature_of(const std::string& key, const std::string& content) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(content.data()), content.size(), digest.data(),
       &length);
  std::array<unsigned char, size_t{2} * EVP_MAX_MD_SIZE> text{};
  const int written = EVP_EncodeBlock(text.data(), digest.data(), static_cast<int>(length));
  return {text.begin(), text.begin() + written};
}

// The status is the outcome, so the rest of a long reply is not waited for.
size_t keep_reply(char* bytes, size_t /*size*/, size_t count, void* target) {
  auto& reply = *static_cast<std::string*>(target);
  reply.append(bytes, std::min(count, kReplyKept - reply.size()));
  return reply.size() < kReplyKept ? count : 0;
}

int is_stopped(void* stop, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
               curl_off_t /*sent*/) {
  return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

HookOutcome outcome_of_reply(long status, std::string reply) {
  std::ranges::replace(reply, '\n', ' ');
  const std::string words = last_line(reply);
  const std::string text =
      fmt::format("the webhook answered {}{}{}", status, words.empty() ? "" : ", ", words);
  if (status / 100 == 2) return {HookOutcome::kDone, text};
  if (status == 408 || status == 429) return {HookOutcome::kNotHeard, text};
  return {status >= 500 ? HookOutcome::kInDoubt : HookOutcome::kFailed, text};
}

}  // namespace

HookOutcome send_webhook(const HookCall& call, const std::string& json,
                         const std::stop_token& stop) {
  static const CURLcode kSetUp = curl_global_init(CURL_GLOBAL_DEFAULT);
  const Webhook webhook = call.hook->webhook.value_or(Webhook());
  const auto key = read_webhook_key(webhook.secret_file);
  if (!key) return {HookOutcome::kNotHeard, key.error().message};
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(
      kSetUp == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
  if (!handle) return {HookOutcome::kNotHeard, "libcurl cannot be set up"};

  const std::string& id = call.request.idempotency_key();
  const int64_t second = wall_time().time_since_epoch() / 1s;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const std::string& line :
       {std::string("Content-Type: application/json"), std::string("Expect:"), "webhook-id: " + id,
        fmt::format("webhook-timestamp: {}", second),
        "webhook-signature: v1," + signature_of(*key, fmt::format("{}.{}.{}", id, second, json))})
    headers.reset(curl_slist_append(headers.release(), line.c_str()));

  std::string reply;
  const std::string agent = fmt::format("fabricscope/{}", kVersion);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, webhook.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, agent.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json.data());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(json.size()));
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(call.hook->timeout / 1ms));
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_stopped);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop);
  if (!webhook.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, webhook.ca_file.c_str());
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  const CURLcode code = curl_easy_perform(curl);

  long status = 0;
  long sent = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
  if (status >= 200) return outcome_of_reply(status, std::move(reply));
  return {sent > 0 ? HookOutcome::kInDoubt : HookOutcome::kNotHeard,
          fmt::format("the webhook {}: {}", sent > 0 ? "did not answer" : "was not reached",
                      curl_easy_strerror(code))};
}

}  // namespace fabricscope::recovery
