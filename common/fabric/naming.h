#pragma once

#include <string>
#include <string_view>
#include <vector>

// What can be read from the names that people give to devices and ports.
namespace fabricscope {

// The dots in "10.0.0.1", "leaf1.2" and "Quantum Mellanox Inc. 7" begin no domain.
std::string_view name_before_domain(std::string_view name);
// The same in lower case, which all spellings of one host share.
std::string stem_of_name(std::string_view name);
// The runs of letters in a name, in lower case: "dc1-Leaf07" has "dc" and "leaf".
std::vector<std::string> words_in_name(std::string_view name);

bool names_management_port(std::string_view port, bool on_host);
bool names_management_switch(std::string_view name);
// "eth0", "eth1" and so on. On most switches eth0 is the management port, and the only one so
// named.
bool is_linux_eth(std::string_view port);

}  // namespace fabricscope
