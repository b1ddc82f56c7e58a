// The operands of the BLAS kernels. blas/operands.py fills them in, and says what the fields mean.
#pragma once
#include "numbers.cuh"

struct Matrix {
    enum { CONJUGATED = 1, MIRRORED = 2, HERMITIAN = 4, UNIT_DIAGONAL = 8, INDIRECT = 16, STRUCTURED = 32 };
    char *data;
    Index row_step, column_step, batch_step, below, above, start;
    int row_curve, column_curve, flags;
    Format format;

    __device__ Matrix in_batch(Index batch) const {
        Matrix member = *this;
        member.data = flags & INDIRECT ? ((char **)data)[batch] : data + batch * batch_step * format.size;
        return member;
    }

    // Whether memory holds every element as the kernel computes with it.
    __device__ bool is_plain() const {
        return !(flags & ~INDIRECT) && format.is_complex == IS_COMPLEX && format.size == sizeof(Number) &&
               size_t(data) % sizeof(Number) == 0;
    }

    __device__ bool stores(Index row, Index column) const { return row - column <= below && column - row <= above; }

    __device__ Index place(Index row, Index column) const {
        Index place = start + row * row_step + column * column_step;
        if (flags & STRUCTURED) place += (row_curve * row * (row + 1) + column_curve * column * (column + 1)) >> 1;
        return place;
    }

    __device__ Number at(Index row, Index column) const {
        bool conjugated = flags & CONJUGATED;
        if (flags & STRUCTURED) {
            if (flags & MIRRORED && !stores(row, column)) {
                Index former_row = row;
                row = column, column = former_row;
                conjugated ^= bool(flags & HERMITIAN);
            }
            if (!stores(row, column)) return number(0);
            if (row == column && flags & UNIT_DIAGONAL) return number(1);
        }
        Number value = load(data, format, place(row, column));
        return row == column && flags & HERMITIAN ? number(real(value)) : conjugated ? conjugate(value) : value;
    }

    __device__ void set(Index row, Index column, Number value) const {
        store(data, format, place(row, column), row == column && flags & HERMITIAN ? number(real(value)) : value);
    }
};

struct Scalar {
    double re, im;     // the value or, when there is data, the signs of its parts
    const char *data;
    int step;
    Format format;

    __device__ Number at(Index place = 0) const {
        if (!data) return number(re, im);
        Number value = load(data, format, place * step);
        return number(Real(re) * real(value), Real(im) * imaginary(value));
    }
};
