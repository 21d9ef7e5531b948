//! The lattices that ggml's IQ1, IQ2 and IQ3 types index.
//!
//! Each text file lists its points in index order, one digit per weight: the weight's place
//! among the type's magnitudes. Here a point becomes a word of the four-bit plane, in which
//! bit 3 of a code is its sign.

pub(super) static IQ1: [u32; 2048] = parse(include_bytes!("iq1.txt"));
pub(super) static IQ2_XXS: [u32; 256] = parse(include_bytes!("iq2_xxs.txt"));
pub(super) static IQ2_XS: [u32; 512] = parse(include_bytes!("iq2_xs.txt"));
pub(super) static IQ2_S: [u32; 1024] = parse(include_bytes!("iq2_s.txt"));
pub(super) static IQ3_XXS: [u32; 256] = parse(include_bytes!("iq3_xxs.txt"));
pub(super) static IQ3_S: [u32; 512] = parse(include_bytes!("iq3_s.txt"));

/// Where the code of one of eight weights sits in a word.
const fn shift(weight: usize) -> usize {
    weight % 4 * 8 + weight / 4 * 4
}

const fn parse<const POINTS: usize>(mut text: &[u8]) -> [u32; POINTS] {
    let mut words = [0; POINTS];
    let (mut point, mut weight) = (0, 0);
    while let [byte, rest @ ..] = text {
        if byte.is_ascii_digit() {
            words[point] |= ((*byte - b'0') as u32) << shift(weight);
            weight += 1;
        } else if weight > 0 {
            (point, weight) = (point + 1, 0);
        }
        text = rest;
    }
    assert!(point == POINTS);
    words
}
