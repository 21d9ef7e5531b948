use std::ops::Range;

use dragoman_kernels::*;
use rand::{Rng, RngExt};
use rand_pcg::Pcg64Mcg;

use crate::{assert_close, dot, generator, uniform};

fn layer_of(isa: InstructionSet, kind: BlockType, stored: &[u8], columns: usize) -> Linear {
    let shape = [stored.len() / kind.row_bytes(columns), columns];
    Matrix::read(isa, &Arena::default(), kind, shape, reader(stored, shape[0])).unwrap().into()
}

fn reader(stored: &[u8], rows: usize) -> impl Fn(Range<usize>, &mut [u8]) -> std::io::Result<()> {
    move |wanted, buffer| {
        buffer.copy_from_slice(&stored[wanted.start * stored.len() / rows..][..buffer.len()]);
        Ok(())
    }
}

/// A layer of arbitrary blocks, and its weights as floats.
fn random_layer(
    random: &mut Pcg64Mcg,
    isa: InstructionSet,
    kind: BlockType,
    shape: [usize; 2],
) -> (Linear, Vec<f32>) {
    let (stored, weights) = random_weights(random, isa, kind, shape);
    (layer_of(isa, kind, &stored, shape[1]), weights)
}

/// As stored, and as floats.
fn random_weights(
    random: &mut Pcg64Mcg,
    isa: InstructionSet,
    kind: BlockType,
    shape: [usize; 2],
) -> (Vec<u8>, Vec<f32>) {
    let [rows, columns] = shape;
    let row_bytes = kind.row_bytes(columns);
    let mut stored = vec![0; rows * row_bytes];
    let mut values = vec![0.0; kind.block_weights()];
    for block in stored.chunks_mut(kind.block_bytes()) {
        // No file has these types, so their blocks are only ever our own.
        if kind.gguf_id().is_none() {
            let limit = random.random_range(0.1..2.0);
            kind.quantize(isa, &uniform(random, values.len(), limit), values.len(), block);
            continue;
        }
        // Blocks are drawn until their scales are of an ordinary size.
        loop {
            random.fill_bytes(block);
            kind.dequantize(isa, block, values.len(), &mut values);
            if values.iter().all(|value| value.abs() < 4.0)
                && values.iter().any(|value| value.abs() > 0.01)
            {
                break;
            }
        }
    }
    let mut weights = vec![0.0; rows * columns];
    kind.dequantize(isa, &stored, columns, &mut weights);
    (stored, weights)
}

/// Rows that are quantized for `kind` without loss, so that products can be checked tightly.
fn exact_inputs(random: &mut Pcg64Mcg, kind: BlockType, rows: usize, columns: usize) -> Vec<f32> {
    // AVX2 limits the sum of each pair, and for blocks of 128 also the norm of each run.
    let most = if kind == BlockType::Q8_128 { 32 } else { 127 };
    let mut codes = vec![0; rows * columns];
    for block in codes.chunks_mut(columns).flat_map(|row| row.chunks_mut(32)) {
        for (index, pair) in block.chunks_mut(2).enumerate() {
            pair[0] = if index == 0 { -127 } else { random.random_range(-most..=most) };
            if let [first, second] = pair {
                *second =
                    random.random_range((-127 - *first).max(-most)..=(127 - *first).min(most));
            }
        }
    }
    codes.into_iter().map(|code: i32| code as f32 / 128.0).collect()
}

fn naive(input: &[f32], weights: &[f32], columns: usize) -> Vec<f64> {
    input
        .chunks(columns)
        .flat_map(|row| weights.chunks(columns).map(|weights| dot(row, weights)))
        .collect()
}

fn apply(team: &mut Team, layer: &Linear, epilogue: Epilogue, input: &[f32]) -> Vec<f32> {
    let mut output = vec![1.0; input.len() / layer.inputs() * layer.outputs()];
    project(team, &mut ProductScratch::default(), input, [layer.to(epilogue, &mut output)]);
    output
}

#[test]
fn every_type_multiplies_like_its_dequantized_weights() {
    let random = &mut generator(1);
    for &isa in InstructionSet::available() {
        for &kind in BlockType::ALL.iter().filter(|&&kind| kind != BlockType::Q8_128R) {
            for [outputs, columns] in [[1, 7], [17, 256], [83, 300]] {
                let (layer, weights) = random_layer(random, isa, kind, [outputs, columns]);
                for rows in [1, 2, 3, 4, 5, 6, 7, 13, 45] {
                    let input = exact_inputs(random, kind, rows, columns);
                    let output = apply(&mut Team::solo(isa), &layer, Epilogue::Store, &input);
                    let case = format!("{} {kind:?} {rows}x{columns}x{outputs}", isa.name());
                    assert_close(&output, &naive(&input, &weights, columns), 2e-4, &case);
                    let first = &input[..columns];
                    let alone = apply(&mut Team::solo(isa), &layer, Epilogue::Store, first);
                    assert_eq!(alone, output[..outputs], "{case}");
                }
                let mut last = vec![0.0; columns];
                layer.weights.copy_row(isa, outputs - 1, &mut last);
                assert_eq!(last, weights[(outputs - 1) * columns..]);
            }
        }
    }
}

/// The error of a product with `weights` in a type, as a share of the exact result's size.
fn rounding_error(
    isa: InstructionSet,
    kind: BlockType,
    [input, weights]: [&[f32]; 2],
    columns: usize,
) -> f64 {
    let mut stored = vec![0; weights.len() / columns * kind.row_bytes(columns)];
    kind.quantize(isa, weights, columns, &mut stored);
    let layer = layer_of(isa, kind, &stored, columns);
    let output = apply(&mut Team::solo(isa), &layer, Epilogue::Store, input);
    let expected = naive(input, weights, columns);
    let errors = output.iter().zip(&expected).map(|(&found, wanted)| f64::from(found) - wanted);
    let size: f64 = expected.iter().map(|value| value * value).sum();
    (errors.map(|error| error * error).sum::<f64>() / size).sqrt()
}

#[test]
fn a_rotation_keeps_the_product_and_tames_outliers() {
    let random = &mut generator(11);
    for &isa in InstructionSet::available() {
        for columns in [7, 256, 300] {
            let mut weights = uniform(random, 83 * columns, 1.0);
            let mut input = uniform(random, 13 * columns, 1.0);
            let error = rounding_error(isa, BlockType::Q8_128R, [&input, &weights], columns);
            assert!(error < 0.015, "{} {columns}: {error}", isa.name());

            // An input a hundred times the others, which the weights ignore.
            input.chunks_mut(columns).for_each(|row| row[3] = 100.0);
            weights.chunks_mut(columns).for_each(|row| row[3] = 0.0);
            let [plain, rotated] = [BlockType::Q8_128, BlockType::Q8_128R]
                .map(|kind| rounding_error(isa, kind, [&input, &weights], columns));
            assert!(columns < 128 || rotated < 0.8 * plain, "{}: {rotated}, {plain}", isa.name());
        }
    }
}

/// Inputs that point the way of the weights give the largest sums. One that wrapped around in 16
/// bits would be off by twice its size.
#[test]
fn aligned_inputs_do_not_overflow() {
    let random = &mut generator(12);
    for &isa in InstructionSet::available() {
        for kind in [BlockType::Q8_0, BlockType::Q8_128, BlockType::Q8_128R] {
            for case in 0..200u8 {
                let density = random.random_range(0.05..1.5);
                let mut values = uniform(random, 128, if case % 2 == 0 { 1e-3 } else { 0.5 });
                for value in &mut values[1..] {
                    *value = (*value + 1.0) * f32::from(random.random_range(0.0..1.0) < density);
                }
                let negated: Vec<_> = values.iter().map(|value| -value).collect();
                let both = [values, negated].concat();
                let error = rounding_error(isa, kind, [&both, &both], 128);
                assert!(error < 0.03, "{} {kind:?} {case}: {error}", isa.name());
            }
        }
    }
}

#[test]
fn extreme_codes_do_not_saturate() {
    use BlockType::*;
    // Each type with the offsets of its half-precision scales, which are set to one.
    let kinds: [(BlockType, &[usize]); 8] = [
        (Q8_0, &[0]),
        (Q4_0, &[0]),
        (Q5_0, &[0]),
        (IQ4_NL, &[0]),
        (Q4_K, &[0, 2]),
        (Q5_K, &[0, 2]),
        (Q6_K, &[208]),
        (TQ2_0, &[64]),
    ];
    for &isa in InstructionSet::available() {
        for (kind, scales) in kinds {
            for byte in [0x00, 0x7f, 0x80, 0xff] {
                let columns = kind.block_weights();
                let (mut stored, mut weights) =
                    (vec![byte; kind.block_bytes()], vec![0.0; columns]);
                scales
                    .iter()
                    .for_each(|&offset| stored[offset..offset + 2].copy_from_slice(&[0x00, 0x3c]));
                kind.dequantize(isa, &stored, columns, &mut weights);
                let layer = layer_of(isa, kind, &stored, columns);
                // Eight-bit codes get the largest pairs that any instruction set leaves exact.
                let pair = if matches!(kind, Q8_0 | IQ4_NL) { [-64.0, -63.0] } else { [-127.0; 2] };
                let mut input = pair.repeat(columns / 2);
                input[..2].copy_from_slice(&[-127.0, pair[0] + pair[1] + 127.0]);
                let output = apply(&mut Team::solo(isa), &layer, Epilogue::Store, &input);
                let expected = dot(&input, &weights);
                assert_close(
                    &output,
                    &[expected],
                    expected.abs() * 1e-5,
                    &format!("{} {kind:?}", isa.name()),
                );
            }
        }
    }
}

#[test]
fn a_row_does_not_depend_on_its_neighbours_or_the_threads() {
    use BlockType::*;
    let (random, pool) = (&mut generator(3), Pool::new(3, |_| ()).unwrap());
    let (rows, shape) = (61, [200, 2048]);
    for &isa in InstructionSet::available() {
        for kind in [F32, Q8_128R, Q8_0, Q4_0, Q4_K, Q5_K, Q6_K, MXFP4, IQ2_XS] {
            let (layer, _) = random_layer(random, isa, kind, shape);
            let input = uniform(random, rows * shape[1], 3.0);
            let together = apply(&mut pool.team(isa, 3), &layer, Epilogue::Store, &input);
            let alone = |row| apply(&mut Team::solo(isa), &layer, Epilogue::Store, row);
            assert_eq!(
                together,
                input.chunks(shape[1]).flat_map(alone).collect::<Vec<_>>(),
                "{kind:?}"
            );
        }
    }
}

#[test]
fn a_sparse_layer_gives_the_bits_of_a_dense_one() {
    let (random, pool) = (&mut generator(8), Pool::new(3, |_| ()).unwrap());
    for &isa in InstructionSet::available() {
        for shape @ [outputs, columns] in [[1, 128], [256, 384], [600, 256]] {
            let (stored, _) = random_weights(random, isa, SparseLinear::KIND, shape);
            let bias = Some(uniform(random, outputs, 1.0));
            let dense = Linear {
                bias: bias.clone(),
                ..layer_of(isa, SparseLinear::KIND, &stored, columns)
            };
            let sparse =
                SparseLinear::read(&Arena::default(), shape, bias, reader(&stored, outputs))
                    .unwrap();
            for (rows, density, threads) in [(1, 0.05, 3), (2, 0.0, 1), (7, 1.0, 2), (150, 0.2, 1)]
            {
                let mut input = uniform(random, rows * columns, 3.0);
                input.iter_mut().for_each(|value| {
                    *value = value.abs() * f32::from(random.random_bool(density))
                });
                let (team, mut output) = (&mut pool.team(isa, threads), vec![1.0; rows * outputs]);
                sparse.apply(team, &input, &mut output);
                assert_eq!(output, apply(team, &dense, Epilogue::Store, &input), "{}", isa.name());

                input[0] = f32::NAN;
                sparse.apply(team, &input, &mut output);
                assert!(output[..outputs].iter().all(|value| value.is_nan()));
            }
        }
    }
}

#[test]
fn selected_outputs_are_those_of_the_whole_layer() {
    let random = &mut generator(9);
    for &isa in InstructionSet::available() {
        for kind in [BlockType::F32, BlockType::Q8_128] {
            for (rows, columns, count) in [(1, 7, 1), (3, 256, 16), (2, 300, 53)] {
                let (stored, weights) = random_weights(random, isa, kind, [90, columns]);
                let bias = uniform(random, 90, 1.0);
                let layer = SelectiveLinear::read(
                    &Arena::default(),
                    kind,
                    [90, columns],
                    Some(bias.clone()),
                    reader(&stored, 90),
                )
                .unwrap();
                let chosen: Vec<u32> = (0..count).map(|_| random.random_range(0..90)).collect();
                let (input, mut output) =
                    (exact_inputs(random, kind, rows, columns), vec![1.0; rows * count]);
                layer.apply(isa, &layer.select(&chosen), &input, &mut output);

                let mut expected = Vec::new();
                for whole in naive(&input, &weights, columns).chunks(90) {
                    expected.extend(
                        chosen.iter().map(|&id| whole[id as usize] + f64::from(bias[id as usize])),
                    );
                }
                assert_close(&output, &expected, 2e-4, &format!("{} {kind:?}", isa.name()));
            }
        }
    }
}

#[test]
fn the_parts_of_a_product_make_up_the_whole() {
    let (random, rows, shape @ [outputs, columns]) = (&mut generator(10), 7, [150, 64]);
    for &isa in InstructionSet::available() {
        let (team, input) = (&mut Team::solo(isa), uniform(random, rows * columns, 1.0));
        let (mut layer, _) = random_layer(random, isa, BlockType::Q8_0, shape);
        layer.bias = Some(uniform(random, outputs, 1.0));
        let mut joined = vec![Vec::<f32>::new(); rows];
        let (scratch, parts) = (&mut ProductScratch::default(), (48, &mut Floats::default()));
        project_in_parts(team, scratch, &input, (&layer, 1.0), parts, |_, part| {
            joined
                .iter_mut()
                .zip(part.chunks(part.len() / rows))
                .for_each(|(row, part)| row.extend(part));
        });
        assert_eq!(joined.concat(), apply(team, &layer, Epilogue::Store, &input));
    }
}

#[test]
fn epilogues_bias_and_adapters_match_their_formulas() {
    let random = &mut generator(4);
    let (rows, shape @ [outputs, columns], rank) = (7, [45, 256], 3);
    for &isa in InstructionSet::available() {
        let team = &mut Team::solo(isa);
        let input = exact_inputs(random, BlockType::IQ2_S, rows, columns);
        let (gate, gate_weights) = random_layer(random, isa, BlockType::Q6_K, shape);
        let (mut layer, weights) = random_layer(random, isa, BlockType::IQ2_S, shape);
        let (down, down_weights) = random_layer(random, isa, BlockType::F32, [rank, columns]);
        let (up, up_weights) = random_layer(random, isa, BlockType::F32, [outputs, rank]);
        let bias = uniform(random, outputs, 1.0);
        layer.bias = Some(bias.clone());
        layer.adapter = Some(LowRank { down: down.into(), up: up.weights });

        let reduced: Vec<f32> =
            naive(&input, &down_weights, columns).iter().map(|&value| value as f32).collect();
        let (base, extra) = (naive(&input, &weights, columns), naive(&reduced, &up_weights, rank));
        let gates = naive(&input, &gate_weights, columns);
        type Formula = fn(f64, f64) -> f64;
        let cases: [(Epilogue, Formula); 4] = [
            (Epilogue::Scale(0.5), |y, _| y / 2.0),
            (Epilogue::Accumulate(0.5), |y, _| 1.0 + y / 2.0),
            (Epilogue::Activate(Activation::Relu), |y, _| y.max(0.0)),
            (Epilogue::Gate(&gate, Activation::Sigmoid), |y, gate| y / (1.0 + (-gate).exp())),
        ];
        for (epilogue, formula) in cases {
            let result = |index: usize| {
                formula(base[index] + extra[index] + f64::from(bias[index % outputs]), gates[index])
            };
            let expected: Vec<_> = (0..rows * outputs).map(result).collect();
            assert_close(&apply(team, &layer, epilogue, &input), &expected, 1e-3, isa.name());
        }
    }
}

#[test]
fn activations_match_their_formulas() {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    // The normal distribution function by the midpoint rule.
    let normal = |x: f64| {
        let density = |step: i32| (-(x * (f64::from(step) + 0.5) / 4e4).powi(2) / 2.0).exp();
        0.5 + (0..40_000).map(density).sum::<f64>() * x / 4e4 / std::f64::consts::TAU.sqrt()
    };
    let mut input = uniform(&mut generator(5), 40, 6.0);
    input.extend([0.0, 100.0, -100.0]);
    for &isa in InstructionSet::available() {
        let identity = layer_of(isa, BlockType::F32, &1f32.to_le_bytes(), 1);
        let tanh_form = |x: f64| {
            0.5 * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        };
        let cases: [(Activation, &dyn Fn(f64) -> f64); 4] = [
            (Activation::Silu, &sigmoid),
            (Activation::Gelu, &normal),
            (Activation::GeluTanh, &tanh_form),
            (Activation::GeluSigmoid, &|x| sigmoid(1.702 * x)),
        ];
        for (activation, factor) in cases {
            let expected: Vec<_> = input.iter().map(|&x| f64::from(x) * factor(x.into())).collect();
            let output =
                apply(&mut Team::solo(isa), &identity, Epilogue::Activate(activation), &input);
            assert_close(&output, &expected, 3e-6, &format!("{} {activation:?}", isa.name()));
        }
    }
}

#[test]
fn quantizing_stays_within_a_step_of_the_values() {
    let values = uniform(&mut generator(6), 3 * 200, 1.0);
    let expected: Vec<f64> = values.iter().map(|&value| value.into()).collect();
    use BlockType::*;
    let steps = [
        (F16, 2e-3),
        (BF16, 8e-3),
        // With AVX2 the scale may follow from the norm of 16 values, which is 4 at most.
        (Q8_128, 4.0 / 179.0),
        // Restoring a value adds up eight errors.
        (Q8_128R, 8.0 / 179.0),
        (Q8_0, 1.0 / 127.0),
        (Q5_0, 1.0 / 8.0),
        (Q5_1, 2.0 / 31.0),
        (Q4_0, 0.25),
        (Q4_1, 2.0 / 15.0),
    ];
    for &isa in InstructionSet::available() {
        for (kind, step) in steps {
            let (mut stored, mut restored) =
                (vec![0; 3 * kind.row_bytes(200)], vec![0.0; values.len()]);
            kind.quantize(isa, &values, 200, &mut stored);
            kind.dequantize(isa, &stored, 200, &mut restored);
            assert_close(&restored, &expected, step / 2.0 + 1e-3, kind.name());
        }
    }
}

#[test]
fn resident_weights_stay_within_a_fifth_of_the_file() {
    for &kind in BlockType::ALL.iter().filter(|kind| !kind.is_float()) {
        assert!(kind.resident_bytes([64, 2048]) * 5 <= 64 * kind.row_bytes(2048) * 6, "{kind:?}");
    }
}

#[test]
fn a_nan_input_reaches_the_output() {
    for &isa in InstructionSet::available() {
        let (layer, _) = random_layer(&mut generator(7), isa, BlockType::Q8_0, [4, 64]);
        let mut input = vec![1.0; 64];
        input[40] = f32::NAN;
        assert!(
            apply(&mut Team::solo(isa), &layer, Epilogue::Store, &input)
                .iter()
                .all(|value| value.is_nan())
        );
    }
}

#[test]
fn grouped_products_give_the_bits_of_separate_ones() {
    let random = &mut generator(9);
    let pool = Pool::new(2, |_| ()).unwrap();
    let [outputs, columns] = [40, 256];
    for &isa in InstructionSet::available() {
        for kind in [BlockType::F32, BlockType::Q4_K, BlockType::MXFP4] {
            let counts = [1, 50, 2, 7];
            let layers = counts.map(|_| random_layer(random, isa, kind, [outputs, columns]).0);
            let input = uniform(random, 9 * columns, 1.0);
            let picks: Vec<usize> = (0..60).map(|_| random.random_range(0..9)).collect();
            let group = |(linear, rows)| Group { linear, epilogue: Epilogue::Store, rows };
            let groups: Vec<_> = layers.iter().zip(counts).map(group).collect();
            let mut found = vec![0.0; picks.len() * outputs];
            let scratch = &mut ProductScratch::default();
            project_groups(
                &mut pool.team(isa, 2),
                scratch,
                &input,
                Some(&picks),
                &groups,
                &mut found,
            );

            let owners = groups.iter().flat_map(|group| vec![group.linear; group.rows]);
            let alone = |(layer, pick): (&Linear, &usize)| {
                let row = &input[pick * columns..][..columns];
                apply(&mut Team::solo(isa), layer, Epilogue::Store, row)
            };
            assert_eq!(found, owners.zip(&picks).flat_map(alone).collect::<Vec<_>>());
        }
    }
}

#[test]
fn pairs_that_round_up_do_not_saturate() {
    for &isa in InstructionSet::available() {
        let mut stored = [0x7f; 34];
        stored[..2].copy_from_slice(&[0x00, 0x3c]);
        let layer = layer_of(isa, BlockType::Q8_0, &stored, 32);
        let output = apply(&mut Team::solo(isa), &layer, Epilogue::Store, &[1.0; 32]);
        assert_close(&output, &[32.0 * 127.0], 32.0 + 1e-2, isa.name());
    }
}
