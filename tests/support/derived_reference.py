"""Calendar and text features, computed as docs/reference/model-file-format.md specifies."""

import bisect
import calendar
import math
import re
import unicodedata
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise

import numpy as np

CALENDAR_FIELDS = {
    "minute": lambda time: time.minute,
    "hour": lambda time: time.hour,
    "weekday": lambda time: time.weekday(),
    "day_of_month": lambda time: time.day,
    "days_to_month_end": lambda time: calendar.monthrange(time.year, time.month)[1] - time.day,
    "month": lambda time: time.month,
    "day_of_year": lambda time: time.timetuple().tm_yday,
}
CALENDAR_FUNCTIONS = [*CALENDAR_FIELDS, "difference"]
UTC = ([], [0.0])
SECONDS_PER_400_YEARS = 146_097 * 86_400

# The code point ranges of spaces, symbols, unspaced letters, marks and ignored characters.
CHARACTER_RANGES = {
    " ": "0-20 7F-A0 2000-200B 2028-202F 3000",
    "S": "21-26 28-2F 3A-40 5B-60 7B-7E A1-AC AE-BF D7 F7 60C 61B-61F 6D4 964-965 1361-1368 "
    "2010-2027 2030-2BFF 3001-303F 1F000-1FAFF",
    "U": "E00-109F 1780-17FF 3040-3098 309B-9FFF F900-FAFF FF5F-FFEF 20000-3FFFF",
    "M": "27 300-36F 3099-309A",
    "": "AD 200C-200F FE00-FE0F FEFF",
}


def compute_calendar_feature(function, timestamps, time_zone=UTC):
    if function == "difference":
        with np.errstate(over="ignore"):
            return float(np.float32(timestamps[1] - timestamps[0]))
    (seconds,), (transitions, offsets) = timestamps, time_zone
    seconds += offsets[bisect.bisect_right(transitions, seconds)]
    if not abs(seconds) <= 1e15:
        return math.nan
    time = datetime(1970, 1, 1) + timedelta(seconds=math.floor(seconds) % SECONDS_PER_400_YEARS)
    return float(CALENDAR_FIELDS[function](time))


@cache
def get_character_class(character):
    for name, ranges in CHARACTER_RANGES.items():
        for bounds in (item.split("-") for item in ranges.split()):
            if int(bounds[0], 16) <= ord(character) <= int(bounds[-1], 16):
                return name
    return "L"


def fold_character(character):
    code_point = ord(character)
    if 0xFF01 <= code_point <= 0xFF5E:
        return chr(code_point - 0xFEE0).lower()
    if code_point == 0x2019:
        return "'"
    if code_point < 0x3100 or 0xAC00 <= code_point <= 0xD7A3:
        return unicodedata.normalize("NFD", unicodedata.normalize("NFD", character).casefold())
    return character


def normalize_text(text):
    folded = "".join(map(fold_character, text.encode()[: 2**16].decode(errors="ignore")))
    kept = (" " if get_character_class(c) == " " else c for c in folded if get_character_class(c))
    return re.sub(" +", " ", "".join(kept)).strip(" ")


def split_tokens(normalized_text):
    classes = "".join(map(get_character_class, normalized_text))
    matches = re.finditer("L[LM]*|[SUM]M*", classes)
    return [normalized_text[match.start() : match.end()] for match in matches]


@cache
def compute_key(ngram):
    state = 0
    for character in ngram:
        state = (state + ord(character)) * 0x9E3779B97F4A7C15 % 2**64
    return state >> 32


def list_word_keys(normalized_text):
    tokens = split_tokens(normalized_text)
    ngrams = tokens[:1]
    for previous, token in pairwise(tokens):
        ngrams += [token, f"{previous} {token}"]
    return list(map(compute_key, ngrams))


def list_character_keys(normalized_text):
    padded = f" {normalized_text} "
    ends = range(len(padded) + 1)
    return [compute_key(padded[end - n : end]) for end in ends for n in (3, 5) if n <= end]


class NgramModel:
    def __init__(self, keys, idfs, weights):
        """`weights` has a row for each key."""
        self.entries = dict(zip(keys, zip(idfs, weights, strict=True), strict=True))

    def compute_score(self, keys, score_index):
        total = squared_norm = 0.0
        for key in dict.fromkeys(keys):
            if key in self.entries:
                idf, weights = self.entries[key]
                total += weights[score_index]
                squared_norm += idf * idf
        return np.float32(total / math.sqrt(squared_norm) if squared_norm else 0)


@dataclass
class TextEncoding:
    column: object
    score_count: int
    tokens: list
    words: NgramModel
    characters: NgramModel

    @property
    def feature_count(self):
        return self.score_count + 2 + len(self.tokens)

    def compute_features(self, text):
        text = normalize_text(text or "")
        if not text:
            return [math.nan] * self.feature_count
        word_keys, character_keys = list_word_keys(text), list_character_keys(text)
        scores = [
            self.words.compute_score(word_keys, k)
            + self.characters.compute_score(character_keys, k)
            for k in range(self.score_count)
        ]
        known_keys = {key for key in word_keys if key in self.words.entries}
        indicators = [compute_key(normalize_text(token)) in known_keys for token in self.tokens]
        return list(map(float, [*scores, len(text), len(split_tokens(text)), *indicators]))


@dataclass
class DerivedFeatures:
    calendar: list = field(default_factory=list)  # (function, columns) pairs
    time_zones: dict = field(default_factory=dict)  # (transitions, offsets) by column
    texts: list = field(default_factory=list)

    def list_source_columns(self):
        text_sources = [[text.column] for text in self.texts for _ in range(text.feature_count)]
        return [columns for _, columns in self.calendar] + text_sources

    def compute_row(self, row):
        values = [
            compute_calendar_feature(
                function, [row[i] for i in columns], self.time_zones.get(columns[0], UTC)
            )
            for function, columns in self.calendar
        ]
        for text in self.texts:
            values += text.compute_features(row[text.column])
        return values

    def append_features(self, X):
        if not (self.calendar or self.texts):
            return X
        return np.column_stack([X, [self.compute_row(row) for row in X.tolist()]])
