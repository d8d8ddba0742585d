//! Products by frit's own kernels compute an operand as they pack it, and finish with what follows them.

use super::cards::{apply, scrambled};
use crate::cuda::Emulated;
use crate::{Array, DType, DeviceId, Func, Runtime};

/// `max((a - 2) @ b + bias, 3)`, still pending.
fn layer(runtime: &Runtime, [m, n, k]: [usize; 3], dtype: DType, is_transposed: bool) -> Array {
    let stored =
        |shape: &[usize]| runtime.cast(&apply(runtime, Func::Remainder, &scrambled(runtime, shape), 5), dtype).unwrap();
    let [a, b, bias] = [stored(&if is_transposed { [k, m] } else { [m, k] }), stored(&[k, n]), stored(&[n])];
    runtime.sync(&[&a, &b, &bias]).unwrap();
    let a = apply(runtime, Func::Subtract, &if is_transposed { a.transpose() } else { a }, 2);
    let sum = runtime.apply(Func::Add, &[(&runtime.matmul(&a, &b).unwrap()).into(), (&bias).into()]).unwrap();
    apply(runtime, Func::Maximum, &sum, 3)
}

#[test]
fn a_layer_is_two_packings_and_a_product() {
    let (card, cpu) = (Runtime::on(Emulated::new(1)), Runtime::new(Some(DeviceId::Cpu)));
    for (sizes, dtype, is_transposed) in [
        ([512, 256, 32], DType::Float16, false),
        ([400, 332, 36], DType::Float32, true),
        ([397, 333, 33], DType::Float64, false),
    ] {
        let (pending, before) = (layer(&card, sizes, dtype, is_transposed), card.stats().unwrap().launches);
        let wanted = cpu.to_scalars(&layer(&cpu, sizes, dtype, is_transposed)).unwrap();
        assert!(card.to_scalars(&pending).unwrap() == wanted, "{dtype}");
        assert_eq!(card.stats().unwrap().launches - before, 3, "{dtype}");

        let pending = layer(&card, sizes, dtype, is_transposed);
        card.select_device(DeviceId::Cpu).unwrap();
        assert!(card.to_scalars(&pending).unwrap() == wanted, "{dtype}, moved to the CPU");
        card.select_device(DeviceId::Cuda(0)).unwrap();
    }
}
