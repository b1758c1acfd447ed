#include "common/import/netbox.h"

#include <algorithm>
#include <array>
#include <map>

#include <boost/unordered/unordered_flat_map.hpp>
#include <simdjson.h>

#include "common/base/text.h"
#include "common/import/csv_table.h"
#include "common/import/document.h"

namespace fabricscope::import {
namespace {

// A cable in either form. Its texts last only until the next is read.
struct NetboxCable {
  struct Termination {
    std::string_view device, port, type, rack;
  };
  std::array<std::vector<Termination>, 2> ends;
  std::string_view label, status, type;
  uint32_t line = 0;
};

class NetboxSurvey {
 public:
  explicit NetboxSurvey(size_t cables) {
    survey_.cables.reserve(std::min(cables, kMostListedCables));
  }

  void add(const NetboxCable& cable) {
    if (const char* reason = reason_to_leave_out(cable)) {
      ++left_out_.try_emplace(reason, cable.line, 0).first->second.second;
      return;
    }
    // NetBox does not say which lane of a breakout cable goes where.
    const size_t fanned = cable.ends[0].size() > cable.ends[1].size() ? 0 : 1;
    for (const auto& leg : cable.ends[fanned]) {
      NetboxCable::Termination trunk = cable.ends[1 - fanned][0];
      if (cable.ends[fanned].size() > 1) trunk.port = "";
      survey_.cables.push_back({end_of(fanned == 0 ? leg : trunk, cable.line),
                                end_of(fanned == 0 ? trunk : leg, cable.line), std::nullopt,
                                std::string(cable.label), false, cable.line});
    }
  }

  bool is_full() const { return survey_.cables.size() > kMostListedCables; }

  Survey finish() && {
    for (const auto& [reason, seen] : left_out_) {
      survey_.notes.push_back(
          {seen.first, fmt::format("left out {} {}", count_of(seen.second, "cable"), reason)});
    }
    return std::move(survey_);
  }

 private:
  static const char* reason_to_leave_out(const NetboxCable& cable) {
    const std::string status = heading_key(cable.status);
    if (status == "planned" || status == "decommissioning") return "planned or being removed";
    if (heading_key(cable.type) == "power") return "for power or a console";
    for (const auto& end : cable.ends) {
      if (end.empty() || end[0].device.empty()) return "with no device at one end";
      // The export gives no types, so there only the port's name can tell.
      const std::string kind = heading_key(end[0].type.empty() ? end[0].port : end[0].type);
      const auto is = [&](const std::string& word) {
        return kind.starts_with(word) || kind.starts_with("dcim" + word);
      };
      if (is("power") || is("psu") || is("console")) return "for power or a console";
      if (is("front") || is("rear")) return "to a patch panel, whose wiring the export lacks";
    }
    const auto& trunk = cable.ends[cable.ends[0].size() > cable.ends[1].size() ? 1 : 0];
    const bool one_device = std::all_of(
        trunk.begin(), trunk.end(), [&](const auto& it) { return it.device == trunk[0].device; });
    return one_device ? nullptr : "with several devices at both ends";
  }

  Survey::End end_of(const NetboxCable::Termination& end, uint32_t line) {
    const auto [found, fresh] =
        devices_.try_emplace(std::string(end.device), static_cast<uint32_t>(devices_.size()));
    if (fresh) survey_.devices.push_back({found->first, std::nullopt, {}, line});
    if (!end.rack.empty()) survey_.devices[found->second].location.rack = end.rack;
    return {found->second, std::string(end.port)};
  }

  Survey survey_;
  boost::unordered_flat_map<std::string, uint32_t> devices_;
  std::map<std::string_view, std::pair<uint32_t, size_t>> left_out_;  // first line, and how many
};

bool is_netbox_header(const CsvTable::Keys& keys) {
  const auto has = [&](const char* key) { return std::count(keys.begin(), keys.end(), key) > 0; };
  return (has("terminationa") && has("terminationb")) || (has("sideaname") && has("sidebname"));
}

std::vector<std::string_view> netbox_list(std::string_view cell) {
  std::vector<std::string_view> items;
  while (!cell.empty() && cell != "\u2014") {
    const size_t comma = std::min(cell.find(','), cell.size());
    items.push_back(trim(cell.substr(0, comma)));
    cell.remove_prefix(std::min(comma + 1, cell.size()));
  }
  return items;
}

// The export lists an end's devices and its ports apart, in no order.
std::vector<NetboxCable::Termination> netbox_csv_end(const NetboxCable::Termination& cells) {
  const auto devices = netbox_list(cells.device);
  const auto ports = netbox_list(cells.port);
  const std::string_view rack = netbox_list(cells.rack).size() == 1 ? cells.rack : "";
  std::vector<NetboxCable::Termination> end;
  if (devices.size() == 1) {
    for (const auto port : ports) end.push_back({devices[0], port, cells.type, rack});
  }
  if (end.empty()) {
    for (const auto device : devices) end.push_back({device, "", cells.type, rack});
  }
  return end;
}

Result<Survey> read_netbox_csv(CsvTable table, std::string_view name) {
  std::array<std::array<std::optional<size_t>, 4>, 2> ends;
  std::optional<size_t> label;
  std::optional<size_t> status;
  std::optional<size_t> type;
  std::vector<std::pair<std::optional<size_t>*, CsvTable::Keys>> wanted = {
      {&label, {"label"}}, {&status, {"status"}}, {&type, {"type"}}};
  for (const size_t side : {0, 1}) {
    const std::string letter = side == 0 ? "a" : "b";
    const std::string prefix = "side" + letter;
    auto& [device, port, kind, rack] = ends[side];
    wanted.push_back({&device, {"device" + letter, prefix + "device", prefix}});
    wanted.push_back({&port, {"termination" + letter, prefix + "name"}});
    wanted.push_back({&kind, {prefix + "type"}});
    wanted.push_back({&rack, {"rack" + letter}});
  }
  for (const auto& [column, keys] : wanted) {
    const auto found = table.column(keys);
    if (!found) return fail(found.error());
    *column = *found;
  }
  if (!ends[0][0] || !ends[1][0])
    return table.refuse("the header lacks Device A or Device B; in NetBox, export All Data");
  const auto end_in = [&](const auto& at) {
    return netbox_csv_end(
        {table.cell(at[0]), table.cell(at[1]), table.cell(at[2]), table.cell(at[3])});
  };
  const auto rows = table.most_rows();
  if (!rows) return fail(rows.error());
  NetboxSurvey survey(*rows);
  for (;;) {
    const auto more = table.next_row();
    if (!more) return fail(more.error());
    if (!*more) return std::move(survey).finish();
    survey.add({{end_in(ends[0]), end_in(ends[1])},
                table.cell(label),
                table.cell(status),
                table.cell(type),
                table.line()});
    if (survey.is_full()) return too_many_cables(name);
  }
}

using NetboxValue = simdjson::simdjson_result<simdjson::dom::element>;

std::string_view netbox_text(const NetboxValue& value) {
  std::string_view text;
  return value.get(text) == simdjson::SUCCESS ? trim(text) : "";
}

// Before NetBox 3.3, an end had one termination.
std::optional<std::vector<NetboxCable::Termination>> netbox_json_end(simdjson::dom::element cable,
                                                                     const std::string& side) {
  std::vector<NetboxCable::Termination> end;
  const auto add = [&](const NetboxValue& port, const NetboxValue& type) {
    end.push_back({netbox_text(port["device"]["name"]), netbox_text(port["name"]),
                   netbox_text(type), netbox_text(port["device"]["rack"]["name"])});
  };
  if (simdjson::dom::array list; cable[side + "_terminations"].get(list) == simdjson::SUCCESS) {
    for (const simdjson::dom::element it : list) add(it["object"], it["object_type"]);
  } else if (cable["termination_" + side].error() == simdjson::SUCCESS) {
    add(cable["termination_" + side], cable["termination_" + side + "_type"]);
  } else {
    return std::nullopt;
  }
  if (std::any_of(end.begin(), end.end(), [](const auto& it) { return it.device.empty(); }))
    end.clear();
  return end;
}

Result<Survey> read_netbox_json(const Document& document) {
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  if (const auto error = parser.parse(document.text).get(root); error != simdjson::SUCCESS)
    return fail("{}: not valid JSON: {}", document.name, simdjson::error_message(error));
  simdjson::dom::array cables;
  if (root.get(cables) != simdjson::SUCCESS && root["results"].get(cables) != simdjson::SUCCESS)
    return fail("{}: this is not a list of cables from /api/dcim/cables/", document.name);
  NetboxSurvey cabling(cables.size());
  size_t position = 0;
  for (const simdjson::dom::element cable : cables) {
    ++position;
    auto a = netbox_json_end(cable, "a");
    auto b = netbox_json_end(cable, "b");
    if (!a || !b) return fail("{}: cable {} lacks its terminations", document.name, position);
    const std::string_view status = netbox_text(cable["status"]["value"]);
    cabling.add({{std::move(*a), std::move(*b)},
                 netbox_text(cable["label"]),
                 status.empty() ? netbox_text(cable["status"]) : status,
                 netbox_text(cable["type"])});
    if (cabling.is_full()) return too_many_cables(document.name);
  }
  Survey survey = std::move(cabling).finish();
  if (!netbox_text(root["next"]).empty())
    survey.notes.push_back({0, "this is one page of several; give the others too"});
  return survey;
}

bool is_netbox_json(const Document& document) {
  const std::string_view top = trim(document.text).substr(0, 64 << 10);
  return (top.starts_with('{') || top.starts_with('[')) &&
         (top.find("\"a_terminations\"") != std::string_view::npos ||
          top.find("\"termination_a\"") != std::string_view::npos);
}

bool is_netbox(const Document& document) {
  return is_netbox_json(document) || CsvTable::find(document, is_netbox_header);
}

Result<Survey> read_netbox(const Document& document) {
  if (auto table = CsvTable::find(document, is_netbox_header))
    return read_netbox_csv(std::move(*table), document.name);
  if (trim(document.text).find_first_of("{[") == 0) return read_netbox_json(document);
  return fail("{}:1: a header with Termination A and Termination B is missing", document.name);
}

}  // namespace

Format netbox_format() { return {"netbox", is_netbox, read_netbox}; }

}  // namespace fabricscope::import
