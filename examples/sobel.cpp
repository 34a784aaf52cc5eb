// Sobel's edge filter: one field in and another out, on a picture whose rows are padded.
#include <cmath>

#include "checked_field.hpp"

int main() {
  return example::run([] {
    constexpr int height = 1080, width = 1910, pitch = 1920;
    const tiletune::Stencil stencil{.shape = {height, width},
                                    .boundary = {tiletune::Boundary::reflect},
                                    .update = R"(
      gx = image[-1,1] + 2*image[0,1] + image[1,1] - image[-1,-1] - 2*image[0,-1] - image[1,-1]
      gy = image[1,-1] + 2*image[1,0] + image[1,1] - image[-1,-1] - 2*image[-1,0] - image[-1,1]
      edges.next = sqrt(gx*gx + gy*gy)
    )",
                                    .strides = {pitch, 1}};

    example::use_gpu();
    const auto sobel = tiletune::Tuner().best(stencil);

    const auto disc = [](int y, int x) { return std::hypot(y - 540, x - 955) < 300 ? 0.9 : 0.1; };
    example::CheckedField image("image", example::plane_of(height, pitch, disc));
    example::CheckedField edges("edges", std::vector<float>(std::size_t{height} * pitch));

    // The update never reads `edges`, so it is an output: the result goes straight to `current`.
    sobel({.fields = {image.gpu(), edges.gpu()}});
    tiletune::evaluate(stencil, {.fields = {image.host(), edges.host()}});
    std::printf("%td pixels lie on an edge\n",
                std::ranges::count_if(edges.values(), [](float edge) { return edge > 1; }));
    return edges.agrees() ? 0 : 1;
  });
}
