"""One module per model, with its settings, defaults, limits, encoding and architecture."""

from scaling.training.models import bert, boosting, encoder, linear, mlp, probe, resnet, tabular
from scaling.training.models.base import Model

BUILT_IN: dict[str, type[Model]] = {
    "tabular": tabular.Tabular,
    "linear": linear.Linear,
    "mlp": mlp.Mlp,
    "boosting": boosting.Boosting,
    "probe": probe.Probe,
    "encoder": encoder.Encoder,
    "resnet": resnet.ResNet,
    "bert": bert.Bert,
}
