use dragoman_kernels::*;

use crate::{assert_close, generator, uniform};

/// Each instruction set with rows of awkward lengths.
fn cases() -> impl Iterator<Item = (InstructionSet, Vec<f32>, Vec<f64>)> {
    InstructionSet::available().iter().flat_map(|&isa| {
        [2, 14, 16, 66, 1000].map(|length| {
            let row = uniform(&mut generator(length as u64), length, 8.0);
            let exact = row.iter().map(|&value| value.into()).collect();
            (isa, row, exact)
        })
    })
}

#[test]
fn norms_match_their_formulas() {
    for (isa, row, exact) in cases() {
        for kind in [NormKind::Layer, NormKind::Rms] {
            let count = row.len() as f64;
            let mean =
                if kind == NormKind::Layer { exact.iter().sum::<f64>() / count } else { 0.0 };
            let variance = exact.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count;
            let expected: Vec<_> =
                exact.iter().map(|x| (x - mean) / (variance + 0.5).sqrt() * x + 1.0).collect();
            let mut actual = row.clone();
            Norm { kind, epsilon: 0.5, gain: row.clone(), bias: Some(vec![1.0; row.len()]) }
                .apply(isa, &mut actual);
            assert_close(&actual, &expected, 1e-5, isa.name());
        }
    }
}

fn log_sum_exp(isa: InstructionSet, logits: &[f32]) -> f32 {
    let mut sum = LogSumExp::default();
    logits.chunks(700).for_each(|part| sum.add(isa, part));
    sum.total()
}

#[test]
fn softmax_and_its_normalizer_match_their_formulas() {
    for (isa, mut row, exact) in cases() {
        let total = |temperature: f64| exact.iter().map(|x| (x / temperature).exp()).sum::<f64>();
        assert_close(&[log_sum_exp(isa, &row)], &[total(1.0).ln()], 1e-5, isa.name());
        softmax(isa, &mut row, 0.7);
        let expected: Vec<_> = exact.iter().map(|x| (x / 0.7).exp() / total(0.7)).collect();
        assert_close(&row, &expected, 1e-6, isa.name());
        row[1] = f32::NAN;
        assert!(log_sum_exp(isa, &row).is_nan());
    }
}

#[test]
fn soft_cap_is_a_scaled_tanh() {
    for (isa, mut row, exact) in cases() {
        soft_cap(isa, &mut row, 3.0);
        assert_close(
            &row,
            &exact.iter().map(|x| 3.0 * (x / 3.0).tanh()).collect::<Vec<_>>(),
            2e-6,
            isa.name(),
        );
    }
}

#[test]
fn rotation_turns_pairs_and_leaves_the_rest() {
    for (isa, mut row, mut expected) in cases() {
        let (size, pairs) = (row.len(), (row.len() / 3).max(1));
        let angles = (0..2 * pairs).map(|index| {
            if index < pairs { (index as f32).cos() } else { ((index - pairs) as f32).sin() }
        });
        rotate(isa, &mut row, size, &angles.collect::<Vec<_>>());
        for pair in 0..pairs {
            let (x, y, (sine, cosine)) =
                (expected[pair], expected[pairs + pair], (pair as f64).sin_cos());
            (expected[pair], expected[pairs + pair]) =
                (x * cosine - y * sine, y * cosine + x * sine);
        }
        assert_close(&row, &expected, 1e-5, isa.name());
    }
}

#[test]
fn top_k_is_the_head_of_a_stable_sort() {
    for (isa, row, _) in cases() {
        let mut row: Vec<_> = row.iter().map(|value| value.round() + 0.0).collect();
        row[0] = f32::NEG_INFINITY;
        let mut sorted: Vec<_> = (0..).zip(row.iter().copied()).skip(1).collect();
        sorted.sort_by(|a, b| b.1.total_cmp(&a.1));
        for k in [0, 1, 3, 40, 2000] {
            assert_eq!(top_k(isa, &row, k), sorted[..k.min(sorted.len())], "{} {k}", isa.name());
        }
        *row.last_mut().unwrap() = -f32::NAN;
        assert!(top_k(isa, &row, 1)[0].1.is_nan());
    }
}
