// Each thread owns one of a generator's sequences, and the output takes a group of values from each in turn.
#include "numbers.cuh"

struct Xorwow {
    static constexpr int SEQUENCES = 4096;
    unsigned v[5], weyl;

    __device__ unsigned next() {
        unsigned t = v[0] ^ v[0] >> 2;
        for (int i = 0; i < 4; i++) v[i] = v[i + 1];
        v[4] ^= v[4] << 4 ^ t ^ t << 1;
        return v[4] + (weyl += 362437);
    }

    template <int COUNT> __device__ void draw(unsigned (&words)[COUNT], unsigned, unsigned long long) {
        for (unsigned &word : words) word = next();
    }
};

struct Philox {
    static constexpr int SEQUENCES = 65536;
    unsigned long long counter;

    template <int COUNT> __device__ void draw(unsigned (&words)[COUNT], unsigned sequence, unsigned long long seed) {
        for (unsigned *w = words; w < words + COUNT; w += 4, counter++) {
            uint4 x = {unsigned(counter), unsigned(counter >> 32), sequence, 0};
            unsigned low_key = seed, high_key = seed >> 32;
            for (int round = 0; round < 10; round++, low_key += 0x9E3779B9, high_key += 0xBB67AE85) {
                unsigned long long first = 0xD2511F53ull * x.x, second = 0xCD9E8D57ull * x.z;
                x = {unsigned(second >> 32) ^ x.y ^ low_key, unsigned(second), unsigned(first >> 32) ^ x.w ^ high_key,
                     unsigned(first)};
            }
            w[0] = x.x, w[1] = x.y, w[2] = x.z, w[3] = x.w;
        }
    }
};

struct Request {
    enum Distribution : Index { BITS, UNIFORM, NORMAL, LOG_NORMAL };
    void *states, *output;
    unsigned long long seed;
    Index first, count;  // in values; `first` is counted from where the first sequence's group starts
    Distribution distribution;
    double mean, deviation;
};

// In (0, scale]. A float takes one word and a double two.
__device__ inline float uniform(const unsigned *words, float scale) {
    return words[0] * (0x1p-32f * scale) + 0x1p-33f * scale;
}

__device__ inline double uniform(const unsigned *words, double scale) {
    return (words[0] ^ (unsigned long long)words[1] << 21) * (0x1p-53 * scale) + 0x1p-54 * scale;
}

__device__ inline void direction(const unsigned *words, float *pair) { __sincosf(uniform(words, 6.2831855f), pair, pair + 1); }
__device__ inline void direction(const unsigned *words, double *pair) { sincospi(uniform(words, 2.), pair, pair + 1); }

template <class Generator, class Value, int GROUP> __device__ void generate(const Request &r) {
    constexpr int WORDS = sizeof(Value) / 4;
    Index group = r.first / GROUP + thread_number();
    unsigned sequence = group % Generator::SEQUENCES;
    Index place = group * GROUP - r.first;
    if (place >= r.count) return;
    Generator state = ((Generator *)r.states)[sequence];
#pragma unroll 1
    for (; place < r.count; place += GROUP * Generator::SEQUENCES) {
        unsigned words[GROUP * WORDS];
        Value values[GROUP + 1];
        Generator advanced = state;
        advanced.draw(words, sequence, r.seed);
        if (place + GROUP <= r.count) state = advanced;  // the next call takes the rest of a group
        if (GROUP == 1 || r.distribution < Request::NORMAL) {
            for (int i = 0; i < GROUP; i++)
                values[i] = r.distribution == Request::BITS ? __uint_as_float(words[i]) : uniform(words + i * WORDS, Value(1));
        } else {
            for (int i = 0; i < GROUP; i += 2) {  // Box and Muller's method
                Value radius = sqrt(Value(-2) * log(uniform(words + i * WORDS, Value(1))));
                direction(words + (i + 1) * WORDS, values + i);
                for (Value *value = values + i; value < values + i + 2; value++) {
                    *value = Value(r.mean) + Value(r.deviation) * (*value * radius);
                    if (r.distribution == Request::LOG_NORMAL) *value = exp(*value);
                }
            }
        }
        for (int i = 0; i < GROUP; i++)
            if (place + i >= 0 && place + i < r.count) ((Value *)r.output)[place + i] = values[i];
    }
    ((Generator *)r.states)[sequence] = state;
}

KERNEL(xorwow_by_1)(Request request) { generate<Xorwow, Real, 1>(request); }
KERNEL(xorwow_by_2)(Request request) { generate<Xorwow, Real, 2>(request); }
KERNEL(philox_by_4)(Request request) { generate<Philox, Real, 4>(request); }
