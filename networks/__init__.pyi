from .builders import conv as conv
from .builders import dense as dense
from .builders import keras_inputs as keras_inputs
from .builders import standard as standard
from .encoders import ObservationEncoder as ObservationEncoder
from .heads import ActionHead as ActionHead
from .normalizers import Normalizer as Normalizer
