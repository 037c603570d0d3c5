"""FAST (Pertsch et al., 2025): a cosine transform over time, rounded, then byte-pair encoded.

Each coefficient is written as one character, and the BPE works on that text's UTF-8 bytes, as in
the published tokenizer. A character here has one or two bytes, and a token may end between them.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.fft import dct, idct
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor, nn

from praxis_contracts import PraxisError
from praxis_contracts.fingerprints import files_fingerprint
from praxis_vla.codecs import PAD, Codec, CodecConfig, Properties

_CHARACTERS = 0x800
_FILES = ("tokenizer.json", "processor_config.json")
# Byte-level BPE shows printable bytes as themselves, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE = {chr(b): b for b in _PRINTABLE} | {
    chr(256 + i): b for i, b in enumerate(b for b in range(256) if b not in _PRINTABLE)
}


class FASTConfig(CodecConfig):
    scale: float = Field(10.0, gt=0)
    vocabulary: int = Field(1024, ge=256, le=65536)
    pretrained: str | None = None
    """A folder with a published tokenizer's two JSON files, to use in place of fitting."""

    def properties(self, horizon: int, dim: int) -> Properties:
        return Properties(tokens=2 * horizon * dim, vocabulary=self.vocabulary, total=False)

    def source(self) -> str:
        if self.pretrained is None:
            return ""
        folder = Path(self.pretrained)
        if not all((folder / name).is_file() for name in _FILES):
            raise PraxisError(f"FAST's `pretrained` folder {folder} needs {' and '.join(_FILES)}.")
        return files_fingerprint(folder, [folder / name for name in _FILES])


class FAST(Codec):
    config_type = FASTConfig
    begun: Tensor
    joins: Tensor
    splits: Tensor
    usable: Tensor

    def __init__(self, config: FASTConfig, horizon: int, dim: int) -> None:
        super().__init__(config, horizon, dim)
        # For each token: the characters it begins, whether it starts or ends inside one, and
        # whether it can occur at all.
        for name in ("begun", "joins", "splits", "usable"):
            self.register_buffer(name, torch.zeros(config.vocabulary).long(), persistent=False)
        self._adopt(Tokenizer(models.BPE()), 0, 0)

    def _adopt(self, tokenizer: Tokenizer, lowest: int, highest: int) -> None:
        self._tokenizer, self._lowest, self._highest = tokenizer, lowest, highest
        self._bytes = {
            token: bytes(_BYTE[character] for character in text)
            for text, token in tokenizer.get_vocab(with_added_tokens=False).items()
        }
        table = np.zeros((4, self.config.vocabulary), np.int64)
        for token, content in self._bytes.items():
            joins, splits = content[0] >> 6 == 2, content[-1] >> 6 == 3
            whole = (b"\xc2" * joins + content + b"\x80" * splits).decode(errors="replace")
            table[:, token] = len(whole) - joins, joins, splits, ord(max(whole)) < _CHARACTERS
        self.begun, self.joins, self.splits, self.usable = torch.tensor(table).to(self.begun)

    def _coefficients(self, chunks: Tensor) -> np.ndarray:
        """(B, H·D), lowest frequencies first."""
        spectrum = dct(chunks.double().cpu().numpy(), axis=1, norm="ortho")
        return np.rint(spectrum * self.config.scale).astype(np.int64).reshape(len(chunks), -1)

    def fit(self, chunks: Tensor) -> None:
        if self.config.pretrained is not None:
            self._load_published(Path(self.config.pretrained))
            return
        coefficients = self._coefficients(chunks)
        lowest, highest = int(coefficients.min()), int(coefficients.max())
        if highest - lowest >= _CHARACTERS:
            raise PraxisError(f"FAST's coefficients span over {_CHARACTERS} values. Lower `scale`.")
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.decoder = decoders.ByteLevel()
        needed = set("".join(map(chr, range(highest - lowest + 1))).encode())
        trainer = trainers.BpeTrainer(
            vocab_size=self.config.vocabulary,
            min_frequency=2,
            show_progress=False,
            initial_alphabet=[character for character, byte in _BYTE.items() if byte in needed],
        )
        tokenizer.train_from_iterator(_texts(coefficients - lowest), trainer)
        self._adopt(tokenizer, lowest, highest)

    def _load_published(self, folder: Path) -> None:
        published = json.loads((folder / "processor_config.json").read_bytes())
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        scale, size = published["scale"], tokenizer.get_vocab_size()
        if scale != self.config.scale or size > self.config.vocabulary:
            raise PraxisError(
                f"the tokenizer in {folder} needs scale: {scale}, vocabulary: {size}."
            )
        self._adopt(tokenizer, published["min_token"], published["min_token"] + _CHARACTERS - 1)

    def encode(self, chunks: Tensor) -> Tensor:
        shifted = self._coefficients(chunks).clip(self._lowest, self._highest) - self._lowest
        texts = _texts(shifted)
        rows = [self._tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        if any(self._text(row) != text for row, text in zip(rows, texts, strict=True)):
            raise PraxisError("this FAST tokenizer has no tokens for these actions. Fit a new one.")
        padded = nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, PAD)
        return padded.to(chunks.device)

    def _text(self, row: list[int]) -> str:
        if unknown := [token for token in row if token != PAD and token not in self._bytes]:
            raise ValueError(f"the token {min(unknown)} is not in FAST's vocabulary.")
        return b"".join(self._bytes[token] for token in row if token != PAD).decode()

    def decode(self, tokens: Tensor) -> Tensor:
        texts, size = [self._text(row) for row in tokens.tolist()], self.horizon * self.dim
        if wrong := [len(text) for text in texts if len(text) != size]:
            raise ValueError(f"a FAST sequence gives {wrong[0]} coefficients; a chunk has {size}.")
        coefficients = np.array([list(map(ord, text)) for text in texts]) + self._lowest
        spectrum = coefficients.reshape(-1, self.horizon, self.dim) / self.config.scale
        return torch.from_numpy(idct(spectrum, axis=1, norm="ortho")).float().to(tokens.device)

    def allowed(self, tokens: Tensor) -> Tensor:
        real = tokens != PAD
        room = self.horizon * self.dim - (self.begun[tokens] * real).sum(1, keepdim=True)
        inside = ((self.splits - self.joins)[tokens] * real).sum(1, keepdim=True)
        return self.usable.bool() & (self.joins == inside) & (self.begun <= room)

    def get_extra_state(self) -> Tensor:
        state = [self._tokenizer.to_str(), self._lowest, self._highest]
        return torch.tensor(list(json.dumps(state).encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Any) -> None:
        tokenizer, lowest, highest = json.loads(bytes(state.tolist()))
        self._adopt(Tokenizer.from_str(tokenizer), lowest, highest)


def _texts(shifted: np.ndarray) -> list[str]:
    return [row.tobytes().decode("utf-32-le") for row in shifted.astype("<u4")]
