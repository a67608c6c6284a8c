#include "frontend/read.h"

#include "frontend/format.h"
#include "ir/mapped_file.h"

namespace circlet {

Model read_model(const std::string& path, const ImportOptions& options) {
  const MappedFile file = in_context(path, [&] { return MappedFile(path); });
  // A file that is neither gets the complaint of the reader that its name asks for.
  const bool is_circle = looks_like(file.bytes(), Format::Circle) ||
                         (path.ends_with(".circle") && !looks_like(file.bytes(), Format::Onnx));
  return is_circle ? read_circle(path, options) : read_onnx(path, options);
}

}  // namespace circlet
