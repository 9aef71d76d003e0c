"""An encoder from the user's own file, behind the little of transformers' interface that we use."""

from pathlib import Path
from types import SimpleNamespace

from torch import Tensor, nn

from recap.core.extensions import load_extension
from recap.core.training.weights import write_tensors

WEIGHTS_FILE = "model.safetensors"


class OwnBackbone(nn.Module):
    """Wraps the user's module so that it answers as a transformers model does."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = load_extension(name)()
        self.config = SimpleNamespace(model_type="own", image_size=getattr(self.network, "image_size", None))

    def forward(self, pixel_values: Tensor, output_hidden_states: bool = False) -> SimpleNamespace:
        return SimpleNamespace(last_hidden_state=self.network(pixel_values), pooler_output=None)

    def save_pretrained(self, folder: Path) -> None:
        write_tensors(folder / WEIGHTS_FILE, self.state_dict())
