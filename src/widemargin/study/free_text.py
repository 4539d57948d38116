"""Distinguish free text from names, codes and long category labels."""

import re

import numpy as np
import pyarrow.compute as pc

from widemargin.study.documents import UNSPACED_SCRIPTS
from widemargin.tables.cells import is_text
from widemargin.tables.table import Cells

_TEXT_HEADER = re.compile(
    r"(?i)text|message|comment|review|descri|title|headline|summary|sentence|phrase|query|question|answer|tweet|note"
    r"|content|body|feedback|keyword|utterance|remark|文本|[内內]容|[评評][论論价價]|[标標][题題]|描述|[备備][注註]"
)
_NAME_HEADER = re.compile(r"(?i)name|address|street|author|ticket|姓名|名字|地址")
# Mean words in a cell. Names have up to about four, and are capitalized.
_MIN_WORDS_WITH_TEXT_HEADER, _MIN_WORDS, _MIN_CAPITALIZED_WORDS, _MIN_WORDS_WITH_NAME_HEADER = 1.5, 2.9, 6.0, 9.0
_SAMPLE_SIZE = 1000


def _count_matches(texts: Cells, pattern: str) -> float:
    return float(pc.mean(pc.count_substring_regex(texts, pattern)).as_py())


def compute_mean_word_count(cells: Cells) -> float:
    """Count the space-separated pieces that have a letter. Two characters of an unspaced script count as one."""
    texts = _sample_distinct(cells)
    spaced = pc.replace_substring_regex(texts, f"[{UNSPACED_SCRIPTS}]+", " ")
    return _count_matches(spaced, r"\pL\S*") + _count_matches(texts, f"[{UNSPACED_SCRIPTS}]") / 2


def _sample_distinct(cells: Cells) -> Cells:
    texts = cells.drop_null().unique()
    return texts[:: -(-len(texts) // _SAMPLE_SIZE)]


def _has_open_vocabulary(cells: Cells) -> bool:
    """Return whether the cells vary too much to be categories. Values seen once estimate the unseen fraction."""
    counts = cells.drop_null().value_counts().field("counts").to_numpy()
    row_count = counts.sum()
    if len(counts) > 20 and np.count_nonzero(counts == 1) > 0.05 * row_count:
        return True
    return bool(len(counts) > max(100, row_count / 20) or len(counts) > max(min(10, row_count - 1), row_count / 2))


def is_free_text(name: str, cells: Cells, is_only_column: bool) -> bool:
    """`is_only_column` lowers the bar, since short phrases are then all there is to learn from."""
    if not (is_text(cells) and _has_open_vocabulary(cells)):
        return False
    word_count = compute_mean_word_count(cells)
    if _NAME_HEADER.search(name) and not _TEXT_HEADER.search(name):
        return word_count >= _MIN_WORDS_WITH_NAME_HEADER
    if _TEXT_HEADER.search(name) and not _NAME_HEADER.search(name):
        return word_count >= _MIN_WORDS_WITH_TEXT_HEADER
    if _count_matches(_sample_distinct(cells), r"\p{Lu}\S*") > 0.7 * word_count:
        return word_count >= _MIN_CAPITALIZED_WORDS
    return word_count >= (2.0 if is_only_column else _MIN_WORDS)
