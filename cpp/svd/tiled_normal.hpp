#pragma once

#include "svd/operator.hpp"

namespace malocate {

// The normal matrix of a valid sparse matrix, from copies that are laid out for fast products. Null
// if the copies would not repay their making.
template <class Stored, class Integer>
std::unique_ptr<Normal<float>> tiled_normal(Context& context,
                                            const Compressed<Stored, Integer>& sparse);

}  // namespace malocate
