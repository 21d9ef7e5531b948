//! Attention over paged keys and values.
//!
//! Keys are taken in segments at fixed positions. Each segment gives a partial softmax, and these
//! are merged in order. Segments may therefore run on one thread or on many with the same result.

mod pages;
mod pool;
mod segment;
mod weights;

use std::ops::Range;
use std::sync::Arc;

pub use pages::{CacheType, PAGE_TOKENS, PageLayout};
pub use pool::{Page, PagePool};
use segment::{Partial, SEGMENT_TOKENS, Scores, tile_count};
pub use weights::HeadKeys;

use crate::isa::{vectorized, with_isa};
use crate::matmul::part;
use crate::memory::SharedSlice;
use crate::{InstructionSet, LANES, Team};

/// Latent attention has one head of 512 and 64 rotary values.
pub const MAX_HEAD_SIZE: usize = 576;
/// The size of a task in products of a query with a key: some tens of microseconds.
const TASK_PAIRS: usize = 8192;
/// What starting a tile costs, in the same unit.
const TILE_PAIRS: usize = 64;
/// Less work than this is done before another core has heard of it.
const MIN_SHARED_PAIRS: usize = 1024;

/// Which keys a query sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    All,
    /// Its own and earlier ones.
    Causal,
    /// The last so many of those.
    Window(usize),
}

/// A bias on scores that depends on the key's position less the query's.
pub struct RelativeBias {
    /// Distances beyond this have the same bias as this.
    reach: usize,
    /// `[heads][-margin..=margin]`, with a margin that lets any vector be read in one piece.
    table: Vec<f32>,
}

impl RelativeBias {
    pub fn new(heads: usize, reach: usize, bias: impl Fn(usize, isize) -> f32) -> Self {
        let (limit, margin) = (reach as isize, (reach + LANES) as isize);
        let entries =
            (0..heads).flat_map(|head| (-margin..=margin).map(move |offset| (head, offset)));
        Self {
            reach,
            table: entries.map(|(head, offset)| bias(head, offset.clamp(-limit, limit))).collect(),
        }
    }

    /// The biases of 16 keys from `key` on, and what follows them in the table.
    #[inline(always)]
    fn run(&self, head: usize, query: usize, key: usize) -> &[f32] {
        let margin = self.reach + LANES;
        let start = (key + margin).saturating_sub(query).min(margin + self.reach);
        &self.table[head * (2 * margin + 1) + start..]
    }
}

/// Consecutive query rows that share their keys.
#[derive(Clone)]
pub struct Sequence<'a> {
    pub pages: &'a [Arc<Page>],
    /// The pages before `pages`, which no query sees.
    pub first_page: usize,
    pub keys: usize,
    /// Where positions matter, these are the last of the sequence's tokens.
    pub rows: Range<usize>,
}

impl Sequence<'_> {
    fn page(&self, index: usize) -> &Page {
        &self.pages[index - self.first_page]
    }
}

pub struct Attention<'a> {
    pub layout: &'a PageLayout,
    pub layer: usize,
    /// Query heads; consecutive groups of them share a key/value head.
    pub heads: usize,
    pub scale: f32,
    pub soft_cap: Option<f32>,
    pub visibility: Visibility,
    pub bias: Option<&'a RelativeBias>,
    /// For each query head, the score of a key that every query sees and that has no value.
    pub sinks: Option<&'a [f32]>,
}

/// Queries that read the keys and values of one head together.
#[derive(Clone)]
struct QueryTile {
    sequence: usize,
    key_head: usize,
    /// Counting the heads of the group within each row of the sequence.
    queries: Range<usize>,
    /// The keys that any of them sees.
    keys: Range<usize>,
}

impl QueryTile {
    fn segments(&self) -> Range<usize> {
        self.keys.start / SEGMENT_TOKENS..self.keys.end.div_ceil(SEGMENT_TOKENS)
    }
}

/// Buffers that one attention after another reuses.
#[derive(Default)]
pub struct AttentionScratch {
    tiles: Vec<QueryTile>,
    /// A tile, a segment, and its result.
    partials: Vec<(usize, usize, Partial)>,
}

impl Attention<'_> {
    /// `queries` and `output` are `[rows, heads, head size]`. The sequences' rows must ascend.
    pub fn run(
        &self,
        team: &mut Team,
        scratch: &mut AttentionScratch,
        sequences: &[Sequence],
        queries: &[f32],
        output: &mut [f32],
    ) {
        assert!(self.layout.head_size <= MAX_HEAD_SIZE && self.layer < self.layout.layers);
        assert!(sequences.iter().all(|sequence| sequence.rows.start <= sequence.rows.end));
        assert!(sequences.is_sorted_by(|first, second| first.rows.end <= second.rows.start));
        let AttentionScratch { tiles, partials } = scratch;
        self.plan(team.isa(), sequences, tiles);
        let (isa, threads, output) = (team.isa(), team.threads(), SharedSlice::new(output));
        let attend = |tile: &QueryTile, segment, scores: &mut Scores, partial: &mut Partial| {
            self.attend(isa, sequences, tile, segment, queries, scores, partial);
        };
        let finish = |tile: &QueryTile, total: &Partial| {
            vectorized!(isa, |_cpu| {
                for (slot, query) in tile.queries.clone().enumerate() {
                    let start = self.offset(&sequences[tile.sequence], tile, query);
                    let sink = self.sinks.map(|sinks| sinks[self.head(tile, query)]);
                    // SAFETY: sequences have their own rows, and tiles their own heads within those.
                    let output = unsafe { output.part(start, self.layout.head_size) };
                    total.normalize(slot, sink, output);
                }
            })
        };

        let segments: usize = tiles.iter().map(|tile| tile.segments().len()).sum();
        let pairs: usize =
            tiles.iter().map(|tile| TILE_PAIRS + tile.queries.len() * tile.keys.len()).sum();
        let tasks = if pairs < MIN_SHARED_PAIRS {
            1
        } else {
            pairs.div_ceil(TASK_PAIRS).next_multiple_of(threads)
        };
        if segments == tiles.len() || tiles.len() >= 4 * threads || threads == 1 {
            let tasks = tasks.min(tiles.len());
            return team.run(tasks, |task| {
                Scores::with_spare(|scores, [total, partial]| {
                    for tile in &tiles[part(tiles.len(), tasks, task)] {
                        attend(tile, tile.segments().start, scores, total);
                        for segment in tile.segments().skip(1) {
                            attend(tile, segment, scores, partial);
                            total.merge(isa, partial);
                        }
                        finish(tile, total);
                    }
                });
            });
        }

        // A long context with too few heads to keep every thread busy.
        partials.resize_with(partials.len().max(segments), Default::default);
        let partials = &mut partials[..segments];
        let pieces = tiles
            .iter()
            .enumerate()
            .flat_map(|(index, tile)| tile.segments().map(move |segment| (index, segment)));
        for (entry, piece) in partials.iter_mut().zip(pieces) {
            (entry.0, entry.1) = piece;
        }
        team.for_chunks(partials, segments.div_ceil(tasks), |_, partials| {
            Scores::with_spare(|scores, _| {
                for (tile, segment, partial) in partials {
                    attend(&tiles[*tile], *segment, scores, partial);
                }
            });
        });
        let mut by_tile: Vec<_> =
            partials.chunk_by_mut(|first, second| first.0 == second.0).collect();
        team.for_each(&mut by_tile, |same_tile| {
            let ((tile, _, total), rest) = same_tile.split_first_mut().expect("not empty");
            rest.iter().for_each(|(_, _, partial)| total.merge(isa, partial));
            finish(&tiles[*tile], total);
        });
    }

    fn plan(&self, isa: InstructionSet, sequences: &[Sequence], tiles: &mut Vec<QueryTile>) {
        tiles.clear();
        for (index, sequence) in sequences.iter().enumerate() {
            let pages = sequence.first_page + sequence.pages.len();
            assert!(sequence.keys > 0 && pages * PAGE_TOKENS >= sequence.keys);
            let queries = sequence.rows.len() * self.group();
            let first = tiles.len();
            let count = with_isa!(isa, |cpu| tile_count(cpu, queries));
            tiles.extend((0..count).map(|tile| {
                let queries = part(queries, count, tile);
                let keys = self.visible(sequence, queries.start).start
                    ..self.visible(sequence, queries.end - 1).end;
                QueryTile { sequence: index, key_head: 0, queries, keys }
            }));
            for key_head in 1..self.layout.heads {
                for tile in first..first + count {
                    tiles.push(QueryTile { key_head, ..tiles[tile].clone() });
                }
            }
        }
    }

    /// Query heads per key/value head.
    #[inline(always)]
    fn group(&self) -> usize {
        self.heads / self.layout.heads
    }

    /// A query's row within its sequence, and its head within the group.
    #[inline(always)]
    fn place(&self, query: usize) -> (usize, usize) {
        // In a short sentence, a division would show.
        match self.heads == self.layout.heads {
            true => (query, 0),
            false => (query / self.group(), query % self.group()),
        }
    }

    #[inline(always)]
    fn head(&self, tile: &QueryTile, query: usize) -> usize {
        tile.key_head * self.group() + self.place(query).1
    }

    /// Where a query starts in the input, and its result in the output.
    #[inline(always)]
    fn offset(&self, sequence: &Sequence, tile: &QueryTile, query: usize) -> usize {
        let row = sequence.rows.start + self.place(query).0;
        (row * self.heads + self.head(tile, query)) * self.layout.head_size
    }

    #[inline(always)]
    fn position(&self, sequence: &Sequence, query: usize) -> usize {
        sequence.keys + self.place(query).0 - sequence.rows.len()
    }

    #[inline(always)]
    fn visible(&self, sequence: &Sequence, query: usize) -> Range<usize> {
        match self.visibility {
            Visibility::All => 0..sequence.keys,
            Visibility::Causal => 0..self.position(sequence, query) + 1,
            Visibility::Window(size) => {
                let end = self.position(sequence, query) + 1;
                end.saturating_sub(size)..end
            }
        }
    }
}
