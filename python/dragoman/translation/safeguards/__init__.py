"""What keeps a sentence model from losing or damaging text.

Matter that must not be translated is found (`spans`, `glossary`, `characters`) and the text is cut
into sentences around it (`layout`). What stands for a word reaches the model as a stand-in, and
all else is left out (`masking`). The output is checked (`checks`) and if need be decoded again
(`attempts`). Then tags, and any lost stand-in, go where the model's own scores say (`alignment`,
`placement`). `guard` runs these steps.
"""
