"""SS-FVAE-BB (Reddy et al., 2022): a Factor-VAE whose first latents are taught the attributes."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

FREE_LATENTS, HIDDEN = 24, 256
WIDTHS = {16: [64, 96], 32: [48, 64, 96], 64: [32, 48, 64, 96]}  # by side; each halves it
CORRELATION_WEIGHT, SUPERVISION_WEIGHT = 4, 40


class FactorVae(nn.Module):
    """For square images."""

    def __init__(self, channels: int, side: int, supervised: int) -> None:
        super().__init__()
        latents, widths = supervised + FREE_LATENTS, WIDTHS[side]
        self.entry = nn.Conv2d(channels, widths[0], 4, 2, 1)
        falling = (nn.Conv2d(wide, wider, 4, 2, 1) for wide, wider in pairwise(widths))
        self.encoder = nn.Sequential(
            nn.SiLU(),
            *(part for layer in falling for part in (layer, nn.SiLU())),
            nn.Flatten(),
            nn.Linear(16 * widths[-1], HIDDEN),
            nn.SiLU(),
        )
        self.posterior_exit = nn.Linear(HIDDEN, 2 * latents)
        self.decoder = Decoder(latents, channels, widths)
        self.critic = nn.Sequential(
            nn.Linear(latents, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, 1)
        )

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Images in [0, 1] -> the posterior's mean and log-variance."""
        hidden = self.entry((4 * images - 2).contiguous(memory_format=torch.channels_last))
        mean, log_variance = self.posterior_exit(self.encoder(hidden)).float().chunk(2, 1)
        return mean, (log_variance - 3).clamp(-12, 3)

    def total_correlation(self, latents: Tensor, rng: torch.Generator) -> Tensor:
        """The critic's estimate, which only the encoder learns from, plus the critic's own loss."""
        fixed = {name: each.detach() for name, each in self.critic.named_parameters()}
        estimate = functional_call(self.critic, fixed, latents).mean()
        order = torch.rand(latents.shape, generator=rng).argsort(0).to(latents.device)
        real, shuffled = latents.detach(), latents.detach().gather(0, order)
        own = F.softplus(-self.critic(real)).mean() + F.softplus(self.critic(shuffled)).mean()
        return torch.as_tensor(CORRELATION_WEIGHT * estimate + own)


class Decoder(nn.Module):
    """Latents -> the logits of an image whose side is 4, doubled for each of the widths."""

    def __init__(self, latents: int, channels: int, widths: list[int]) -> None:
        super().__init__()
        rising = (
            nn.ConvTranspose2d(wider, wide, 4, 2, 1) for wider, wide in pairwise(widths[::-1])
        )
        self.entry = nn.Linear(latents, HIDDEN)
        self.spread = nn.Sequential(nn.SiLU(), nn.Linear(HIDDEN, 16 * widths[-1]), nn.SiLU())
        self.body = nn.Sequential(*(part for layer in rising for part in (layer, nn.SiLU())))
        self.exit = nn.Conv2d(widths[0], 4 * channels, 3, padding=1)

    def forward(self, latents: Tensor) -> Tensor:
        maps = self.spread(self.entry(latents)).view(len(latents), 4, 4, -1).permute(0, 3, 1, 2)
        return F.pixel_shuffle(self.exit(self.body(maps)), 2).float()


def box_error(images: Tensor, rendered: Tensor, masks: Tensor) -> Tensor:
    """By row, the squared error inside the box."""
    return (masks * (images - rendered)).square().sum((1, 2, 3))


def box_masks(corners: Tensor, side: int) -> Tensor:
    """(N, 2, 2) shares -> (N, 1, side, side). NaN gives an empty mask."""
    edges = torch.arange(side, device=corners.device) / side
    inside = (edges + 1 / side > corners[:, 0, :, None]) & (edges < corners[:, 1, :, None])
    return (inside[:, 1, :, None] & inside[:, 0, None, :])[:, None].float()


def losses_by_row(
    network: FactorVae,
    images: Tensor,
    noise: Tensor,
    labels: Tensor,
    masks: Tensor,
    box_weight: float,
) -> tuple[Tensor, Tensor]:
    """With the latents that were drawn. `labels` are from 0 to 1, or NaN where they are hidden."""
    images = images.contiguous(memory_format=torch.channels_last)  # as the decoder's are
    mean, log_variance = network.encode(images)
    latents = mean + noise * (log_variance / 2).exp()
    logits = network.decoder(latents)
    drawn = F.binary_cross_entropy_with_logits(logits, images, reduction="none").sum((1, 2, 3))
    divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
    taught = F.binary_cross_entropy_with_logits(
        mean[:, : labels.shape[1]], labels.nan_to_num(), labels.isfinite().float(), reduction="none"
    ).sum(1)
    boxed = box_weight * box_error(images, logits.sigmoid(), masks) if masks.any() else 0
    return drawn + divergence + SUPERVISION_WEIGHT * taught + boxed, latents
