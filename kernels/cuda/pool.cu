// A block pools 32 bins. Each bin has up to eight threads, which sweep its channels four or eight at a time.
#include "cuda/pool_plans.cuh"

namespace kinelens::cuda {
namespace {

constexpr int kQuad = 4;
constexpr int kMaxTeam = kBlock / kBlockBins;  // the threads of one bin

template <class Element>
struct alignas(kQuad * sizeof(Element)) Quad {
  Element values[kQuad];
};

// Reads `Quads` aligned groups of four adjacent channels, one load each.
template <class Element, int Quads>
struct QuadReader {
  using Values = Pack<float, Quads * kQuad>;
  static constexpr bool kAdjacent = true;
  const Quad<Element>* first[Quads];
  int32_t row_stride, column_stride;

  // Channels past the last repeat it, so that no read needs a test.
  __device__ QuadReader(const FeatureMaps& maps, int32_t image, int32_t channel, int32_t quad_gap)
      : row_stride(int32_t(maps.row_stride / kQuad)), column_stride(int32_t(maps.column_stride / kQuad)) {
    const auto* quads = static_cast<const Quad<Element>*>(maps.data) + image * (maps.image_stride / kQuad);
    KL_UNROLL
    for (int i = 0; i < Quads; ++i)
      first[i] = quads + smaller(channel + i * quad_gap, maps.channels - 1) / kQuad;
  }

  KL_INLINE Values operator()(int32_t y, int32_t x) const {
    const int32_t offset = y * row_stride + x * column_stride;
    Values pack;
    KL_UNROLL
    for (int i = 0; i < Quads; ++i) {
      const Quad<Element> quad = first[i][offset];
      KL_UNROLL
      for (int j = 0; j < kQuad; ++j) pack.values[i * kQuad + j] = widen(quad.values[j]);
    }
    return pack;
  }
};

// Reads four channels with any strides.
template <class Element>
struct StridedReader {
  using Values = Pack<float, kQuad>;
  static constexpr bool kAdjacent = false;
  const Element* first[kQuad];
  int64_t row_stride, column_stride;

  __device__ StridedReader(const FeatureMaps& maps, int32_t image, int32_t channel, int32_t)
      : row_stride(maps.row_stride), column_stride(maps.column_stride) {
    const Element* data = static_cast<const Element*>(maps.data) + image * maps.image_stride;
    KL_UNROLL
    for (int i = 0; i < kQuad; ++i)
      first[i] = data + smaller(channel + i, maps.channels - 1) * maps.channel_stride;
  }

  KL_INLINE Values operator()(int32_t y, int32_t x) const {
    const int64_t offset = y * row_stride + x * column_stride;
    Values pack;
    KL_UNROLL
    for (int i = 0; i < kQuad; ++i) pack.values[i] = widen(first[i][offset]);
    return pack;
  }
};

// Writes one bin's four channels from `channel` on, as far as they exist.
template <class Element>
__device__ void write_quad(const PoolJob& job, uint32_t flat_bin, int32_t channel, const float* values) {
  const uint32_t channels = job.features.channels, bins = job.bins();
  if (uint32_t(channel) >= channels) return;
  const uint32_t step = job.channels_last ? 1 : bins;
  const uint32_t bin = job.channels_last ? 0 : flat_bin % bins;
  Element* output = static_cast<Element*>(job.output) + ((flat_bin - bin) * channels + channel * step + bin);
  Quad<Element> quad;
  KL_UNROLL
  for (int i = 0; i < kQuad; ++i) narrow(values[i], quad.values[i]);
  if (job.channels_last && channels % kQuad == 0) {
    *reinterpret_cast<Quad<Element>*>(output) = quad;
    return;
  }
  KL_UNROLL
  for (int i = 0; i < kQuad; ++i) {
    if (channel + i < job.features.channels) output[i * step] = quad.values[i];
  }
}

// blockIdx.y picks a slice of `slice_channels` channels.
template <class Plan, class Element, class Reader>
__global__ void __launch_bounds__(kBlock) pool_bins(const PoolJob job, int32_t slice_channels) {
  constexpr int kQuads = Reader::Values::kCount / kQuad;
  __shared__ Plan plan;
  __shared__ float tile[Reader::kAdjacent ? kQuads * kQuad * kMaxTeam : 1][kBlockBins + 1];
  const uint32_t first_bin = blockIdx.x * kBlockBins;
  const int bins = int(smaller<uint32_t>(job.region_count * job.bins() - first_bin, kBlockBins));
  for (int axis = warp(); axis < 2; axis += blockDim.x / kWarp) {
    if (lane() < bins) plan.lay_out(job, BinAddress(job, first_bin + lane()), lane(), axis);
  }
  __syncthreads();

  // A warp's lanes follow the features' memory: along the channels, or else along the bins.
  const int team = blockDim.x / kBlockBins, quad_gap = team * kQuad;
  const bool along_channels = Reader::kAdjacent || job.channels_last;
  const int slot = along_channels ? threadIdx.x / team : lane();
  const int offset = (along_channels ? threadIdx.x % team : warp()) * kQuad;
  const int32_t slice_end = smaller<int32_t>((blockIdx.y + 1) * slice_channels, job.features.channels);
  for (int32_t base = blockIdx.y * slice_channels; base < slice_end; base += kQuads * quad_gap) {
    auto pack = Reader::Values::filled(0);
    if (slot < bins && base + offset < slice_end) {
      pack = plan.reduce(job, first_bin + slot, slot,
                         Reader(job.features, plan.images[slot], base + offset, quad_gap));
    }
    int output_slot = slot, output_offset = offset;
    if (Reader::kAdjacent && !job.channels_last) {
      // The output runs along the bins, so threads swap their results to write it in whole lines.
      output_slot = lane(), output_offset = warp() * kQuad;
      KL_UNROLL
      for (int i = 0; i < kQuads * kQuad; ++i)
        tile[i / kQuad * quad_gap + offset + i % kQuad][slot] = pack.values[i];
      __syncthreads();
      KL_UNROLL
      for (int i = 0; i < kQuads * kQuad; ++i) {
        pack.values[i] = tile[i / kQuad * quad_gap + output_offset + i % kQuad][output_slot];
      }
      __syncthreads();
    }
    if (output_slot >= bins) continue;
    KL_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      write_quad<Element>(job, first_bin + output_slot, base + i * quad_gap + output_offset,
                          pack.values + i * kQuad);
    }
  }
}

// Copies the maps to dense channels-last memory, 32 pixels by 32 channels a block. The padding gets zeros.
template <class Element>
__global__ void __launch_bounds__(kBlock)
    interleave_channels(const FeatureMaps maps, Element* copy, int32_t padded_channels) {
  __shared__ Element tile[kWarp][kWarp + 1];
  const uint32_t area = maps.height * maps.width, pixels = area * maps.images;
  const uint32_t first_pixel = blockIdx.x * kWarp, pixel = first_pixel + lane();
  const int32_t first_channel = blockIdx.y * kWarp;
  const int64_t offset = pixel / area * maps.image_stride + pixel % area / maps.width * maps.row_stride +
                         pixel % maps.width * maps.column_stride;
  KL_UNROLL
  for (int step = 0; step < kWarp; step += kBlock / kWarp) {
    const int32_t channel = first_channel + step + warp();
    const bool inside = pixel < pixels && channel < maps.channels;
    tile[step + warp()][lane()] =
        inside ? static_cast<const Element*>(maps.data)[offset + channel * maps.channel_stride] : Element{};
  }
  __syncthreads();
  for (int row = warp(); row < kWarp; row += kBlock / kWarp) {
    if (first_pixel + row < pixels && first_channel + lane() < padded_channels) {
      copy[(first_pixel + row) * padded_channels + first_channel + lane()] = tile[lane()][row];
    }
  }
}

template <class Element>
bool readable_as_quads(const FeatureMaps& maps) {
  const auto aligned = [](int64_t stride, int32_t size) { return size <= 1 || stride % kQuad == 0; };
  const double extent =
      std::fabs(double(maps.row_stride) * maps.height) + std::fabs(double(maps.column_stride) * maps.width);
  return maps.channel_stride == 1 && maps.channels % kQuad == 0 && extent < INT32_MAX &&
         reinterpret_cast<uintptr_t>(maps.data) % sizeof(Quad<Element>) == 0 &&
         aligned(maps.image_stride, maps.images) && aligned(maps.row_stride, maps.height) &&
         aligned(maps.column_stride, maps.width);
}

// The regions' sizes are on the device, so this goes by their number of bins.
bool copying_pays(const PoolJob& job) {
  const FeatureMaps& maps = job.features;
  const double pixels = double(maps.images) * maps.height * maps.width;
  return maps.channels >= 16 && maps.channels <= 1 << 20 && pixels > 0 &&
         pixels * (maps.channels + kQuad) < INT32_MAX && 2.0 * job.region_count * job.bins() >= pixels;
}

template <class Element>
FeatureMaps interleaved_copy(const FeatureMaps& maps, const Queue& queue) {
  const int32_t channels = divide_up(maps.channels, kQuad) * kQuad,
                pixels = maps.images * maps.height * maps.width;
  auto* data = static_cast<Element*>(queue.scratch(sizeof(Element) * pixels * channels));
  launch(queue, interleave_channels<Element>, dim3(divide_up(pixels, kWarp), divide_up(channels, kWarp)),
         kBlock, maps, data, channels);
  FeatureMaps copy = maps;
  copy.data = data;
  copy.channel_stride = 1;
  copy.column_stride = channels;
  copy.row_stride = copy.column_stride * maps.width;
  copy.image_stride = copy.row_stride * maps.height;
  return copy;
}

// Enough blocks to fill a large GPU several times over. Past that, wider slices share each plan further.
constexpr int64_t kEnoughBlocks = 2 * kLargeBlock;

int64_t bin_blocks(const PoolJob& job) {
  return divide_up<int64_t>(int64_t(job.region_count) * job.bins(), kBlockBins);
}

template <class Plan, class Element, class Reader>
void launch_pool(const PoolJob& job, const Queue& queue) {
  const int32_t channels = job.features.channels;
  const int team = smaller(divide_up(channels, kQuad), kMaxTeam), sweep = team * Reader::Values::kCount;
  const int32_t sweeps = divide_up(channels, sweep);
  const int32_t slice = divide_up(sweeps, int32_t(divide_up(kEnoughBlocks, bin_blocks(job)))) * sweep;
  launch(queue, pool_bins<Plan, Element, Reader>, dim3(uint32_t(bin_blocks(job)), divide_up(channels, slice)),
         team * kBlockBins, job, slice);
}

template <class Plan, class Element>
void pool_elements(PoolJob job, const Queue& queue) {
  if (!readable_as_quads<Element>(job.features)) {
    if (!copying_pays(job)) return launch_pool<Plan, Element, StridedReader<Element>>(job, queue);
    job.features = interleaved_copy<Element>(job.features, queue);
  }
  // Eight channels a thread halve the work on addresses, but a small job needs all the threads it can get.
  const int32_t double_sweeps = job.features.channels / (2 * kQuad * kMaxTeam);
  if (bin_blocks(job) * double_sweeps >= kEnoughBlocks / 8) {
    return launch_pool<Plan, Element, QuadReader<Element, 2>>(job, queue);
  }
  launch_pool<Plan, Element, QuadReader<Element, 1>>(job, queue);
}

template <class Plan>
void pool_with(const PoolJob& job, const Queue& queue) {
  job.features.dtype == DType::kFloat16 ? pool_elements<Plan, Half>(job, queue)
                                        : pool_elements<Plan, float>(job, queue);
}

}  // namespace

void pool(const PoolJob& job, const Queue& queue) {
  switch (job.pooling) {
    case Pooling::kBoxMax:
      return pool_with<MaxPlan>(job, queue);
    case Pooling::kBoxAlign:
      return pool_with<AlignPlan>(job, queue);
    default:
      return pool_with<TimePlan>(job, queue);
  }
}

}  // namespace kinelens::cuda
