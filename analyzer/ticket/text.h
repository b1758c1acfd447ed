#pragma once

#include <string>

#include "proto/ticket.pb.h"

namespace fabricscope::ticket {

// `text` with nothing that moves a cursor, begins a line or turns the direction of writing.
std::string plain(std::string_view text);

// Only its own headings begin at the margin, so no name can pass for one.
std::string text_of(const api::Ticket& ticket);

}  // namespace fabricscope::ticket
