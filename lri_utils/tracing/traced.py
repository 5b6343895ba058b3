"""The package's one forward pass: an nnsight trace that patches, reads and reduces."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import nnsight
import torch

from lri_utils.tracing.decoding import decode, read_out, token_directions
from lri_utils.tracing.fast_paths import FastPaths

if TYPE_CHECKING:
    from lri_utils.tracing.job import Job, Packing, Removal, Setup


def trace(model: Any, job: Job, setup: Setup) -> list[dict[str, Any]]:
    """Run a job, and return small NumPy arrays: a dictionary of statistics for each of its reads."""
    job, setup = _as_tensors(job, setup["device"]), _as_tensors(setup, setup["device"])
    inputs = _inputs(job, getattr(torch, setup["dtype"]))
    with torch.no_grad(), FastPaths(job["packing"]):  # noqa: SIM117  nnsight captures the inner statement's source
        with model.trace(**inputs):
            results = nnsight.save(_observe(model, job, setup))
    return [{name: value.cpu().numpy() for name, value in result.items()} for result in results]


def _observe(model: Any, job: Job, setup: Setup) -> list[dict[str, torch.Tensor]]:
    vectors = _follow_stream(model, job, setup)
    if job["purpose"] == "probe":
        return [_identities(model, vectors, job, setup)]
    groups = vectors.split([len(read["slots"]) for read in job["reads"]])
    return [
        read_out(model, group, read, setup, job["final_norm"]) for group, read in zip(groups, job["reads"], strict=True)
    ]


def _follow_stream(model: Any, job: Job, setup: Setup) -> torch.Tensor:
    """Walk the blocks in order, patching as the job says, and keep the vectors to be read as [slot, tap, width]."""
    layout, packing = setup["layout"], job["packing"]
    slots = torch.cat([read["slots"] for read in job["reads"]])
    tapped = {layer for layer, _ in job["taps"]}
    directions = token_directions(model, job["removals"], setup) if job["removals"] else {}
    for layer, block in enumerate(model.get(layout["blocks"])):
        attention, mlp = block.get(layout["attention"]), block.get(layout["mlp"])
        if packing is not None and packing["widths"][0] < packing["widths"][-1]:
            block.inputs = _with_started_copies(block.inputs, packing, layer)
        if layer in tapped:
            x = _rows(block.input, slots)
        if layer in job["swaps"]:
            attention.output = _copy_rows(attention.output, *job["swaps"][layer])
        if layer in job["removals"]:
            attention.output = _remove(attention.output, job["removals"][layer], directions[layer])
        if layer in tapped:
            a = _rows(attention.output, slots) * layout["update_scale"]
        if job["held"] is not None:
            mlp.output = _copy_rows(mlp.output, *job["held"])
        if layer in tapped:
            m = _rows(mlp.output, slots) * layout["update_scale"]
            sites = {"post_att": x + a, "att_out": a, "mlp_out": m, "post_mlp": _rows(block.output, slots)}
            if layer == min(tapped):
                vectors = x.new_empty((len(slots), len(job["taps"]), x.shape[1]))
            for column, (tap_layer, site) in enumerate(job["taps"]):
                if tap_layer == layer:
                    vectors[:, column] = sites[site]
    return vectors


def _identities(model: Any, vectors: torch.Tensor, job: Job, setup: Setup) -> dict[str, torch.Tensor]:
    """How far each block is from x + a + m, and the decoded last block from the model's own logits."""
    post_att, m, out = (
        vectors[:, [site == wanted for _, site in job["taps"]]].float()
        for wanted in ("post_att", "mlp_out", "post_mlp")
    )
    errors = (post_att + m - out).norm(dim=2) / (post_att.norm(dim=2) + m.norm(dim=2))
    last = out[:, -1].to(vectors.dtype)
    fits_head = model.get(setup["layout"]["head"]).input.shape[-1] == last.shape[-1]
    own = _rows(model.output.logits, job["reads"][0]["slots"]).float()
    decoded = decode(model, last, setup["layout"], True).float().to(own.device) if fits_head else torch.inf
    return {
        "block_errors": errors.amax(0),
        "logit_error": (decoded - own).abs().max() / own.abs().max(),
        "stream": last.float(),
    }


def _inputs(job: Job, dtype: torch.dtype) -> dict[str, Any]:
    ids, packing = job["input_ids"], job["packing"]
    # The model's own logits are needed only to check ours. Otherwise one position is the fewest it allows.
    keep = torch.arange(ids.shape[1] if job["purpose"] == "probe" else 1, device=ids.device)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "use_cache": False, "logits_to_keep": keep}
    if packing is not None:
        mask = torch.full((ids.shape[1], ids.shape[1]), torch.finfo(dtype).min, dtype=dtype, device=ids.device)
        mask.scatter_(1, packing["ancestors"].long(), 0.0)
        inputs.update(attention_mask=mask[None, None], position_ids=packing["positions"][None])
    return inputs


def _with_started_copies(inputs: Any, packing: Packing, layer: int) -> Any:
    """Cut a block's inputs to the slots that it computes. A copy that starts here takes its twin's state."""
    args, kwargs = inputs
    stream = args[0] if args else kwargs["hidden_states"]
    width, full = packing["widths"][layer], packing["widths"][-1]
    starting = packing["twins"][stream.shape[1] : width].to(stream.device)
    stream = torch.cat([stream[:, :width], stream[:, starting]], dim=1)
    args, kwargs = _cut(args, full, width), {name: _cut(value, full, width) for name, value in kwargs.items()}
    return ((stream, *args[1:]), kwargs) if args else (args, {**kwargs, "hidden_states": stream})


def _cut(value: Any, full: int, width: int) -> Any:
    if isinstance(value, tuple):
        return tuple(_cut(part, full, width) for part in value)
    if not isinstance(value, torch.Tensor):
        return value
    if value.ndim == 4 and value.shape[2:] == (full, full):
        return value[:, :, :width, :width]
    return value[:, :width] if value.shape[:2] == (1, full) else value


def _flat(output: Any) -> torch.Tensor:
    """A module's hidden states as [slot, width], sharing their memory."""
    tensor = output[0] if isinstance(output, tuple) else output
    return tensor.view(-1, tensor.shape[-1])


def _rows(output: Any, slots: torch.Tensor) -> torch.Tensor:
    flat = _flat(output)
    return flat[slots.to(flat.device)].to(slots.device if slots.is_cuda else flat.device)


def _copy_rows(output: Any, targets: torch.Tensor, sources: torch.Tensor) -> Any:
    flat = _flat(output)
    targets, sources = targets.to(flat.device), sources.to(flat.device)
    started = targets < len(flat)
    flat[targets[started]] = flat[sources[started]]
    return output


def _remove(output: Any, removal: Removal, direction: torch.Tensor) -> Any:
    flat = _flat(output)
    slots, instead, direction = (part.to(flat.device) for part in (removal["slots"], removal["instead"], direction))
    update = flat[slots].float()
    size = (update * direction).sum(1, keepdim=True)
    flat[slots] = (update - size * torch.where(instead.any(1, keepdim=True), instead, direction)).to(flat.dtype)
    return output


def _as_tensors(value: Any, device: str) -> Any:
    if isinstance(value, dict):
        return {key: _as_tensors(part, device) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_as_tensors(part, device) for part in value)
    return torch.tensor(value, device=device) if hasattr(value, "__array__") else value
