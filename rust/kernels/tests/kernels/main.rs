//! Every instruction set that the machine has, against naive references in double precision.

mod attention;
mod products;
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
