#include "daggerfleet/server/learner/model/input_graph.h"

#include <algorithm>

#include "daggerfleet/core/data/space.h"

namespace daggerfleet {
namespace {

// The novelty is the part of a scaled input beyond this.
constexpr float kNoveltyStart = 3;
// Inputs that are not clipped for training are clipped to this, so that the outputs stay finite.
constexpr float kMaxUnclippedInput = 1e6;

// Subsamples the field's input in its own dtype, so that the full frame is never converted.
TensorName AddSubsampling(GraphBuilder& graph, const v1::Field& field,
                          const ImageResizer& resizer) {
  const ImageLayout& layout = resizer.field_layout();
  if (layout == resizer.input_layout()) return GetInputName(field);
  const Subsampling& rows = resizer.row_subsampling();
  const Subsampling& columns = resizer.column_subsampling();
  return graph.AddOp(
      "Slice",
      {graph.AddReshape(GetInputName(field), {-1, layout.height, layout.width, layout.depth}),
       /*starts=*/graph.AddVector<int64_t>({rows.first_index(), columns.first_index()}),
       /*ends=*/graph.AddVector<int64_t>({layout.height, layout.width}),
       /*axes=*/graph.AddVector<int64_t>({1, 2}),
       /*steps=*/graph.AddVector<int64_t>({rows.step, columns.step})});
}

// Returns [batch, channels, height, width], with the values of ImageResizer::Resize(). Each axis is
// resized by a matrix product, because Resize in opset 17 has no antialiasing.
TensorName AddImageResizing(GraphBuilder& graph, const v1::Field& field,
                            const ImageResizer& resizer) {
  const ImageLayout& input = resizer.input_layout();
  const FeatureMapShape& output = resizer.output_shape();
  TensorName image =
      graph.AddCastIfNeeded(AddSubsampling(graph, field, resizer), field.dtype(), "float32");
  if (output.height != input.height) {
    const TensorName filter = graph.AddConstant(
        resizer.vertical_filter().ToMatrix(/*transposed=*/false), {output.height, input.height});
    image = graph.AddOp(
        "MatMul", {filter, graph.AddReshape(image, {-1, input.height, input.width * input.depth})});
  }
  const int64_t pixel_count = output.height * input.width;
  if (input.depth > 1)
    image = graph.AddTranspose(graph.AddReshape(image, {-1, pixel_count, input.depth}), {0, 2, 1});
  if (resizer.converts_to_grayscale()) {
    const TensorName luma =
        graph.AddConstant<float>({kLumaWeights.begin(), kLumaWeights.end()}, {1, 3});
    image = graph.AddOp("MatMul", {luma, graph.AddReshape(image, {-1, 3, pixel_count})});
  }
  if (output.width != input.width) {
    image = graph.AddReshape(image, {-1, input.width});
    const TensorName filter = graph.AddConstant(
        resizer.horizontal_filter().ToMatrix(/*transposed=*/true), {input.width, output.width});
    image = graph.AddOp("MatMul", {image, filter});
  }
  if (resizer.gain() != 1) image = graph.AddOp("Mul", {image, graph.AddScalar(resizer.gain())});
  if (!resizer.is_depth() && (resizer.gain() != 1 || field.dtype() != "uint8"))
    image = graph.AddClip(image, 0, 255);
  return graph.AddReshape(image, {-1, output.channels, output.height, output.width});
}

// The counterpart of ConvertDepthToPixels().
TensorName AddDepthConversion(GraphBuilder& graph, const TensorName& image,
                              const DepthScaling& scaling) {
  const TensorShape shape = {std::ssize(scaling.low), 1, 1};
  const TensorName shifted = graph.AddOp("Sub", {image, graph.AddConstant(scaling.low, shape)});
  return graph.AddClip(graph.AddOp("Mul", {shifted, graph.AddConstant(scaling.gain, shape)}), 0,
                       255);
}

// Returns the field's input as [batch, elements] of `dtype`.
TensorName AddFlattenedField(GraphBuilder& graph, const v1::Field& field, std::string_view dtype) {
  const TensorName values = graph.AddCastIfNeeded(GetInputName(field), field.dtype(), dtype);
  return field.shape_size() == 1 ? values : graph.AddReshape(values, {-1, GetElementCount(field)});
}

TensorName AddOneHotEncoding(GraphBuilder& graph, const v1::Field& field, int64_t width) {
  const TensorName classes = AddFlattenedField(graph, field, "int64");
  const TensorName indices = graph.AddOp("Sub", {classes, graph.AddLowestClasses(field)});
  const TensorName one_hot = graph.AddOp(
      "OneHot", {indices, graph.AddScalar(GetClassCount(field)), graph.AddVector<float>({0, 1})});
  return graph.AddReshape(one_hot, {-1, width});
}

// Returns the field's part of the input vector as [batch, input.width] float32. A normalized input
// is centered, but not yet multiplied by its gain.
TensorName AddDenseInput(GraphBuilder& graph, const v1::Field& field, const InputSpec& input,
                         const store::Scaling& scaling) {
  if (IsOneHot(field)) return AddOneHotEncoding(graph, field, input.width);
  if (input.role != InputSpec::kNormalized) return AddFlattenedField(graph, field, "float32");

  const std::string_view dtype = !input.resizer && NeedsFloat64(field) ? "float64" : "float32";
  TensorName values;
  if (input.resizer) {
    const TensorName image = AddImageResizing(graph, field, *input.resizer);
    values = graph.AddReshape(graph.AddTranspose(image, {0, 2, 3, 1}), {-1, input.width});
  } else {
    values = AddFlattenedField(graph, field, dtype);
  }
  const TensorName mean = graph.AddFloatVector(dtype, input.width, [&](int i) {
    return scaling.input_mean(static_cast<int>(input.offset) + i);
  });
  return graph.AddCastIfNeeded(graph.AddOp("Sub", {values, mean}), dtype, "float32");
}

// Returns clamp(centered, -limits, limits) * kScaledLimit / limits.
TensorName AddScaledClip(GraphBuilder& graph, const TensorName& centered,
                         const std::vector<float>& limits) {
  const TensorName gains = graph.AddFloatVector("float32", std::ssize(limits),
                                                [&](int i) { return kScaledLimit / limits[i]; });
  return graph.AddClip(graph.AddOp("Mul", {centered, gains}), -kScaledLimit, kScaledLimit);
}

// Returns 1 for each of the `width` dense inputs that counts towards the novelty, and 0 for the
// others. Pixels do not count, because nearly every new frame has a pixel with a new value.
std::vector<float> MakeNoveltyMask(const EncodingSpec& encoding, int64_t width) {
  std::vector<float> mask(width);
  for (const InputSpec& input : encoding.inputs) {
    if (input.role == InputSpec::kNormalized && !input.resizer)
      std::fill_n(mask.begin() + input.offset, input.width, 1.F);
  }
  return mask;
}

// `scaled` is a result of AddScaledClip().
TensorName AddNovelty(GraphBuilder& graph, const TensorName& scaled,
                      const std::vector<float>& mask) {
  TensorName excess =
      graph.AddOp("Shrink", {scaled}, {{"lambd", kNoveltyStart}, {"bias", kNoveltyStart}});
  if (std::ranges::contains(mask, 0.F))
    excess = graph.AddOp("Mul", {excess, graph.AddVector(mask)});
  return graph.AddReduction("ReduceL2", excess, {1});
}

// Normalizes `encoded.dense`, which is centered and has gains of 1, and sets `encoded.novelty`.
void AddNormalization(GraphBuilder& graph, const EncodingSpec& encoding,
                      const Normalization& normalization, EncodedInputs& encoded) {
  const TensorName centered = encoded.dense;
  std::vector<float>& gains = encoded.dense_gains;
  std::ranges::copy(normalization.input_gain, gains.begin());
  std::vector<float> limits = normalization.input_limit;
  limits.resize(gains.size(), kScaledLimit);  // Leaves binary inputs unchanged.
  const std::vector<float> novelty_mask = MakeNoveltyMask(encoding, std::ssize(gains));
  const bool has_novelty = std::ranges::contains(novelty_mask, 1.F);

  if (!encoding.clips_inputs) {
    encoded.dense = graph.AddClip(graph.AddOp("Mul", {centered, graph.AddVector(gains)}),
                                  -kMaxUnclippedInput, kMaxUnclippedInput);
    std::ranges::fill(gains, 1.F);
    if (has_novelty)
      encoded.novelty = AddNovelty(graph, AddScaledClip(graph, centered, limits), novelty_mask);
    return;
  }

  TensorName scaled = AddScaledClip(graph, centered, limits);
  encoded.dense = scaled;
  for (size_t i = 0; i < gains.size(); ++i) gains[i] *= limits[i] / kScaledLimit;
  if (!normalization.input_tails.empty()) {
    // A tail is part of the training data, so the novelty starts beyond it.
    std::vector<float> tail_gains(gains.size());
    for (const auto& [column, limit, gain] : normalization.input_tails) {
      limits[column] = limit;
      tail_gains[column] = gain * limit / kScaledLimit;
    }
    scaled = AddScaledClip(graph, centered, limits);
    encoded.dense = graph.AddOp("Add", {graph.AddOp("Mul", {encoded.dense, graph.AddVector(gains)}),
                                        graph.AddOp("Mul", {scaled, graph.AddVector(tail_gains)})});
    std::ranges::fill(gains, 1.F);
  }
  if (has_novelty) encoded.novelty = AddNovelty(graph, scaled, novelty_mask);
}

}  // namespace

EncodedInputs AddInputEncoding(GraphBuilder& graph, const v1::Spaces& spaces,
                               const ModelSpec& model, const Normalization& normalization) {
  EncodedInputs encoded;
  std::vector<TensorName> dense_parts;
  auto depth_scaling = normalization.depth_images.begin();
  for (const InputSpec& input : model.encoding.inputs) {
    const v1::Field& field = spaces.observation(input.field_index);
    if (input.role == InputSpec::kSparseBinary) {
      encoded.sparse.push_back(
          {graph.AddCastIfNeeded(GetInputName(field), field.dtype(), "int32"), input.width});
    } else if (input.role == InputSpec::kImage) {
      TensorName image = AddImageResizing(graph, field, *input.resizer);
      if (input.is_depth_image()) image = AddDepthConversion(graph, image, *depth_scaling++);
      const TensorName centered = graph.AddOp("Sub", {image, graph.AddScalar(kPixelCenter)});
      encoded.images.push_back(graph.AddOp("Mul", {centered, graph.AddScalar(kPixelGain)}));
    } else {
      dense_parts.push_back(AddDenseInput(graph, field, input, normalization.scaling));
      encoded.dense_gains.resize(encoded.dense_gains.size() + input.width, 1);
    }
  }
  if (dense_parts.empty()) return encoded;
  encoded.dense = dense_parts.size() == 1 ? dense_parts.front()
                                          : graph.AddOp("Concat", dense_parts, {{"axis", 1}});
  if (model.encoding.normalized_width > 0)
    AddNormalization(graph, model.encoding, normalization, encoded);
  return encoded;
}

}  // namespace daggerfleet
