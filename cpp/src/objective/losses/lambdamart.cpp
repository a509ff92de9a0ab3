// The LambdaMART ranking loss (Burges, 2010). Its gradients come from the pairs of rows that have a
// row in the top `top_k` positions of their query. The reported loss is 1 - NDCG at `top_k`.
#include <memory>

#include "objective/loss_table.hpp"
#include "objective/losses/lambdamart_kernels.hpp"
#include "objective/ranking.hpp"
#include "util/buffer.hpp"

namespace hornbeam {
namespace {

GradientFunction make_lambdamart_gradient_function(const Examples& examples,
                                                   const LossParams& params) {
  const auto top_k = static_cast<std::size_t>(*params.top_k);
  const auto index = std::make_shared<const QueryIndex>(examples, top_k, kLambdaLanes);
  return [index, top_k, gains = std::vector<float>(index->gains.begin(), index->gains.end()),
          discounts = std::vector<float>(index->discounts.begin(), index->discounts.end())](
             const double* scores, float* gradients, float* hessians, Executor& executor) {
    const auto process_queries = [&](Range queries, std::size_t worker) {
      Buffer<float> floats;
      Buffer<std::int32_t> positions;
      Buffer<std::uint64_t> sort_items;
      for (std::size_t query = queries.begin; query < queries.end; ++query) {
        const Range rows = index->get_range(query);
        const std::size_t padded_size = rows.size() + kLambdaLanes;
        if (padded_size > 4096) executor.check_cancelled(worker);
        const LambdaScratch scratch{
            ensure_size(floats, LambdaScratch::kFloatsPerRow * padded_size),
            ensure_size(positions, padded_size),
            ensure_size(sort_items, LambdaScratch::kSortItemsPerRow * padded_size)};
        get_kernels<LambdaKernels>().compute_derivatives(
            {&index->sample_indices[rows.begin], &gains[rows.begin], discounts.data(), rows.size(),
             top_k},
            scores, scratch, gradients, hessians);
      }
    };
    parallel_for_blocks(executor, index->n_queries(), index->queries_per_task, process_queries);
  };
}

MetricFunction make_lambdamart_loss_function(const Examples& examples, const LossParams& params) {
  return
      [compute_ndcg = make_ndcg_function(examples, static_cast<std::size_t>(*params.top_k))](
          const double* scores, Executor& executor) { return 1 - compute_ndcg(scores, executor); };
}

}  // namespace

template <>
LossDescriptor describe_loss<BoostingLoss::kLambdaMart>() {
  LossDescriptor loss("lambdamart", LossTask::kRanking);
  loss.prediction_type = PredictionType::kRanking;
  loss.target_range = {0, 30};
  loss.max_step = kMaxLogOddsStep;
  loss.is_replaceable_by_custom_loss = true;
  loss.base_score_method = BaseScoreMethod::kZero;
  loss.not_distributable_reason = "it needs all rows of a query on one worker";
  loss.param_names = {"top_k"};
  loss.make_gradient_function = make_lambdamart_gradient_function;
  loss.make_loss_function = make_lambdamart_loss_function;
  return loss;
}

}  // namespace hornbeam
