//! With the feature `check-signatures`, each call of a library must also compile as a call of cudarc's binding, with as
//! many arguments, each as wide. So a wrong call is found with no GPU.

pub(super) use cudarc::cublas::sys::{
    cublasCreate_v2, cublasDestroy_v2, cublasDtrsm_v2, cublasGemmEx, cublasGemmStridedBatchedEx, cublasSetMathMode,
    cublasSetStream_v2,
};
pub(super) use cudarc::cufft::sys::*;
pub(super) use cudarc::cusolver::sys::*;

/// A type that C's calling convention passes as an integer of some width.
pub trait Passed {
    type Width;
}

impl<T> Passed for *const T {
    type Width = u64;
}

impl<T> Passed for *mut T {
    type Width = u64;
}

macro_rules! passed_as {
    ($width:ty: $($given:ty),*) => {$(
        impl Passed for $given {
            type Width = $width;
        }
        const _: () = assert!(size_of::<$given>() == size_of::<$width>());
    )*};
}

passed_as!(u8: i8);
passed_as!(u64: u64, i64);
passed_as!(u32: i32, cufftType, cusolverEigMode_t, cublasFillMode_t, cublasOperation_t);

mod blas {
    use cudarc::cublas::sys::*;

    use super::Passed;

    passed_as!(u32: cublasComputeType_t, cublasDiagType_t, cublasFillMode_t, cublasGemmAlgo_t, cublasMath_t);
    passed_as!(u32: cublasOperation_t, cublasSideMode_t, cudaDataType);
}

/// Stands for an argument of the binding's own type, in code that never runs.
pub fn as_wide<Ours: Passed, Theirs: Passed<Width = Ours::Width>>(_: Ours) -> Theirs {
    unreachable!("the call is only compiled")
}
