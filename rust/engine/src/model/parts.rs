//! Finds a layer's weights in a file. Files fuse, stack, transpose and reorder the same matrices in
//! different ways, and an adapter's file need not do as its model's does.

use dragoman_kernels::{HeadOrder, InstructionSet};

use crate::checkpoint::{Checkpoint, Rows, Tensor};
use crate::error::{Error, Result};
use crate::spec::{Naming, Role};

/// One layer of a stack, or one expert or head of that layer.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub naming: &'a Naming,
    pub layer: usize,
    /// Which of how many experts or heads, whose matrices a file may stack in one tensor.
    pub member: usize,
    pub members: usize,
}

impl<'a> Place<'a> {
    pub fn of(naming: &'a Naming) -> Self {
        Self { naming, layer: 0, member: 0, members: 1 }
    }

    pub fn names(self, role: Role) -> impl Iterator<Item = [String; 2]> + use<'a> {
        self.naming.names(role, self.layer, self.member)
    }

    pub fn missing(self, role: Role) -> Error {
        let name =
            self.names(role).next().map_or_else(|| format!("{role:?}"), |[weight, _]| weight);
        Error::Model(format!("the tensor `{name}` is missing"))
    }

    /// How many matrices a tensor holds for this place.
    pub fn stacked(self, tensor: &Tensor) -> usize {
        if tensor.shape.len() == 3 { self.members } else { 1 }
    }

    fn is_transposed(self, tensor: &Tensor) -> bool {
        tensor.shape.len() == 3 && self.naming.transposes_experts && tensor.kind().is_float()
    }

    /// That of this member's matrix, with one row per output.
    pub fn shape(self, tensor: &Tensor) -> [usize; 2] {
        let rows = tensor.rows() / self.stacked(tensor);
        if self.is_transposed(tensor) { [tensor.columns(), rows] } else { [rows, tensor.columns()] }
    }

    /// This member's share of some `rows` that go with those of `tensor`.
    pub fn share(self, tensor: &Tensor, rows: Rows) -> Rows {
        let stacked = self.stacked(tensor);
        let length = rows.len() / stacked;
        let start = self.member % stacked * length;
        rows.slice(start..start + length)
    }

    /// This member's matrix, with one row per output.
    pub fn matrix(self, isa: InstructionSet, tensor: &Tensor) -> Result<Rows> {
        let rows = self.share(tensor, tensor.open()?);
        if self.is_transposed(tensor) { rows.transposed(isa) } else { Ok(rows) }
    }

    pub fn check_shape(self, tensor: &Tensor, shape: [usize; 2]) -> Result<()> {
        let fits =
            self.shape(tensor) == shape && tensor.rows().is_multiple_of(self.stacked(tensor));
        if fits { Ok(()) } else { Err(tensor.wrong_shape(&shape)) }
    }
}

/// A weight and its bias.
#[derive(Clone, Copy)]
pub(super) struct Found<'a> {
    pub weight: &'a Tensor,
    pub bias: Option<&'a Tensor>,
}

impl<'a> Found<'a> {
    pub fn find(checkpoint: &'a Checkpoint, place: Place, role: Role) -> Option<Self> {
        let tensor = |name: &String| checkpoint.tensors.get(name);
        place
            .names(role)
            .find_map(|[weight, bias]| Some(Self { weight: tensor(&weight)?, bias: tensor(&bias) }))
    }

    pub fn require(checkpoint: &'a Checkpoint, place: Place, role: Role) -> Result<Self> {
        Self::find(checkpoint, place, role).ok_or_else(|| place.missing(role))
    }
}

/// One way to store a matrix: as runs of rows, a `period` apart, among the `total` of a role's.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub role: Role,
    total: usize,
    first: usize,
    run: usize,
    period: usize,
    /// Whether those rows are the matrix's columns.
    pub is_transposed: bool,
}

impl Source {
    /// The rows from `first` on.
    pub fn within(role: Role, total: usize, first: usize) -> Self {
        Self { role, total, first, run: total, period: total, is_transposed: false }
    }

    pub fn in_runs(self, run: usize, period: usize) -> Self {
        Self { run, period, ..self }
    }

    pub fn transposed(self) -> Self {
        Self { is_transposed: true, ..self }
    }
}

/// Rows or columns whose order differs between files.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Plain,
    /// Queries or keys. RoPE turns values half a head apart, which some files keep as neighbours.
    RotaryPairs {
        head_size: usize,
    },
    /// A delta net's value heads, from the row `first` on.
    HeadRows {
        first: usize,
        heads: ValueHeads,
    },
    HeadColumns(ValueHeads),
}

/// They run in the `order` of the model's own file.
#[derive(Clone, Copy)]
pub(super) struct ValueHeads {
    pub order: HeadOrder,
    pub count: usize,
    pub key_heads: usize,
    pub size: usize,
}

impl ValueHeads {
    /// Where a file with this naming has the value at `index`.
    fn stored(&self, index: usize, naming: &Naming) -> usize {
        let sharing = self.count / self.key_heads;
        let head = index / self.size;
        let head = match (self.order, naming.head_order) {
            (HeadOrder::Tiled, HeadOrder::Grouped) => {
                head % self.key_heads * sharing + head / self.key_heads
            }
            (HeadOrder::Grouped, HeadOrder::Tiled) => {
                head % sharing * self.key_heads + head / sharing
            }
            _ => head,
        };
        head * self.size + index % self.size
    }
}

/// A matrix of `[outputs, inputs]`, and the ways in which files store it.
pub(super) struct Part {
    pub shape: [usize; 2],
    pub sources: Vec<Source>,
    order: Order,
}

impl Part {
    /// Usually the whole of a role's tensor.
    pub fn new(role: Role, shape: [usize; 2]) -> Self {
        Self::from(Source::within(role, shape[0], 0), shape)
    }

    pub fn from(source: Source, shape: [usize; 2]) -> Self {
        Self { shape, sources: vec![source], order: Order::Plain }
    }

    pub fn or(mut self, source: Source) -> Self {
        self.sources.push(source);
        self
    }

    pub fn ordered(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// That of the matrix which a source takes its rows from.
    pub fn stored_shape(&self, source: &Source) -> [usize; 2] {
        [source.total, self.shape[usize::from(!source.is_transposed)]]
    }

    /// The rows that a source takes, in the order in which they are used.
    pub fn stored_rows(&self, source: &Source, naming: &Naming) -> Vec<usize> {
        let reordered = |row: usize| match self.order {
            Order::RotaryPairs { head_size } if naming.interleaves_rotary_pairs => {
                let half = head_size / 2;
                let within = row % head_size;
                row - within + within % half * 2 + within / half
            }
            Order::HeadRows { first, heads } if row >= first => {
                first + heads.stored(row - first, naming)
            }
            _ => row,
        };
        let rows = (0..self.shape[usize::from(source.is_transposed)]).map(reordered);
        rows.map(|row| source.first + row / source.run * source.period + row % source.run).collect()
    }

    /// Where a file with this naming has the input at `column`.
    pub fn stored_column(&self, column: usize, naming: &Naming) -> usize {
        match self.order {
            Order::HeadColumns(heads) => heads.stored(column, naming),
            _ => column,
        }
    }

    /// The first source that the checkpoint has in the right shape.
    pub fn find<'a>(
        &self,
        checkpoint: &'a Checkpoint,
        place: Place,
    ) -> Result<(Source, Found<'a>)> {
        let mut first_error = None;
        for &source in &self.sources {
            let Some(found) = Found::find(checkpoint, place, source.role) else { continue };
            match place.check_shape(found.weight, self.stored_shape(&source)) {
                Ok(()) => return Ok((source, found)),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| place.missing(self.sources[0].role)))
    }
}
