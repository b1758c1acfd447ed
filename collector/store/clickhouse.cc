#include "collector/store/clickhouse.h"

#include <curl/curl.h>

#include <array>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::collector {
namespace {

constexpr uint64_t kClickHouseSchema = 1;
// Rows are blocks of up to a megabyte, and a read costs whole granules, so those are small.
constexpr std::array kClickHouseTables = {
    R"sql(members (term UInt64, id UInt64, name String, at_us UInt64, has_left UInt64)
          ENGINE = ReplacingMergeTree(at_us) ORDER BY (term, id))sql",
    R"sql(inbox (writer UInt64, block UInt64, at_us UInt64, size UInt64, entries String)
          ENGINE = MergeTree() PARTITION BY writer ORDER BY (writer, block)
          SETTINGS index_granularity = 8)sql",
    R"sql(log (segment UInt64, serial UInt64, first_cursor UInt64, last_cursor UInt64, size UInt64,
               records String, closes UInt64, marks String, fleet String)
          ENGINE = ReplacingMergeTree() PARTITION BY segment ORDER BY (segment, last_cursor, serial)
          SETTINGS index_granularity = 8)sql",
    R"sql(topologies (version UInt64, message String)
          ENGINE = ReplacingMergeTree() PARTITION BY version ORDER BY version)sql",
    R"sql(sightings (single UInt64, segment UInt64, message String)
          ENGINE = ReplacingMergeTree(segment) ORDER BY single)sql"};

constexpr size_t kLargestAnswer = size_t{1} << 30;
constexpr size_t kComplaintShown = 300;

size_t keep_answer(char* bytes, size_t /*size*/, size_t count, void* target) {
  auto& answer = *static_cast<std::string*>(target);
  if (answer.size() + count > kLargestAnswer) return 0;
  answer.append(bytes, count);
  return count;
}

int is_told_to_stop(void* stop, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                    curl_off_t /*sent*/) {
  return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

std::string escaped(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> made(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return made ? made.get() : "";
}

}  // namespace

bool is_database_name(std::string_view name) {
  const auto is_letter = [](char it) {
    return (it >= 'a' && it <= 'z') || (it >= 'A' && it <= 'Z') || it == '_';
  };
  return !name.empty() && name.size() <= 64 && is_letter(name[0]) &&
         std::ranges::all_of(name,
                             [&](char it) { return is_letter(it) || (it >= '0' && it <= '9'); });
}

Result<std::string> read_clickhouse_password(const std::filesystem::path& path) {
  const auto content = read_file(path, 4096);
  FABRICSCOPE_TRY(content);
  std::string_view text = *content;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const std::string password(trim(text));
  if (password.empty() || printable(password) != password)
    return fail("{} must hold a password, as one line of UTF-8", path.string());
  return password;
}

RowWriter& RowWriter::number(uint64_t value) {
  for (int shift = 0; shift < 64; shift += 8) bytes_ += static_cast<char>(value >> shift);
  return *this;
}

RowWriter& RowWriter::text(std::string_view value) {
  size_t size = value.size();
  for (; size >= 0x80; size >>= 7) bytes_ += static_cast<char>(size | 0x80);
  bytes_ += static_cast<char>(size);
  bytes_ += value;
  return *this;
}

std::string_view RowReader::take(uint64_t size) {
  sound_ = sound_ && size <= rest_.size();
  if (!sound_) return {};
  return std::exchange(rest_, rest_.substr(size)).substr(0, size);
}

uint64_t RowReader::number() {
  uint64_t value = 0;
  int shift = 0;
  for (const char byte : take(sizeof value))
    value |= uint64_t{static_cast<uint8_t>(byte)} << std::exchange(shift, shift + 8);
  return value;
}

std::string_view RowReader::text() {
  uint64_t size = 0;
  for (int shift = 0; shift < 64 && has_more(); shift += 7) {
    const auto byte = static_cast<uint8_t>(take(1)[0]);
    size |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return take(size);
  }
  sound_ = false;
  return {};
}

void ClickHouse::Free::operator()(void* handle) const { curl_easy_cleanup(handle); }

ClickHouse::ClickHouse(ClickHouseSettings settings, Duration limit, std::stop_token stop)
    : settings_(std::move(settings)), limit_(limit), stop_(std::move(stop)) {
  static const CURLcode kSetUp = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (kSetUp == CURLE_OK) curl_.reset(curl_easy_init());
}

// The file is read for each call, so that a new password needs no restart.
Result<> ClickHouse::sign_in() {
  if (!curl_) return fail("libcurl cannot be set up");
  const auto password = settings_.password_file.empty()
                            ? Result<std::string>()
                            : read_clickhouse_password(settings_.password_file);
  FABRICSCOPE_TRY(password);
  curl_easy_setopt(curl_.get(), CURLOPT_USERNAME, settings_.user.c_str());
  curl_easy_setopt(curl_.get(), CURLOPT_PASSWORD, password->c_str());
  if (!settings_.ca_file.empty()) {
    curl_easy_setopt(curl_.get(), CURLOPT_CAINFO, settings_.ca_file.c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_CAPATH, nullptr);
  }
  return {};
}

Result<std::string> ClickHouse::post(const std::string& database, const std::string& sql,
                                     std::string_view body) {
  FABRICSCOPE_TRY(sign_in());
  // Without the wait, a query that fails halfway has already said 200.
  const std::string url = fmt::format("{}/?wait_end_of_query=1&database={}{}{}", settings_.url,
                                      database, sql.empty() ? "" : "&query=", escaped(sql));
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const char* line : {"Content-Type: application/octet-stream", "Expect:"})
    headers.reset(curl_slist_append(headers.release(), line));
  const Duration limit = limit_ + static_cast<int64_t>(body.size() >> 20) * 1s;
  std::string answer;
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.empty() ? "" : body.data());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(limit / 1ms));
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_told_to_stop);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop_);
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, nullptr);
  if (code == CURLE_OPERATION_TIMEDOUT)
    return fail("{} gave no answer in {}", name(), format_duration(limit));
  if (code != CURLE_OK) return fail("{}: {}", name(), curl_easy_strerror(code));
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status == 200) return answer;
  return fail("{} answered {}: {}", name(), status,
              printable(answer.substr(0, std::min(answer.find('\n'), kComplaintShown))));
}

// In the URL, since a body that is cut short is taken as it is.
Result<> ClickHouse::execute(const std::string& sql) {
  FABRICSCOPE_TRY(post(settings_.database, sql, ""));
  return {};
}

Result<> ClickHouse::insert(const char* table, std::string_view rows) {
  FABRICSCOPE_TRY(
      post(settings_.database, fmt::format("INSERT INTO {} FORMAT RowBinary", table), rows));
  return {};
}

Result<> ClickHouse::select(const std::string& sql, const std::function<void(RowReader&)>& take) {
  const auto answer = post(settings_.database, "", sql + " FORMAT RowBinary");
  FABRICSCOPE_TRY(answer);
  RowReader rows(*answer);
  while (rows.has_more()) take(rows);
  if (!rows.is_sound()) return fail("{} answered with something other than rows", name());
  return {};
}

Result<uint64_t> ClickHouse::number(const std::string& sql) {
  uint64_t value = 0;
  FABRICSCOPE_TRY(select(sql, [&](RowReader& row) { value = row.number(); }));
  return value;
}

Result<> ClickHouse::prepare() {
  if (!is_database_name(settings_.database))
    return fail("'{}' is not a database's name", printable(settings_.database));
  // A user who has been given a database may not be allowed to make one.
  if (!number("SELECT toUInt64(1)")) {
    FABRICSCOPE_TRY(
        post("system", "CREATE DATABASE IF NOT EXISTS `" + settings_.database + "`", ""));
  }
  FABRICSCOPE_TRY(
      execute("CREATE TABLE IF NOT EXISTS versions (version UInt64) ENGINE = ReplacingMergeTree() "
              "ORDER BY version"));
  const auto version = number("SELECT max(version) FROM versions");
  FABRICSCOPE_TRY(version);
  if (*version > kClickHouseSchema) {
    return fail("{}: the database {} has schema version {}, and this build knows {}; upgrade it",
                name(), settings_.database, *version, kClickHouseSchema);
  }
  if (*version == kClickHouseSchema) return {};
  for (const char* table : kClickHouseTables)
    FABRICSCOPE_TRY(execute(fmt::format("CREATE TABLE IF NOT EXISTS {}", table)));
  return insert("versions", RowWriter().number(kClickHouseSchema).take());
}

}  // namespace fabricscope::collector
