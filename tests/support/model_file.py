"""An independent model reader, writer and predictor, written from the format specification."""

import io
import struct
import zlib
from dataclasses import dataclass, field

import numpy as np
from derived_reference import CALENDAR_FUNCTIONS, DerivedFeatures, NgramModel, TextEncoding

import hornbeam as hb

MAGIC = b"\x89HBM\r\n\x1a\n"
SUM, MEAN, MEDIAN = range(3)
TEXT, COUNT_ENCODING = 1, 2**32 - 1
RARE = "any other value"
UNBOUNDED = (-np.inf, np.inf)


def _find_category(value, vocabulary):
    """Return `value` if it is known, else RARE if the vocabulary has it, else None (missing)."""
    if value is None or value != value:
        return None
    return value if value in vocabulary else RARE if RARE in vocabulary else None


@dataclass
class Node:
    cover: float = 1.0
    gain: float = 0.0
    missing_left: bool = False
    feature: int = 0
    threshold: float = 0.0
    terms: list | None = None  # (column, weight) pairs
    imputed_values: dict = field(default_factory=dict)  # by column
    bounds: dict = field(default_factory=dict)  # (lower, upper) by column
    branch_by_category: dict | None = None  # by value
    default_branch: int = 0
    vocabulary: frozenset = frozenset()
    children: list = field(default_factory=list)
    value: tuple = ()
    samples: list = field(default_factory=list)

    def read_term_values(self, X, column):
        """Return `column` of X after the clipping and imputation of this projection."""
        x = X[:, column].astype(np.float64)
        x = np.clip(x, *self.bounds.get(column, UNBOUNDED))
        return np.where(np.isnan(x), self.imputed_values.get(column, np.nan), x)

    def compute_branches(self, X):
        if self.branch_by_category is not None:
            values = [_find_category(x, self.vocabulary) for x in X[:, self.feature].tolist()]
            return np.array(
                [self.branch_by_category.get(value, self.default_branch) for value in values]
            )
        x = X[:, self.feature].astype(np.float64) if self.terms is None else None
        if self.terms is not None:
            with np.errstate(all="ignore"):
                terms = (weight * self.read_term_values(X, column) for column, weight in self.terms)
                x = sum(terms, np.zeros(len(X)))
        return np.where(np.isnan(x), not self.missing_left, x > self.threshold).astype(int)

    def goes_left(self, X):
        return self.compute_branches(X) == 0

    def route_rows(self, X):
        """Yield each node with the indices of the rows that reach it, and its depth."""
        pending = [(self, np.arange(len(X)), 0)]
        while pending:
            node, rows, depth = visit = pending.pop()
            yield visit
            if node.children:
                branches = node.compute_branches(X[rows])
                for branch in reversed(range(len(node.children))):
                    pending.append((node.children[branch], rows[branches == branch], depth + 1))

    def predict(self, X):
        values = np.empty((len(X), len(self.list_leaves()[0].value)))
        for node, rows, _ in self.route_rows(X):
            if not node.children:
                values[rows] = node.value
        return values

    def list_nodes(self):
        nodes = [self]
        for node in nodes:
            nodes.extend(node.children)
        return nodes

    def list_leaves(self):
        return [node for node in self.list_nodes() if not node.children]


@dataclass
class EncodedFeature:
    columns: list
    categories: list  # the known categories of each column
    target_index: int
    values: dict  # by tuple of categories; None is an unknown category, () an unknown pair

    def encode_rows(self, X):
        rows = X[:, self.columns].tolist()
        keys = (tuple(map(_find_category, r, self.categories)) for r in rows)
        return np.array([self.values.get(key, self.values.get(())) for key in keys])


@dataclass
class Forest:
    n_columns: int
    base_scores: list
    trees: list  # (first output, root) pairs
    aggregation: int = SUM
    weights: list | None = None
    encoded_features: list = field(default_factory=list)
    derived: DerivedFeatures = field(default_factory=DerivedFeatures)

    def get_source_columns(self, feature):
        if feature < self.n_columns:
            return [feature]
        sources = self.derived.list_source_columns() + [f.columns for f in self.encoded_features]
        return sources[feature - self.n_columns]

    def append_features(self, X):
        """Return X followed by its derived and encoded features."""
        encoded_values = (feature.encode_rows(X) for feature in self.encoded_features)
        return np.column_stack([self.derived.append_features(X), *encoded_values])

    def predict_raw(self, X):
        X = self.append_features(X)
        if self.aggregation == MEDIAN:
            values = np.hstack([root.predict(X) for _, root in self.trees])
            order = values.argsort(axis=1)
            cumulative_weights = np.array(self.weights)[order].cumsum(axis=1)
            median_index = (cumulative_weights >= cumulative_weights[:, -1:] / 2).argmax(axis=1)
            return np.sort(values, axis=1)[np.arange(len(X)), median_index]
        raw = np.tile(self.base_scores, (len(X), 1))
        for first_output, root in self.trees:
            values = root.predict(X)
            raw[:, first_output : first_output + values.shape[1]] += values
        raw /= len(self.trees) if self.aggregation == MEAN else 1
        return raw[:, 0] if raw.shape[1] == 1 else raw


class _Reader(io.BytesIO):
    def __init__(self, body):
        super().__init__(body)
        self.cached_numbers = {}

    def unpack(self, layout):
        return struct.unpack("<" + layout, self.read(struct.calcsize("<" + layout)))

    def read_array(self, code):
        return list(self.unpack(f"{self.unpack('I')[0]}{code}"))

    def read_floats(self):
        return self.read_array("d")

    def read_strings(self):
        return [self.read(*self.unpack("I")).decode() for _ in range(*self.unpack("I"))]

    def read_encoded_features(self, vocabularies):
        features = []
        for _ in range(*self.unpack("I")):
            columns, pairs = self.read_array("I"), self.read_array("Q")
            categories = [dict(enumerate([None, *vocabularies[column]])) for column in columns]
            keys = [(value,) for value in categories[0].values()]
            if len(columns) == 2:
                keys = [
                    (),
                    *(
                        (categories[0].get(p >> 32, p), categories[1].get(p % 2**32, p))
                        for p in pairs
                    ),
                ]
            for _ in range(*self.unpack("I")):
                (target_index,), values = (
                    self.unpack("I"),
                    dict(zip(keys, self.read_array("f"), strict=True)),
                )
                features.append(
                    EncodedFeature(
                        columns, [set(k.values()) for k in categories], target_index, values
                    )
                )
        return features

    def read_calendar_features(self, derived):
        for _ in range(*self.unpack("I")):
            derived.calendar.append((CALENDAR_FUNCTIONS[self.unpack("B")[0]], self.read_array("I")))
        for _ in range(*self.unpack("I")):
            (column,) = self.unpack("I")
            derived.time_zones[column] = self.read_floats(), self.read_floats()

    def read_ngram_model(self, score_count):
        keys, idfs, weights = self.read_array("I"), self.read_array("f"), self.read_array("f")
        return NgramModel(keys, idfs, np.reshape(weights, (-1, score_count)).tolist())

    def read_text_encodings(self, derived):
        for _ in range(*self.unpack("I")):
            (column, score_count), tokens = self.unpack("II"), self.read_strings()
            words, characters = (self.read_ngram_model(score_count) for _ in range(2))
            derived.texts.append(TextEncoding(column, score_count, tokens, words, characters))

    def read_varint(self):
        (byte,) = self.unpack("B")
        return byte if byte < 128 else byte - 128 + 128 * self.read_varint()

    def read_number(self):
        payload, packing = divmod(self.read_varint(), 4)
        if packing == 2:
            self.cached_numbers[payload] = self.unpack("d")[0]
        if packing == 3:
            return self.unpack("d")[0]
        return self.cached_numbers.get(payload, 0.0) if packing else float(payload)

    def read_categorical_split(self, node, vocabularies):
        node.feature, (n_branches, node.default_branch) = self.read_varint(), self.unpack("BB")
        node.branch_by_category, category = {}, 0
        node.vocabulary = frozenset(vocabularies[node.feature])
        for _ in range(self.read_varint()):
            delta, branch = divmod(self.read_varint(), n_branches)
            category += delta
            node.branch_by_category[
                vocabularies[node.feature][category - 1] if category else None
            ] = branch
        return n_branches

    def read_tree(self, vocabularies):
        first_output, n_outputs, weight = self.read_varint(), self.read_varint(), self.read_number()
        nodes, values = [Node() for _ in range(self.read_varint())], []
        remaining_nodes = iter(nodes[1:])
        for node in nodes:
            (flags,), node.cover = self.unpack("B"), self.read_number()
            node_type, node.missing_left, n_children = flags % 4, bool(flags & 4), 2
            if node_type == 0:
                if not flags & 8:
                    values.append(tuple(self.read_number() for _ in range(n_outputs)))
                node.value = values[self.read_varint() if flags & 8 else -1]
                continue
            node.gain = self.read_number()
            if node_type == 1:
                node.feature, node.threshold = self.read_varint(), self.read_number()
            elif node_type == 2:
                n_children = self.read_categorical_split(node, vocabularies)
            else:
                node.terms = []
                for _ in range(self.read_varint()):
                    node.terms.append((self.read_varint(), self.read_number()))
                    if flags & 16:
                        node.imputed_values[node.terms[-1][0]] = self.read_number()
                node.threshold = self.read_number()
            node.children = [next(remaining_nodes) for _ in range(n_children)]
        counts = [self.read_varint() for _ in range(self.read_varint())]
        samples = iter([self.read_number() for _ in range(self.read_varint())])
        for leaf, count in zip(nodes[0].list_leaves(), counts, strict=False):
            leaf.samples = [next(samples) for _ in range(count * n_outputs)]
        return (first_output, nodes[0]), weight


def _pack_floats(values):
    return struct.pack(f"<I{len(values)}d", len(values), *values)


def _pack_varint(n):
    return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + _pack_varint(n // 128)


def _pack_numbers(*values):
    return b"".join(struct.pack("<Bd", 3, value) for value in values)


def split_sections(data):
    assert data[:12] == MAGIC + struct.pack("<I", 1)
    assert data[-4:] == struct.pack("<I", zlib.crc32(data[:-4]))
    stream, sections = _Reader(data[12:-4]), {}
    while tag := stream.read(4):
        sections[tag] = stream.read(*stream.unpack("Q"))
    return sections


def append_checksum(data):
    return data + struct.pack("<I", zlib.crc32(data))


def join_sections(sections, version=1):
    bodies = (tag + struct.pack("<Q", len(body)) + body for tag, body in sections.items())
    return append_checksum(MAGIC + struct.pack("<I", version) + b"".join(bodies))


def _pack_tree(first_output, root):
    """Serialize a tree that has only threshold splits."""
    nodes = root.list_nodes()
    parts = [
        _pack_varint(first_output),
        _pack_varint(len(nodes[-1].value)),
        _pack_numbers(1),
        _pack_varint(len(nodes)),
    ]
    for n in nodes:
        if n.children:
            parts += [bytes([1 + 4 * n.missing_left]), _pack_numbers(n.cover, n.gain)]
            parts += [_pack_varint(n.feature), _pack_numbers(n.threshold)]
        else:
            parts += [b"\0", _pack_numbers(n.cover, *n.value)]
    return b"".join(parts) + b"\0\0"


def to_bytes(model):
    return model.__getstate__()


def from_bytes(data):
    model = hb.Model.__new__(hb.Model)
    model.__setstate__(data)
    return model


def _read_clip_bounds(section, roots):
    records = {
        index: tuple(bounds) for index, *bounds in struct.iter_unpack("<Qdd", section.read()[4:])
    }
    nodes = (node for _, root in roots for node in root.list_nodes() if node.terms)
    current = {}
    for index, (node, column) in enumerate((n, column) for n in nodes for column, _ in n.terms):
        current[column] = node.bounds[column] = records.get(index, current.get(column, UNBOUNDED))


def read_forest(model):
    sections = {tag: _Reader(body) for tag, body in split_sections(to_bytes(model)).items()}
    columns, task, trees = sections[b"COLS"], sections[b"TASK"], sections[b"TREE"]
    (n_columns,), _ = columns.unpack("I"), columns.read_strings()
    column_types, vocabularies = columns.read_array("B"), {}
    for _ in range(*columns.unpack("I")):
        column, unknown_policy = columns.unpack("IB")
        is_text = column_types and column_types[column] == TEXT
        vocabularies[column] = columns.read_strings() if is_text else columns.read_floats()
        vocabularies[column] += [RARE] * (unknown_policy == 2)
    encoded_features = sections[b"STAT"].read_encoded_features(vocabularies)
    aggregation, _ = task.unpack("BB")
    weighted_roots = [trees.read_tree(vocabularies) for _ in range(trees.unpack("II")[1])]
    roots, weights = [root for root, _ in weighted_roots], [weight for _, weight in weighted_roots]
    if b"CLIP" in sections:
        _read_clip_bounds(sections[b"CLIP"], roots)
    forest = Forest(n_columns, task.read_floats(), roots, aggregation, weights, encoded_features)
    if b"TIME" in sections:
        sections[b"TIME"].read_calendar_features(forest.derived)
    if b"TEXT" in sections:
        sections[b"TEXT"].read_text_encodings(forest.derived)
    return forest


def read_roots(estimator):
    return [root for _, root in read_forest(estimator.model_).trees]


def read_second_tree(estimator, X):
    """Return the raw scores after the first tree, and the second tree's leaves with their rows."""
    forest = read_forest(estimator.model_)
    (_, first), (_, second) = forest.trees
    leaves = [(node, rows) for node, rows, _ in second.route_rows(X) if not node.children]
    assert len(leaves) > 3
    return forest.base_scores[0] + first.predict(X)[:, 0], leaves


def build_model(forest, other_sections=None):
    """Convert `forest` to a Hornbeam regression model. `other_sections` take precedence."""
    trees = b"".join(_pack_tree(*tree) for tree in forest.trees)
    sections = {
        b"COLS": struct.pack("<IIII", forest.n_columns, 0, 0, 0),
        b"STAT": bytes(4),
        b"TASK": bytes([forest.aggregation, 0]) + _pack_floats(forest.base_scores) + bytes(4),
        b"TREE": struct.pack("<II", 1, len(forest.trees)) + trees,
    }
    return from_bytes(join_sections(sections | (other_sections or {})))


def replace_trees(model, forest):
    """Return a regression model with the columns and derived features of `model`."""
    sections = split_sections(to_bytes(model))
    tags = [tag for tag in (b"COLS", b"TIME", b"TEXT") if tag in sections]
    return build_model(forest, {tag: sections[tag] for tag in tags})
