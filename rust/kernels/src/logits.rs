//! Scans of one row of logits.

use std::simd::prelude::*;

use crate::isa::{prefetch, vectorized};
use crate::math::{exp, for_vectors, load, max, max_lane, splat, store, sum_lanes};
use crate::{InstructionSet, LANES};

#[inline(always)]
fn largest(logits: &[f32]) -> f32 {
    // Four chains hide the latency of `max`.
    let (runs, rest) = logits.as_chunks::<{ 4 * LANES }>();
    let mut best = [splat(f32::MIN); 4];
    for run in runs {
        for chain in 0..4 {
            best[chain] = max(load(&run[chain * LANES..], 0.0), best[chain]);
        }
    }
    let mut best = max(max(best[0], best[1]), max(best[2], best[3]));
    for_vectors!(rest.len(), |start| { best = max(load(&rest[start..], f32::MIN), best) });
    max_lane(best)
}

/// `ln(sum(exp(logits)))`; NaN if any logit is.
pub fn log_sum_exp(isa: InstructionSet, logits: &[f32]) -> f32 {
    // A run is read from memory once, for its peak, and again from the nearest cache.
    const RUN: usize = 1024;
    vectorized!(isa, |cpu| {
        let (mut peak, mut sums) = (f32::MIN, splat(0.0));
        for run in logits.chunks(RUN) {
            let higher = largest(run).max(peak);
            sums *= exp(cpu, splat(peak - higher));
            peak = higher;
            for_vectors!(run.len(), |start| {
                prefetch(run.as_ptr().wrapping_add(RUN + start).cast());
                sums += exp(cpu, load(&run[start..], f32::NEG_INFINITY) - splat(peak));
            });
        }
        peak + sum_lanes(sums).ln()
    })
}

/// Replaces logits by the probabilities that they give at a temperature.
pub fn softmax(isa: InstructionSet, logits: &mut [f32], temperature: f32) {
    vectorized!(isa, |cpu| {
        let (peak, sharpness) = (largest(logits), (1.0 / temperature).min(f32::MAX));
        let mut sums = splat(0.0);
        for_vectors!(logits.len(), |start| {
            let below_peak = load(&logits[start..], f32::NEG_INFINITY) - splat(peak);
            let weights = exp(cpu, below_peak * splat(sharpness));
            sums += weights;
            store(&mut logits[start..], weights);
        });
        let scale = 1.0 / sum_lanes(sums);
        for weight in logits {
            *weight *= scale;
        }
    });
}

/// The `k` largest values with their indices: largest first, lower index first among equals.
/// Negative infinity is never among them, and NaN comes before all numbers.
pub fn top_k(isa: InstructionSet, values: &[f32], k: usize) -> Vec<(u32, f32)> {
    const RUN: usize = 4 * LANES;
    let order = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let mut best = Vec::with_capacity(2 * k.min(values.len()) + LANES);
    if k == 0 {
        return best;
    }
    let mut floor = f32::NEG_INFINITY;
    vectorized!(isa, |_cpu| {
        for (index, run) in values.chunks(RUN).enumerate() {
            let mut above = 0;
            for_vectors!(RUN, |start| {
                let vector = load(run.get(start..).unwrap_or_default(), f32::NEG_INFINITY);
                above |= (!vector.simd_le(splat(floor))).to_bitmask() << start;
            });
            while above != 0 {
                let lane = above.trailing_zeros() as usize;
                above &= above - 1;
                let value = if run[lane].is_nan() { f32::NAN } else { run[lane] };
                best.push(((index * RUN + lane) as u32, value));
            }
            if best.len() >= 2 * k {
                floor = best.select_nth_unstable_by(k - 1, order).1.1.min(f32::MAX);
                best.truncate(k);
            }
        }
    });
    best.sort_unstable_by(order);
    best.truncate(k);
    best
}
