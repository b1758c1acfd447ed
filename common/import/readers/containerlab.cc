// A containerlab topology definition, *.clab.yml.

#include "common/config/yaml.h"
#include "common/import/readers/readers.h"
#include "common/import/readers/scanning.h"
#include "common/import/readers/survey_draft.h"

namespace fabricscope::import {
namespace {
namespace containerlab {

using Settings = std::optional<YamlValue>;

Settings part_of(const Settings& settings, std::string_view key) {
  if (!settings) return std::nullopt;
  auto value = settings->find(key);
  // Labs often share settings through an anchor and YAML's merge key.
  if (const auto merged = settings->find("<<"); !value && merged) value = merged->find(key);
  return value && !value->is_null() ? value : std::nullopt;
}

// The settings that decide a node's role.
struct Traits {
  std::string kind;
  std::string group;

  static Traits of(const Settings& settings) {
    const auto text = [&](std::string_view key) {
      const Settings value = part_of(settings, key);
      return value ? scanning::lowered(value->text()) : "";
    };
    return {text("kind"), text("group")};
  }

  void inherit(const Traits& from) {
    if (kind.empty()) kind = from.kind;
    if (group.empty()) group = from.group;
  }

  // Most kinds are a network operating system, but a plain container or machine can be either.
  std::optional<bool> is_host() const {
    if (!scanning::is_among(kind, {"", "linux", "generic_vm", "ext-container"})) {
      return scanning::is_among(kind, {"host", "k8s-kind", "keysight_ixia-c-one", "spirent_stc"});
    }
    if (scanning::mentions(group, {"server", "host", "client", "compute"})) return true;
    if (scanning::mentions(group, {"leaf", "leaves", "spine", "switch", "router"})) return false;
    return std::nullopt;
  }
};

std::unordered_map<std::string, Traits> traits_by_name(const Settings& mapping) {
  std::unordered_map<std::string, Traits> traits;
  if (!mapping) return traits;
  for (const auto& [name, settings] : mapping->members())
    traits[scanning::lowered(name)] = Traits::of(settings);
  return traits;
}

void add_nodes(const YamlValue& topology, SurveyDraft& draft) {
  const Traits defaults = Traits::of(topology.find("defaults"));
  auto groups = traits_by_name(topology.find("groups"));
  auto kinds = traits_by_name(topology.find("kinds"));
  for (const auto& [name, settings] : topology.at("nodes").members()) {
    if (draft.find(name)) settings.refuse(fmt::format("the node '{}' is defined twice", name));
    Traits traits = Traits::of(settings);
    traits.inherit(groups[traits.group]);
    traits.inherit(kinds[traits.kind.empty() ? defaults.kind : traits.kind]);
    traits.inherit(groups[defaults.group]);
    traits.inherit(defaults);
    draft.device(name, settings.line(), traits.is_host());
  }
}

// "leaf1:e1-1", or a mapping with a node and an interface. Nothing if it is outside the lab.
std::optional<Survey::End> read_end(const YamlValue& value, const SurveyDraft& draft) {
  Survey::End end;
  std::string node;
  if (value.is_mapping()) {
    node = value.at("node").text();
    end.port = value.at("interface").text();
    for (const char* key : {"ipv6", "ipv4"}) {
      if (const Settings text = part_of(value, key)) {
        end.address = address_without_prefix(text->text());
        if (!end.address) text->refuse(fmt::format("'{}' is not an IP address", text->text()));
      }
    }
    if (const Settings mac = part_of(value, "mac")) end.alias = mac->text();
  } else {
    const std::string text = value.text();
    const size_t colon = text.find(':');
    if (colon == std::string::npos || colon + 1 == text.size()) {
      value.refuse(fmt::format("the endpoint '{}' is not NODE:INTERFACE", text));
    }
    node = text.substr(0, colon);
    end.port = text.substr(colon + 1);
  }
  const auto device = draft.find(node);
  if (!device && scanning::is_among(node, {"host", "mgmt-net", "macvlan"})) return std::nullopt;
  if (!device) value.refuse(fmt::format("the node '{}' is not among 'nodes'", node));
  end.device = *device;
  return end;
}

// An empty entry gives only the second endpoint an address.
bool is_placeholder(const YamlValue& entry) {
  try {
    return entry.text().empty();
  } catch (const YamlRefusal&) {
    return !entry.is_mapping();
  }
}

// The brief form lists addresses beside the endpoints, in their order.
void add_listed_addresses(const YamlValue& link, Survey::Cable& cable) {
  for (const char* key : {"ipv6", "ipv4"}) {
    const Settings list = part_of(link, key);
    if (!list) continue;
    const std::vector<YamlValue> items = list->items("an address");
    for (size_t at = 0; at < std::min<size_t>(items.size(), 2); ++at) {
      if (is_placeholder(items[at])) continue;
      auto& address = (at == 0 ? cable.a : cable.b).address;
      address = address_without_prefix(items[at].text());
      if (!address) items[at].refuse(fmt::format("'{}' is not an IP address", items[at].text()));
    }
  }
}

void add_link(const YamlValue& link, SurveyDraft& draft) {
  const auto line = static_cast<uint32_t>(link.line());
  if (link.find("endpoint")) {
    draft.skip(line, fmt::format("skipped a {} link, which has only one end in the lab",
                                 scanning::excerpt(link.at("type").text())));
    return;
  }
  const std::vector<YamlValue> ends = link.at("endpoints").items("an endpoint");
  if (ends.size() != 2) link.refuse(fmt::format("a link needs 2 endpoints, not {}", ends.size()));
  auto a = read_end(ends[0], draft);
  auto b = read_end(ends[1], draft);
  if (!a || !b) {
    draft.skip(line, "skipped a link to the lab's host or its management network");
    return;
  }
  draft.cables().push_back({.a = std::move(*a), .b = std::move(*b), .line = line});
  add_listed_addresses(link, draft.cables().back());
}

Result<Survey> read(const Document& document) {
  SurveyDraft draft;
  FABRICSCOPE_TRY(read_yaml(document.text, document.name, [&](const YamlValue& root) {
    const YamlValue topology = root.at("topology");
    add_nodes(topology, draft);
    for (const YamlValue& link : topology.at("links").items("a link")) add_link(link, draft);
  }));
  return draft.finish();
}

bool recognizes(const Document& document) {
  bool in_topology = false;
  scanning::Lines lines(scanning::opening(document.text));
  while (const auto line = lines.next()) {
    if (in_topology && line->starts_with("nodes:")) return true;
    in_topology |= line->starts_with("topology:");
  }
  return false;
}

}  // namespace containerlab
}  // namespace

Format containerlab_format() {
  return {"containerlab", containerlab::recognizes, containerlab::read};
}

}  // namespace fabricscope::import
