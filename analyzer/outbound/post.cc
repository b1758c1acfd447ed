#include "analyzer/outbound/post.h"

#include <curl/curl.h>

#include <memory>

#include <fmt/core.h>

#include "common/base/version.h"

namespace fabricscope::outbound {
namespace {

constexpr size_t kReplyKept = 400;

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

}  // namespace

Answer post_json(const Post& post, std::string_view json, const std::stop_token& stop) {
  static const CURLcode kSetUp = curl_global_init(CURL_GLOBAL_DEFAULT);
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(
      kSetUp == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
  if (!handle) return {.text = "libcurl cannot be set up"};

  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  std::vector<std::string> lines{"Content-Type: application/json", "Expect:"};
  lines.insert(lines.end(), post.headers.begin(), post.headers.end());
  for (const std::string& line : lines)
    headers.reset(curl_slist_append(headers.release(), line.c_str()));

  std::string reply;
  const std::string agent = fmt::format("fabricscope/{}", kVersion);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, post.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, agent.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json.data());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(json.size()));
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(post.limit / 1ms));
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_stopped);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop);
  if (!post.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, post.ca_file.c_str());
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  if (!post.user.empty()) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, post.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, post.password.c_str());
  }
  const CURLcode code = curl_easy_perform(curl);

  long status = 0;
  long sent = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
  if (status < 200) return {0, curl_easy_strerror(code), sent > 0};
  std::ranges::replace(reply, '\n', ' ');
  return {status, std::move(reply), true};
}

}  // namespace fabricscope::outbound
