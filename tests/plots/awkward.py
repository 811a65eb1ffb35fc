"""A model whose names would break a careless figure or page."""

import numpy as np

from pgm_hlc import HLCModel
from pgm_hlc.core.schema import Schema

SCRIPT = "<script>document.title=1</script>"
COLUMNS = [r"$\nosuch{$ or \$5", SCRIPT, "_hidden", "年齢 आयु 🙂", "long\x00\n" * 60, 7]
ANSWERS = ["$1 to $2", "<img src=x>否"]


def awkward_model():
    latent = "$_{H</h3>$"
    schema = Schema.of_states(
        {latent: None} | dict.fromkeys(COLUMNS, latent), dict.fromkeys([latent, *COLUMNS], ANSWERS), {latent}
    )
    return HLCModel.from_tables(schema, np.array([0.6, 0.4, *[0.9, 0.1, 0.2, 0.8] * len(COLUMNS)]))
