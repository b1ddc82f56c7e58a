"""What the recordings of conformance/textures cannot show."""

import pytest

from tests.support.programs import compile_cuda, simulate

FETCHING = """
#include <cstdio>
__global__ void fetch(cudaTextureObject_t* textures, float* out) {
    out[threadIdx.x] = tex2DGrad<float>(textures[threadIdx.x % 3], 0.5f, 0.5f, {}, {});
}
__global__ void fetch_row(cudaTextureObject_t texture, int index, float* out) {
    *out = tex1Dfetch<float>(texture, index);
}
int main(int, char** argv) {
    cudaTextureObject_t* textures;
    float* out;
    cudaMallocManaged(&textures, 24), cudaMallocManaged(&out, 128);
    auto format = cudaCreateChannelDesc<float>();
    cudaResourceDesc resource = {};
    cudaTextureDesc sampler = {};
    char mistake = argv[1][0];
    sampler.maxAnisotropy = mistake == 'a' ? 8 : 1;
    for (int i = 0; i < 3; ++i) {
        float texel = 10 + i;
        cudaMallocArray(&resource.res.array.array, &format, 1, 1);
        cudaMemcpy2DToArray(resource.res.array.array, 0, 0, &texel, 4, 4, 1, cudaMemcpyHostToDevice);
        cudaCreateTextureObject(&textures[i], &resource, &sampler, nullptr);
    }
    if (mistake == 'd') cudaDestroyTextureObject(textures[1]);
    if (mistake == 'w') textures[1] = 0x7654321;
    if (mistake == 'b') {
        format = {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed1};
        cudaMallocArray(&resource.res.array.array, &format, 4, 4);
    }
    if (mistake == 'o') {
        resource = {cudaResourceTypeLinear};
        resource.res.linear = {out, format, 1 << 30};
        cudaCreateTextureObject(textures, &resource, &sampler, nullptr);
        fetch_row<<<1, 1>>>(textures[0], 1 << 27, out);
    }
    fetch<<<1, 5>>>(textures, out);
    if (!cudaDeviceSynchronize()) printf("%g %g %g %g %g", out[0], out[1], out[2], out[3], out[4]);
}
"""


@pytest.mark.parametrize("isa", ["ptx", "sass"])
def test_each_lane_may_name_its_own_texture(isa):
    assert simulate(compile_cuda(FETCHING), "none", isa=isa).stdout == "10 11 12 10 11"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("destroyed", "not that of a live texture"),
        ("wild", "not that of a live texture"),
        ("oversized", "invalid read of 4 bytes"),
        ("anisotropic", "anisotropic filtering is not simulated"),
        ("block-compressed", "block-compressed and planar texture formats are not simulated"),
    ],
)
def test_what_cannot_be_fetched_is_reported(mistake, message):
    outcome = simulate(compile_cuda(FETCHING), mistake, isa="ptx")
    assert message in outcome.stderr
    assert outcome.status != 0 or "not simulated" not in message
