#include "common/http/url_list.h"

#include <algorithm>

#include "common/base/text.h"

namespace fabricscope::http {

Result<std::vector<Url>> parse_urls(std::string_view list) {
  std::vector<Url> urls;
  for (size_t from = 0; from <= list.size();) {
    const size_t comma = std::min(list.find(',', from), list.size());
    const auto url = Url::parse(trim(list.substr(from, comma - from)));
    FABRICSCOPE_TRY(url);
    if (!urls.empty() && url->tls != urls.front().tls)
      return fail("the URLs must all begin alike: with http://, https:// or neither");
    if (std::ranges::count(urls, url->authority(), &Url::authority) > 0)
      return fail("{} is listed twice", url->authority());
    urls.push_back(*url);
    from = comma + 1;
  }
  return urls;
}

}  // namespace fabricscope::http
