#include "tests/fuzz/exercise.h"

#include "backend/write.h"
#include "frontend/read.h"
#include "interpreter/interpreter.h"
#include "ir/analysis/cost.h"
#include "passes/one_compat/flags.h"
#include "passes/pipelines.h"
#include "target/target_file.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

std::set<std::string> rewriting_flags() {
  std::set<std::string> names;
  for (const OneFlag& flag : one_flags()) {
    if (flag.kind == OneFlag::Kind::Rewrites) names.emplace(flag.name);
  }
  return names;
}

PipelineOptions chosen_options(uint64_t choice) {
  const std::vector<std::string> all_ports;
  static const std::vector<PipelineOptions> sets{
      {.target = load_target("one")},
      {.target = load_target("onert")},
      {.target = load_target("npu")},
      {.target = load_target("one"), .O0 = true},
      {.target = load_target("one"), .ln_to_instnorm = true},
      {.O1 = true, .keep_norms = true},
      {.O1 = true, .decompose_norms = true},
      {.O1 = true, .nchw_to_nhwc_input_shape = all_ports, .nchw_to_nhwc_output_shape = all_ports},
      {.one_flags = rewriting_flags()},
  };
  return sets[choice % sets.size()];
}

/// Whether `work` ends without refusing the model.
bool accepts(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

bool is_quick_to_run(const Model& model) {
  constexpr double max_work = 1 << 20;
  double work = 0;
  for (const Graph& graph : model.graphs) {
    for (const Value* input : graph.inputs()) work += static_cast<double>(nominal_bytes(input->type));
    for (const Node* node : graph.nodes()) {
      std::vector<Type> results;
      for (const Value* output : node->outputs) results.push_back(output->type);
      work += nominal_work(node->view(), results);
    }
  }
  return work <= max_work;
}

Tensor counting_tensor(const Type& type) {
  constexpr int64_t dynamic_extent = 2, period = 3;
  Ints extents;
  for (const Dim& dim : type.shape) extents.push_back(dim.is_static() ? dim.value() : dynamic_extent);
  Ints values = iota(1, product(extents) + 1);
  for (int64_t& value : values) value %= period;
  return Tensor::of(extents, values).converted(type.dtype);
}

void run_if_quick(const Model& model, Mode mode) {
  if (!is_quick_to_run(model)) return;
  accepts([&] {
    std::vector<Tensor> inputs;
    for (const Value* input : model.main().inputs()) inputs.push_back(counting_tensor(input->type));
    Interpreter(model, {.mode = mode, .max_subgraph_instructions = 64}).run(inputs);
  });
}

}  // namespace

bool exercise(const std::string& bytes, Format format, uint64_t choice) {
  const TemporaryFolder folder;
  const std::string source = folder.write("source", bytes), result = folder / "result";
  Model model;
  if (!accepts([&] { model = format == Format::Onnx ? read_onnx(source) : read_circle(source); })) return false;
  run_if_quick(model, Mode::Reference);
  if (!accepts([&] { optimize(model, chosen_options(choice)), write_circle(model, result); })) return false;
  Model written = read_circle(result);
  run_if_quick(written, Mode::Fast);
  if (accepts([&] { fuse_for_running(written); })) run_if_quick(written, Mode::Fast);
  return true;
}

}  // namespace circlet
