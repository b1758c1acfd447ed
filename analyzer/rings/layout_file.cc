#include "analyzer/rings/layout_file.h"

#include <expat.h>

#include <algorithm>
#include <memory>
#include <set>

#include "common/base/text.h"

namespace fabricscope::rings {
namespace {

constexpr size_t kLargestLayoutBytes = 16 << 20;
constexpr size_t kDeepestElement = 32;
constexpr size_t kMostGpus = 72;
constexpr size_t kMostNics = 256;

using Attributes = std::map<std::string_view, std::string_view>;

std::string_view attribute(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? "" : trim(found->second);
}

// 0 if it is missing, negative or no number.
uint32_t count_in(const Attributes& attributes, std::string_view name) {
  return parse_number<uint32_t>(attribute(attributes, name)).value_or(0);
}

// The next three are the figures of NCCL 2.30's src/graph/topo.h and topo.cc.
double nvlink_rate(uint32_t sm) {
  if (sm >= 100) return 40.1;
  if (sm >= 90) return 20.6;
  if (sm == 86) return 12;
  return sm >= 60 && sm < 70 ? 18 : 20;
}

Rate cpu_link_rate(const Attributes& cpu) {
  if (attribute(cpu, "arch") == "ppc64") return 32;
  if (attribute(cpu, "arch") == "arm64") return 6;
  if (attribute(cpu, "vendor") == "AuthenticAMD") return 16;
  if (attribute(cpu, "vendor") != "GenuineIntel") return std::nullopt;
  const uint32_t model = count_in(cpu, "familyid") == 6 ? count_in(cpu, "modelid") : 0;
  if (model >= 0xcf) return 40;
  if (model >= 0x8f) return 22;
  return model >= 0x55 ? 10 : 6;
}

// 12 GB/s for 16 lanes at 8 GT/s, and twice that with each generation.
Rate pcie_rate(const Attributes& pci) {
  constexpr double kMostGigatransfers = 256;
  const std::string_view speed = attribute(pci, "link_speed");
  const auto transfers = parse_number<double>(speed.substr(0, speed.find(" GT/s")));
  const uint32_t lanes = count_in(pci, "link_width");
  if (!(transfers >= 1 && transfers <= kMostGigatransfers) || lanes == 0) return std::nullopt;
  return *transfers * lanes * (*transfers < 8 ? 0.075 : 0.09375);
}

class LayoutReader {
 public:
  Result<Layout> read(std::string_view text) {
    if (!parser_) return fail("there is no memory to read it");
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(
        parser_.get(),
        [](void* self, const char* name, const char** pairs) {
          Attributes attributes;
          for (; *pairs != nullptr; pairs += 2) attributes[pairs[0]] = pairs[1];
          static_cast<LayoutReader*>(self)->open(name, attributes);
        },
        [](void* self, const char* /*name*/) { static_cast<LayoutReader*>(self)->close(); });
    XML_SetStartDoctypeDeclHandler(
        parser_.get(), [](void* self, const char*, const char*, const char*, int) {
          static_cast<LayoutReader*>(self)->refuse("NCCL's topology has no DOCTYPE");
        });
    if (XML_Parse(parser_.get(), text.data(), static_cast<int>(text.size()), 1) != XML_STATUS_OK) {
      if (problem_.empty())
        refuse(fmt::format("it is not XML: {}", XML_ErrorString(XML_GetErrorCode(parser_.get()))));
      return fail("{}", problem_);
    }
    return finish();
  }

 private:
  struct Element {
    std::string name;
    std::string bus_id;
    Rate pcie;
    std::optional<size_t> gpu;
    bool is_branch = false;
    bool is_nic = false;
    size_t nics_before = 0;
  };
  struct FoundGpu {
    Layout::Gpu gpu;
    std::string bus_id;
    std::optional<uint32_t> number;
    double link_rate = 0;
    std::map<std::string, double> to_peers;  // by bus id
  };

  void refuse(const std::string& cause) {
    if (problem_.empty())
      problem_ = fmt::format("line {}: {}", XML_GetCurrentLineNumber(parser_.get()), cause);
    XML_StopParser(parser_.get(), XML_FALSE);
  }

  static std::string bus_id_in(const Attributes& attributes, std::string_view name) {
    std::string id(attribute(attributes, name));
    for (char& it : id) it = static_cast<char>(std::tolower(static_cast<unsigned char>(it)));
    return id;
  }

  void open(std::string_view name, const Attributes& attributes) {
    if (open_.empty() && name != "system")
      refuse(
          fmt::format("it begins with <{}>, and NCCL's topology with <system>", printable(name)));
    if (open_.size() == kDeepestElement) refuse("its elements are nested too deeply");
    Element element = open_.empty() ? Element() : open_.back();
    element.name = name;
    element.is_branch = element.is_nic = false;
    element.nics_before = layout_.nics.size();
    if (name == "cpu") open_cpu(attributes, element);
    if (name == "pci") open_pci(attributes, element);
    if (name == "net") add_port(attributes);
    if (element.gpu) describe_gpu(name, attributes, gpus_[*element.gpu]);
    open_.push_back(std::move(element));
    if (gpus_.size() > kMostGpus || layout_.nics.size() > kMostNics)
      refuse(fmt::format("it has over {} GPUs or {} NICs", kMostGpus, kMostNics));
  }

  void open_branch(Layout::Branch branch, Element& element) {
    element.is_branch = true;
    ancestors_.push_back(static_cast<uint32_t>(layout_.branches.size()));
    layout_.branches.push_back(branch);
  }

  void open_cpu(const Attributes& attributes, Element& element) {
    if (const std::string_view host = attribute(attributes, "host_hash"); !host.empty())
      hosts_.emplace(host);
    if (hosts_.size() > 1)
      refuse("it holds several hosts of one NVLink domain, which is not modelled");
    open_branch({true, cpu_link_rate(attributes)}, element);
  }

  void open_pci(const Attributes& attributes, Element& element) {
    const std::string_view kind = attribute(attributes, "class");
    element.bus_id = bus_id_in(attributes, "busid");
    element.pcie = pcie_rate(attributes);
    element.gpu.reset();
    if (kind.starts_with("0x03")) {
      element.gpu = gpus_.size();
      gpus_.push_back({{.ancestors = ancestors_, .pcie = element.pcie}, element.bus_id});
    } else if (kind.starts_with("0x02")) {
      element.is_nic = true;
    } else {
      open_branch({false, element.pcie}, element);
    }
  }

  // One port may be listed again for each of NCCL's other uses of it.
  void add_port(const Attributes& attributes) {
    const std::string name = printable(attribute(attributes, "name"));
    if (name.empty() || std::ranges::count(layout_.nics, name, &Layout::Nic::name) > 0) return;
    const uint32_t megabits = count_in(attributes, "speed");
    layout_.nics.push_back({name, ancestors_, {}, megabits > 0 ? Rate(megabits / 8e3) : Rate()});
  }

  static void describe_gpu(std::string_view name, const Attributes& attributes, FoundGpu& found) {
    if (name == "gpu") {
      found.gpu.is_described = true;
      found.number = parse_number<uint32_t>(attribute(attributes, "dev"));
      found.link_rate = nvlink_rate(count_in(attributes, "sm"));
    }
    // It reaches its CPU by a link of its own, and its PCIe link carries no data.
    if (name == "c2c") found.gpu.pcie.reset();
    if (name != "nvlink") return;
    const double rate = count_in(attributes, "count") * found.link_rate;
    const std::string_view target = attribute(attributes, "tclass");
    if (target == "0x068000") found.gpu.to_nvswitches += rate;
    if (target.starts_with("0x03")) found.to_peers[bus_id_in(attributes, "target")] += rate;
  }

  void close() {
    const Element element = std::move(open_.back());
    open_.pop_back();
    if (element.is_branch) ancestors_.pop_back();
    if (!element.is_nic) return;
    std::vector<Layout::Nic>& nics = layout_.nics;
    if (nics.size() == element.nics_before) nics.push_back({printable(element.bus_id), ancestors_});
    const auto ports = static_cast<double>(nics.size() - element.nics_before);
    for (size_t at = element.nics_before; element.pcie && at < nics.size(); ++at)
      nics[at].pcie = *element.pcie / ports;
  }

  // By bus id, as nvidia-smi does, unless the file numbers them all.
  void number_gpus() {
    std::set<uint32_t> given;
    for (const FoundGpu& it : gpus_) {
      if (it.number) given.insert(*it.number);
    }
    std::ranges::stable_sort(gpus_, {}, &FoundGpu::bus_id);
    for (uint32_t at = 0; at < gpus_.size(); ++at)
      gpus_[at].gpu.number = given.size() == gpus_.size() ? gpus_[at].number.value_or(at) : at;
    std::ranges::sort(gpus_, {}, [](const FoundGpu& it) { return it.gpu.number; });
  }

  Result<Layout> finish() {
    if (gpus_.empty()) return fail("it has no GPU");
    if (layout_.nics.size() > kMostNics) return fail("it has over {} NICs", kMostNics);
    number_gpus();
    std::map<uint32_t, uint32_t> lowest;  // GPU below each branch
    for (FoundGpu& it : gpus_) {
      for (const uint32_t branch : it.gpu.ancestors) lowest.try_emplace(branch, it.gpu.number);
      for (const FoundGpu& peer : gpus_) {
        const auto link = it.to_peers.find(peer.bus_id);
        if (&peer != &it && link != it.to_peers.end() && link->second > 0)
          it.gpu.to_peers[peer.gpu.number] = link->second;
      }
      layout_.gpus.push_back(it.gpu);
    }
    std::ranges::sort(layout_.gpus, {}, [&](const Layout::Gpu& gpu) {
      std::vector<uint32_t> key;
      key.reserve(gpu.ancestors.size() + 1);
      for (const uint32_t branch : gpu.ancestors) key.push_back(lowest[branch]);
      key.push_back(gpu.number);
      return key;
    });
    return std::move(layout_);
  }

  std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser_{XML_ParserCreate("UTF-8"),
                                                                       XML_ParserFree};
  std::string problem_;
  std::vector<Element> open_;
  Layout::Ancestors ancestors_;
  std::set<std::string> hosts_;
  std::vector<FoundGpu> gpus_;
  Layout layout_;
};

}  // namespace

bool looks_like_a_layout(std::string_view text) {
  constexpr size_t kLongestPreamble = 8 << 10;
  const std::string_view start = trim(text.substr(0, kLongestPreamble));
  return start.starts_with('<') && start.find("<system") != std::string_view::npos &&
         start.find("<cpu") != std::string_view::npos;
}

Result<Layout> read_layout(std::string_view text) {
  if (trim(text).empty()) return fail("it is empty");
  if (text.size() > kLargestLayoutBytes)
    return fail("it is larger than {} MiB", kLargestLayoutBytes >> 20);
  return LayoutReader().read(text);
}

}  // namespace fabricscope::rings
