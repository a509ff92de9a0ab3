"""The calendar and text features of a model as one list, for inspection and export."""

from dataclasses import dataclass
from functools import partial

from hornbeam import _core


@dataclass(frozen=True)
class DerivedFeature:
    """One feature. `function` is its name in docs/reference/json-format.md."""

    function: str
    columns: list[int]
    text_index: int | None = None  # For a text feature, the index in `schema.derived.texts`.
    score_index: int | None = None
    token: str | None = None


def list_derived_features(schema: _core.Schema) -> list[DerivedFeature]:
    """Return the features whose indices start at `schema.n_columns`, in order."""
    features = [DerivedFeature(item.field.name, item.columns) for item in schema.derived.calendar]
    for text_index, text in enumerate(schema.derived.texts):
        make_feature = partial(DerivedFeature, columns=[text.column], text_index=text_index)
        features += [make_feature("score", score_index=i) for i in range(text.n_scores)]
        features += [make_feature("length"), make_feature("token_count")]
        features += [make_feature("contains", token=token) for token in text.tokens]
    return features
