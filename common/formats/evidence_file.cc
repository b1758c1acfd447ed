#include "common/formats/evidence_file.h"

#include <cmath>
#include <istream>

#include <simdjson.h>

#include "common/base/text.h"
#include "common/formats/named_paths.h"

namespace fabricscope {
namespace {

using JsonValue = simdjson::dom::element;

constexpr size_t kLongestEvidenceLine = 1 << 20;
// Whole numbers up to here are exact as doubles.
constexpr double kLargestCount = 1e15;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

struct EvidenceFields {
  std::optional<JsonValue> path, src, dst, sent, lost;

  std::optional<JsonValue>* named(std::string_view key) {
    if (key == "path") return &path;
    if (key == "sent") return &sent;
    if (key == "lost") return &lost;
    if (key == "src") return &src;
    return key == "dst" ? &dst : nullptr;
  }
};

std::string excerpt_of(JsonValue value) {
  constexpr size_t kLongest = 40;
  const std::string text = simdjson::minify(value);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

std::string_view json_problem(simdjson::error_code error, std::string_view text) {
  if (error == simdjson::UTF8_ERROR || text.find('\0') != std::string_view::npos) {
    return "the text is not UTF-8; if the file is compressed or UTF-16, convert it first";
  }
  if (text.starts_with('[')) return "each line must be one object; `jq -c '.[]'` splits a list";
  if (text == "{") return "each object must be on one line; `jq -c .` joins them";
  if (text.find('\r') != std::string_view::npos) return "lines must end in LF or CRLF, not CR";
  if (!text.starts_with('{')) return "each line must be one object, in braces";
  if (text.ends_with("},")) return "no comma may follow a line's object";
  if (!text.ends_with('}')) return "the line does not end with '}'; it may have been cut short";
  if (text.find("NaN") != std::string_view::npos ||
      text.find("Infinity") != std::string_view::npos) {
    return "JSON has no NaN or Infinity; write null for a value that is not known";
  }
  if (error == simdjson::NUMBER_ERROR) return "a number is malformed or too large";
  return "check its quotes, commas and brackets, and that it holds one object";
}

Result<uint64_t> read_count(std::string_view key, const std::optional<JsonValue>& value) {
  if (!value) return fail("the line gives no count for '{}'", key);
  double count = 0;
  if (value->get(count) != simdjson::SUCCESS || count < 0 || count != std::floor(count)) {
    return fail("'{}' must be a whole number, 0 or more, not {}", key, excerpt_of(*value));
  }
  if (count > kLargestCount) return fail("'{}' is too large: {}", key, excerpt_of(*value));
  return static_cast<uint64_t>(count);
}

class EvidenceParser {
 public:
  explicit EvidenceParser(const Routes& routes) : paths_(routes) {}

  // simdjson reads, and ignores, up to SIMDJSON_PADDING bytes beyond `text`.
  Result<EvidenceLine> parse(uint64_t number, std::string_view text) {
    EvidenceFields fields;
    FABRICSCOPE_TRY(find_fields(text, fields));
    const Result<Path> path = fields.path ? listed_path(fields) : shortest_path(fields);
    FABRICSCOPE_TRY(path);
    const Result<uint64_t> sent = read_count("sent", fields.sent);
    FABRICSCOPE_TRY(sent);
    const Result<uint64_t> lost = read_count("lost", fields.lost);
    FABRICSCOPE_TRY(lost);
    if (*lost > *sent) return fail("more lost ({}) than sent ({})", *lost, *sent);
    return EvidenceLine{number, *path, *sent, *lost};
  }

 private:
  Result<> find_fields(std::string_view text, EvidenceFields& fields) {
    simdjson::dom::object object;
    const simdjson::error_code error = json_.parse(text.data(), text.size(), false).get(object);
    if (error != simdjson::SUCCESS) {
      return fail("not {}: {}", error == simdjson::INCORRECT_TYPE ? "a JSON object" : "valid JSON",
                  json_problem(error, text));
    }
    for (const simdjson::dom::key_value_pair entry : object) {
      std::optional<JsonValue>* field = fields.named(entry.key);
      // Programs say null for what they do not know.
      if (field == nullptr || entry.value.is_null()) continue;
      if (field->has_value()) return fail("duplicate key '{}'", entry.key);
      *field = entry.value;
    }
    return {};
  }

  Result<NamedPaths::Stop> read_stop(std::string_view what, JsonValue value) {
    std::string_view name;
    if (value.get(name) == simdjson::SUCCESS) return paths_.find(name);
    return fail("{} must be a device's name in quotes, not {}", what, excerpt_of(value));
  }

  Result<Path> listed_path(const EvidenceFields& fields) {
    simdjson::dom::array elements;
    if (fields.path->get(elements) != simdjson::SUCCESS) {
      return fail("'path' must be a list of devices, not {}", excerpt_of(*fields.path));
    }
    stops_.clear();
    for (const JsonValue element : elements) {
      const auto stop = read_stop("each element of 'path'", element);
      FABRICSCOPE_TRY(stop);
      stops_.push_back(*stop);
    }
    if (stops_.size() > 1) {
      FABRICSCOPE_TRY(reconcile("src", fields.src, stops_.front()));
      FABRICSCOPE_TRY(reconcile("dst", fields.dst, stops_.back()));
    }
    return paths_.through(stops_);
  }

  // Beside a path, `src` and `dst` may hold anything, such as addresses. But one that names another
  // device shows that the path is not the whole way, and loss would be blamed on too few links.
  Result<> reconcile(std::string_view key, const std::optional<JsonValue>& value,
                     NamedPaths::Stop& end) {
    std::string_view name;
    if (!value || value->get(name) != simdjson::SUCCESS) return {};
    const auto stop = paths_.find_if_known(name);
    if (!stop) return {};
    if (stop->device != end.device || (stop->port && end.port && stop->port != end.port)) {
      return fail("'{}' is {}, which is not that end of 'path'", key, name);
    }
    if (stop->port) end.port = stop->port;
    return {};
  }

  Result<Path> shortest_path(const EvidenceFields& fields) {
    if (!fields.src || !fields.dst) return fail("the line needs 'path', or both 'src' and 'dst'");
    const auto src = read_stop("'src'", *fields.src);
    FABRICSCOPE_TRY(src);
    const auto dst = read_stop("'dst'", *fields.dst);
    FABRICSCOPE_TRY(dst);
    return paths_.between(*src, *dst);
  }

  simdjson::dom::parser json_;
  NamedPaths paths_;
  std::vector<NamedPaths::Stop> stops_;
};

}  // namespace

Result<> read_evidence(std::istream& input, std::string_view name, const Routes& routes,
                       const std::function<void(const EvidenceLine&)>& take) {
  EvidenceParser parser(routes);
  std::vector<char> buffer(kLongestEvidenceLine + 1 + simdjson::SIMDJSON_PADDING);
  uint64_t number = 1;
  for (; input.getline(buffer.data(), kLongestEvidenceLine + 1); ++number) {
    // The count includes the newline, which the last line may lack.
    std::string_view text(buffer.data(), input.gcount() - (input.eof() ? 0 : 1));
    // Files that have been joined have a mark at each seam.
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    text = trim(text);
    if (text.empty()) continue;
    const Result<EvidenceLine> line = parser.parse(number, text);
    if (!line) return fail("{}:{}: {}", name, number, printable(line.error().message));
    take(*line);
  }
  if (input.bad()) return fail("cannot read {}: {}", name, errno_text());
  if (input.eof()) return {};
  return fail("{}:{}: the line is longer than 1 MiB; each line must be one object", name, number);
}

}  // namespace fabricscope
