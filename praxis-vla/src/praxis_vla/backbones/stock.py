"""A backbone on a stock transformers model: its layers unchanged, under our masks and positions."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from praxis_contracts import PraxisError
from praxis_vla import pretrained
from praxis_vla.backbones import Backbone, BackboneConfig, Prefix, States
from praxis_vla.backbones.attention import KeyValues, Memory, stage_mask
from praxis_vla.backbones.fused import FusedLayer
from praxis_vla.kernels import register_attention
from praxis_vla.pretrained import TINY

MAX_INSTRUCTION_TOKENS = 512
_TEXT_PARTS = ("embed_tokens", "rotary_emb", "layers", "norm")


class StockConfig(BackboneConfig):
    model: str
    """A Hub id or a folder."""
    revision: str | None = None
    layers: int | None = Field(None, ge=1)
    """Keep only the first so many language layers."""
    lora_rank: int = Field(16, ge=1, le=1024)
    standardize: bool = False
    """Scale each visual feature to zero mean and unit variance on the training data. It moves
    them off what the language model was pretrained on, and speeds up short trainings."""

    not_shared: ClassVar = ("name", "model", "revision")
    pixels_per_token: ClassVar[int]

    def model_post_init(self, context: Any) -> None:
        if self.image_size % self.pixels_per_token:
            raise ValueError(f"image_size must be a multiple of {self.pixels_per_token} here.")

    def facts(self) -> dict[str, Any]:
        return {"tokens for an image": (self.image_size // self.pixels_per_token) ** 2}

    def source(self) -> str:
        return pretrained.identify(self.model, self.revision)

    def vision(self) -> dict[str, Any]:
        """With each setting that a subclass adds, since `see` may read it."""
        language = set(StockConfig.model_fields) - {"name", "image_size"}
        return {key: value for key, value in super().vision().items() if key not in language}

    def smoke(self) -> Self:
        size = 2 * self.pixels_per_token
        return self.replace(model=TINY, revision=None, layers=None, image_size=size)


class StockBackbone(Backbone):
    """Subclasses say what is particular to a model. All three of ours expect pixels in [-1, 1]."""

    config: StockConfig
    text_attribute: ClassVar[str]
    """Where the model keeps its language model."""
    soft_caps: ClassVar[bool] = False
    """Its attention caps the scores, which only transformers' eager form does."""
    bidirectional: ClassVar[bool] = False
    first_position: ClassVar[int] = 0

    @abstractmethod
    def stock_class(self) -> Any: ...

    @abstractmethod
    def tiny_config(self) -> Any: ...

    @abstractmethod
    def see(self, pixels: Tensor) -> Tensor:
        """(N, 3, size, size) to (N, T, k·W): the embeddings, then any additions to early layers."""

    def tower_attention(self) -> str:
        return "sdpa"

    def prompt(self, instruction: str) -> list[int]:
        return self.tokenize(instruction + "\n")

    def image_markers(self) -> tuple[list[int], list[int]]:
        """Tokens before and after each image."""
        return [], []

    def image_positions(self, tokens: int) -> Tensor:
        """(axes, T), counted from the image's start."""
        return torch.arange(tokens)[None]

    def __init__(self, config: StockConfig, state_dim: int, source: str = "") -> None:
        super().__init__(config, state_dim)
        self._tokenizer: Any = None
        self._fused = False
        language = "eager" if self.soft_caps else register_attention()
        attention = {"": "sdpa", "text_config": language, "vision_config": self.tower_attention()}
        if config.model == TINY:
            tiny = self.tiny_config()
            with torch.random.fork_rng([]):  # Like pretrained weights, the same for every seed.
                torch.default_generator.manual_seed(0)
                self.model = self.stock_class()._from_config(tiny, attn_implementation=attention)
            pretrained.keep_layers(self.text.config, config.layers)
            del self.text.layers[self.text.config.num_hidden_layers :]
        else:
            from tokenizers import Tokenizer

            folder = pretrained.locate(config.model, source or config.source())
            with torch.random.fork_rng([]):
                self.model = pretrained.load(self.stock_class(), folder, config.layers, attention)
            if not (folder / "tokenizer.json").is_file():
                raise PraxisError(f"{folder} lacks tokenizer.json. Save the tokenizer beside it.")
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._tokenizer.no_padding()
            self._tokenizer.no_truncation()
            self._tokenizer.encode_special_tokens = True  # "<image>" in an instruction is text.
        self.width, self.depth = self.text.config.hidden_size, len(self.text.layers)
        window = getattr(self.text.config, "sliding_window", None)
        self._windows = [getattr(x.self_attn, "sliding_window", window) for x in self.text.layers]
        self._check_against_stock()
        with torch.no_grad():
            self.embedding_scale = float(self.text.embed_tokens(torch.arange(256)).std())
        # A robot without state still gets the token, which is then the bias alone.
        self.state_projection = nn.Linear(max(state_dim, 1), self.width)
        if config.standardize:
            self.register_buffer("feature_mean", torch.zeros(self.width))
            self.register_buffer("feature_std", torch.ones(self.width))
        self._choose_what_trains()

    @property
    def text(self) -> Any:
        found = getattr(self.model, self.text_attribute, None)
        if not all(hasattr(found, part) for part in _TEXT_PARTS):
            raise PraxisError(
                f"{type(self.model).__name__}.{self.text_attribute} is no language model with "
                f"{', '.join(_TEXT_PARTS)}. Check `text_attribute` and `stock_class`."
            )
        return found

    @torch.no_grad()
    def _check_against_stock(self) -> None:
        """We call the layers ourselves, and so would miss whatever else the model's pass does."""
        text, order = self.text, torch.arange(8)
        training, hidden = text.training, text.embed_tokens(order[None] + 32)
        stock = text.eval()(inputs_embeds=hidden, use_cache=False).last_hidden_state
        try:
            ours = self._run(hidden, order[None, None], order[None] >= 0, order, None)[-1]
            torch.testing.assert_close(text.norm(ours), stock, atol=stock.std() / 100, rtol=0.01)
        except (TypeError, AssertionError) as error:
            raise PraxisError(
                f"{type(text).__name__} does more than run its layers in turn, so StockBackbone "
                "would compute another model. Subclass Backbone itself for it."
            ) from error
        text.train(training)

    def _choose_what_trains(self) -> None:
        tune = self.config.tune
        self.model.requires_grad_(tune == "full")
        if tune == "language":  # Not the vocabulary, of which instructions use a sliver.
            self.text.layers.requires_grad_(True)
            self.text.norm.requires_grad_(True)
        elif tune == "lora":
            from peft import LoraConfig, inject_adapter_in_model

            rank = self.config.lora_rank
            lora = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=r"layers\..*_proj")
            inject_adapter_in_model(lora, self.text)
        named = self.model.named_parameters("model", remove_duplicate=False)
        self._frozen = {name for name, parameter in named if not parameter.requires_grad}

    def pretrained_keys(self) -> set[str]:
        return set() if self.config.model == TINY else self._frozen

    def deploy(self) -> nn.Module:
        self._fused = all(map(FusedLayer.fits, self.text.layers))
        for number in range(self.depth) if self._fused else ():
            self.text.layers[number] = FusedLayer(self.text.layers[number])
        return self.text.layers

    def tokenize(self, text: str) -> list[int]:
        if self._tokenizer is None:
            return list(text.encode())
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def encode_images(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2).float()
        size = (self.config.image_size,) * 2
        if pixels.shape[2:] != size:
            pixels = F.interpolate(pixels, size, mode="bilinear", antialias=True)
        return self.see(pixels / 127.5 - 1)

    def calibrate(self, sample: Callable[[], Tensor]) -> None:
        if self.config.standardize and len(
            values := sample()[..., : self.width].flatten(0, 2).float()
        ):
            self.feature_mean, self.feature_std = values.mean(0), values.std(0, correction=0) + 1e-3

    def embed(self, features: Tensor, instructions: Sequence[str], state: Tensor) -> Prefix:
        batch, cameras, tokens, _ = features.shape
        device = state.device
        images, *additions = features.float().split(self.width, dim=-1)
        if self.config.standardize:
            images = (images - self.feature_mean) / self.feature_std
        before, after = (torch.tensor(ids, device=device).long() for ids in self.image_markers())
        start, end = (
            self.text.embed_tokens(m).expand(batch, cameras, -1, -1) for m in (before, after)
        )
        images = torch.cat([start, images, end], dim=2).flatten(1, 2)

        prompts = list(map(self.prompt, instructions))
        if (longest := max(map(len, prompts))) > MAX_INSTRUCTION_TOKENS:
            raise PraxisError(
                f"an instruction has {longest} tokens; the limit is {MAX_INSTRUCTION_TOKENS}."
            )
        ids = torch.tensor([ids + [-1] * (longest - len(ids)) for ids in prompts], device=device)
        words = self.text.embed_tokens(ids.clamp(min=0))
        proprio = self.state_projection(state if state.shape[1] else state.new_zeros(batch, 1))
        embeddings = torch.cat([images, words, proprio[:, None].float()], dim=1)
        valid = F.pad(ids >= 0, (images.shape[1], 1), value=True)

        inner = self.image_positions(tokens) + len(before)
        span = int(inner.max()) + 1 + len(after)
        edges = torch.arange(len(before)), torch.arange(span - len(after), span)
        first, last = (edge.expand(len(inner), -1) for edge in edges)
        one = torch.cat([first, inner, last], dim=1)[:, None]
        seen = (one + span * torch.arange(cameras)[:, None]).flatten(1).to(device)
        read = span * cameras - 1 + valid[:, images.shape[1] :].cumsum(1)
        positions = torch.cat(
            [seen[:, None].expand(-1, batch, -1), read.expand(len(seen), -1, -1)], 2
        )

        def spread(addition: Tensor) -> Tensor:
            marked = F.pad(addition, (0, 0, len(before), len(after))).flatten(1, 2)
            return F.pad(marked, (0, 0, 0, longest + 1))

        return Prefix(
            embeddings, valid, positions + self.first_position, list(map(spread, additions))
        )

    def forward(
        self,
        prefix: Prefix,
        suffix: Tensor | None = None,
        stages: Tensor | None = None,
        remember: bool = False,
    ) -> States:
        hidden, length = prefix.embeddings, prefix.valid.shape[1]
        groups = torch.arange(length, device=hidden.device) * (not self.bidirectional)
        extra = 0
        if suffix is not None and stages is not None:
            hidden, extra = torch.cat([hidden, suffix], dim=1), suffix.shape[1]
            groups = torch.cat([groups, length + stages])
        valid = F.pad(prefix.valid, (0, extra), value=True)
        later = prefix.positions[..., -1:] + 1 + torch.arange(extra, device=hidden.device)
        positions = torch.cat([prefix.positions, later], dim=2)
        memory = None
        if remember:
            memory = Memory(KeyValues(), valid, positions[..., -1:] + 1)
        additions = [F.pad(addition, (0, 0, 0, extra)) for addition in prefix.additions]
        if self.config.tune == "frozen" and hidden.requires_grad and not self.bidirectional:
            outputs = self._run_frozen(hidden, positions, valid, groups, length - 1, additions)
        else:
            cache = memory and memory.cache
            outputs = self._run(hidden, positions, valid, groups, cache, additions)
        layers = [output[:, :length] for output in outputs]
        return States(layers, prefix.valid, self.text.norm(outputs[-1][:, length:]), memory)

    def extend(self, memory: Memory, block: Tensor) -> Tensor:
        known, size = memory.valid.shape[1], block.shape[1]
        positions = memory.next_position + torch.arange(size, device=block.device)
        memory.valid = F.pad(memory.valid, (0, size), value=True)
        memory.next_position = memory.next_position + size
        groups = (torch.arange(known + size, device=block.device) >= known).long()
        return self.text.norm(self._run(block, positions, memory.valid, groups, memory.cache)[-1])

    def _run_frozen(
        self,
        hidden: Tensor,
        positions: Tensor,
        valid: Tensor,
        groups: Tensor,
        split: int,
        additions: Sequence[Tensor],
    ) -> list[Tensor]:
        """Nothing that trains reaches the tokens before the state's, so they need no gradient."""
        cache, early, late = KeyValues(), slice(split), slice(split, None)
        with torch.no_grad():
            given = hidden[:, early], positions[..., early], valid[:, early], groups[early]
            first = self._run(*given, cache, [addition[:, early] for addition in additions])
        second = self._run(hidden[:, late], positions[..., late], valid, groups, cache)
        return [torch.cat(parts, dim=1) for parts in zip(first, second, strict=True)]

    def _run(
        self,
        hidden: Tensor,
        positions: Tensor,
        valid: Tensor,
        groups: Tensor,
        cache: Any,
        additions: Sequence[Tensor] = (),
    ) -> list[Tensor]:
        """Each layer's output. `valid` and `groups` cover the cache's tokens too."""
        rotary = self.text.rotary_emb(hidden, positions if len(positions) > 1 else positions[0])
        rotary = FusedLayer.rotation(*rotary) if self._fused else rotary
        mask = functools.cache(functools.partial(stage_mask, valid, groups, hidden.shape[1]))
        outputs = []
        for number, layer in enumerate(self.text.layers):
            call = functools.partial(
                layer,
                attention_mask=mask(self._windows[number]),
                position_embeddings=rotary,
                past_key_values=cache,
            )
            recompute = self.checkpointing and torch.is_grad_enabled() and cache is None
            hidden = checkpoint(call, hidden, use_reentrant=False) if recompute else call(hidden)
            if number < len(additions):
                hidden = hidden + additions[number]
            outputs.append(hidden)
        return outputs
