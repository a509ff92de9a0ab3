#include "predict/output/output_writer.hpp"

#include "predict/output/link.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// Copies one block at a time, so that a transposition stays in cache.
void copy_scores(ScoreMatrix source, ScoreMatrix destination, std::size_t n_rows,
                 std::size_t n_outputs) {
  for (std::size_t first_row = 0; first_row < n_rows; first_row += kBlockRows) {
    const std::size_t end_row = std::min(n_rows, first_row + kBlockRows);
    for (std::size_t output = 0; output < n_outputs; ++output) {
      for (std::size_t row = first_row; row < end_row; ++row)
        destination.at(row, output) = source.at(row, output);
    }
  }
}

}  // namespace

std::size_t get_output_width(const Model& model, Output output) {
  if (output == Output::kClass) {
    require(!model.classes.empty(),
            "Output::kClass is not supported by a regression model; use Output::kResponse");
    return model.classes.size();
  }
  require(output != Output::kMeanAndStd || model.link == Link::kNormal,
          "return_std=True (Output::kMeanAndStd in C++) needs a gradient boosting model that was "
          "fitted with loss='normal'");
  if (output != Output::kResponse) return model.n_outputs();
  return (model.link == Link::kSigmoid ? 2 : 1) * count_response_outputs(model);
}

void OutputWriter::write_rows(ScoreMatrix scores, std::size_t n_rows, Output output, double* out,
                              std::size_t width, Buffer<double>& scratch) const {
  const LinkKernels& kernels = get_kernels<LinkKernels>();
  const Link link = output == Output::kRaw ? Link::kIdentity : link_;
  if (output != Output::kClass && link == Link::kIdentity) {
    return copy_scores(scores, {out, 1, width}, n_rows, n_outputs_);
  }
  if (output == Output::kResponse && link == Link::kNormal)
    return copy_scores(scores, {out, 1, width}, n_rows, 1);
  for (std::size_t first_row = 0; first_row < n_rows;
       first_row += kBlockRows, out += kBlockRows * width) {
    const std::size_t block_rows = std::min(kBlockRows, n_rows - first_row);
    ScoreMatrix block = scores.skip_rows(first_row);
    if (block.row_stride != 1) {
      const ScoreMatrix transposed{ensure_size(scratch, block_rows * n_outputs_), block_rows, 1};
      copy_scores(block, transposed, block_rows, n_outputs_);
      block = transposed;
    }
    if (output != Output::kClass) {
      kernels.apply_link(link, block, block_rows, n_outputs_, out);
      continue;
    }
    // A binary target has one score, and any other target has one for each class.
    for (std::size_t target = 0; target < width; ++target) {
      kernels.select_classes(link, block, block_rows, class_counts_[target], out + target, width);
      if (target + 1 < width)
        block.scores = block.output(link == Link::kSigmoid ? 1 : class_counts_[target]);
    }
  }
}

}  // namespace hornbeam
