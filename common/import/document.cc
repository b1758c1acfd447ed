#include "common/import/document.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include <simdjson.h>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::import {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Null for UTF-8. Without a mark, UTF-16 shows by the zero half of each ASCII character.
const char* encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (bytes.starts_with("\xff\xfe")) return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff")) return "UTF-16BE";
  const std::string_view start = bytes.substr(0, 4096);
  std::array<size_t, 2> zeros{};
  for (size_t at = 0; at < start.size(); ++at) zeros[at % 2] += start[at] == '\0' ? 1 : 0;
  if (std::max(zeros[0], zeros[1]) > start.size() / 4)
    return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
  return simdjson::validate_utf8(bytes.data(), bytes.size()) ? nullptr : "WINDOWS-1252";
}

size_t last_line_of(std::string_view text) {
  return static_cast<size_t>(std::count(text.begin(), text.end(), '\n')) + 1;
}

Result<std::string> to_utf8(std::string& bytes, const char* encoding, std::string_view name) {
  iconv_t opened = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(opened) == -1)
    return fail("{}: this system cannot decode {}; save the file as UTF-8", name, encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, ::iconv_close);
  std::string text;
  std::array<char, 16384> block{};
  char* in = bytes.data();
  size_t in_left = bytes.size();
  while (in_left > 0) {
    char* out = block.data();
    size_t out_left = block.size();
    const bool broken =
        ::iconv(converter.get(), &in, &in_left, &out, &out_left) == SIZE_MAX && errno != E2BIG;
    text.append(block.data(), out);
    if (broken) {
      return fail("{}:{}: this is neither UTF-8 nor {} text; save the file as UTF-8", name,
                  last_line_of(text), encoding);
    }
  }
  return text;
}

void unify_line_ends(std::string& text) {
  size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

tl::unexpected<Error> too_large_document(std::string_view name) {
  return fail("{}: it is larger than {} MiB, which is the limit", name,
              kLargestDocumentBytes >> 20);
}

// Not by way of /dev/stdin, which cannot be opened on a socket or on another user's pipe.
Result<std::string> read_standard_input() {
  std::string bytes;
  std::array<char, 16384> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), stdin)) {
    bytes.append(block.data(), count);
    if (bytes.size() > kLargestDocumentBytes) return too_large_document("standard input");
  }
  if (std::ferror(stdin) != 0) return fail("cannot read standard input: {}", errno_text());
  return bytes;
}

}  // namespace

tl::unexpected<Error> too_many_cables(std::string_view place) {
  return fail("{}: more than {} cables are listed, which is the limit", place,
              format_count(kMostListedCables));
}

Result<Document> decode_document(std::string name, std::string bytes) {
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\xd0\xcf\x11\xe0"))
    return fail("{}: this is a workbook or an archive; save the sheet as CSV", name);
  if (bytes.starts_with("\x1f\x8b")) return fail("{}: this is compressed; gunzip it first", name);
  if (const char* encoding = encoding_of(bytes)) {
    auto text = to_utf8(bytes, encoding, name);
    if (!text) return fail(text.error());
    bytes = std::move(*text);
  }
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  // DOS programs end a file with Ctrl-Z.
  if (bytes.ends_with('\x1a')) bytes.pop_back();
  unify_line_ends(bytes);
  if (const size_t zero = bytes.find('\0'); zero != std::string::npos) {
    return fail("{}:{}: this is not text: it holds a zero byte", name,
                last_line_of(std::string_view(bytes).substr(0, zero)));
  }
  return Document{std::move(name), std::move(bytes)};
}

Result<Document> load_document(const std::string& path) {
  const bool piped = path == "-";
  std::error_code no_size;
  if (const auto size = std::filesystem::file_size(path, no_size);
      !piped && !no_size && size > kLargestDocumentBytes) {
    return too_large_document(path);
  }
  auto bytes = piped ? read_standard_input() : read_file(path, kLargestDocumentBytes);
  if (!bytes) return fail(bytes.error());
  return decode_document(piped ? "standard input" : path, std::move(*bytes));
}

}  // namespace fabricscope::import
