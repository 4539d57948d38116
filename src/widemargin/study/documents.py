"""Text columns inside raw rows: tokenization and term counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from widemargin.kernels.layout import Floats, Index
from widemargin.tables.cells import as_text
from widemargin.tables.table import Cells

# Scripts without spaces between words. Each character is a token, so their bigrams approximate words.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_ONE_CHARACTER_TOKEN = rf"([{UNSPACED_SCRIPTS}\p{{Sc}}\p{{So}}!?])"
_SEPARATOR = r"[^\pL\pM\pN\p{Sc}\p{So}!?_ ]+"


def tokenize(texts: Cells) -> tuple[Cells, Index]:
    """Return all tokens in order, and the index in `texts` of each. Saved vocabularies depend on these rules."""
    normalized = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
    separated = pc.replace_substring_regex(normalized, _SEPARATOR, " ")
    token_lists = pc.ascii_split_whitespace(pc.replace_substring_regex(separated, _ONE_CHARACTER_TOKEN, r" \1 "))
    tokens = token_lists.flatten()
    is_token = pc.not_equal(tokens, "")
    return tokens.filter(is_token), pc.list_parent_indices(token_lists).filter(is_token).to_numpy()


@dataclass(frozen=True, eq=False)
class Documents:
    """The distinct texts of one column."""

    texts: Cells

    @cached_property
    def term_counts(self) -> tuple[Cells, Any]:
        """The sorted unigrams and bigrams, and their CSR counts in each text. An empty last row is for missing text."""
        tokens, text_indices = tokenize(self.texts)
        encoded = tokens.dictionary_encode()
        unigrams, unigram_ids = encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)
        is_adjacent = text_indices[1:] == text_indices[:-1]
        pairs = pa.array((unigram_ids[:-1] * len(unigrams) + unigram_ids[1:])[is_adjacent]).dictionary_encode()
        first, second = (unigrams.take(ids) for ids in np.divmod(pairs.dictionary.to_numpy(), len(unigrams)))
        terms = pa.concat_arrays([unigrams, pc.binary_join_element_wise(first, second, pa.scalar(" ", first.type))])
        # Sorted, so that the order of a vocabulary does not depend on held-out rows.
        order = pc.sort_indices(terms).to_numpy()
        term_ids = order.argsort()[np.concatenate([unigram_ids, len(unigrams) + pairs.indices.to_numpy()])]
        rows = np.concatenate([text_indices, text_indices[1:][is_adjacent]])
        counts = sp.csr_array((np.ones(len(rows), np.int32), (rows, term_ids)), (len(self.texts) + 1, len(terms)))
        return terms.take(order), counts


class TextRows(np.ndarray):
    """Raw rows in which a text input holds an index into that input's `documents`, or NaN.

    Selecting, copying, stacking and pickling rows keep the documents. So each text is tokenized once, and splitting
    and shuffling need no special case for text.
    """

    documents: dict[int, Documents]

    def __array_finalize__(self, parent: Any) -> None:
        has_all_inputs = isinstance(parent, TextRows) and self.shape[1:] == parent.shape[1:]
        self.documents = parent.documents if has_all_inputs else {}

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        """Return a base array, since the result of arithmetic no longer holds indices."""
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        if function not in (np.vstack, np.concatenate) or not self.documents or result.shape[1:] != self.shape[1:]:
            return result
        blocks = args[0]
        if all(block.documents is self.documents for block in blocks):
            return attach_documents(result, self.documents)
        texts = {index: pa.concat_arrays([block.get_texts(index) for block in blocks]) for index in self.documents}
        return attach_texts(result, texts)

    def __reduce_ex__(self, protocol: Any, /) -> tuple[Any, ...]:
        return attach_documents, (np.asarray(self), self.documents)

    def _get_text_indices(self, input_index: int) -> Index:
        return np.nan_to_num(np.asarray(self)[:, input_index], nan=-1).astype(np.intp)

    def get_texts(self, input_index: int) -> Cells:
        indices = self._get_text_indices(input_index)
        return self.documents[input_index].texts.take(pa.array(indices, mask=indices < 0))

    def get_term_counts(self, input_index: int) -> tuple[Cells, Any]:
        """Return the terms of all documents, and their CSR counts in these rows."""
        terms, counts = self.documents[input_index].term_counts
        return terms, counts[self._get_text_indices(input_index)]

    def count_terms(self, input_index: int, vocabulary: Sequence[str]) -> Any:
        """Return a CSR array with a column for each term in `vocabulary`."""
        terms, counts = self.get_term_counts(input_index)
        columns = pc.index_in(terms, pa.array(vocabulary, terms.type)).fill_null(-1).to_numpy()[counts.indices]
        is_known = columns >= 0
        indptr = np.append(0, is_known.cumsum())[counts.indptr]
        return sp.csr_array((counts.data[is_known], columns[is_known], indptr), (len(self), len(vocabulary)))


def get_documents(raw: Any) -> dict[int, Documents]:
    return raw.documents if isinstance(raw, TextRows) else {}


def attach_documents(raw: Any, documents: dict[int, Documents]) -> Any:
    if not documents:
        return raw
    rows = raw.view(TextRows)
    rows.documents = documents
    return rows


def attach_texts(raw: Floats, texts: dict[int, Cells]) -> Floats:
    """Encode `texts` into the columns of `raw` that their keys name, in place."""
    documents = {}
    for index, cells in texts.items():
        encoded = as_text(cells).dictionary_encode()
        raw[:, index] = encoded.indices.to_numpy(zero_copy_only=False)
        documents[index] = Documents(encoded.dictionary)
    return attach_documents(raw, documents)
