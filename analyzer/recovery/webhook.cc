#include <array>

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "analyzer/outbound/post.h"
#include "analyzer/recovery/hooks.h"
#include "common/base/trusted_time.h"
#include "common/process/command.h"

namespace fabricscope::recovery {
namespace {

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

HookOutcome outcome_of_reply(long status, const std::string& reply) {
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
  const Webhook webhook = call.hook->webhook.value_or(Webhook());
  const auto key = read_webhook_key(webhook.secret_file);
  if (!key) return {HookOutcome::kNotHeard, key.error().message};
  const std::string& id = call.request.idempotency_key();
  const int64_t second = trusted_time().time_since_epoch() / 1s;
  const outbound::Answer answer = outbound::post_json(
      {.url = webhook.url,
       .headers = {"webhook-id: " + id, fmt::format("webhook-timestamp: {}", second),
                   "webhook-signature: v1," +
                       signature_of(*key, fmt::format("{}.{}.{}", id, second, json))},
       .limit = call.hook->timeout,
       .ca_file = webhook.ca_file},
      json, stop);
  if (answer.status != 0) return outcome_of_reply(answer.status, answer.text);
  return {answer.was_sent ? HookOutcome::kInDoubt : HookOutcome::kNotHeard,
          fmt::format("the webhook {}: {}", answer.was_sent ? "did not answer" : "was not reached",
                      answer.text)};
}

}  // namespace fabricscope::recovery
