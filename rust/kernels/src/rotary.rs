//! Rotary positions.

use crate::InstructionSet;
use crate::isa::vectorized;
use crate::math::{for_vectors, load, store};

/// Turns element `i` of each head with element `i + n`, where `angles` is `n` cosines and then
/// `n` sines. Elements past `2n` stay as they are.
pub fn rotate(isa: InstructionSet, heads: &mut [f32], head_size: usize, angles: &[f32]) {
    let (cosines, sines) = angles.split_at(angles.len() / 2);
    vectorized!(isa, |_cpu| {
        for head in heads.chunks_exact_mut(head_size) {
            let (first, second) = head[..angles.len()].split_at_mut(cosines.len());
            for_vectors!(cosines.len(), |start| {
                let (cosine, sine) = (load(&cosines[start..], 0.0), load(&sines[start..], 0.0));
                let (x, y) = (load(&first[start..], 0.0), load(&second[start..], 0.0));
                store(&mut first[start..], x * cosine - y * sine);
                store(&mut second[start..], y * cosine + x * sine);
            });
        }
    });
}
