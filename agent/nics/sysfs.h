#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Reading a tree in which everything is optional: what cannot be read is empty.
namespace fabricscope::agent {

std::string read_attribute(const std::filesystem::path& path);
// In order.
std::vector<std::string> list_names(const std::filesystem::path& directory);
// The last part of where a symbolic link leads.
std::string link_target(const std::filesystem::path& path);
bool is_present(const std::filesystem::path& path);

}  // namespace fabricscope::agent
