// A 9 x 9 filter over an image with a border of 4, as it is first written: no shared memory, and no wide loads. A
// thread has OUT_Y x OUT_X outputs, whose common inputs the compiler loads once.
constexpr int side = 9;
__constant__ float filter[side * side];

__global__ void convolution(float* __restrict__ out, const float* __restrict__ in, int width) {
  const int left = (blockIdx.x * BLOCK_X + threadIdx.x) * OUT_X, top = (blockIdx.y * BLOCK_Y + threadIdx.y) * OUT_Y;
  const int pitch = width + side - 1;
#pragma unroll
  for (int y = 0; y < OUT_Y; ++y) {
#pragma unroll
    for (int x = 0; x < OUT_X; ++x) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < side * side; ++i) sum += filter[i] * in[(top + y + i / side) * pitch + left + x + i % side];
      out[(top + y) * width + left + x] = sum;
    }
  }
}
