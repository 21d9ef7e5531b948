//! Which of the two embeddings and the output layer are one and the same matrix.

use dragoman_kernels::InstructionSet;

use super::tensors::{Found, Place, TensorUse};
use crate::checkpoint::{Checkpoint, Tensor};
use crate::error::{Result, ensure};
use crate::spec::{Positions, Role, Spec};

pub(crate) struct VocabularyTensors<'a> {
    pub source: Option<&'a Tensor>,
    pub target: &'a Tensor,
    pub output: &'a Tensor,
    pub output_bias: Option<&'a Tensor>,
}

impl<'a> VocabularyTensors<'a> {
    /// Looks at names alone.
    pub fn find(checkpoint: &'a Checkpoint, spec: &Spec) -> Result<Self> {
        let decoder = Place::of(&spec.decoder.naming);
        let tied_output =
            Found::find(checkpoint, decoder, Role::Output).filter(|_| spec.output.tied);
        let embedding = |place| {
            Found::require(checkpoint, place, Role::Embedding)
                .or_else(|error| tied_output.ok_or(error))
        };
        let target = embedding(decoder)?.weight;
        let output = match Found::require(checkpoint, decoder, Role::Output) {
            Err(_) if spec.output.tied => target,
            stored => stored?.weight,
        };
        let source = spec.encoder.as_ref().map(|encoder| embedding(Place::of(&encoder.naming)));
        let mut biases = decoder.names(Role::Output).chain(decoder.names(Role::OutputBias));
        let output_bias = biases.find_map(|[_, bias]| checkpoint.tensors.get(&bias));
        Ok(Self {
            source: source.transpose()?.map(|found| found.weight),
            target,
            output,
            output_bias,
        })
    }

    /// Many files store a tied matrix once per use. This makes such copies refer to the target's.
    pub fn merge_copies(mut self, spec: &Spec) -> Result<Self> {
        if spec.output.tied && same_contents(self.output, self.target)? {
            self.output = self.target;
        }
        if let (Some(encoder), Some(source)) = (&spec.encoder, self.source) {
            let is_target = |[name, _]: [String; 2]| self.target.name.ends_with(&name);
            if Place::of(&encoder.naming).names(Role::Embedding).any(is_target)
                && same_contents(source, self.target)?
            {
                self.source = Some(self.target);
            }
        }
        Ok(self)
    }
}

fn same_contents(first: &Tensor, second: &Tensor) -> Result<bool> {
    if std::ptr::eq(first, second) || (&first.shape, first.kind()) != (&second.shape, second.kind())
    {
        return Ok(std::ptr::eq(first, second));
    }
    let (first, second) = (first.open()?, second.open()?);
    for run in first.runs() {
        if first.stored(run.clone())? != second.stored(run)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The tensors that a converted translation model keeps.
pub(crate) fn translation_tensors(
    isa: InstructionSet,
    checkpoint: &Checkpoint,
) -> Result<Vec<(&Tensor, TensorUse)>> {
    let spec = crate::families::spec(isa, checkpoint, None)?;
    ensure!(
        spec.encoder.is_some(),
        Model,
        "this is a chat model; only translation models are converted"
    );
    let vocabulary = VocabularyTensors::find(checkpoint, &spec)?.merge_copies(&spec)?;
    let plays = |name: &str, role| {
        let stacks = spec.encoder.iter().chain([&spec.decoder]);
        stacks
            .flat_map(|stack| Place::of(&stack.naming).names(role))
            .any(|[weight, _]| weight == name)
    };
    let usage = |name: &str, tensor: &Tensor| {
        if plays(name, Role::Embedding) || plays(name, Role::Output) {
            let mut used =
                vocabulary.source.into_iter().chain([vocabulary.target, vocabulary.output]);
            used.any(|used| std::ptr::eq(used, tensor)).then_some(TensorUse::Vocabulary)
        } else if plays(name, Role::PositionTable) {
            (!matches!(spec.decoder.input.positions, Positions::Sinusoid { .. }))
                .then_some(TensorUse::Floats)
        } else {
            Some(if tensor.rows() > 1 { TensorUse::Layer } else { TensorUse::Floats })
        }
    };
    Ok(checkpoint
        .tensors
        .iter()
        .filter_map(|(name, tensor)| Some((tensor, usage(name, tensor)?)))
        .collect())
}
