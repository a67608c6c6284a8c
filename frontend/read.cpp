#include "frontend/read.h"

#include "support/file_format.h"

namespace circlet {

Model read_model(const ModelSource& source, const ImportOptions& options) {
  const MappedFile file = in_context(source.name, [&] { return source.open(); });
  // A file that is neither gets the error of the reader that its extension suggests.
  const bool is_circle =
      looks_like_circle_or_tflite(file.bytes()) ||
      (model_format_of(source.name).value_or(Format::Onnx) != Format::Onnx && !looks_like(file.bytes(), Format::Onnx));
  return is_circle ? read_circle(source, options) : read_onnx(source, options);
}

}  // namespace circlet
