#include "passes/engine/pass_manager.h"

#include <fmt/ranges.h>

#include "ir/verify.h"

namespace circlet {
namespace {

size_t live_node_count(const Model& model) {
  size_t count = 0;
  for (const Graph& graph : model.graphs) count += graph.live_node_count();
  return count;
}

/// Tells a stage that is still on its way to a fixed point from one whose rules undo or feed each other.
class ConvergenceCheck {
 public:
  /// Called after each round that changed the model.
  void require_progress(const Model& model, const std::set<std::string>& rules) {
    // Real models need a handful of rounds.
    constexpr int max_rounds_without_shrinking = 32;
    const size_t size = live_node_count(model);
    if (!max_size_) max_size_ = 4 * size + 10'000;
    if (size < min_size_) rounds_without_shrinking_ = 0;
    min_size_ = std::min(min_size_, size);
    require<InternalError>(size <= *max_size_, "the graph grows without bound under {}", fmt::join(rules, ", "));
    require<InternalError>(++rounds_without_shrinking_ <= max_rounds_without_shrinking,
                           "a stage does not converge under {}", fmt::join(rules, ", "));
  }

 private:
  std::optional<size_t> max_size_;
  size_t min_size_ = SIZE_MAX;
  int rounds_without_shrinking_ = 0;
};

class PhaseRunner {
 public:
  PhaseRunner(const Phase& phase, Model& model, PassContext& context, const PassObserver& observer)
      : phase_(phase), model_(model), context_(context), observer_(observer) {}

  void run(const Stage& stage) {
    Remarks& remarks = context_.remarks;
    const auto earlier_remarks = std::ssize(remarks);
    for (ConvergenceCheck check; run_round(stage) && stage.repeat == Stage::Repeat::ToFixedPoint;) {
      check.require_progress(model_, context_.applied_rules);
      // What a rule declined counts only if it still stands in the last round.
      const auto is_declined = [](const Remark& remark) { return remark.kind == Remark::Kind::Declined; };
      remarks.erase(std::remove_if(remarks.begin() + earlier_remarks, remarks.end(), is_declined), remarks.end());
    }
  }

 private:
  bool run_round(const Stage& stage) {
    context_.applied_rules.clear();
    bool changed = false;
    for (const Pass& pass : stage.passes) {
      if (idle_.contains(pass.name)) continue;
      const size_t earlier_remarks = context_.remarks.size();
      if (!run_pass(pass, stage)) {
        if (!stage.applies_to && context_.remarks.size() == earlier_remarks) idle_.insert(pass.name);
        continue;
      }
      idle_.clear();
      changed = true;
      context_.applied_rules.insert("pass " + pass.name);
      if (observer_) observer_(phase_, pass, model_);
    }
    return changed;
  }

  bool run_pass(const Pass& pass, const Stage& stage) {
    if (const auto* on_model = std::get_if<ModelPass>(&pass.run)) {
      if (!(*on_model)(model_, context_)) return false;
      for (Graph& graph : model_.graphs) finish_change(pass, graph);
      return true;
    }
    bool changed = false;
    for (Graph& graph : model_.graphs) {
      if ((stage.applies_to && !stage.applies_to(graph)) || !std::get<GraphPass>(pass.run)(graph, context_)) continue;
      changed = true;
      finish_change(pass, graph);
    }
    return changed;
  }

  static void finish_change(const Pass& pass, Graph& graph) {
    graph.release_unused_constants();
    if (const std::optional<std::string> error = try_input([&] {
          graph.remember_order();
          verify(graph);
        })) {
      fail<InternalError>("pass {} left an invalid graph: {}", pass.name, *error);
    }
  }

  const Phase& phase_;
  Model& model_;
  PassContext& context_;
  const PassObserver& observer_;
  /// The passes that found nothing to do or to say, and would find the same, since the model has not changed.
  std::set<std::string> idle_;
};

/// A rule that runs in several stages declines the same match in each.
void drop_repeated_declines(Remarks& remarks) {
  std::set<std::pair<std::string, std::string>> seen;
  std::erase_if(remarks, [&](const Remark& remark) {
    const std::string place = remark.origins.empty() ? "" : remark.origins.back();
    return remark.kind == Remark::Kind::Declined && !seen.emplace(remark.text, place).second;
  });
}

}  // namespace

void run_phase(const Phase& phase, Model& model, PassContext& context, const PassObserver& observer) {
  context.model = &model;
  Progress progress(context.host(), phase.name, phase.stages.size());
  PhaseRunner runner(phase, model, context, observer);
  for (const Stage& stage : phase.stages) {
    runner.run(stage);
    progress.advance();
  }
  drop_repeated_declines(context.remarks);
}

}  // namespace circlet
