#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "ir/model.h"
#include "passes/engine/remark.h"
#include "passes/options.h"
#include "support/host.h"
#include "target/target.h"

namespace circlet {

struct QuantizationState;

/// What all the passes of one compilation share.
class PassContext {
 public:
  explicit PassContext(PipelineOptions options = {}, Host host = {});

  /// Forgets all that the passes have left here. References to `quantization` stay valid.
  void restart(PipelineOptions options);

  const PipelineOptions& options() const { return options_; }
  const Host& host() const { return host_; }
  bool has_target() const { return target_.has_value(); }
  /// With --quantize it also takes floats wherever it takes quantized types. Throws UsageError if there is none.
  const Target& target() const;
  /// The same without those floats, as the result must meet it.
  const Target& final_target() const { return options_.quantize && has_target() ? *options_.target : target(); }
  /// Tells the user even without --explain.
  void notify(std::string text) { remarks.push_back({Remark::Kind::Notice, {}, std::move(text)}); }

  /// The model that the passes are running on.
  const Model* model = nullptr;
  /// Whether the source stores its weights in float16, and the result is to do so too.
  bool keeps_half_weights = false;
  /// The model as it was before --kv_cache fixed its cache. Calibration samples are for this one.
  std::optional<Model> dynamic_decoder;
  /// What the passes of the phase "quantize" hand on to each other.
  std::shared_ptr<QuantizationState> quantization;
  Remarks remarks;
  /// The rules that changed something lately. An error about a stage that does not converge names them.
  std::set<std::string> applied_rules;

 private:
  PipelineOptions options_;
  Host host_;
  std::optional<Target> target_;
};

/// A pass returns whether it changed anything. Most see one graph at a time.
using GraphPass = std::function<bool(Graph&, PassContext&)>;
using ModelPass = std::function<bool(Model&, PassContext&)>;

struct Pass {
  std::string name;
  std::variant<GraphPass, ModelPass> run;
};

}  // namespace circlet
