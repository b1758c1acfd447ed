#include "common/import/cable_sheet.h"

#include <algorithm>
#include <array>

#include <boost/algorithm/string/erase.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "common/base/text.h"
#include "common/import/csv_table.h"

namespace fabricscope::import {
namespace {

using SheetWords = std::initializer_list<std::string_view>;
using SheetColumn = std::optional<size_t>;

// A bare number above this is far more likely to be in Mb/s.
constexpr double kFastestSheetGbps = 6400;

bool is_one_of_words(std::string_view word, SheetWords words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// "adevice", "devicea", "srcdevice" and so on, the documented one first.
CsvTable::Keys end_headings(size_t side, SheetWords fields) {
  constexpr std::array<std::array<std::string_view, 2>, 10> kSides = {{{"a", "b"},
                                                                       {"a", "z"},
                                                                       {"aend", "bend"},
                                                                       {"aend", "zend"},
                                                                       {"src", "dst"},
                                                                       {"source", "destination"},
                                                                       {"source", "dest"},
                                                                       {"source", "target"},
                                                                       {"from", "to"},
                                                                       {"local", "remote"}}};
  CsvTable::Keys keys;
  for (const std::string_view field : fields) {
    for (const auto& words : kSides) {
      keys.push_back(std::string(words[side]).append(field));
      keys.push_back(std::string(field).append(words[side]));
    }
  }
  return keys;
}

const CsvTable::Keys& device_headings(size_t side) {
  static const std::array keys = {end_headings(0, {"device", "devicename", "hostname", "host"}),
                                  end_headings(1, {"device", "devicename", "hostname", "host"})};
  return keys[side];
}

// Half a header is enough, so that the reader can say what it lacks.
bool is_sheet_header(const CsvTable::Keys& keys) {
  const auto has = [&](const CsvTable::Keys& wanted) {
    return std::find_first_of(keys.begin(), keys.end(), wanted.begin(), wanted.end()) != keys.end();
  };
  const bool a = has(device_headings(0));
  const bool b = has(device_headings(1));
  return (a && b) || ((a || b) && has({"aport", "bport"}));
}

// "400", "400G", "2,5 Gb/s", "1.6T". Errors give only the cause.
Result<double> sheet_speed_gbps(std::string_view text, double column_gbps, char separator) {
  const size_t unit_at = text.find_last_of("0123456789") + 1;
  std::string digits(text.substr(0, unit_at));
  // Thousands may be set apart by a space, of any width.
  for (const char* space : {" ", "\u00a0", "\u202f"}) boost::erase_all(digits, space);
  const std::string unit = heading_key(text.substr(unit_at));
  const size_t mark = digits.find_first_of(separator == ';' ? ",." : ",");
  if (mark != std::string::npos && digits.size() - mark == 4 && !digits.starts_with('0') &&
      digits.find_first_of("eE") == std::string::npos) {
    return fail("may hold a decimal mark or a thousands mark; write it as 1600 or 1.6");
  }
  std::replace(digits.begin(), digits.end(), ',', '.');
  const auto value = parse_number<double>(digits.substr(digits.starts_with('+') ? 1 : 0));
  const size_t prefix = unit.empty() ? 0 : std::string_view("mgt").find(unit[0]);
  if (!value || prefix == std::string_view::npos ||
      (!unit.empty() &&
       !is_one_of_words(unit.substr(1), {"", "b", "bs", "bps", "be", "e", "ige", "bit", "bits"}))) {
    return fail("is not a speed such as 400 or 400G");
  }
  const double scale = unit.empty() ? column_gbps : std::array{0.001, 1.0, 1000.0}[prefix];
  const double gbps = scale < 1 ? *value / 1000 : *value * scale;
  if (gbps >= 0.001 && gbps <= kFastestSheetGbps) return gbps;
  return fail("is not between 0.001 and {} Gb/s; write Mb/s as in 25000M", kFastestSheetGbps);
}

class CableSheetReader {
 public:
  explicit CableSheetReader(CsvTable table) : table_(std::move(table)) {}

  Result<Survey> read() && {
    FABRICSCOPE_TRY(find_columns());
    const auto rows = table_.most_rows();
    if (!rows) return fail(rows.error());
    survey_.cables.reserve(*rows);
    for (;;) {
      const auto more = table_.next_row();
      if (!more) return fail(more.error());
      if (!*more) return std::move(survey_);
      if (!skip_remark()) FABRICSCOPE_TRY(read_row());
    }
  }

 private:
  struct EndColumns {
    SheetColumn device, port, role, address, rack, position;
  };

  Result<> find_columns() {
    std::vector<std::pair<SheetColumn*, CsvTable::Keys>> wanted = {
        {&speed_, {"speedgbps", "speedgbs", "speedgbits", "speed", "gbps", "speedmbps"}},
        {&label_, {"label", "cablelabel", "cableid", "cable"}}};
    for (const size_t side : {0, 1}) {
      EndColumns& end = ends_[side];
      wanted.emplace_back(&end.device, device_headings(side));
      wanted.emplace_back(&end.port, end_headings(side, {"port", "interface", "portname"}));
      wanted.emplace_back(&end.role, end_headings(side, {"role", "devicerole"}));
      wanted.emplace_back(&end.address, end_headings(side, {"address", "ip", "ipaddress"}));
      wanted.emplace_back(&end.rack, end_headings(side, {"rack"}));
      wanted.emplace_back(&end.position, end_headings(side, {"position", "u", "ru", "rackunit"}));
    }
    std::vector<std::string> unused = table_.headings();
    for (const auto& [column, keys] : wanted) {
      const auto found = table_.column(keys);
      if (!found) return fail(found.error());
      *column = *found;
      if (*found) unused[**found].clear();
    }
    if (speed_ && heading_key(table_.headings()[*speed_]) == "speedmbps") column_gbps_ = 0.001;
    first_is_free_text_ = !unused[0].empty() || label_ == 0U;
    std::erase(unused, "");
    if (!unused.empty()) note("columns that are not read: " + list_of(unused));
    return check_columns();
  }

  Result<> check_columns() const {
    std::vector<std::string> missing;
    for (const size_t side : {0, 1}) {
      const std::string prefix = side == 0 ? "a_" : "b_";
      if (!ends_[side].device) missing.push_back(prefix + "device");
      if (!ends_[side].port) missing.push_back(prefix + "port");
      if (!ends_[side].role && ends_[1 - side].role) missing.push_back(prefix + "role");
    }
    if (missing.empty()) return {};
    return table_.refuse("the header lacks " + list_of(missing));
  }

  // Comments, section headings, units and totals. The label "#12" does not begin a comment.
  bool skip_remark() {
    const bool has_devices =
        !table_.cell(ends_[0].device).empty() && !table_.cell(ends_[1].device).empty();
    const std::string_view first = table_.cell(0);
    if (first.starts_with('#') && !(has_devices && first_is_free_text_)) return true;
    if (has_devices) return false;
    const bool has_an_end = std::any_of(ends_.begin(), ends_.end(), [&](const EndColumns& end) {
      return !table_.cell(end.device).empty() || !table_.cell(end.port).empty();
    });
    if (has_an_end && table_.filled_cells() > 1 && !heading_key(first).starts_with("total"))
      return false;
    note("this row names no cable and is skipped");
    return true;
  }

  Result<> read_row() {
    Survey::Cable& cable = survey_.cables.emplace_back();
    cable.line = table_.line();
    FABRICSCOPE_TRY(read_end(ends_[0], cable.a, cable.is_management));
    FABRICSCOPE_TRY(read_end(ends_[1], cable.b, cable.is_management));
    if (cable.a.device == cable.b.device) {
      return table_.refuse(
          fmt::format("this cable joins {} to itself", survey_.devices[cable.a.device].name));
    }
    cable.label = known(label_);
    if (const std::string_view text = known(speed_); !text.empty()) {
      const auto speed = sheet_speed_gbps(text, column_gbps_, table_.separator());
      if (!speed) return refuse_cell(speed_, speed.error().message);
      cable.speed_gbps = *speed;
    }
    return {};
  }

  Result<> read_end(const EndColumns& columns, Survey::End& end, bool& is_management) {
    Survey::Device device{std::string(table_.cell(columns.device)),
                          std::nullopt,
                          {std::string(known(columns.rack)), std::string(known(columns.position))},
                          table_.line()};
    if (device.name.empty()) {
      return table_.refuse(fmt::format("{} is empty; a cable needs a device at each end",
                                       table_.headings()[*columns.device]));
    }
    // A column of numbers with gaps is often saved as 12.0.
    if (std::string& at = device.location.position; at.ends_with(".0") && parse_number<double>(at))
      at.resize(at.size() - 2);
    const std::string role = heading_key(known(columns.role));
    if (is_one_of_words(role, {"host", "server", "node", "compute", "gpu", "storage"})) {
      device.is_host = true;
    } else if (is_one_of_words(role, {"switch", "leaf", "spine", "superspine", "tor", "core",
                                      "aggregation", "router"})) {
      device.is_host = false;
    } else if (is_one_of_words(role, {"management", "mgmt", "oob"})) {
      is_management = true;
    } else if (!known(columns.role).empty()) {
      return refuse_cell(columns.role, "is neither host nor switch");
    }
    end.port = known(columns.port);
    if (end.port.empty()) note(fmt::format("the port of {} is not given", device.name));
    end.device = add_device(std::move(device));
    return read_address(columns.address, end);
  }

  Result<> read_address(SheetColumn column, Survey::End& end) const {
    const std::string_view text = known(column);
    if (text.empty()) return {};
    const size_t slash = text.find('/');
    end.address = IpAddress::parse(trim(text.substr(0, slash)));
    if (end.address && (slash == std::string_view::npos ||
                        parse_number<uint8_t>(trim(text.substr(slash + 1))).value_or(255) <= 128)) {
      return {};
    }
    return refuse_cell(column, "is not an IPv4 or IPv6 address");
  }

  // A device is listed again only when a row says something else of it.
  uint32_t add_device(Survey::Device device) {
    const auto next = static_cast<uint32_t>(survey_.devices.size());
    const auto [latest, fresh] = latest_.try_emplace(device.name, next);
    if (!fresh) {
      const Survey::Device& before = survey_.devices[latest->second];
      if (before.is_host == device.is_host && before.location == device.location)
        return latest->second;
    }
    survey_.devices.push_back(std::move(device));
    return latest->second = next;
  }

  // Empty for what people write when they do not know.
  std::string_view known(SheetColumn column) const {
    const std::string_view text = table_.cell(column);
    const bool unknown =
        is_one_of_words(text, {"-", "--", "?", "\u2013", "\u2014"}) ||
        (text.size() <= 7 &&
         is_one_of_words(heading_key(text), {"na", "nan", "null", "none", "tbd", "unknown"}));
    return unknown ? std::string_view() : text;
  }

  tl::unexpected<Error> refuse_cell(SheetColumn column, std::string_view cause) const {
    return table_.refuse(
        fmt::format("{} '{:.80}' {}", table_.headings()[*column], table_.cell(column), cause));
  }

  void note(std::string text) { survey_.notes.push_back({table_.line(), std::move(text)}); }

  CsvTable table_;
  std::array<EndColumns, 2> ends_;
  SheetColumn speed_;
  SheetColumn label_;
  double column_gbps_ = 1;
  bool first_is_free_text_ = false;
  boost::unordered_flat_map<std::string, uint32_t> latest_;
  Survey survey_;
};

bool is_cable_sheet(const Document& document) {
  return CsvTable::find(document, is_sheet_header).has_value();
}

Result<Survey> read_cable_sheet(const Document& document) {
  auto table = CsvTable::find(document, is_sheet_header);
  if (table) return CableSheetReader(std::move(*table)).read();
  return fail("{}:1: the header a_device,a_port,a_role,b_device,b_port,b_role is missing",
              document.name);
}

}  // namespace

Format cable_sheet_format() { return {"sheet", is_cable_sheet, read_cable_sheet}; }

}  // namespace fabricscope::import
