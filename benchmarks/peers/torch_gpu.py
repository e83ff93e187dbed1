"""A study's runs in PyTorch on one GPU, each timed as a whole command.

    python benchmarks/peers/torch_gpu.py METHOD WORKLOAD

WORKLOAD is a pickled dict of `inputs`, `labels`, `validation_rows`, `runs` (training rows and step
count of each), `batch_size`, `learning_rate` and `checkpoint`. Its inputs are already encoded,
which favours the peer. The script prints the mean validation AUC.
"""

import copy
import pickle
import sys
import time
from functools import partial
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import torch_networks
from torch.nn import functional

WARMUP_SHARE = 0.05
MLP_STEPS_PER_GRAPH = 8


def compute_aucs(scores, labels):
    """Return the AUC of each row of `scores` [runs, rows], ignoring ties."""
    sorted_labels = labels[scores.argsort(dim=1)].double()
    negatives_below = (1 - sorted_labels).cumsum(dim=1)
    pair_count = labels.sum().double() * (1 - labels).sum().double()
    return ((sorted_labels * negatives_below).sum(dim=1) / pair_count).tolist()


def compute_rate(step, step_count, peak_rate):
    progress = (step + 0.5) / step_count
    return peak_rate * torch.minimum(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE))


def draw_batches(rows, step_count, batch_size):
    """Return the table rows of each step, with shape [step_count, batch_size]."""
    rows = torch.as_tensor(rows, device="cuda")
    epochs = -(-step_count * batch_size // len(rows))
    order = torch.rand(epochs, len(rows), device="cuda").argsort(dim=1).flatten()
    return rows[order[: step_count * batch_size]].view(step_count, batch_size)


def capture_graph(take_steps, stream):
    """Run `take_steps` on `stream` to warm it up, then capture it as a CUDA graph."""
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):
            take_steps()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        take_steps()
    return graph


def train_eager_mlps(work):
    """Train run after run. Also prints the seconds in the loops, so that a subset can be scaled."""
    aucs, loop_seconds = [], []
    for rows, step_count in [work.runs[-1], *work.runs]:  # The first is a warm-up.
        start = time.perf_counter()
        network = torch_networks.build_mlp(work.inputs.shape[1]).cuda()
        epochs = round(step_count * work.batch_size / len(rows))
        labels = work.labels[rows].cpu().numpy()
        torch_networks.train_eagerly(
            network, work.inputs[rows], labels, work.batch_size, epochs, work.learning_rate
        )
        with torch.no_grad():
            scores = network(work.inputs[work.validation_rows])
        aucs += compute_aucs(scores[None], work.labels[work.validation_rows])
        loop_seconds.append(time.perf_counter() - start)
    print(sum(loop_seconds[1:]))
    return aucs[1:]


class BatchedMlps:
    """MLPs with equal step counts, trained together with `baddbmm` in a CUDA graph."""

    def __init__(self, work, runs):
        self.work = work
        self.step_count = runs[0][1]
        batches = [draw_batches(rows, self.step_count, work.batch_size) for rows, _ in runs]
        self.batches = torch.stack(batches, dim=1)
        shapes = [(work.inputs.shape[1], 96), (96, 96), (96, 1)]
        self.kernels = [torch.randn(len(runs), *s, device="cuda") / s[0] ** 0.5 for s in shapes]
        self.biases = [torch.zeros(len(runs), 1, s[1], device="cuda") for s in shapes]
        parameters = [parameter.requires_grad_() for parameter in self.kernels + self.biases]
        self.rate = torch.zeros((), device="cuda")
        self.step = torch.zeros(1, dtype=torch.long, device="cuda")
        self.optimizer = torch.optim.AdamW(parameters, self.rate, fused=True, capturable=True)
        self.stream = torch.cuda.Stream()
        self.graph = capture_graph(self.take_steps, self.stream)
        self.replay_count = self.step_count // MLP_STEPS_PER_GRAPH - 2

    def compute_logits(self, hidden):
        for index, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            hidden = torch.baddbmm(bias, hidden.relu() if index else hidden, kernel)
        return hidden[..., 0]

    def take_steps(self):
        self.rate.copy_(compute_rate(self.step[0], self.step_count, self.work.learning_rate))
        rows = self.batches[self.step + torch.arange(MLP_STEPS_PER_GRAPH, device="cuda")]
        for inputs, labels in zip(self.work.inputs[rows], self.work.labels[rows], strict=True):
            self.optimizer.zero_grad()
            logits = self.compute_logits(inputs)
            logits.backward(logits.detach().sigmoid() - labels)
            self.optimizer.step()
        self.step += MLP_STEPS_PER_GRAPH


def train_batched_mlps(work):
    """Train each size's runs as one batched model, with all sizes on concurrent streams."""
    groups = [BatchedMlps(work, list(runs)) for _, runs in groupby(work.runs, lambda run: run[1])]
    for replay in range(max(group.replay_count for group in groups)):
        for group in groups:
            if replay < group.replay_count:
                with torch.cuda.stream(group.stream):
                    group.graph.replay()
    torch.cuda.synchronize()
    inputs, labels = work.inputs[work.validation_rows], work.labels[work.validation_rows]
    with torch.no_grad():
        scores = [g.compute_logits(inputs.expand(len(g.biases[0]), -1, -1)) for g in groups]
    return compute_aucs(torch.cat(scores), labels)


def train_deep_networks(work, compiles):
    """Train run after run in bfloat16, with the whole step in one CUDA graph."""
    if work.checkpoint:
        network = torch_networks.Bert(work.checkpoint).cuda()
    else:
        network = torch_networks.ResNet().cuda()
    initial_state = copy.deepcopy(network.state_dict())
    forward = torch.compile(network) if compiles else network
    rate = torch.zeros((), device="cuda")
    optimizer = torch.optim.AdamW(network.parameters(), rate, fused=True, capturable=True)
    batch_rows = torch.arange(work.batch_size, device="cuda")

    def take_step():
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            logits = forward(work.inputs[batch_rows]).float()
        functional.binary_cross_entropy_with_logits(logits, work.labels[batch_rows]).backward()
        optimizer.step()

    network.train()
    graph = capture_graph(take_step, torch.cuda.Stream())
    aucs = []
    for rows, step_count in work.runs:
        network.load_state_dict(initial_state)
        for state in optimizer.state.values():
            torch._foreach_zero_(list(state.values()))
        rates = compute_rate(torch.arange(step_count).cuda(), step_count, work.learning_rate)
        for step, step_rows in enumerate(draw_batches(rows, step_count, work.batch_size)):
            batch_rows.copy_(step_rows)
            rate.copy_(rates[step])
            graph.replay()
        network.eval()
        with torch.no_grad():
            scores = [network(work.inputs[part]) for part in work.validation_rows.split(1_024)]
        aucs += compute_aucs(torch.cat(scores)[None], work.labels[work.validation_rows])
    return aucs


METHODS = {
    "eager": train_eager_mlps,
    "batched": train_batched_mlps,
    "graph": partial(train_deep_networks, compiles=False),
    "compiled": partial(train_deep_networks, compiles=True),
}

if __name__ == "__main__":
    method, path = sys.argv[1:]
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = method != "eager"
    workload = SimpleNamespace(**pickle.loads(Path(path).read_bytes()))
    workload.inputs = torch.as_tensor(workload.inputs).cuda()
    workload.labels = torch.as_tensor(workload.labels).float().cuda()
    workload.validation_rows = torch.as_tensor(workload.validation_rows).cuda()
    print(f"{np.mean(METHODS[method](workload)):.4f}")
