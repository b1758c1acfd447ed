#include "common/jobs/kineto_trace.h"

#include <algorithm>

#include <simdjson.h>

#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

using TraceValue = simdjson::ondemand::value;

// Calls `visit(key, value)` for each field. A value that is no object has none. Here and below,
// damage is thrown as simdjson_error, because the parser may not be used after it.
template <class Visit>
void each_trace_field(TraceValue object, Visit visit) {
  if (object.type().value() != simdjson::ondemand::json_type::object) return;
  for (simdjson::ondemand::field field : object.get_object()) visit(field.key(), field.value());
}

std::string_view trace_text(TraceValue value) {
  std::string_view text;
  return value.get(text) == simdjson::SUCCESS ? text.substr(0, 256) : std::string_view();
}

// Negative if it is not a number, or is past what any field can hold.
double trace_number(TraceValue value, double most) {
  double number = 0;
  return value.get(number) == simdjson::SUCCESS && number <= most ? number : -1;
}

uint32_t trace_count(TraceValue value) {
  return static_cast<uint32_t>(std::max(0.0, trace_number(value, UINT32_MAX)));
}

// From "ncclKernel_AllReduce_RING_LL_Sum_float(...)" or "ncclDevKernel_SendRecv(...)".
std::string_view nccl_kernel_operation(std::string_view name) {
  if (!name.starts_with("ncclKernel_") && !name.starts_with("ncclDevKernel_")) return {};
  name.remove_prefix(name.find('_') + 1);
  return name.substr(0, name.find_first_of("_("));
}

void read_kernel_arguments(TraceValue arguments, KinetoTrace::Kernel& kernel) {
  each_trace_field(arguments, [&](auto key, TraceValue value) {
    if (key == "Process Group Name")
      kernel.group = trace_text(value);
    else if (key == "Group size")
      kernel.group_size = trace_count(value);
    else if (key == "In msg nelems")
      kernel.elements = static_cast<uint64_t>(std::max(0.0, trace_number(value, 1e18)));
  });
}

void read_trace_event(TraceValue event, KinetoTrace& trace) {
  constexpr double kDayUs = 86400e6;
  constexpr std::string_view kStep = "ProfilerStep#";
  std::string_view name;
  std::string_view category;
  KinetoTrace::Kernel kernel{.duration_us = -1};
  each_trace_field(event, [&](auto key, TraceValue value) {
    if (key == "name")
      name = trace_text(value);
    else if (key == "cat")
      category = trace_text(value);
    else if (!name.empty() && !name.starts_with("nccl") && !name.starts_with(kStep))
      return;
    else if (key == "ts")
      kernel.start_us = trace_number(value, 1e17);
    else if (key == "dur")
      kernel.duration_us = trace_number(value, kDayUs);
    else if (key == "args")
      read_kernel_arguments(value, kernel);
  });
  if (kernel.duration_us < 0 || kernel.start_us < 0) return;
  // Newer traces repeat each step on the GPU's streams.
  if (name.starts_with(kStep) && category != "gpu_user_annotation") {
    if (const auto number = parse_number<uint32_t>(name.substr(kStep.size())))
      trace.steps.push_back({*number, kernel.start_us, kernel.duration_us});
  } else if (category == "kernel" || category == "Kernel") {
    kernel.operation = nccl_kernel_operation(name);
    if (!kernel.operation.empty()) trace.kernels.push_back(std::move(kernel));
  }
}

void read_distributed_info(TraceValue info, KinetoTrace& trace) {
  each_trace_field(info, [&](auto key, TraceValue value) {
    if (key == "world_size") {
      trace.world_size = trace_count(value);
    } else if (key == "rank") {
      const double rank = trace_number(value, UINT32_MAX);
      if (rank >= 0) trace.rank = static_cast<uint32_t>(rank);
    }
  });
}

bool looks_like_trace(std::string_view text) {
  const std::string_view top = trim(text.substr(0, 4096));
  const auto has = [&](std::string_view key) { return top.find(key) != std::string_view::npos; };
  return top.starts_with('{') &&
         (has("\"traceEvents\"") || has("\"distributedInfo\"") || has("\"deviceProperties\""));
}

}  // namespace

Result<std::optional<KinetoTrace>> read_kineto_trace(const JobFile& file) {
  if (!looks_like_trace(file.content)) return std::nullopt;
  KinetoTrace trace;
  bool marked = false;  // other programs write Chrome traces too
  try {
    simdjson::ondemand::parser parser;
    simdjson::ondemand::document document = parser.iterate(file.content.data(), file.content.size(),
                                                           file.content.size() + JobFile::kPadding);
    for (simdjson::ondemand::field field : document.get_object()) {
      const auto key = field.key();
      marked = marked || key == "schemaVersion" || key == "distributedInfo";
      if (key == "distributedInfo") {
        read_distributed_info(field.value(), trace);
      } else if (key == "baseTimeNanoseconds") {
        trace.origin_s = std::max(0.0, trace_number(field.value(), 1e19)) / 1e9;
      } else if (key == "host_name") {
        trace.host = trace_text(field.value());
      } else if (key == "traceEvents") {
        for (const TraceValue event : field.value().get_array()) read_trace_event(event, trace);
      }
    }
  } catch (const simdjson::simdjson_error& error) {
    return fail("the profiler trace is damaged or cut short: {}", error.what());
  }
  if (!marked && trace.kernels.empty() && trace.steps.empty()) return std::nullopt;
  const auto by_start = [](const auto& a, const auto& b) { return a.start_us < b.start_us; };
  std::sort(trace.kernels.begin(), trace.kernels.end(), by_start);
  std::sort(trace.steps.begin(), trace.steps.end(), by_start);
  return trace;
}

}  // namespace fabricscope::jobs
