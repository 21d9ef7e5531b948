//! Every instruction set that the machine has, against naive references in double precision.

mod attention;
mod products;
mod recurrences;
mod rows;
mod threads;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

fn generator(seed: u64) -> Pcg64Mcg {
    Pcg64Mcg::seed_from_u64(seed)
}

fn uniform(random: &mut Pcg64Mcg, length: usize, limit: f32) -> Vec<f32> {
    (0..length).map(|_| random.random_range(-limit..limit)).collect()
}

fn dot(first: &[f32], second: &[f32]) -> f64 {
    first.iter().zip(second).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f64], tolerance: f64, case: &str) {
    assert_eq!(actual.len(), expected.len(), "{case}");
    for (index, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        let error = (f64::from(actual) - expected).abs();
        assert!(error <= tolerance, "{case}: element {index} is {actual}, not {expected}");
    }
}

/// A set that fails its trial is left out silently, and would then go untested here.
#[test]
fn every_detected_instruction_set_passes_its_trial() {
    let detected = [
        #[cfg(target_arch = "x86_64")]
        ("avx512", is_x86_feature_detected!("avx512vnni")),
        #[cfg(target_arch = "x86_64")]
        ("avxvnni", is_x86_feature_detected!("avxvnni")),
        #[cfg(target_arch = "x86_64")]
        ("avx2", is_x86_feature_detected!("avx2")),
        #[cfg(target_arch = "aarch64")]
        ("i8mm", std::arch::is_aarch64_feature_detected!("i8mm")),
        #[cfg(target_arch = "aarch64")]
        ("neon", std::arch::is_aarch64_feature_detected!("dotprod")),
        ("portable", true),
    ];
    let available = dragoman_kernels::InstructionSet::available().iter().map(|set| set.name());
    assert!(available.eq(detected.iter().filter(|set| set.1).map(|set| set.0)));
}
