//! A product of strided matrices, and the same product in the terms of cuBLAS. It needs no library.

use std::ffi::c_int;

use frit_kernel::DType;

/// A stack of matrices in device memory.
#[derive(Clone, Copy, Debug)]
pub struct Matrices {
    /// Of the first element.
    pub address: u64,
    /// In elements: from one matrix to the next (0 repeats it), from row to row, and from column to column.
    pub strides: [isize; 3],
}

/// `c = a @ b`, for `batch` matrices `a` of `m` by `k` elements and `b` of `k` by `n`, all of one dtype.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    pub dtype: DType,
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: Matrices,
    pub b: Matrices,
    pub c: Matrices,
    pub fast_math: bool,
}

/// A product in the terms of cuBLAS, whose matrices lie column by column.
#[derive(Debug)]
pub(super) struct Call {
    pub ty: c_int,
    pub batch: c_int,
    pub sizes: [c_int; 3],
    pub stacks: [Stack; 3],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stack {
    pub address: u64,
    pub is_transposed: bool,
    pub leading: c_int,
    pub step: i64,
}

impl Matrices {
    fn transposed(self) -> Matrices {
        let [step, row, column] = self.strides;
        Matrices { strides: [step, column, row], ..self }
    }

    /// The stride of an axis of one element is free to be what cuBLAS wants.
    fn stack(self, batch: usize, rows: usize, columns: usize) -> Option<Stack> {
        let leading = |(inner, inner_stride): (usize, isize), (outer, outer_stride): (usize, isize)| {
            let leading = if outer == 1 { inner } else { usize::try_from(outer_stride).ok()? };
            c_int::try_from(leading).ok().filter(|_| (inner == 1 || inner_stride == 1) && leading >= inner)
        };
        let (down, across) = ((rows, self.strides[1]), (columns, self.strides[2]));
        let step = Some(if batch == 1 { 0 } else { self.strides[0] as i64 }).filter(|&step| step >= 0)?;
        let stack = |is_transposed| move |leading| Stack { address: self.address, is_transposed, leading, step };
        leading(down, across).map(stack(false)).or_else(|| leading(across, down).map(stack(true)))
    }
}

impl Gemm {
    /// Whether the dtype is a float or complex one, every size is from 1 to 2^31 - 1, and each matrix has one unit
    /// stride and one that is positive and within 32 bits.
    pub fn suits_cublas(&self) -> bool {
        self.call().is_some()
    }

    /// About how many instructions it takes.
    pub fn work(&self) -> usize {
        let parts = self.dtype.parts();
        [self.batch, self.m, self.n, self.k].into_iter().fold(parts * parts, usize::saturating_mul)
    }

    /// Products that make up this one, each of at most `limit` instructions unless it has a single result.
    pub fn pieces(&self, limit: u64) -> Vec<Gemm> {
        let Gemm { batch, m, n, .. } = *self;
        if self.work() as u64 <= limit || batch * m * n == 1 {
            return vec![*self];
        }
        let axis = if batch > 1 { 0 } else { 1 + usize::from(n > m) };
        let extent = [batch, m, n][axis];
        // The library's fastest kernels need aligned matrices.
        let half = extent.next_power_of_two() / 2;
        let part = |start: usize, length: usize| {
            let mut sizes = [batch, m, n];
            sizes[axis] = length;
            let moved = |matrices: Matrices, has_axis: bool| {
                let elements = if has_axis { matrices.strides[axis] * start as isize } else { 0 };
                let address = matrices.address.wrapping_add_signed(elements as i64 * self.dtype.size() as i64);
                Matrices { address, ..matrices }
            };
            let ([batch, m, n], a, b) = (sizes, moved(self.a, axis != 2), moved(self.b, axis != 1));
            Gemm { batch, m, n, a, b, c: moved(self.c, true), ..*self }.pieces(limit)
        };
        [part(0, half), part(half, extent - half)].concat()
    }

    /// A result that lies row by row is the transpose of one that cuBLAS can write: `c.T = b.T @ a.T`.
    pub(super) fn call(&self) -> Option<Call> {
        let [a, b, c] = [self.b, self.a, self.c].map(Matrices::transposed);
        Gemm { m: self.n, n: self.m, a, b, c, ..*self }.direct_call().or_else(|| self.direct_call())
    }

    fn direct_call(&self) -> Option<Call> {
        let Gemm { batch, m, n, k, .. } = *self;
        let size = |size: usize| c_int::try_from(size).ok().filter(|&size| size > 0);
        let result = self.c.stack(batch, m, n).filter(|c| !c.is_transposed && (batch == 1 || c.step > 0))?;
        Some(Call {
            ty: data_type(self.dtype)?,
            batch: size(batch)?,
            sizes: [size(m)?, size(n)?, size(k)?],
            stacks: [self.a.stack(batch, m, k)?, self.b.stack(batch, k, n)?, result],
        })
    }
}

/// From library_types.h.
fn data_type(dtype: DType) -> Option<c_int> {
    match dtype {
        DType::Float32 => Some(0),
        DType::Float64 => Some(1),
        DType::Float16 => Some(2),
        DType::Complex64 => Some(4),
        DType::Complex128 => Some(5),
        DType::BFloat16 => Some(14),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Every `c += a * b` of a product, as the positions of its three elements; the factors' order does not matter.
    fn terms(sizes: [usize; 4], at: impl Fn(usize, [usize; 3]) -> i64) -> BTreeSet<[i64; 3]> {
        let [batch, m, n, k] = sizes;
        let term = |term: usize| {
            let (z, i, j, l) = (term / (m * n * k), term / (n * k) % m, term / k % n, term % k);
            let (a, b) = (at(0, [z, i, l]), at(1, [z, l, j]));
            [a.min(b), a.max(b), at(2, [z, i, j])]
        };
        (0..batch * m * n * k).map(term).collect()
    }

    fn product([batch, m, n, k]: [usize; 4], strides: [[isize; 3]; 3]) -> Gemm {
        let [a, b, c] = [0, 1, 2].map(|at| Matrices { address: 10_000 * at as u64, strides: strides[at] });
        Gemm { dtype: DType::Float32, batch, m, n, k, a, b, c, fast_math: false }
    }

    #[test]
    fn every_layout_asks_cublas_for_the_same_terms() {
        let layouts = [[100, 7, 1], [100, 1, 7], [0, 5, 1]];
        for sizes in [[1, 2, 3, 4], [2, 4, 3, 2], [2, 1, 3, 2], [1, 3, 1, 2], [2, 3, 2, 1], [1, 1, 1, 5]] {
            for choice in 0..18 {
                let gemm = product(sizes, [layouts[choice % 3], layouts[choice / 3 % 3], layouts[choice / 9]]);
                let wanted = terms(sizes, |which, index| {
                    let Matrices { address, strides } = [gemm.a, gemm.b, gemm.c][which];
                    address as i64 + (0..3).map(|axis| strides[axis] as i64 * index[axis] as i64).sum::<i64>()
                });
                let Call { batch, sizes: [m, n, k], stacks, .. } = gemm.call().unwrap();
                for (stack, (rows, columns)) in stacks.iter().zip([(m, k), (k, n), (m, n)]) {
                    assert!(stack.leading >= if stack.is_transposed { columns } else { rows });
                }
                let asked = terms([batch, m, n, k].map(|size| size as usize), |which, [z, row, column]| {
                    let Stack { address, is_transposed, leading, step } = stacks[which];
                    let (row, column) = if is_transposed { (column, row) } else { (row, column) };
                    address as i64 + z as i64 * step + row as i64 + column as i64 * i64::from(leading)
                });
                assert!(wanted == asked && !stacks[2].is_transposed, "{gemm:?}");
            }
        }
    }

    #[test]
    fn the_pieces_of_a_long_product_have_each_of_its_terms_once() {
        let all = |gemm: &Gemm| {
            terms([gemm.batch, gemm.m, gemm.n, gemm.k], |which, index| {
                let Matrices { address, strides } = [gemm.a, gemm.b, gemm.c][which];
                address as i64 + 4 * (0..3).map(|axis| strides[axis] as i64 * index[axis] as i64).sum::<i64>()
            })
        };
        let gemm = product([3, 7, 5, 4], [[100, 7, 1], [0, 1, 7], [35, 5, 1]]);
        for limit in [1, 30, 200, 420] {
            let pieces = gemm.pieces(limit);
            assert!(pieces.iter().all(|piece| piece.suits_cublas() && piece.work() as u64 <= limit.max(4)));
            assert_eq!(pieces.iter().map(Gemm::work).sum::<usize>(), gemm.work());
            assert_eq!(pieces.iter().flat_map(all).collect::<BTreeSet<_>>(), all(&gemm));
        }
    }

    #[test]
    fn what_cublas_cannot_express_is_declined() {
        let (sizes, plain) = ([2, 3, 3, 3], [9, 3, 1]);
        for strides in [[9, 6, 2], [9, -3, 1], [9, 0, 1], [9, 2, 1], [-9, 3, 1], [9, 1 << 31, 1]] {
            assert!(!product(sizes, [strides, plain, plain]).suits_cublas(), "{strides:?}");
        }
        let gemm = product(sizes, [plain; 3]);
        let changed = [Gemm { k: 0, ..gemm }, Gemm { m: 1 << 31, ..gemm }, Gemm { dtype: DType::Int32, ..gemm }];
        assert!(gemm.suits_cublas() && !changed.iter().any(Gemm::suits_cublas));
    }
}
