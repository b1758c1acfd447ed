#include "common/fabric/naming.h"

#include <algorithm>
#include <array>
#include <cctype>

#include <boost/algorithm/string/case_conv.hpp>

namespace fabricscope {

std::string_view name_before_domain(std::string_view name) {
  const size_t last_dot = name.rfind('.');
  const bool has_domain = last_dot != std::string_view::npos && name[0] != '.' &&
                          last_dot + 1 < name.size() &&
                          std::isalpha(static_cast<unsigned char>(name[last_dot + 1])) != 0 &&
                          name.find(' ') == std::string_view::npos;
  return has_domain ? name.substr(0, name.find('.')) : name;
}

std::string stem_of_name(std::string_view name) {
  return boost::to_lower_copy(std::string(name_before_domain(name)));
}

std::vector<std::string> words_in_name(std::string_view name) {
  std::vector<std::string> words;
  bool within = false;
  for (const unsigned char c : name_before_domain(name)) {
    const bool letter = std::isalpha(c) != 0;
    if (letter && !within) words.emplace_back();
    if (letter) words.back() += static_cast<char>(std::tolower(c));
    within = letter;
  }
  return words;
}

bool names_management_port(std::string_view port, bool on_host) {
  constexpr std::array kAnywhere = {"mgmt", "mgt",  "management", "mgmteth", "oob",    "bmc",
                                    "ipmi", "drac", "idrac",      "ilo",     "console"};
  // Arista's and Juniper's. On a host, em0 is an ordinary NIC.
  constexpr std::array kOnSwitches = {"ma", "me", "em", "fxp", "vme"};
  const auto words = words_in_name(port);
  return std::find_first_of(words.begin(), words.end(), kAnywhere.begin(), kAnywhere.end()) !=
             words.end() ||
         (!on_host && words.size() == 1 &&
          std::count(kOnSwitches.begin(), kOnSwitches.end(), words[0]) > 0);
}

bool names_management_switch(std::string_view name) {
  const auto words = words_in_name(name);
  return std::any_of(words.begin(), words.end(), [](const std::string& word) {
    return word.starts_with("oob") || word.starts_with("mgmt") || word == "management" ||
           word == "ipmi" || word == "bmc";
  });
}

bool is_linux_eth(std::string_view port) {
  return port.size() > 3 && (port.starts_with("eth") || port.starts_with("ETH")) &&
         port.find_first_not_of("0123456789", 3) == std::string_view::npos;
}

}  // namespace fabricscope
