//! Bytes to text that is safe to show: whole characters, and nothing of a stop string.

#[derive(Clone, Default)]
pub(super) struct TextStream {
    text: String,
    /// No stop string can begin before this.
    settled: usize,
    /// The start of a character.
    partial: Vec<u8>,
}

impl TextStream {
    pub fn settled(&self) -> &str {
        &self.text[..self.settled]
    }

    /// Returns whether a stop string ended the text.
    pub fn push(&mut self, bytes: &[u8], stops: &[String]) -> bool {
        let pending = [&std::mem::take(&mut self.partial), bytes].concat();
        let mut chunks = pending.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            self.text.push_str(chunk.valid());
            match std::str::from_utf8(chunk.invalid()) {
                Ok(_) => {}
                Err(error) if error.error_len().is_none() && chunks.peek().is_none() => {
                    self.partial = chunk.invalid().into()
                }
                Err(_) => self.text.push(char::REPLACEMENT_CHARACTER),
            }
        }
        // The stop that ends first wins, so that the division into tokens does not matter.
        let open = &self.text[self.settled..];
        let found = stops
            .iter()
            .filter_map(|stop| open.find(stop).map(|start| (start + stop.len(), start)));
        if let Some((_, start)) = found.min() {
            self.settled += start;
            self.text.truncate(self.settled);
            self.partial.clear();
            return true;
        }
        let may_stop = |&start: &usize| stops.iter().any(|stop| stop.starts_with(&open[start..]));
        self.settled +=
            open.char_indices().map(|(start, _)| start).find(may_stop).unwrap_or(open.len());
        false
    }

    /// Releases what was held back. A character that was cut off becomes U+FFFD.
    pub fn finish(&mut self) -> &str {
        self.text.push_str(&String::from_utf8_lossy(&std::mem::take(&mut self.partial)));
        self.settled = self.text.len();
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn any_division_of_the_bytes_gives_the_lossy_text_up_to_the_first_stop() {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let parts: [&[u8]; 8] =
            [b"E", b"N", b"D!", b" ", "🦀".as_bytes(), "न".as_bytes(), b"\xf0\x9f", b"\xff"];
        let stops = ["END!".to_owned(), "🦀न".to_owned()];
        for _ in 0..2000 {
            let bytes: Vec<u8> =
                (0..12).flat_map(|_| *parts.choose(random).unwrap()).copied().collect();
            let whole = String::from_utf8_lossy(&bytes);
            let expected = &whole
                [..stops.iter().filter_map(|stop| whole.find(stop)).min().unwrap_or(whole.len())];
            let mut stream = TextStream::default();
            for piece in bytes.chunks(random.random_range(1..6)) {
                let stopped = stream.push(piece, &stops);
                assert!(expected.starts_with(stream.settled()));
                if stopped {
                    break;
                }
            }
            assert_eq!(stream.finish(), expected);
        }
    }
}
