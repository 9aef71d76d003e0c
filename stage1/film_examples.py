"""What the film check learns from: a corpus's films as other sites might show them, and pictures that are no films.

Pictures are [B, 1, side, side], from 0 for black to 1 for white. Chance is torch's global generator on the CPU.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

SIDE = 64
_X = torch.linspace(-1, 1, SIDE).view(1, 1, 1, SIDE)
_Y = _X.mT

Range = tuple[float, float]


def drawn(pictures: Tensor, count: int) -> Tensor:
    """At random, with replacement."""
    return pictures[torch.randint(len(pictures), (count,))]


def framed(films: Tensor) -> Tensor:
    """Cropped closer or wider, and tilted, as at a bedside."""
    return _view(films, reach=(0.68, 1.15), across=(-0.12, 0.12), down=(-0.2, 0.15), tilt=0.25)


def diseased(films: Tensor) -> Tensor:
    """With opacities up to a white lung: the sickest patients' films must not be the ones refused."""
    count = len(films)
    for _ in range(2):
        opacity = _shape(count, width=(0.15, 0.5), height=(0.2, 0.9), spread=0.5, edge=(0.3, 1), tilt=0.4)
        tissue = films[..., SIDE // 2 :, SIDE * 3 // 8 : SIDE * 5 // 8].mean(dim=(2, 3), keepdim=True)
        films = films.lerp(films.maximum(tissue), opacity * _uniform(count, 0.3, 1) * _chance(count, 0.35))
    return films


def reproduced(pictures: Tensor) -> Tensor:
    """With another's processing, grey scale, borders and marks."""
    count = len(pictures)
    # Unsharp masking, with which many detectors flatten the contrast between lungs and mediastinum.
    coarse = _blurred(pictures, 8)
    pictures = _stretched(pictures - coarse * _uniform(count, 0, 0.7) * _chance(count, 0.4))
    pictures = pictures + 0.25 * _clouds(count, smoothness=(2, 3)) * _uniform(count, 0, 1)
    pictures = _stretched(pictures).clamp(min=1e-4) ** _uniform(count, -0.8, 0.8).exp()
    pictures = (pictures * _uniform(count, 1, 1.4) - _uniform(count, 0, 0.2)).clamp(0, 1)
    pictures = pictures.lerp(_uniform(count, 0.2, 1), _uniform(count, 0, 0.7) * _chance(count, 0.4))
    for _ in range(2):
        mark = _shape(count, width=(0.02, 0.25), height=(0.02, 0.08), spread=0.9, edge=(0.1, 0.2))
        pictures = pictures.lerp(_chance(count, 0.7), mark * _chance(count, 0.3))
    pictures = _bordered(pictures)
    grain = torch.randn_like(pictures) * 0.03 * _uniform(count, 0, 1) ** 3
    return pictures.lerp(_blurred(pictures, 2), _uniform(count, 0, 1) ** 2) + grain


def not_chests(films: Tensor) -> Tensor:
    """As many pictures as `films`, many with their texture, and none with their anatomy."""
    makers = (_noise, _collage, _collage, _limb, _fragment, _one_lung, _one_lung)
    shares = films.tensor_split(len(makers))
    return torch.cat([make(share) for make, share in zip(makers, shares, strict=True)])


def _noise(films: Tensor) -> Tensor:
    return _clouds(len(films), smoothness=(0, 2.5))


def _fragment(films: Tensor) -> Tensor:
    """An upper abdomen, a shoulder, a piece of spine."""
    return _view(films, reach=(0.15, 0.42), across=(-0.6, 0.6), down=(-0.6, 0.7), tilt=0.5)


def _collage(films: Tensor) -> Tensor:
    """Overlapping shapes have the statistics of photographs. Symmetric ones stand in for skulls, pelvises and faces."""
    count = len(films)
    textures = torch.cat([_stretched(_fragment(films)), _noise(films)])

    def paint() -> Tensor:
        return drawn(textures, count).lerp(_uniform(count, 0, 1), _uniform(count, 0, 1))

    body = _shape(count, width=(0.5, 1), height=(0.6, 1.2), spread=0.15, edge=(0.03, 0.3))
    pictures = paint()
    for largest in (1.0, 0.8, 0.6, 0.4, 0.3, 0.2):
        shape = _shape(count, width=(0.05, largest), height=(0.05, largest), spread=0.8, edge=(0.02, 0.5))
        pictures = pictures.lerp(paint(), shape)
    pictures = pictures.lerp(pictures.flip(-1), _chance(count, 0.4) * (_X > 0))
    return pictures.lerp((0.2 + pictures) * body, _chance(count, 0.35))


def _limb(films: Tensor) -> Tensor:
    """Long bones in soft tissue, against air."""
    count = len(films)
    pictures = _shape(count, width=(0.25, 0.9), height=(1, 3), spread=0.25, edge=(0.1, 0.8), tilt=0.3)
    pictures = pictures * (0.5 + _fragment(films))
    for _ in range(3):
        bone = _shape(count, width=(0.05, 0.25), height=(0.4, 2), spread=0.4, edge=(0.1, 0.6), tilt=0.3)
        pictures = pictures + bone * _uniform(count, 0, 0.8)
    return _stretched(pictures)


def _one_lung(films: Tensor) -> Tensor:
    """One lung field in a body with air on either side: the nearest that frontal films come to a lateral view."""
    count = len(films)
    right = _view(films, reach=(0.7, 1), narrowing=(0.35, 0.6), across=(-0.5, -0.3), down=(-0.15, 0.2), tilt=0.2)
    left = _view(films, reach=(0.7, 1), narrowing=(0.35, 0.6), across=(0.3, 0.5), down=(-0.15, 0.2), tilt=0.2)
    lung = _stretched(right.lerp(left, _uniform(count, -0.5, 1.5).clamp(0, 1)))
    body = _shape(count, width=(0.55, 1.1), height=(1.2, 2.2), spread=0.2, edge=(0.1, 0.5), tilt=0.2)
    return (0.2 + 0.8 * lung) * body.maximum(_chance(count, 0.2))


def _view(
    pictures: Tensor, *, reach: Range, across: Range, down: Range, tilt: float, narrowing: Range = (0.85, 1.15)
) -> Tensor:
    """A window, mirrored half of the time. A `reach` of 1 spans the picture, and `tilt` is in radians."""
    count = len(pictures)
    height = _uniform(count, *reach)
    x, y = _X * height * _uniform(count, *narrowing) * (2 * _chance(count, 0.5) - 1), _Y * height
    x, y = _tilted(x, y, tilt * _uniform(count, -1, 1) * _uniform(count, 0, 1))
    return _sampled(pictures, x + _uniform(count, *across), y + _uniform(count, *down))


def _bordered(pictures: Tensor) -> Tensor:
    """Shrunk within a frame, which is mostly black, as collimators and publishers leave one."""
    count = len(pictures)
    has_border = _chance(count, 0.35)

    def widened(axis: Tensor) -> Tensor:
        margin = 0.8 * has_border * _uniform(count, 0, 1) ** 2
        return axis * (1 + margin) + margin * _uniform(count, -0.7, 0.7)

    x, y = widened(_X), widened(_Y)
    outside = (x.abs() > 1) | (y.abs() > 1)
    return torch.where(outside, _uniform(count, -3, 2).clamp(0, 1), _sampled(pictures, x, y))


def _shape(count: int, *, width: Range, height: Range, spread: float, edge: Range, tilt: float = math.pi) -> Tensor:
    """A mask between an ellipse and a rectangle. `edge` is the share of its radius over which it fades."""
    x, y = _X - _uniform(count, -spread, spread), _Y - _uniform(count, -spread, spread)
    x, y = _tilted(x, y, _uniform(count, -tilt, tilt))
    x, y = (x / _uniform(count, *width)).abs(), (y / _uniform(count, *height)).abs()
    radius = (x * x + y * y).sqrt().lerp(x.maximum(y), _uniform(count, 0, 1) ** 2)
    return ((1 - radius) / _uniform(count, *edge) + 0.5).clamp(0, 1)


def _clouds(count: int, *, smoothness: Range) -> Tensor:
    """Noise whose amplitude falls as this power of the frequency: 0 is white, and 1 is as in photographs."""
    frequency = torch.fft.fftfreq(SIDE)[:, None].hypot(torch.fft.rfftfreq(SIDE)).clamp(min=1 / SIDE)
    amplitude = (-_uniform(count, *smoothness) * frequency.log()).exp()
    return _stretched(torch.fft.irfft2(amplitude * torch.randn(amplitude.shape, dtype=torch.complex64)))


def _sampled(pictures: Tensor, x: Tensor, y: Tensor) -> Tensor:
    grid = torch.stack(torch.broadcast_tensors(x, y), dim=-1)[:, 0]
    return functional.grid_sample(pictures, grid, padding_mode="border", align_corners=True)


def _tilted(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()


def _blurred(pictures: Tensor, pixels: int) -> Tensor:
    return functional.interpolate(functional.avg_pool2d(pictures, pixels), SIDE, mode="bilinear")


def _stretched(pictures: Tensor) -> Tensor:
    low, high = pictures.amin(dim=(2, 3), keepdim=True), pictures.amax(dim=(2, 3), keepdim=True)
    return (pictures - low) / (high - low + 1e-6)


def _uniform(count: int, low: float, high: float) -> Tensor:
    return torch.empty(count, 1, 1, 1).uniform_(low, high)


def _chance(count: int, probability: float) -> Tensor:
    return torch.empty(count, 1, 1, 1).bernoulli_(probability)
