from .analysis.occupancy import occupancy as occupancy
from .checker import check as check
from .checker import simulate as simulate
from .datasets.readers import read as read
from .datasets.storage import load as load
from .datasets.storage import save as save
from .devices import Device as Device
from .devices import device as device
from .gpu.compiled import compile_kernel as compile_kernel
from .gpu.power import PowerSampler as PowerSampler
from .matmul.gemm import gemm as gemm
from .models import fit as fit
from .models import model_for as model_for
from .models.tokens import token_costs as token_costs
from .sweeps.sweep import sweep as sweep
from .transformer import transformer_products as transformer_products
from .transformer.pytorch import torch_products as torch_products
from .views.dashboard.explore import explore as explore

__version__: str
