//! Guesses the next tokens by finding the last few earlier in the text. One step verifies a whole
//! guess, and because rows do not depend on their neighbours the output never changes.

use super::penalties::repetitions;

const MIN_MATCH: usize = 2;
const MAX_MATCH: usize = 16;

/// What followed the longest, and then the latest, earlier occurrence of the last tokens. The
/// longer the match, the more is risked on it, up to `limit`.
pub(super) fn extend(tokens: &mut Vec<u32>, limit: usize) -> usize {
    let best = repetitions(tokens, MAX_MATCH).max_by_key(|&(_, length)| length);
    let Some((start, length)) = best.filter(|&(_, length)| length >= MIN_MATCH) else { return 0 };
    let count = limit.min(2 * length - MIN_MATCH);
    // The copy may run into itself, which continues a loop.
    (start..start + count).for_each(|place| tokens.push(tokens[place]));
    count
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_longest_match_is_continued() {
        let mut tokens = vec![1, 2, 3, 4, 5, 6, 2, 3, 9, 1, 2, 3];
        assert_eq!(super::extend(&mut tokens, 3), 3);
        assert_eq!(tokens[12..], [4, 5, 6]);
        assert_eq!(super::extend(&mut vec![1, 2, 3, 1], 3), 0);
    }
}
