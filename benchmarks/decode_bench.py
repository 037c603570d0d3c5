"""64 tokens after the prefix, on SmolVLM2-256M's whole language model: BAR against `generate`.

Each side's time for the prefix and its first token is taken off its time for 65 tokens. The peer
is the fastest of its settings, and gets a head as small as ours, so the text vocabulary is no cost.
"""

import models
from harness import report

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
TOKENS, VOCABULARY, PREFIX = 64, 256, 72
BLOCKS = {"blocks of 8": (1, *[8] * 8), "growing": (1, 1, 1, 2, 4, 8, 16, 32), "one block": (1, 64)}


def ours(device, side):
    import torch

    from praxis_contracts import ActionSpec, Contract
    from praxis_vla import Cell
    from praxis_vla.deployment import deploy
    from praxis_vla.graphs import Replayed
    from praxis_vla.hardware import Hardware
    from praxis_vla.model import Inputs, Model
    from praxis_vla.noise import Noise
    from praxis_vla.objectives.token_lane import TokenLane

    cell = Cell("bar", "bin", {"name": "smolvlm", "model": MODEL}, horizon=1 + TOKENS)
    model = Model(cell, Contract({"a": (512, 512)}, 1, ActionSpec([1])))
    schedules = {"first": (1,), "token-wise": (1,) * (1 + TOKENS), **BLOCKS}
    lanes = {
        name: TokenLane(blocks, VOCABULARY, model.backbone) for name, blocks in schedules.items()
    }
    model.objective.lanes = torch.nn.ModuleList(lanes.values())
    deploy(model, Hardware.find(device=device))
    wrap = Replayed if "compiled" in side else lambda function: function
    generate = {name: wrap(lane.generate) for name, lane in lanes.items()}
    features = torch.randn(1, 1, 64, model.backbone.width, device=device)
    with torch.inference_mode(), model.hardware.autocast():
        prefix = model.prefix(Inputs([models.TASK], features[0, :, 0, :1], features=features))
    assert prefix.valid.shape[1] == PREFIX

    layers = model.backbone.text.layers
    products = [part for x in layers for part in (x.project, x.output, x.up, x.down)]
    rows = [
        features.new_ones(1, part.weight.shape[1], dtype=part.weight.dtype) for part in products
    ]

    def decode(name):
        if name == "products":  # The bound: each token reads every weight from memory.
            for _ in range(TOKENS):
                outputs = [part.forward(row) for part, row in zip(products, rows, strict=True)]
            outputs[-1].tolist()
            return
        with torch.inference_mode(), model.hardware.autocast():
            tokens = generate[name](model.backbone, prefix, model.codec, Noise([[0]]))[0]
        assert len(tokens[0].tolist()) == sum(schedules[name])

    return decode, {"layers": model.backbone.depth, "precision": str(model.hardware)}


def peer(device, side):
    import torch
    import transformers

    dtype = torch.float32 if "fp32" in side else torch.bfloat16
    text = transformers.SmolVLMModel.from_pretrained(MODEL, dtype=dtype).text_model
    model = transformers.LlamaForCausalLM._from_config(text.config, dtype=dtype)
    model.model = text
    model.resize_token_embeddings(VOCABULARY)
    model.generation_config = transformers.GenerationConfig(pad_token_id=0)
    model.to(device).eval()
    ids = torch.arange(1, 1 + PREFIX, device=device)[None]
    cache = "static" if "static" in side else None

    def decode(name):
        count = 1 + TOKENS * (name == "token-wise")
        with torch.inference_mode():
            tokens = model.generate(
                ids, max_new_tokens=count, do_sample=False, cache_implementation=cache
            )
        assert len(tokens[0].tolist()) == PREFIX + count

    return decode, {
        "layers": len(text.layers),
        "precision": str(dtype),
        "cache": cache or "dynamic",
    }


options = models.parser(__doc__).parse_args()
if options.side:
    kind = ours if options.side.startswith("ours") else peer
    models.contest(*kind(options.device, options.side), options.device)
else:
    peers = ["generate, bf16", "generate, bf16, static", "generate, fp32"]
    # On a GPU, `generate` compiles itself when its cache is static.
    sides = ["ours", "ours, compiled"] if options.device == "cuda" else ["ours"]
    found = models.race([*sides, *peers], ["first", "token-wise", "products", *BLOCKS], 5)

    def after_prefix(side, name="token-wise"):
        return found[side]["seconds"][name] - found[side]["seconds"]["first"]

    own = after_prefix(sides[-1])
    gains = {name: own / after_prefix(sides[-1], name) for name in BLOCKS}
    for name, gain in gains.items():
        print(f"{name}: {gain:.1f} times as fast as token-wise")
    best, bound = min(map(after_prefix, peers)), found["ours"]["seconds"]["products"]
    if options.device == "cpu":
        print(f"The matrix products alone take {bound:.2f} s: {best / bound:.2f} times at most")
    report("decode", own, best, gains=gains)
