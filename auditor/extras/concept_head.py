"""Concepts (Sarkar et al., 2022): an encoder of a model's features, a linear surrogate of its
logits, and a decoder of its images. The model's own decisions never pass through them."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional as F

from auditor.counterfactual.vae.network import Decoder
from auditor.errors import InputError
from auditor.files import write_whole

FORMAT = "1"
SIDE = 16  # of the decoder's images


class ConceptHead(nn.Module):
    """The first concepts are taught `taught`: columns of the table, each with its own title."""

    def __init__(
        self, features: int, classes: int, channels: int, taught: list[tuple[str, str]], free: int
    ) -> None:
        super().__init__()
        self.arguments = features, classes, channels, taught, free
        self.taught, count = taught, len(taught) + free
        self.centre, self.spread = nn.Buffer(torch.zeros(features)), nn.Buffer(torch.ones(features))
        self.logit_variance = nn.Buffer(torch.ones(()))
        self.overlap = nn.Buffer(torch.zeros(len(taught), free))
        self.average = nn.Buffer(torch.zeros(count))
        self.entry = nn.Linear(features, 128)
        self.concept_exit, self.surrogate_exit = nn.Linear(128, count), nn.Linear(count, classes)
        self.decoder = Decoder(count, channels, [16, 32])

    @property
    def names(self) -> list[str]:
        free = range(1, self.overlap.shape[1] + 1)
        return [title for _, title in self.taught] + [f"Unnamed concept {each}" for each in free]

    def scale_to(self, features: Tensor, logits: Tensor) -> None:
        spread = features.std(0)
        self.centre.copy_(features.mean(0))
        self.spread.copy_(spread + 0.1 * spread.mean() + 1e-9)
        self.logit_variance.copy_(_centred(logits).var(0).mean() + 1e-9)

    def forward(self, features: Tensor) -> Tensor:
        """(N, features) -> (N, concepts). Those that were taught run from 0 to 1."""
        taught, free = self._encoded(features)
        return torch.cat([taught.sigmoid(), free - taught.sigmoid() @ self.overlap], 1)

    def loss(self, features: Tensor, logits: Tensor, images: Tensor, labels: Tensor) -> Tensor:
        """`images` are uint8, and `labels` from 0 to 1, or NaN where they are unknown."""
        taught, free = self._encoded(features)
        # Detached, or a concept would be bent to carry whatever else the logits need.
        concepts = torch.cat([taught.sigmoid().detach(), free], 1)
        small = F.adaptive_avg_pool2d(images / 255, SIDE).to(features.device)
        drawn = F.mse_loss(self.decoder(concepts).sigmoid(), small) / (small.var(0).mean() + 1e-6)
        copied = F.mse_loss(self.surrogate(concepts), _centred(logits).detach())
        labels = labels.to(features.device)
        read = F.binary_cross_entropy_with_logits(
            taught, labels.nan_to_num(), labels.isfinite().float(), reduction="sum"
        )
        read = read / len(labels) / max(len(self.taught), 1) ** 0.5
        return torch.as_tensor(drawn + copied / self.logit_variance + read)

    def surrogate(self, concepts: Tensor) -> Tensor:
        return torch.as_tensor(self.surrogate_exit(concepts) * self.logit_variance.sqrt())

    @torch.no_grad()
    def contributions(self, features: Tensor, marked: list[bool]) -> Tensor:
        """(N, concepts): to the marked classes' logits over the others', against a mean image's."""
        weights = self.surrogate_exit.weight * self.logit_variance.sqrt()
        sides = torch.tensor(marked)
        slopes = weights[sides].mean(0) - weights[~sides].mean(0)
        return torch.as_tensor((self(features) - self.average) * slopes)

    @torch.no_grad()
    def settle(self, features: Tensor, logits: Tensor, labels: Tensor) -> None:
        """Finish the surrogate by least squares.

        What a free concept shares with the taught ones, among images of one label, goes to those.
        Otherwise it could take the credit for all of them.
        """
        self.overlap.zero_()
        taught, free = self(features).split([*self.overlap.shape], 1)
        given = F.one_hot(labels).float()
        self.overlap.copy_(
            least_squares(torch.cat([taught, given], 1), free)[0][: len(self.taught)]
        )
        weights, offsets = least_squares(
            self(features), _centred(logits) / self.logit_variance.sqrt()
        )
        self.surrogate_exit.load_state_dict({"weight": weights.T, "bias": offsets})
        self.average.copy_(self(features).mean(0))

    def drawn_at(self, place: int, step: Tensor) -> Tensor:
        """How far each pixel of the decoder's mean image moves with one concept."""
        moves = step * torch.tensor([[1], [-1]]) * (torch.arange(len(self.average)) == place)
        taught, free = (self.average + moves).split([*self.overlap.shape], 1)
        more, less = self.decoder(torch.cat([taught, free + taught @ self.overlap], 1)).sigmoid()
        return torch.as_tensor((more - less).abs().mean(0))

    def save(self, path: Path) -> None:
        state = {key: each.cpu().contiguous() for key, each in self.state_dict().items()}
        write_whole(path, save(state, {"format": FORMAT, "head": json.dumps(self.arguments)}))

    @classmethod
    def load(cls, path: Path) -> "ConceptHead":
        try:
            with safe_open(path, "pt") as file:
                about = file.metadata()
            if about["format"] != FORMAT:
                raise InputError(f"{path} is from a later release. Upgrade to open it.")
            head = cls(*json.loads(about["head"]))
            head.load_state_dict(load_file(path))
        except (OSError, SafetensorError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(
                f"{path} is missing or damaged. Keep it beside model.record."
            ) from error
        return head

    def _encoded(self, features: Tensor) -> tuple[Tensor, ...]:
        hidden = F.silu(self.entry((features - self.centre) / self.spread))
        return tuple(self.concept_exit(hidden).split([*self.overlap.shape], 1))


def least_squares(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Weights and offsets. Inputs that nearly repeat each other share a weight."""
    centre, spread = inputs.mean(0), inputs.std(0).clamp(min=1e-6)
    solver = torch.linalg.pinv((inputs - centre) / spread, rtol=0.02)
    weights = solver @ (targets - targets.mean(0)) / spread[:, None]
    return weights, targets.mean(0) - centre @ weights


def _centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(1, keepdim=True)
