#include "tools/compile.h"

#include "backend/write.h"
#include "frontend/read.h"
#include "tools/value_test_report.h"
#include "tools/verification.h"

namespace circlet {
namespace {

void require_plain_file(const Model& model) {
  const uint64_t size = plain_circle_size(model);
  require<Unsupported>(size <= largest_flatbuffer,
                       "onert reads no file above 2 GiB, and this one would have {} bytes: use --target one", size);
}

}  // namespace

Compilation compile(const ModelSource& source, Format format, Options options, const ImportOptions& import,
                    const Watcher& watcher, bool verifies) {
  if (format == Format::Onnx && options.target.empty()) options.target = "one";
  Compilation result{format == Format::Onnx ? read_onnx(source, import) : read_circle(source, import)};
  result.source = result.model.clone();
  result.options = options;
  const PassObserver watching = watcher ? in_context(source.name, [&] { return watcher(result.model); }) : nullptr;
  const Rewriting rewrite = [&](Model& model, const PassObserver& observer) {
    // Only the search for a faulty pass brings an observer, and its run is not the one to watch.
    result.journal = optimize(model, options, observer ? observer : watching);
  };
  in_context(source.name, [&] {
    if (!verifies) return rewrite(result.model, {});
    result.verification = value_test_outcome(rewrite_verified(result.model, rewrite, {.threads = all_cores()}));
  });
  if (options.target == "onert") in_context(source.name, [&] { require_plain_file(result.model); });
  return result;
}

}  // namespace circlet
