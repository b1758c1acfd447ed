#include "collector/store/series.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

namespace fabricscope::collector {
namespace {

// These three are part of the format.
constexpr int kSignificantBits = 7;
constexpr uint64_t kStepsPerOctave = 1 << (kSignificantBits - 1);
constexpr uint64_t kLongRun = 96;

// Size classes, the two legs of a flow and a host's NICs come round at these distances.
constexpr std::array<size_t, 5> kLags = {1, 2, 3, 4, 8};
constexpr size_t kSamples = 64;

int spare_bits(uint64_t value) {
  return std::max(0, static_cast<int>(std::bit_width(value)) - kSignificantBits);
}

bool has_seven_bits(uint64_t value) { return std::countr_zero(value) >= spare_bits(value); }

// Numbers of seven significant bits, counted from 0.
uint64_t to_step(uint64_t value) {
  const int shift = spare_bits(value);
  return static_cast<uint64_t>(shift) * kStepsPerOctave + (value >> shift);
}

uint64_t from_step(uint64_t step) {
  const uint64_t shift = std::max<uint64_t>(step / kStepsPerOctave, 1) - 1;
  return (step - shift * kStepsPerOctave) << (shift % 64);
}

uint64_t zigzag(uint64_t difference) { return (difference << 1) ^ (0 - (difference >> 63)); }
uint64_t unzigzag(uint64_t code) { return (code >> 1) ^ (0 - (code & 1)); }

// A value is expected to be the one `lag` before it, or `base` where there is none.
struct Prediction {
  uint64_t base = 0;
  size_t lag = 0;

  uint64_t of(const std::vector<uint64_t>& values, size_t at) const {
    return lag > 0 && at >= lag ? values[at - lag] : base;
  }
};

Prediction best_prediction(const std::vector<uint64_t>& values) {
  // An odd stride does not keep step with the lags.
  const size_t stride = values.size() / kSamples | 1;
  std::array<uint64_t, 2 * kSamples> sample{};
  size_t count = 0;
  for (size_t at = 0; at < values.size(); at += stride) sample[count++] = values[at];
  std::nth_element(sample.begin(), sample.begin() + count / 2, sample.begin() + count);

  const auto bits = [&](const Prediction& prediction) {
    size_t sum = 0;
    for (size_t at = 0; at < values.size(); at += stride)
      sum += std::bit_width(zigzag(values[at] - prediction.of(values, at)));
    return sum;
  };
  Prediction best{sample[count / 2], 0};
  size_t least = bits(best);
  for (const size_t lag : kLags) {
    if (least == 0 || lag >= values.size()) break;
    // Differences spread a few values over more, so they must earn their place.
    const Prediction other{values[0], lag};
    if (const size_t cost = bits(other); cost + cost / 8 < least) {
      best = other;
      least = cost;
    }
  }
  return best;
}

}  // namespace

uint32_t to_seven_bits(uint32_t value) {
  const int shift = spare_bits(value);
  if (shift == 0) return value;
  const uint64_t half = uint64_t{1} << (shift - 1);
  const uint64_t rounded = std::min<uint64_t>(value + half, std::numeric_limits<uint32_t>::max());
  return static_cast<uint32_t>(rounded >> shift << shift);
}

void RunWriter::add_run(std::string run) {
  if (run.size() < kLongRun) {
    short_ += run;
  } else {
    long_.push_back(std::move(run));
  }
}

void RunWriter::add_series(std::vector<uint64_t>& values) {
  add_number(values.size());
  if (values.empty()) return;
  const bool stepped = std::all_of(values.begin(), values.end(), has_seven_bits);
  if (stepped) std::transform(values.begin(), values.end(), values.begin(), to_step);
  const Prediction prediction = best_prediction(values);
  uint64_t all_bits = 0;
  for (size_t at = values.size(); at-- > 0;) {
    values[at] = zigzag(values[at] - prediction.of(values, at));
    all_bits |= values[at];
  }
  const size_t width = (std::bit_width(all_bits) + 7) / 8;
  add_number(prediction.lag << 5 | width << 1 | (stepped ? 1 : 0));
  add_number(prediction.base);
  for (size_t byte = 0; byte < width; ++byte) {
    std::string run(values.size(), 0);
    std::transform(values.begin(), values.end(), run.begin(),
                   [byte](uint64_t value) { return static_cast<char>(value >> (8 * byte)); });
    add_run(std::move(run));
  }
}

std::vector<std::string> RunWriter::take_parts() {
  std::string first;
  add_varint(short_.size(), first);
  long_.insert(long_.begin(), first + short_);
  return std::move(long_);
}

std::string_view RunReader::run(uint64_t length) {
  return (length < kLongRun ? short_ : long_).bytes(length);
}

std::vector<uint64_t> RunReader::series(uint64_t& budget) {
  const uint64_t count = number();
  if (count == 0) return {};
  const uint64_t form = number();
  const Prediction prediction{number(), form >> 5};
  const uint64_t width = form >> 1 & 15;
  if (count > budget || width > sizeof(uint64_t)) give_up();
  if (failed()) return {};
  budget -= count;
  std::vector<uint64_t> values(count);
  for (size_t byte = 0; byte < width; ++byte) {
    const std::string_view bytes = run(count);
    for (size_t at = 0; at < bytes.size(); ++at)
      values[at] |= uint64_t{static_cast<uint8_t>(bytes[at])} << (8 * byte);
  }
  for (size_t at = 0; at < count; ++at)
    values[at] = unzigzag(values[at]) + prediction.of(values, at);
  if ((form & 1) != 0) std::transform(values.begin(), values.end(), values.begin(), from_step);
  return values;
}

}  // namespace fabricscope::collector
