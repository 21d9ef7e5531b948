//! The parts that tensors play, and where a family's files keep each.

use dragoman_kernels::HeadOrder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sublayer {
    Mixer,
    Cross,
    Mlp,
    /// The MLP that every token of a mixture goes through.
    SharedExpert,
    Expert,
    /// Where a layer takes in its own embedding of the token.
    PerLayerInput,
}

/// The part that a tensor, with its bias, plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Embedding,
    PositionTable,
    /// Relative biases, where the position table holds learned positions.
    BiasTable,
    TokenTypes,
    EmbeddingNorm,
    PerLayerEmbedding,
    /// From the embedding to the input of each layer, and its norm.
    PerLayerProjection,
    PerLayerNorm,
    FinalNorm,
    Output,
    /// Where it is stored apart from the output layer's weights.
    OutputBias,
    /// A draft head's norm of the model's final state, and its projection of that with the embedding.
    StateNorm,
    Fusion,

    Norm(Sublayer),
    /// A norm of a sublayer's result, before that is added.
    ResultNorm(Sublayer),
    /// The last projection of a sublayer.
    Projection(Sublayer),
    /// Multiplies a whole layer's output.
    LayerScale,

    Query(Sublayer),
    Key(Sublayer),
    Value(Sublayer),
    /// Queries, keys and values in one tensor.
    Qkv,
    QueryNorm,
    KeyNorm,
    HeadGate,
    Sinks,

    QueryDown,
    QueryDownNorm,
    QueryUp,
    /// The latent vector's rows, then those of the rotary key.
    LatentDown,
    LatentNorm,
    /// For each head, the rows of its key and then of its value.
    LatentUp,
    /// The same apart: the keys' part transposed, and the values' part.
    LatentToKeys,
    LatentToValues,

    /// All the inputs of a recurrent mixer, where they are one tensor.
    RecurrentInput,
    ForgetGate,
    Convolution,
    /// A delta net's queries, keys and values; its output gate; and both in one tensor.
    DeltaInput,
    DeltaGate,
    DeltaInputAndGate,
    /// A delta net's write strength; its time step; and both in one tensor.
    DeltaStrength,
    TimeStep,
    StrengthAndTimeStep,
    TimeStepBias,
    /// Each head's rate of decay: negative, or as the logarithm of its magnitude.
    DecayRate,
    LogDecayRate,
    /// Mamba's `D`.
    Skip,
    ScanNorm,

    Up(Sublayer),
    Gate(Sublayer),
    /// The gate's rows, then those of `Up`.
    GateUp(Sublayer),
    /// A row of the experts' gate, then one of their `Up`, in turn.
    AlternatingGateUp,
    Router,
    /// Added to the experts' scores for choosing, and not for weighing.
    RouterBias,
    RouterGain,
    ExpertScale,
    /// How much of the shared expert each token gets.
    SharedExpertWeight,
}

/// Where a family's files keep each tensor, and in what form.
#[derive(Clone)]
pub(crate) struct Naming {
    /// Patterns for names, tried in order. `{layer}` counts from 0 and `{layer+1}` from 1. Experts
    /// are `{expert}`, or else stacked in one tensor. `{W|b}` spells the weight's and the bias's
    /// part of a name; without it they end in `.weight` and `.bias`.
    pub patterns: Vec<(Role, String)>,
    /// Whether the rotary pairs of queries and keys are neighbours.
    pub interleaves_rotary_pairs: bool,
    /// Of a delta net's value heads.
    pub head_order: HeadOrder,
    /// Whether stacked experts that are floats have one row per input.
    pub transposes_experts: bool,
    /// For each layer, the one whose weights it uses. Empty if all have their own.
    pub shared_layers: Vec<usize>,
    /// Stored layers after the last, which belong to a draft head.
    pub spare_layers: usize,
}

impl Naming {
    /// Replaces each of `variables` in a table.
    pub fn new(table: &[(Role, &str)], variables: &[(&str, &str)]) -> Self {
        let fill = |pattern: &str| {
            variables
                .iter()
                .fold(pattern.to_owned(), |text, (name, value)| text.replace(name, value))
        };
        Self {
            patterns: table.iter().map(|&(role, pattern)| (role, fill(pattern))).collect(),
            interleaves_rotary_pairs: false,
            head_order: HeadOrder::Grouped,
            transposes_experts: false,
            shared_layers: Vec::new(),
            spare_layers: 0,
        }
    }

    /// Gives the roles in `table` its names instead of those that they had.
    pub fn rename(&mut self, table: &[(Role, &str)]) {
        self.patterns.retain(|(role, _)| table.iter().all(|entry| entry.0 != *role));
        self.patterns.extend(table.iter().map(|&(role, pattern)| (role, pattern.into())));
    }

    /// The names that a role's weight and bias may have.
    pub fn names(
        &self,
        role: Role,
        layer: usize,
        expert: usize,
    ) -> impl Iterator<Item = [String; 2]> {
        let layer = self.shared_layers.get(layer).copied().unwrap_or(layer);
        self.patterns.iter().filter(move |entry| entry.0 == role).map(move |(_, pattern)| {
            let numbers = [("{layer}", layer), ("{layer+1}", layer + 1), ("{expert}", expert)];
            let name = numbers.iter().fold(pattern.clone(), |text, (slot, number)| {
                text.replace(slot, &number.to_string())
            });
            match name.split(['{', '|', '}']).collect::<Vec<_>>()[..] {
                [start, weight, bias, end] => {
                    [weight, bias].map(|part| format!("{start}{part}{end}"))
                }
                _ => ["weight", "bias"].map(|part| format!("{name}.{part}")),
            }
        })
    }

    /// Whether a tensor's name puts it in one of the modules that have a role outside the layers.
    pub fn is_in_outer_module(&self, name: &str) -> bool {
        let module = name.split('.').next().unwrap_or(name);
        self.patterns.iter().any(|(_, pattern)| pattern == module)
    }

    /// The layer that a tensor's name puts it in, if any.
    pub fn layer_of(&self, name: &str) -> Option<usize> {
        self.patterns.iter().find_map(|(_, pattern)| {
            let (prefix, slot) = pattern.split_once("{layer")?;
            let number =
                name.strip_prefix(prefix)?.split(|sign: char| !sign.is_ascii_digit()).next()?;
            number.parse::<usize>().ok()?.checked_sub(usize::from(slot.starts_with("+1")))
        })
    }
}
