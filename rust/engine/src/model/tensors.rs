//! Finds tensors by their role, checks their shapes, and packs them at the chosen precision.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use dragoman_kernels::{
    Arena, BlockType, InstructionSet, Linear, Matrix, SelectiveLinear, SparseLinear,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::checkpoint::{Checkpoint, Rows, Tensor};
use crate::error::{Error, Result, ensure};
use crate::spec::{Naming, Role};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    Auto,
    Float32,
    Int8,
    Int4,
}

/// How much rounding a tensor bears.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TensorUse {
    Layer,
    /// Embeddings and the output layer, which lose the most below eight bits.
    Vocabulary,
    Floats,
}

/// A role within one layer, and within one expert of it.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub naming: &'a Naming,
    pub layer: usize,
    pub expert: usize,
}

impl<'a> Place<'a> {
    pub fn of(naming: &'a Naming) -> Self {
        Self { naming, layer: 0, expert: 0 }
    }

    pub fn names(self, role: Role) -> impl Iterator<Item = [String; 2]> + use<'a> {
        self.naming.names(role, self.layer, self.expert)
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
        Self::find(checkpoint, place, role).ok_or_else(|| {
            let name =
                place.names(role).next().map_or_else(|| format!("{role:?}"), |[weight, _]| weight);
            Error::Model(format!("the tensor `{name}` is missing"))
        })
    }
}

/// The rows of a stored matrix that make one layer.
#[derive(Clone)]
pub(super) struct Cut {
    pub rows: Range<usize>,
    /// The head size, if the rows are queries or keys.
    pub rotary_head: Option<usize>,
}

impl Cut {
    pub fn whole(rows: usize) -> Self {
        Self { rows: 0..rows, rotary_head: None }
    }

    pub fn apply(&self, rows: Rows, naming: &Naming) -> Rows {
        rows.slice(self.rows.clone()).deinterleaved(self.rotary_head.filter(|_| naming.interleaved))
    }
}

pub(super) fn check_shape(tensor: &Tensor, [rows, columns]: [usize; 2]) -> Result<()> {
    let fits = (tensor.rows(), tensor.columns()) == (rows, columns);
    ensure!(
        fits,
        Model,
        "the tensor `{}` has the shape {:?}, but the settings need [{rows}, {columns}]",
        tensor.name,
        tensor.shape
    );
    Ok(())
}

/// Fills a buffer with some stored rows.
trait ReadRows: Fn(Range<usize>, &mut [u8]) -> Result<()> + Sync {}

impl<F: Fn(Range<usize>, &mut [u8]) -> Result<()> + Sync> ReadRows for F {}

pub(crate) struct Tensors<'a> {
    pub(super) isa: InstructionSet,
    pub(super) checkpoint: &'a Checkpoint,
    precision: Precision,
    /// What floats become under int8.
    byte_type: BlockType,
    /// Asked between tensors.
    proceed: &'a (dyn Fn() -> Result<()> + Sync),
    arena: Arena,
    digest: AtomicU64,
    digested: AtomicU64,
    bytes: AtomicUsize,
}

impl<'a> Tensors<'a> {
    pub fn new(
        isa: InstructionSet,
        checkpoint: &'a Checkpoint,
        precision: Precision,
        translates: bool,
        proceed: &'a (dyn Fn() -> Result<()> + Sync),
    ) -> Self {
        // Language models have outliers among their activations, which short blocks contain.
        let byte_type = if translates { BlockType::Q8_128 } else { BlockType::Q8_0 };
        let (arena, digest, digested, bytes) = Default::default();
        let tensors =
            Self { isa, checkpoint, precision, byte_type, proceed, arena, digest, digested, bytes };
        Self { arena: Arena::with_capacity(tensors.expected_bytes()), ..tensors }
    }

    /// A hash of every weight read so far, as it is used.
    pub fn digest(&self) -> u64 {
        self.digest.load(Relaxed)
    }

    /// The memory that the weights read so far take.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// The memory that the whole checkpoint would take.
    pub fn expected_bytes(&self) -> usize {
        let matrices = self.checkpoint.tensors.values().filter(|tensor| tensor.rows() > 1);
        let bytes = |tensor: &Tensor| {
            self.resident_type(tensor.kind(), TensorUse::Layer)
                .resident_bytes([tensor.rows(), tensor.columns()])
        };
        matrices.map(bytes).fold(0, usize::saturating_add)
    }

    pub(super) fn resident_type(&self, stored: BlockType, usage: TensorUse) -> BlockType {
        let bits = stored.block_bytes() * 8 / stored.block_weights();
        match (self.precision, usage) {
            (Precision::Float32, _) | (_, TensorUse::Floats) => {
                if stored.is_float() {
                    stored
                } else {
                    BlockType::F32
                }
            }
            (Precision::Int4, TensorUse::Layer) if bits > 4 => BlockType::Q4_0,
            _ if stored.is_float() => self.byte_type,
            _ => stored,
        }
    }

    /// Returns a function that adds parts of the next tensor to the digest, in any order.
    fn digester(&self) -> impl Fn(usize, &[u8]) + Sync {
        let tensor = self.digested.fetch_add(1, Relaxed) << 32;
        move |row, bytes| {
            _ = self.digest.fetch_add(xxh3_64_with_seed(bytes, tensor | row as u64), Relaxed)
        }
    }

    pub(super) fn matrix(&self, rows: &Rows, usage: TensorUse) -> Result<Matrix> {
        let kind = self.resident_type(rows.kind, usage);
        self.pack(kind, [rows.len(), rows.columns], |run, stored| {
            rows.read_as(self.isa, kind, run, stored)
        })
    }

    /// `values` is `[rows, columns]`.
    pub(super) fn float_matrix(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        self.pack(BlockType::F32, [values.len() / columns, columns], |run, stored| {
            BlockType::F32.quantize(
                self.isa,
                &values[run.start * columns..run.end * columns],
                columns,
                stored,
            );
            Ok(())
        })
    }

    fn pack(&self, kind: BlockType, shape: [usize; 2], read: impl ReadRows) -> Result<Matrix> {
        self.bytes.fetch_add(kind.resident_bytes(shape), Relaxed);
        Matrix::read(self.isa, &self.arena, kind, shape, self.reader(read)?)
    }

    /// Starts on the next matrix: what `read` gives is added to the digest.
    fn reader(&self, read: impl ReadRows) -> Result<impl ReadRows> {
        (self.proceed)()?;
        let digest = self.digester();
        Ok(move |run: Range<usize>, stored: &mut [u8]| {
            read(run.clone(), stored).map(|()| digest(run.start, stored))
        })
    }

    pub(super) fn floats(&self, rows: &Rows) -> Result<Vec<f32>> {
        let values = rows.all_floats(self.isa)?;
        self.digester()(
            0,
            &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(),
        );
        self.bytes.fetch_add(size_of_val(values.as_slice()), Relaxed);
        Ok(values)
    }

    /// A vector of `length` as one row per element.
    pub(super) fn column(&self, tensor: &Tensor, length: usize) -> Result<Rows> {
        check_shape(tensor, [1, length])?;
        ensure!(tensor.kind().is_float(), Model, "the vector `{}` is quantized", tensor.name);
        Ok(tensor.open()?.into_column())
    }

    pub(super) fn vector(&self, tensor: &Tensor, length: usize) -> Result<Vec<f32>> {
        self.floats(&self.column(tensor, length)?)
    }

    /// The layer that `cut` takes from a stored matrix of `shape`.
    pub(super) fn linear(
        &self,
        found: Found,
        naming: &Naming,
        shape: [usize; 2],
        cut: &Cut,
        usage: TensorUse,
    ) -> Result<Linear> {
        check_shape(found.weight, shape)?;
        let bias = |bias| self.floats(&cut.apply(self.column(bias, shape[0])?, naming));
        Ok(Linear {
            weights: self.matrix(&cut.apply(found.weight.open()?, naming), usage)?,
            bias: found.bias.map(bias).transpose()?,
            adapter: None,
        })
    }

    pub(super) fn selective_linear(
        &self,
        weight: &Tensor,
        bias: Option<Vec<f32>>,
    ) -> Result<SelectiveLinear> {
        let kind =
            if self.precision == Precision::Float32 { BlockType::F32 } else { BlockType::Q8_128 };
        let rows = weight.open()?;
        let read = self.reader(|run, stored| rows.read_as(self.isa, kind, run, stored))?;
        let layer =
            SelectiveLinear::read(&self.arena, kind, [rows.len(), rows.columns], bias, read)?;
        self.bytes.fetch_add(layer.resident_bytes(), Relaxed);
        Ok(layer)
    }

    /// `None` if the matrix cannot make such a layer.
    pub(super) fn sparse_linear(
        &self,
        found: Found,
        shape: [usize; 2],
    ) -> Result<Option<SparseLinear>> {
        if !SparseLinear::takes(self.resident_type(found.weight.kind(), TensorUse::Layer), shape[1])
        {
            return Ok(None);
        }
        check_shape(found.weight, shape)?;
        let bias = found.bias.map(|bias| self.vector(bias, shape[0])).transpose()?;
        let rows = found.weight.open()?;
        let read =
            self.reader(|run, stored| rows.read_as(self.isa, SparseLinear::KIND, run, stored))?;
        let layer = SparseLinear::read(&self.arena, shape, bias, read)?;
        self.bytes.fetch_add(layer.resident_bytes(), Relaxed);
        Ok(Some(layer))
    }
}
