#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "common/base/time.h"

// Posting JSON to servers that are not fabricscope's own.
namespace fabricscope::outbound {

struct Post {
  std::string url;
  std::vector<std::string> headers;  // whole lines
  Duration limit{};
  std::filesystem::path ca_file;  // in place of the system's authorities
  std::string user;
  std::string password;
};

struct Answer {
  long status = 0;  // 0 if none came
  // The start of the reply, on one line; or why there is none.
  std::string text;
  bool was_sent = false;
};

// Blocks until there is an answer, the limit has passed or it is told to stop.
Answer post_json(const Post& post, std::string_view json, const std::stop_token& stop);

}  // namespace fabricscope::outbound
