#include "agent/counters/pcie.h"

#include "agent/nics/sysfs.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// "16.0 GT/s PCIe" or "16". A link that is not known reads "Unknown", 0, 63 or 255.
std::optional<double> link_figure(const std::filesystem::path& file, double most) {
  const std::string text = read_attribute(file);
  const auto value = parse_number<double>(std::string_view(text).substr(0, text.find(' ')));
  return value > 0 && value <= most ? value : std::nullopt;
}

void add_link(const std::filesystem::path& device, const std::string& what, double most,
              Metric::Id current, Metric::Id best, PortReading& port) {
  const auto now = link_figure(device / ("current_link_" + what), most);
  if (!now) return;
  port.add_level(current, *now);
  // A fast card in a slower slot is doing all that it can.
  if (const auto card = link_figure(device / ("max_link_" + what), most)) {
    const auto slot = link_figure(device / ".." / ("max_link_" + what), most);
    port.add_level(best, std::min(*card, slot.value_or(*card)));
  }
}

// The last line is such as "TOTAL_ERR_COR 12".
std::optional<uint64_t> aer_total(const std::filesystem::path& file) {
  const std::string text = read_attribute(file);
  if (text.find("TOTAL_ERR_") == std::string::npos) return std::nullopt;
  return parse_number<uint64_t>(std::string_view(text).substr(text.rfind(' ') + 1));
}

}  // namespace

void read_pcie(const std::filesystem::path& device, PortReading& port) {
  if (!is_present(device)) return;
  port.facts.set_driver(printable(link_target(device / "driver")));
  if (const std::string vendor = read_attribute(device / "vendor");
      port.facts.model().empty() && !vendor.empty()) {
    port.facts.set_model(printable(vendor + ":" + read_attribute(device / "device")));
  }
  port.facts.set_physical_function(printable(link_target(device / "physfn")));
  const std::filesystem::path function =
      port.facts.physical_function().empty() ? device : device / "physfn";
  add_link(function, "speed", 1024, Metric::PCIE_SPEED_GTS, Metric::PCIE_MAX_SPEED_GTS, port);
  add_link(function, "width", 32, Metric::PCIE_WIDTH_LANES, Metric::PCIE_MAX_WIDTH_LANES, port);
  if (const auto corrected = aer_total(function / "aer_dev_correctable")) {
    port.add_count(Metric::PCIE_CORRECTED_ERRORS, *corrected);
  }
  const auto survived = aer_total(function / "aer_dev_nonfatal");
  const auto fatal = aer_total(function / "aer_dev_fatal");
  if (survived && fatal) port.add_count(Metric::PCIE_UNCORRECTED_ERRORS, *survived + *fatal);
}

}  // namespace fabricscope::agent
