#include "analyzer/on_call/alert_settings.h"

#include <algorithm>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostAlertmanagers = 16;

std::string read_web_address(const YamlValue& value) {
  std::string url = value.text();
  while (url.ends_with('/')) url.pop_back();
  const bool is_plain = std::ranges::all_of(url, [](char c) { return c > ' ' && c <= '~'; });
  // It is not quoted, since it may hold a password.
  if (!is_plain || !(url.starts_with("http://") || url.starts_with("https://")) ||
      url.find_first_of("@?#") != std::string::npos) {
    value.refuse("a URL must be such as https://HOST:PORT, with no spaces, password or query");
  }
  return url;
}

void read_alert_labels(const YamlValue& section, AlertSettings& settings) {
  const auto is_word = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '_');
  };
  for (const auto& [name, value] : section.members()) {
    if (name.empty() || !std::ranges::all_of(name, is_word) || (name[0] >= '0' && name[0] <= '9'))
      value.refuse(fmt::format("'{}' cannot name a label: use letters, digits and _", name));
    for (const char* own : {"alertname", "incident", "kind", "severity", "widened"}) {
      if (name == own) value.refuse(fmt::format("the label '{}' is fabricscope's own", name));
    }
    settings.labels[name] = printable(value.text());
  }
}

}  // namespace

AlertSettings read_alert_settings(const YamlValue& section, const std::filesystem::path& folder) {
  section.expect_keys({"urls", "severities", "labels", "page_url", "runbook_url", "ca_file", "user",
                       "secret_file"});
  AlertSettings settings;
  for (const YamlValue& it : section.at("urls").items("a URL")) {
    const std::string url = read_web_address(it);
    if (std::ranges::count(settings.urls, url) > 0) it.refuse("that URL is given twice");
    settings.urls.push_back(url);
  }
  if (settings.urls.empty() || settings.urls.size() > kMostAlertmanagers)
    section.at("urls").refuse(fmt::format("'urls' must list from 1 to {}", kMostAlertmanagers));
  if (const auto list = section.find("severities")) {
    settings.severities.clear();
    for (const YamlValue& it : list->items("a severity"))
      settings.severities.insert(it.one_of({"page", "ticket", "info"}));
    if (settings.severities.empty()) list->refuse("with no severity, nothing would be sent");
  }
  if (const auto it = section.find("labels")) read_alert_labels(*it, settings);
  if (const auto it = section.find("page_url")) settings.page_url = read_web_address(*it);
  if (const auto it = section.find("runbook_url")) settings.runbook_url = read_web_address(*it);
  if (const auto it = section.find("ca_file")) {
    settings.ca_file = folder / it->text();
    if (const auto read = read_file(settings.ca_file); !read) it->refuse(read.error().message);
  }
  if (const auto it = section.find("secret_file")) {
    settings.secret_file = folder / it->text();
    if (const auto read = read_alert_secret(settings.secret_file); !read)
      it->refuse(read.error().message);
  }
  if (const auto it = section.find("user")) {
    settings.user = it->text();
    if (settings.secret_file.empty()) it->refuse("'user' needs its password, in 'secret_file'");
  }
  return settings;
}

Result<std::string> read_alert_secret(const std::filesystem::path& path) {
  const auto content = read_file(path, 16'384);
  FABRICSCOPE_TRY(content);
  std::string_view text = *content;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text = trim(text);
  if (text.empty() || printable(text) != text)
    return fail("{} must hold one line of text", path.string());
  return std::string(text);
}

}  // namespace fabricscope::analyzer
