"""From hidden vectors to a few statistics each, without keeping the vocabulary-sized logits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from lri_utils.tracing.job import Layout, Read, Removal, Setup

BLOCK = 128  # the vocabulary is searched in blocks of this many tokens
CACHED_LOGITS = 1_600_000  # on a CPU, this many logits stay in cache while all their statistics are taken


def decode(model: Any, vectors: torch.Tensor, layout: Layout, final_norm: bool) -> torch.Tensor:
    """The model's own final norm, head, logit scale and soft cap."""
    logits = _unembed(model, vectors, layout, final_norm)
    if layout["logit_scale"] != 1:
        logits = logits * layout["logit_scale"]
    if layout["soft_cap"]:
        logits = torch.tanh(logits / layout["soft_cap"]) * layout["soft_cap"]
    return logits


def read_out(model: Any, vectors: torch.Tensor, read: Read, setup: Setup, final_norm: bool) -> dict[str, torch.Tensor]:
    """The statistics of [slot, tap, width] vectors, each as [tap, slot, ...]."""
    slots, taps = vectors.shape[:2]
    if not slots:
        return {}
    kept: dict[str, torch.Tensor] = {}
    owners, done = torch.arange(slots, device=read["slots"].device).repeat_interleave(taps), 0
    for chunk in vectors.flatten(0, 1).tensor_split(-(-taps * slots // setup["head_rows"])):
        logits = decode(model, chunk, setup["layout"], final_norm)
        for piece in logits.split(len(logits) if logits.is_cuda else max(1, CACHED_LOGITS // logits.shape[1])):
            rows = slice(done, done := done + len(piece))
            for name, values in _statistics(piece.float(), owners[rows], read, setup).items():
                # Filled in place: small tensors that outlive a chunk would keep its memory from being reused.
                if name not in kept:
                    kept[name] = values.new_empty((taps * slots, *values.shape[1:]))
                kept[name][rows] = values
        del logits, piece
    return {name: values.unflatten(0, (slots, taps)).transpose(0, 1) for name, values in kept.items()}


def token_directions(model: Any, removals: dict[int, Removal], setup: Setup) -> dict[int, torch.Tensor]:
    """For each removal, the unit direction in the stream that raises its token's logit above the mean logit.

    Offloaded and sandboxed weights cannot be read, so the norm and head are called on each axis and its negative.
    """
    tokens = torch.cat([removal["tokens"] for removal in removals.values()])
    width = next(iter(removals.values()))["instead"].shape[1]
    axes = torch.eye(width, dtype=getattr(torch, setup["dtype"]), device=tokens.device)
    slopes = []
    for chunk in axes.split(setup["head_rows"]):
        slope = _unembed(model, chunk, setup["layout"], True).float()
        slope -= _unembed(model, -chunk, setup["layout"], True)
        slopes.append(slope[:, tokens.to(slope.device)] - slope.mean(1, keepdim=True))
    directions = torch.nn.functional.normalize(torch.cat(slopes).T, dim=1)
    return dict(zip(removals, directions.split([len(part["tokens"]) for part in removals.values()]), strict=True))


def _unembed(model: Any, vectors: torch.Tensor, layout: Layout, final_norm: bool) -> torch.Tensor:
    if final_norm and layout["norm"]:
        vectors = model.get(layout["norm"])(vectors)
    return model.get(layout["head"])(vectors)


def _statistics(logits: torch.Tensor, owner: torch.Tensor, read: Read, setup: Setup) -> dict[str, torch.Tensor]:
    targets, numeric = read["targets"][owner].to(logits.device), setup["numeric"].to(logits.device)
    probs = logits.softmax(1)
    kept = {"prob": probs.gather(1, targets[:, :, 0])}
    if read.get("mass"):
        kept["mass"] = probs.index_select(1, numeric).sum(1)
    if "digits" in read:
        distance = (setup["values"] - read["digits"][owner, None]).abs().to(logits.device)
        kept["digit_error"] = (logits[:, numeric].softmax(1) * distance).sum(1)
    if "top" in read:
        spare = -logits.shape[1] % BLOCK
        padded = torch.nn.functional.pad(logits, (0, spare), value=-torch.inf) if spare else logits
        blocks = padded.unflatten(1, (-1, BLOCK))
        kept["top"] = top_tokens(blocks, read["top"])
        kept["top_probs"] = probs.gather(1, kept["top"].clamp(max=logits.shape[1] - 1))
        if read.get("ranks"):
            kept["ranks"] = best_ranks(blocks, targets)
    return kept


def top_tokens(blocks: torch.Tensor, k: int) -> torch.Tensor:
    """The k best token ids of [row, block, BLOCK] logits. They lie in the k blocks with the highest maxima."""
    block_ids = torch.arange(blocks.shape[1], device=blocks.device).expand(len(blocks), -1)
    best = _top(blocks.amax(2), block_ids, k)
    ids = (best[:, :, None] * BLOCK + torch.arange(BLOCK, device=blocks.device)).flatten(1)
    return _top(blocks[torch.arange(len(blocks), device=blocks.device)[:, None], best].flatten(1), ids, k)


def _top(values: torch.Tensor, ids: torch.Tensor, k: int) -> torch.Tensor:
    # Ties go to the lower id: the id is folded into bits that float64 has and float32 lacks.
    wide = values.double()
    keys = wide - ids * (wide.abs() * 2.0**-47 + 1e-200)
    return ids.gather(1, keys.topk(min(k, keys.shape[1])).indices)


def best_ranks(blocks: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The best rank, from 1, among each target's spellings. Ties go to the lower id."""
    logit, which = blocks.flatten(1).gather(1, targets.flatten(1)).view_as(targets).max(2, keepdim=True)
    token = targets.gather(2, which)
    # In blocks before the target's, an equal logit is ahead too; in its own block, ties are counted apart.
    earlier = torch.arange(blocks.shape[1], device=blocks.device) < token // BLOCK
    bar = torch.where(earlier, logit.nextafter(torch.full_like(logit, -torch.inf)), logit)
    own = blocks[torch.arange(len(blocks), device=blocks.device)[:, None], token[:, :, 0] // BLOCK]
    ties = ((own == logit) & (torch.arange(BLOCK, device=blocks.device) < token % BLOCK)).sum(2)
    flags = torch.empty_like(blocks)  # comparing into floats is several times faster than counting booleans
    ahead = [torch.gt(blocks, bar[:, k, :, None], out=flags).flatten(1).sum(1) for k in range(targets.shape[1])]
    return (1 + torch.stack(ahead, dim=1) + ties).int()
