// Takes the sequences out of a graph. Each ConcatFromSequence becomes one node that reads the
// image files, and whose attribute "body" is all that is done to one image on the way to it:
//
//   images  = SequenceMap <body = decode> (files)
//   crops   = SequenceMap <body = crop> (images, size)
//   batch   = ConcatFromSequence (crops)
//
// becomes `batch = ConcatFromSequence <body = crop after decode> (files, size)`. The body's first
// input is the decoded image, and the rest are the node's other inputs.
#pragma once

#include <absl/status/status.h>

#include "engine/graph/graph.h"

namespace fenc {

// Names must be unique, as InlineFunctions leaves them. A sequence input becomes BYTES [N].
absl::Status FoldSequences(Graph& graph);

// Whether a node is ONNX's ImageDecoder, or onnxruntime-extensions' DecodeImage.
bool IsDecoder(const Node& node);

// UINT8 [height, width, channels], as a decoder gives it before any change of the colours' order.
TensorType DecodedType(const Node& decoder);

}  // namespace fenc
