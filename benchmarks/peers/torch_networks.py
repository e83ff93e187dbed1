"""The product's networks in PyTorch, and the eager training loop that most people write."""

import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def build_mlp(input_width):
    layers = nn.Linear(input_width, 96), nn.ReLU(), nn.Linear(96, 96), nn.ReLU(), nn.Linear(96, 1)
    return nn.Sequential(*layers, nn.Flatten(0))


class Bert(nn.Module):
    """Maps zero-padded token ids [batch, length] to logits [batch]."""

    def __init__(self, directory):
        from transformers import BertForSequenceClassification

        super().__init__()
        self.model = BertForSequenceClassification.from_pretrained(directory, num_labels=1)

    def forward(self, token_ids):
        # A mask with four axes is used as it is, which avoids a device synchronisation.
        mask = (token_ids != 0)[:, None, None, :]
        return self.model(input_ids=token_ids, attention_mask=mask).logits[:, 0]


class ResNet(nn.Module):
    """The layers of `scaling.training.layers.residual.ResNet`, on uint8 images [n, h, w, 3]."""

    def __init__(self, width=32):
        super().__init__()
        self.layers = nn.Sequential(
            _build_convolution(3, width),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            _ResidualBlock(width, width),
            nn.MaxPool2d(2),
            _ResidualBlock(width, 2 * width),
            nn.MaxPool2d(2),
            _ResidualBlock(2 * width, 4 * width),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(4 * width, 1),
            nn.Flatten(0),
        ).to(memory_format=torch.channels_last)

    def forward(self, images):
        if self.training:
            images = _flip_and_crop(images)
        return self.layers(images.permute(0, 3, 1, 2).float() / 64 - 2)


class _ResidualBlock(nn.Module):
    def __init__(self, fan_in, fan_out):
        super().__init__()
        self.padding = (0, 0, 0, 0, 0, fan_out - fan_in)
        self.residual = nn.Sequential(
            _build_convolution(fan_in, fan_out),
            nn.BatchNorm2d(fan_out),
            nn.ReLU(inplace=True),
            _build_convolution(fan_out, fan_out),
            nn.BatchNorm2d(fan_out),
        )

    def forward(self, maps):
        shortcut = functional.pad(maps, self.padding) if any(self.padding) else maps
        return (self.residual(maps) + shortcut).relu_()


def _build_convolution(fan_in, fan_out):
    return nn.Conv2d(fan_in, fan_out, 3, padding=1, bias=False)


def _flip_and_crop(images):
    batch_size, height, width, _ = images.shape
    device = images.device

    def draw_shifted_indices(size):
        shifts = torch.randint(-(size // 8), size // 8 + 1, (batch_size, 1), device=device)
        return size - 1 - abs(size - 1 - abs(torch.arange(size, device=device) + shifts))

    rows, columns = draw_shifted_indices(height), draw_shifted_indices(width)
    is_flipped = torch.rand(batch_size, 1, device=device) < 0.5
    columns = torch.where(is_flipped, columns.flip(1), columns)
    image_indices = torch.arange(batch_size, device=device)
    return images[image_indices[:, None, None], rows[:, :, None], columns[:, None, :]]


def train_eagerly(network, inputs, labels, batch_size, epochs, learning_rate):
    """Train `network` with AdamW on the tensor `inputs`, and return the loop's seconds."""
    targets = torch.as_tensor(np.array(labels), dtype=torch.float32, device=inputs.device)
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, fused=True)
    step_count = epochs * -(-len(targets) // batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, total_steps=step_count, cycle_momentum=False
    )
    network.train()
    start = time.perf_counter()
    for _ in range(epochs):
        for rows in torch.randperm(len(targets), device=inputs.device).split(batch_size):
            loss = functional.binary_cross_entropy_with_logits(network(inputs[rows]), targets[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    loss.item()  # Waits for the device.
    network.eval()
    return time.perf_counter() - start
