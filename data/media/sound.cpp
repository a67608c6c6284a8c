#include "data/media/sound.h"

#include <sndfile.h>

#include <algorithm>
#include <numeric>

namespace circlet {
namespace {

/// The one axis that is longer than 1. A dynamic batch does not count.
int64_t axis_of_time(const Type& input) {
  Ints axes;
  for (int64_t axis = 0; axis < input.shape.rank(); ++axis) {
    const bool is_batch = axis == 0 && input.shape.rank() > 1 && !input.shape[0].is_static();
    if (input.shape[axis] != 1 && !is_batch) axes.push_back(axis);
  }
  require(axes.size() == 1 && input.shape[axes[0]] != 0 &&
              (is_float(input.dtype) || input.dtype == DType::I16 || input.quantization),
          "it is a sound, but the model takes {}, which is no row of samples: store its features as arrays", input);
  return axes[0];
}

}  // namespace

StoredArray open_sound(const std::string& path, const Type& input, int64_t sample_rate) {
  const int64_t axis = axis_of_time(input);
  SF_INFO header{};
  SNDFILE* const opened = sf_open(path.c_str(), SFM_READ, &header);
  require(opened != nullptr, "it is no WAV file, or is damaged: {}", sf_strerror(nullptr));
  const std::shared_ptr<SNDFILE> file(opened, sf_close);
  require(header.samplerate == sample_rate, "it has {} samples a second, but --sample_rate is {}", header.samplerate,
          sample_rate);
  require(header.frames > 0, "it holds no sound");
  Ints frame(input.shape.rank(), 1);
  frame[axis] = input.shape[axis].is_static() ? input.shape[axis].value() : header.frames;
  check_limits(frame);
  const int64_t count = header.frames / frame[axis];
  const bool takes_pcm = input.dtype == DType::I16 && !input.quantization;
  const auto next = [file, takes_pcm, channels = header.channels](const Ints& extents) {
    const Tensor mono(DType::F32, extents);
    std::vector<float> all(mono.size() * channels);
    sf_readf_float(file.get(), all.data(), mono.size());
    for (auto moment = all.begin(); float& sample : mono.as<float>()) {
      sample = std::reduce(moment, moment + channels) / static_cast<float>(channels) * (takes_pcm ? 32768.F : 1.F);
      moment += channels;
    }
    return mono.converted(takes_pcm ? DType::I16 : DType::F32);
  };
  return {takes_pcm ? DType::I16 : DType::F32, count > 1 ? concatenated({count}, frame) : frame, next};
}

}  // namespace circlet
